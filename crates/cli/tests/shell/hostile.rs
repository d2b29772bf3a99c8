//! Names and values that look like paths or terminal codes stay text.

use std::path::{Path, PathBuf};

use crate::fixture::Fixture;

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap());
    entries
        .flat_map(
            |entry| if entry.file_type().unwrap().is_dir() { files_below(&entry.path()) } else { vec![entry.path()] },
        )
        .collect()
}

#[test]
fn partition_values_stay_in_their_table() {
    let values = r"('../../../../../out'), ('..'), ('/tmp/x'), ('a%2F..%2Fb?c#d'), ('\u001b[2J'), ('_delta_log'), (repeat('é', 400))";
    for format in ["delta", "iceberg"] {
        let fixture = Fixture::new();
        let script = format!(
            "CREATE TABLE {format}.`a/b/t` (n INT, `../p` STRING) PARTITIONED BY (`../p`);
             INSERT INTO {format}.`a/b/t` SELECT 1, * FROM VALUES {values};
             SELECT count(*) AS same FROM {format}.`a/b/t` JOIN VALUES {values} AS v(p) ON `../p` = p"
        );
        assert!(fixture.csv(&script).ends_with("same\n7\n"));
        assert!(files_below(&fixture.path("")).iter().all(|file| file.starts_with(fixture.path("a/b/t"))));
    }
}

#[test]
fn table_names_stay_in_the_warehouse() {
    let fixture = Fixture::new();
    for name in ["`..`", "`../../../out`", "`..`.`..`.t", "`/out`", "`a\\..\\b`", "`%2e%2e`"] {
        for kind in ["SCHEMA {}", "TABLE {} AS SELECT 1 AS n", "VOLUME {}"] {
            let outcome = fixture.run(&["-c", &format!("CREATE {}", kind.replace("{}", name))]);
            assert!(outcome.code == Some(0) || !outcome.stderr.contains("INTERNAL_ERROR"), "{}", outcome.stderr);
        }
    }
    fixture.csv("CREATE TABLE plain AS SELECT 1 AS n");
    assert!(files_below(&fixture.path("")).iter().all(|file| file.starts_with(fixture.path("warehouse"))));
}

#[test]
fn drop_and_vacuum_delete_only_their_own_files() {
    let fixture = Fixture::new();
    fixture.file("outside/precious.parquet", "");
    fixture.csv("CREATE TABLE t AS SELECT 1 AS n");
    let table = fixture.path("warehouse/main/default").read_dir().unwrap().next().unwrap().unwrap().path();
    std::os::unix::fs::symlink(fixture.path("outside"), table.join("link")).unwrap();
    let remove = |path: &str| format!(r#"{{"remove":{{"path":"{path}","deletionTimestamp":1,"dataChange":true}}}}"#);
    let paths = ["link/precious.parquet", &format!("file://{}", fixture.path("outside/precious.parquet").display())];
    std::fs::write(table.join("_delta_log/00000000000000000001.json"), paths.map(remove).join("\n")).unwrap();
    fixture.csv("VACUUM t; DROP TABLE t PURGE");
    assert!(!table.exists() && fixture.path("outside/precious.parquet").exists());
}

#[test]
fn no_control_code_reaches_the_terminal() {
    let fixture = Fixture::new();
    fixture.file("in/a\u{202e}\u{9b}.csv", "n\u{1b}[2J\n\u{1b}]0;title\u{7}\n");
    let scripts = [
        "SELECT *, _metadata.file_name FROM read_files('in')",
        "CREATE TABLE t (n INT); COPY INTO t FROM 'in' FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')",
        r"ALTER TABLE t SET TAGS ('k' = 'a\u001b[2J'); SELECT * FROM information_schema.table_tags",
    ];
    for script in scripts {
        let outcome = fixture.run(&["-c", script]);
        let shown = outcome.stdout + &outcome.stderr;
        assert!(shown.contains("[2J") && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']), "{shown:?}");
    }
}
