use std::path::Path;

use datafusion_inlet::Session;
use datafusion_inlet::testing::run_file;

/// Runs every file in a folder of `sql-tests/` with a default table format, and reports all that fail.
async fn run(folder: &str, format: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../sql-tests").join(folder);
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let prepare = |session: Session| session.set("spark.sql.sources.default", format).map(|()| session);
    let outcomes = futures::future::join_all(files.map(|file| async move { run_file(&file, Ok, prepare).await })).await;
    assert!(!outcomes.is_empty());
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.message())).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

macro_rules! folders {
    ($($folder:ident: $($format:ident)+),* $(,)?) => {
        $(mod $folder {
            $(#[tokio::test]
            async fn $format() {
                super::run(stringify!($folder), stringify!($format)).await;
            })+
        })*

        #[test]
        fn every_folder_is_run() {
            for entry in Path::new(env!("CARGO_MANIFEST_DIR")).join("../../sql-tests").read_dir().unwrap() {
                let name = entry.unwrap().file_name();
                assert!([$(stringify!($folder)),*].iter().any(|known| name == *known), "{name:?}");
            }
        }
    };
}

folders! {
    catalog: delta,
    copy: delta iceberg,
    delta: delta,
    files: delta,
    spark: delta,
    streams: delta iceberg,
    tables: delta iceberg,
    upkeep: delta iceberg,
}
