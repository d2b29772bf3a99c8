//! A Parquet scan that leaves rows out early gives the same answers, and reads less.

use std::fs::File;
use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion::prelude::SessionConfig;
use datafusion_inlet::SessionContextExt;

use crate::fixture::{Fixture, cells_of};

const ROWS: usize = 130_000;

/// The same rows as the view `computed` and as the view `stored`, which is one row group with a page index.
async fn both() -> Fixture {
    let config = SessionConfig::new().with_target_partitions(2);
    let fixture = Fixture::with(SessionStateBuilder::new().with_config(config), |inlet| inlet);
    let rows = format!(
        "SELECT id, int(id * 7919 % 1000) AS spread, if(id % 7 = 0, NULL, repeat('é', int(id % 5) * 9)) AS kind,
           'a name that is all its own ' || id AS name FROM range({ROWS})"
    );
    let mut batches = fixture.ctx.inlet().sql(&format!("{rows} ORDER BY id")).await.unwrap().collect().await.unwrap();
    let path = fixture.path("rows.parquet");
    let pages = WriterProperties::builder().set_data_page_row_count_limit(3000).build();
    let mut writer = ArrowWriter::try_new(File::create(&path).unwrap(), batches[0].schema(), Some(pages)).unwrap();
    batches.drain(..).for_each(|batch| writer.write(&batch).unwrap());
    writer.close().unwrap();
    let stored = format!("SELECT *, _metadata.row_index AS position FROM parquet.`{path}`");
    let computed = format!("SELECT *, id AS position FROM ({rows})");
    fixture.run(&format!("CREATE TEMP VIEW stored AS {stored}; CREATE TEMP VIEW computed AS {computed}")).await;
    fixture
}

/// The rows of a query, and the sum of one metric over its scans of files.
async fn measured(fixture: &Fixture, query: &str, metric: &str) -> (Vec<Vec<Option<String>>>, usize) {
    fn sum(plan: &Arc<dyn ExecutionPlan>, metric: &str) -> usize {
        let metrics = plan.metrics().filter(|_| plan.name() == "FileScanExec").unwrap_or_default();
        let own = metrics.iter().filter(|own| own.value().name() == metric).map(|own| own.value().as_usize());
        own.chain(plan.children().into_iter().map(|input| sum(input, metric))).sum()
    }
    let frame = fixture.ctx.inlet().sql(query).await.unwrap();
    let context = Arc::new(frame.task_ctx());
    let plan = frame.create_physical_plan().await.unwrap();
    let rows = cells_of(&collect(Arc::clone(&plan), context).await.unwrap());
    (rows, sum(&plan, metric))
}

#[tokio::test(flavor = "multi_thread")]
async fn conditions_and_joins_drop_rows_within_the_scan() {
    let fixture = both().await;
    let cases = [
        ("WHERE id = 77777", 1),
        ("WHERE id BETWEEN 2999 AND 70000 AND spread < 10", 700),
        ("WHERE id IN (5, 129999) OR id BETWEEN 60000 AND 60010", 13),
        ("WHERE kind = 'ééééééééé' AND spread = 919", 200),
        ("WHERE kind IS NULL", ROWS / 7 + 1),
        ("WHERE spread <> 0 AND 1000 div spread > 200", ROWS),
        ("WHERE spread >= 0", ROWS),
        ("JOIN VALUES (3), (999) AS v(k) ON spread = k", 260),
        ("WHERE id IN (SELECT explode(sequence(0L, 120000L, 100L)))", ROWS),
    ];
    for (clause, most_rows) in cases {
        let query =
            |view: &str| format!("SELECT count(*), sum(hash(id, spread, kind, name, position)) FROM {view} {clause}");
        let (expected, _) = measured(&fixture, &query("computed"), "output_rows").await;
        let (found, scanned) = measured(&fixture, &query("stored"), "output_rows").await;
        assert_eq!(found, expected, "{clause}");
        assert!((1..=most_rows).contains(&scanned), "{clause} scanned {scanned}");
    }
    assert_eq!(fixture.run("SELECT position FROM stored ORDER BY spread DESC, id LIMIT 2").await, ["321", "1321"]);
}

#[tokio::test]
async fn a_join_closes_the_partitions_that_it_has_no_key_for() {
    let fixture = Fixture::new();
    fixture.run("CREATE TABLE t PARTITIONED BY (p) AS SELECT id, int(id % 10) AS p FROM range(1000)").await;
    let (rows, files) =
        measured(&fixture, "SELECT count(*) FROM t JOIN VALUES (3), (8) v(k) ON p = k", "files_read").await;
    assert_eq!((rows, files), (vec![vec![Some("200".to_owned())]], 2));
}

#[tokio::test]
async fn a_condition_that_every_arm_has_joins_the_tables() {
    let fixture = Fixture::new();
    let query = "SELECT count(*) FROM range(100) a, range(100) b
        WHERE (a.id = b.id AND a.id > 0 AND 50 div a.id > 9) OR (a.id = b.id AND b.id * 2 > 190)";
    assert_eq!(fixture.run(query).await, ["9"]);
    assert!(fixture.run(&format!("EXPLAIN {query}")).await.concat().contains("HashJoinExec"));
}
