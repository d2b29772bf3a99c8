//! What a host sees of inlet's plans, and what inlet leaves of the host's.

use datafusion::execution::context::SQLOptions;
use datafusion::prelude::SessionContext;
use datafusion_inlet::commands::{CommandNode, CopyInto, Insert};
use datafusion_inlet::{SaveMode, SessionContextExt};

use crate::fixture::{Fixture, lines};

#[tokio::test]
async fn a_host_inspects_a_load_before_it_runs() {
    let fixture = Fixture::new();
    std::fs::create_dir(fixture.path("landing")).unwrap();
    fixture.file("landing/a.json", r#"{"id": 1}"#);
    let copy = format!("COPY INTO orders FROM '{}' FILEFORMAT = JSON", fixture.path("landing"));
    fixture.run(&format!("CREATE TABLE orders (id BIGINT); {copy}")).await;
    fixture.file("landing/b.json", r#"{"id": 2}"#);
    fixture.file("landing/c.json", r#"{"id": 3}"#);

    let planned = fixture.ctx.inlet().plan(&copy).await.unwrap();
    let node = CommandNode::of(planned.logical_plan()).unwrap();
    assert!(node.command::<Insert>().is_none());
    let load = node.command::<CopyInto>().unwrap();
    assert_eq!(load.target.entry.as_ref().unwrap().0.table, "orders");
    assert_eq!(load.source.name(), "landing");
    assert_eq!(load.format.to_string(), "json");
    assert_eq!(load.file_count, 2);
    let explained = fixture.run(&format!("EXPLAIN {copy}")).await.concat();
    let line =
        format!("CopyInto: target=main.default.orders, source={}, format=json, files=2", fixture.path("landing"));
    assert!(explained.contains(&line), "{explained}");

    assert_eq!(fixture.run("SELECT count(*) FROM orders").await, ["1"]);
    planned.collect().await.unwrap();
    assert_eq!(fixture.run("SELECT count(*) FROM orders").await, ["3"]);
}

#[tokio::test]
async fn an_analyzed_write_is_a_command() {
    let fixture = Fixture::new();
    let insert = "EXPLAIN ANALYZE INSERT INTO t VALUES (1)";
    assert_eq!(fixture.run(&format!("CREATE TABLE t (n INT); {insert}; SELECT count(*) FROM t")).await, ["1"]);
    let planned = fixture.ctx.inlet().plan(insert).await.unwrap();
    assert!(CommandNode::of(planned.logical_plan()).unwrap().command::<Insert>().is_some());
}

/// Each query meets a rule that inlet guards or leaves out in its own plans.
#[tokio::test]
async fn the_hosts_plans_are_the_same_with_and_without_inlet() {
    let queries = [
        "SELECT * FROM t WHERE 2 = n AND n IN (1, 2, NULL) AND 10 / n > 1",
        "SELECT pair['a'] FROM (SELECT named_struct('a', n) AS pair, s FROM t LIMIT 5) WHERE s <> ''",
        "SELECT * FROM t l RIGHT JOIN t r ON l.n = r.n WHERE l.s IS NULL ORDER BY r.n LIMIT 3",
        "SELECT s, sum(n) OVER (ORDER BY n), first_value(s) OVER () FROM t",
        "SELECT count(*) FILTER (WHERE n > 1), max(x) FROM t GROUP BY x ORDER BY 2 LIMIT 1",
        "SELECT n FROM t WHERE n IN (SELECT n + 1 FROM t) UNION ALL SELECT 1",
    ];
    let fixture = Fixture::new();
    fixture.run("SET TIME ZONE 'Asia/Tokyo'; SELECT 1").await;
    let mut plans = Vec::new();
    for ctx in [SessionContext::new(), fixture.ctx.clone()] {
        ctx.sql("CREATE TABLE t (n INT, s TEXT, x DOUBLE) AS VALUES (1, 'a', 0.5), (2, 'b', 1.5)").await.unwrap();
        let mut explained = Vec::new();
        for query in queries {
            explained.push(lines(ctx.sql(&format!("EXPLAIN FORMAT INDENT {query}")).await.unwrap()).await);
        }
        plans.push(explained);
    }
    assert!(plans[0].iter().all(|plan| plan.len() == 2));
    assert_eq!(plans[0], plans[1]);
}

#[tokio::test]
async fn a_dataset_has_the_rows_of_a_later_write() {
    let fixture = Fixture::new();
    let table = fixture.path("table");
    let session = fixture.ctx.inlet();
    let one = session.dataset(&session.sql("SELECT 1 AS n").await.unwrap()).await.unwrap();
    one.write().save(&table).await.unwrap();
    let rows = session.read().format("delta").load(&table).await.unwrap();
    let doubled = rows.select_expr(&["n * 2 AS n"]).await.unwrap();
    for _ in 0..2 {
        doubled.write().mode(SaveMode::Append).save(&table).await.unwrap();
    }
    let mut values = lines(rows.to_dataframe().unwrap()).await;
    values.sort();
    assert_eq!(values, ["1", "2", "2", "4"]);
}

#[tokio::test]
async fn sql_options_bind_the_builders_too() {
    let fixture = Fixture::new();
    fixture.run("CREATE TABLE t (value STRING)").await;
    let session = fixture.ctx.inlet().with_options(SQLOptions::new().with_allow_ddl(false).with_allow_dml(false));
    let rows = session.read().format("text").load(&fixture.file("a.txt", "x")).await.unwrap();
    let refusal = session.sql("INSERT INTO t VALUES ('x')").await.err().unwrap();
    for name in ["t", "new"] {
        let error = rows.write().mode(SaveMode::Append).save_as_table(name).await.err().unwrap();
        assert_eq!(error.class(), refusal.class());
    }
    assert_eq!(fixture.run("SELECT count(*) FROM t").await, ["0"]);
    assert_eq!(fixture.run("SHOW TABLES").await.len(), 1);
}

#[tokio::test]
async fn the_host_sets_inlets_settings_as_its_own() {
    let fixture = Fixture::new();
    fixture.ctx.sql("SET inlet.sql.maxDepth = '3'").await.unwrap();
    let error = fixture.ctx.inlet().sql("SELECT abs(abs(abs(abs(abs(1)))))").await.err().unwrap();
    assert_eq!(error.class(), "EXCEED_LIMIT_LENGTH");
}
