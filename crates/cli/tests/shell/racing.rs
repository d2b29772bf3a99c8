use std::process::Child;

use crate::fixture::Fixture;

#[test]
fn processes_that_share_a_new_warehouse_load_each_file_once() {
    const LOADERS: usize = 6;
    let fixture = Fixture::new();
    (0..LOADERS).for_each(|id| fixture.file(&format!("in/{id}.json"), &format!(r#"{{"id": {id}}}"#)));
    let start = |own: usize| {
        let script = format!(
            "CREATE SCHEMA IF NOT EXISTS s; CREATE TABLE IF NOT EXISTS s.t (id INT);
             COPY INTO s.t FROM 'in' FILEFORMAT = JSON FILES = ('{own}.json');
             COPY INTO s.t FROM 'in' FILEFORMAT = JSON"
        );
        fixture.command(&["-c", &script]).spawn().unwrap()
    };
    for loader in (0..LOADERS).map(start).collect::<Vec<Child>>() {
        let output = loader.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    assert_eq!(fixture.csv("SELECT id FROM s.t ORDER BY id"), "id\n0\n1\n2\n3\n4\n5\n");
}
