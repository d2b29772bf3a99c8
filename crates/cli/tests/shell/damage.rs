//! What version 1 of the stored formats wrote keeps opening, and damage to it is named.

use std::path::Path;
use std::process::Command;

use inlet::datafusion::execution::SessionStateBuilder;
use inlet::datafusion::prelude::SessionContext;
use inlet::{Inlet, SessionContextExt, SessionStateBuilderExt, Trigger};

use crate::fixture::Fixture;

const COPY: &str = "COPY INTO orders FROM 's3://landing/in' FILEFORMAT = JSON";

/// A copy of `format-1/`, whose README says how it was made.
fn stored() -> Fixture {
    let fixture = Fixture::new();
    let original = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1/.");
    assert!(Command::new("cp").arg("-R").arg(original).arg(fixture.path("")).status().unwrap().success());
    fixture
}

fn run(fixture: &Fixture, script: &str) -> (String, String) {
    let outcome = fixture.run(&["--mount", "s3://landing=landing", "-q", "--format", "csv", "-c", script]);
    (outcome.stdout, outcome.stderr)
}

#[test]
fn a_warehouse_of_version_1_loads_only_what_is_new() {
    let fixture = stored();
    fixture.file("landing/in/3.json", r#"{"id": 3}"#);
    let (stdout, stderr) =
        run(&fixture, &format!("{COPY}; {}; REFRESH STREAMING TABLE events", COPY.replace("orders", "iced")));
    assert_eq!((stdout.matches("\n1,1,0,1,2,0\n").count(), stderr.as_str()), (2, ""), "{stdout}");
    for table in ["orders", "iced", "events", "recent"] {
        assert_eq!(run(&fixture, &format!("SELECT id FROM {table} ORDER BY id")).0, "id\n1\n2\n3\n", "{table}");
    }
    assert_eq!(run(&fixture, "SELECT tag_value FROM information_schema.table_tags").0, "tag_value\nsales\n");
}

#[test]
fn tables_that_kept_every_change_take_late_ones_and_forget_the_values() {
    let fixture = stored();
    std::fs::remove_dir_all(fixture.path("warehouse")).unwrap();
    std::fs::rename(fixture.path("changes"), fixture.path("warehouse")).unwrap();
    let is_erased_name_kept = || {
        let folder = fixture.path("warehouse/main/default/latest-221f9c0f05eb/_delta_log/_inlet");
        let mut contents = folder.read_dir().unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        contents.any(|bytes| String::from_utf8_lossy(&bytes).contains("erased"))
    };
    assert!(is_erased_name_kept());
    let refresh = "REFRESH TABLE latest; REFRESH TABLE versions";
    let vacuum = "SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM latest RETAIN 0 HOURS";
    assert_eq!(run(&fixture, &format!("REFRESH TABLE latest; {vacuum}")).1, "");
    assert!(!is_erased_name_kept());

    let late = "(1, 'anna', 'Graz', 'put', 3), (2, 'back', 'Linz', 'put', 3), (3, 'cy', 'Bonn', 'put', 3)";
    assert_eq!(run(&fixture, &format!("INSERT INTO feed VALUES {late}; {refresh}")).1, "");
    assert_eq!(run(&fixture, "SELECT * FROM latest ORDER BY id").0, "id,name,city\n1,anna,Rome\n3,cy,Oslo\n");
    assert_eq!(
        run(&fixture, "SELECT * FROM versions WHERE id > 1 ORDER BY id, __START_AT").0,
        "id,city,__START_AT,__END_AT\n2,Bern,1,3\n2,Linz,3,4\n3,Oslo,1,3\n3,Bonn,3,5\n3,Oslo,5,\n"
    );
}

#[tokio::test]
async fn a_checkpoint_of_version_1_resumes() {
    let fixture = stored();
    fixture.file("landing/in/3.json", r#"{"id": 3}"#);
    assert_eq!(stream(&fixture.path("")).await, 1);
    assert_eq!(run(&fixture, "SELECT id FROM delta.`s3://landing/streamed` ORDER BY id").0, "id\n1\n2\n3\n");
}

/// How many rows one batch adds.
async fn stream(folder: &Path) -> u64 {
    let inlet = Inlet::new(folder.join("warehouse")).with_mount("s3://landing", folder.join("landing")).unwrap();
    let session = SessionContext::new_with_state(SessionStateBuilder::new().with_inlet(inlet).build()).inlet();
    let rows =
        session.read_stream().format("cloudFiles").option("cloudFiles.format", "json").load("s3://landing/in").unwrap();
    let writer = rows.write_stream().trigger(Trigger::Once).option("checkpointLocation", "s3://landing/checkpoint");
    writer.start("s3://landing/streamed").await.unwrap().await_termination().await.unwrap().rows
}

#[test]
fn damage_is_an_error_that_says_what_to_do() {
    let log = "warehouse/main/default/orders-*/_delta_log";
    let catalog = ("CATALOG_DAMAGED", "from a backup");
    let commit = ("DELTA_LOG_UNREADABLE", "from a backup");
    let ledger = ("COPY_INTO_RECORD_UNTRUSTED", "'adopt'");
    let cases = [
        ("rm warehouse/catalog.sqlite".to_owned(), catalog),
        (": > warehouse/catalog.sqlite".to_owned(), catalog),
        ("yes | head -c 9000 > warehouse/catalog.sqlite".to_owned(), catalog),
        (format!("rm {log}/*01.json"), commit),
        (format!("for file in {log}/*02.json; do : > $file; done"), commit),
        (format!("for file in {log}/*02.json; do head -c 99 $file > cut; mv cut $file; done"), commit),
        (format!("rm {log}/_inlet/segment-*"), ledger),
        (format!("for file in {log}/_inlet/segment-*; do head -c 500 $file > cut; mv cut $file; done"), ledger),
    ];
    for (damage, (class, advice)) in cases {
        let fixture = stored();
        assert!(Command::new("sh").args(["-c", &damage]).current_dir(fixture.path("")).status().unwrap().success());
        let (stdout, stderr) = run(&fixture, &format!("CREATE TABLE IF NOT EXISTS orders (id INT); {COPY}"));
        assert!(stdout.is_empty() && stderr.contains(class) && stderr.contains(advice), "{damage}: {stdout}{stderr}");
    }
}
