use std::path::Path;

use datafusion_inlet::testing::run_file;
use datafusion_inlet::{Inlet, Session};

/// Runs every file in a folder of `sql-tests/` with a default table format, and reports all that fail.
async fn run(folder: &str, format: &str, settings: &[(&str, &str)], install: &dyn Fn(Inlet) -> Inlet) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../sql-tests").join(folder);
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    let prepare = |session: Session| {
        session.set("spark.sql.sources.default", format)?;
        settings.iter().try_for_each(|(key, value)| session.set(key, value))?;
        Ok(session)
    };
    let run = async |file: std::path::PathBuf| run_file(&file, |inlet| Ok(install(inlet)), prepare).await;
    let outcomes = futures::future::join_all(files.map(run)).await;
    assert!(!outcomes.is_empty());
    let failures: Vec<_> = outcomes.iter().filter_map(|outcome| Some(outcome.as_ref().err()?.message())).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

macro_rules! folders {
    ($($folder:ident: $($format:ident)+),* $(,)?) => {
        $(mod $folder {
            $(#[tokio::test]
            async fn $format() {
                super::run(stringify!($folder), stringify!($format), &[], &|inlet| inlet).await;
            })+

            mod in_batches_of_two {
                $(#[tokio::test]
                async fn $format() {
                    let settings = [("datafusion.execution.batch_size", "2")];
                    super::super::run(stringify!($folder), stringify!($format), &settings, &|inlet| inlet).await;
                })+
            }

            #[cfg(feature = "cluster")]
            mod on_a_cluster {
                $(#[tokio::test]
                async fn $format() {
                    let cluster = crate::cluster::two_workers();
                    let install = |inlet: super::super::Inlet| inlet.with_cluster(cluster.clone());
                    super::super::run(stringify!($folder), stringify!($format), &[], &install).await;
                })+
            }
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
    notebooks: delta,
    queries: delta,
    spark: delta,
    streams: delta iceberg,
    tables: delta iceberg,
    upkeep: delta iceberg,
}
