use std::time::Duration;

use datafusion_inlet::{Result, SessionContextExt, StreamingQuery, Trigger};

use crate::fixture::Fixture;

async fn start(fixture: &Fixture, trigger: Trigger, checkpoint: &str, table: &str) -> Result<StreamingQuery> {
    let reader = fixture
        .ctx
        .inlet()
        .read_stream()
        .format("cloudFiles")
        .option("cloudFiles.format", "json")
        .option("cloudFiles.maxFilesPerTrigger", 2);
    let writer = reader.load(&fixture.path("in"))?.filter("id <> '0'")?.write_stream().trigger(trigger);
    writer.option("checkpointLocation", fixture.path(checkpoint)).option("userMetadata", "built").to_table(table).await
}

fn with_files(count: usize) -> Fixture {
    let fixture = Fixture::new();
    std::fs::create_dir(fixture.path("in")).unwrap();
    (0..count).for_each(|id| drop(fixture.file(&format!("in/{id}.json"), format!(r#"{{"id": {id}}}"#))));
    fixture
}

#[tokio::test]
async fn only_available_now_honours_the_caps() {
    let fixture = with_files(5);
    for (trigger, table, commits) in
        [(Trigger::Once, "once", 1), (Trigger::AvailableNow, "capped", 3), (Trigger::AvailableNow, "capped", 0)]
    {
        assert_eq!(
            start(&fixture, trigger, table, table).await.unwrap().await_termination().await.unwrap().commits,
            commits
        );
        let rows = format!(
            "SELECT count(*), max(typeof(id)), (SELECT max(userMetadata) FROM (DESCRIBE HISTORY {table})) FROM {table}"
        );
        assert_eq!(fixture.run(&rows).await, ["4 string built"]);
    }
    assert_eq!(
        fixture.run(&format!("SELECT count(*) FROM cloud_files_state('{}')", fixture.path("once"))).await,
        ["5"]
    );
}

#[tokio::test]
async fn an_interval_picks_up_files_until_it_is_stopped() {
    let fixture = with_files(2);
    fixture.run("CREATE TABLE t (id STRING)").await;
    let query = start(&fixture, Trigger::Interval(Duration::from_millis(20)), "checkpoint", "t").await.unwrap();
    for rows in ["1", "2"] {
        let arrived = async {
            while fixture.run("SELECT count(*) FROM t").await != [rows] {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), arrived).await.unwrap();
        fixture.file(&format!("in/after-{rows}.json"), if rows == "1" { r#"{"id": 7, "new": true}"# } else { "" });
    }
    assert_eq!(query.stop().await.unwrap().rows, 2);
    assert_eq!(fixture.run("SELECT id, new FROM t ORDER BY 1").await, ["1 NULL", "7 true"]);
}

#[tokio::test]
async fn a_checkpoint_of_spark_or_of_another_table_is_refused() {
    let fixture = with_files(1);
    std::fs::create_dir(fixture.path("theirs")).unwrap();
    fixture.file("theirs/metadata", r#"{"id": "1"}"#);
    assert!(start(&fixture, Trigger::Once, "theirs", "t").await.err().unwrap().message().contains("Spark"));
    start(&fixture, Trigger::Once, "ours", "t").await.unwrap().await_termination().await.unwrap();
    assert_eq!(
        start(&fixture, Trigger::Once, "ours", "other").await.err().unwrap().class(),
        "CHECKPOINT_OF_OTHER_TABLE"
    );
}
