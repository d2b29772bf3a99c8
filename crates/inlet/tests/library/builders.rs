use datafusion_inlet::{SaveMode, SessionContextExt};

use crate::fixture::{Fixture, lines};

#[tokio::test]
async fn hidden_columns_can_be_named_after_load() {
    let fixture = Fixture::new();
    let file = fixture.file("a.csv", "1;x\n2;y\n");
    let rows = fixture.ctx.inlet().read().format("csv").option("sep", ";").schema("id INT, s STRING");
    let rows = rows.load(&file).await.unwrap();
    assert_eq!(lines(rows.to_dataframe().unwrap()).await, ["1 x", "2 y"]);

    let rows = rows.filter("id = 2 AND _metadata.file_size = 8").await.unwrap();
    let rows = rows.select_expr(&["*", "_metadata.file_name", "_object_metadata.etag IS NOT NULL"]).await.unwrap();
    assert_eq!(lines(rows.to_dataframe().unwrap()).await, ["2 y a.csv true"]);
}

#[tokio::test]
async fn every_save_mode_marks_its_commit() {
    let fixture = Fixture::new();
    fixture.run("SET spark.databricks.delta.commitInfo.userMetadata = setting").await;
    let rows = fixture.ctx.inlet().dataset(&fixture.ctx.sql("SELECT 1 AS id").await.unwrap()).await.unwrap();
    let write = |mode, mark| rows.write().mode(mode).option("userMetadata", mark);
    let path = fixture.path("by_path");
    for table in ["by_name".to_owned(), format!("delta.`{path}`")] {
        let save = async |writer: datafusion_inlet::Writer| match table.as_str() {
            "by_name" => writer.save_as_table("by_name").await,
            _ => writer.save(&path).await,
        };
        save(write(SaveMode::ErrorIfExists, "created")).await.unwrap();
        save(write(SaveMode::ErrorIfExists, "refused")).await.unwrap_err();
        save(write(SaveMode::Ignore, "ignored")).await.unwrap();
        save(write(SaveMode::Append, "appended")).await.unwrap();
        assert_eq!(fixture.run(&format!("SELECT count(*) FROM {table}")).await, ["2"]);
        save(write(SaveMode::Overwrite, "replaced")).await.unwrap();
        save(rows.write().mode(SaveMode::Append)).await.unwrap();
        assert_eq!(fixture.run(&format!("SELECT count(*) FROM {table}")).await, ["2"]);
        let marks = fixture.run(&format!("SELECT userMetadata FROM (DESCRIBE HISTORY {table})")).await;
        assert_eq!(marks, ["setting", "replaced", "appended", "created"]);
    }
    write(SaveMode::Ignore, "first").save_as_table("fresh").await.unwrap();
    assert_eq!(fixture.run("SELECT userMetadata FROM (DESCRIBE HISTORY fresh)").await, ["first"]);
}

#[tokio::test]
async fn a_writer_matches_by_name_and_widens_only_when_asked() {
    let fixture = Fixture::new();
    fixture.run("CREATE TABLE t (id BIGINT, day STRING) PARTITIONED BY (day)").await;
    let file = fixture.file("a.json", r#"{"day": "mon", "extra": true, "id": 1}"#);
    let rows = fixture.ctx.inlet().read().format("json").load(&file).await.unwrap();
    let writer = rows.write().mode(SaveMode::Append);
    assert_eq!(
        writer.clone().save_as_table("t").await.unwrap_err().class(),
        "INCOMPATIBLE_DATA_FOR_TABLE.EXTRA_COLUMNS"
    );
    writer.option("mergeSchema", true).save_as_table("t").await.unwrap();
    let table = fixture.ctx.inlet().read().table("t").await.unwrap();
    assert_eq!(lines(table.to_dataframe().unwrap()).await, ["1 mon true"]);
}
