//! Queries whose plans would double in size with each step, were the steps copied into each other.

use datafusion_inlet::SessionContextExt;

use crate::fixture::Fixture;

const TABLE: &str = "CREATE TEMP VIEW t AS SELECT id, string(id) AS name FROM range(100)";

/// In `step` and `query`, `LAST` is the step before and `#` the step's number.
fn chain(first: &str, step: &str, count: usize, query: &str) -> String {
    let step =
        |n: usize| format!("c{} AS ({})", n + 1, step.replace("LAST", &format!("c{n}")).replace('#', &n.to_string()));
    let steps: Vec<_> = (0..count).map(step).collect();
    format!("{TABLE}; WITH c0 AS ({first}), {} {}", steps.join(", "), query.replace("LAST", &format!("c{count}")))
}

#[tokio::test]
async fn steps_that_recode_a_column() {
    let step = "SELECT CASE WHEN name = '#' THEN 'x' ELSE name END AS name FROM LAST";
    let query = chain("SELECT * FROM t", step, 40, "SELECT name FROM LAST WHERE name <> 'x' ORDER BY name LIMIT 2");
    assert_eq!(Fixture::new().run(&query).await, ["40", "41"]);
}

#[tokio::test]
async fn a_condition_that_stays_above_the_steps_still_guards_the_next() {
    let step = "SELECT id, if(name = '#', 'x', name) AS name FROM LAST";
    let query = chain("SELECT * FROM t", step, 30, "SELECT count(*) FROM LAST WHERE name <> 'x' AND 100 / id > 2");
    assert_eq!(Fixture::new().run(&query).await, ["20"]);
}

#[tokio::test]
async fn steps_that_read_the_last_twice() {
    let step = "SELECT * FROM LAST WHERE id < (SELECT max(id) FROM LAST)";
    let query =
        chain("SELECT * FROM t", step, 24, "SELECT count(*), max(name) FROM LAST a JOIN LAST b USING (id, name)");
    assert_eq!(Fixture::new().run(&query).await, ["76 9"]);
}

#[tokio::test]
async fn random_rows_are_the_same_within_and_beside_shared_steps() {
    let first = "SELECT id, uuid() AS key, uuid() AS other FROM t";
    let step = "SELECT a.id, a.key, b.other, rand() AS draw FROM LAST a JOIN LAST b USING (key)";
    let query = chain(first, step, 6, "SELECT count(*) FROM LAST JOIN c0 USING (other) JOIN c3 ON c3.key = c0.key");
    assert_eq!(Fixture::new().run(&query).await, ["100"]);
}

#[tokio::test]
async fn a_second_use_of_a_long_query_keeps_its_order() {
    let step = "SELECT id + 1 AS id FROM LAST WHERE id >= 0";
    let query = ", sorted AS (SELECT id FROM LAST WHERE id < 133 ORDER BY -id)
                 SELECT (SELECT collect_list(id) FROM sorted), (SELECT collect_list(-id) FROM sorted)";
    assert_eq!(
        Fixture::new().run(&chain("SELECT * FROM t", step, 130, query)).await,
        ["[132, 131, 130] [-132, -131, -130]"]
    );
}

#[tokio::test]
async fn a_stream_passes_through_a_long_query_once() {
    let fixture = Fixture::new();
    fixture.run("CREATE TABLE source AS SELECT * FROM range(3)").await;
    let create = |query| {
        let steps = chain("SELECT * FROM STREAM source", "SELECT id + 1 AS id FROM LAST WHERE id >= 0", 130, query);
        steps.replace("; WITH", "; CREATE OR REFRESH STREAMING TABLE target AS WITH").replace("TEMP", "OR REPLACE TEMP")
    };
    let twice = fixture.ctx.inlet().sql(&create("SELECT id FROM LAST a JOIN LAST b USING (id)")).await;
    assert_eq!(twice.err().unwrap().class(), "STREAMING_QUERY_NOT_INCREMENTAL");
    fixture.run(&create("SELECT id FROM LAST")).await;
    assert_eq!(fixture.run("SELECT sum(id) FROM target").await, ["393"]);
}

#[tokio::test]
async fn aliases_that_build_on_each_other() {
    let fixture = Fixture::new();
    let query = |first: &str| {
        let aliases: Vec<_> = (0..40).map(|n| format!("if(a{n} > 5, a{n} - 1, a{n}) AS a{}", n + 1)).collect();
        format!("SELECT a40 FROM (SELECT {first} AS a0, {} FROM range(50, 51))", aliases.join(", "))
    };
    assert_eq!(fixture.run(&query("id")).await, ["10"]);
    assert_eq!(fixture.run(&query("60")).await, ["20"]);
    assert_eq!(fixture.ctx.inlet().sql(&query("max(id)")).await.err().unwrap().class(), "EXCEED_LIMIT_LENGTH");
}

#[tokio::test]
async fn random_rows_of_an_inner_cte_are_the_same_for_each_use_of_the_outer() {
    let query = "WITH keys AS (WITH drawn AS (SELECT uuid() AS key FROM range(3)) SELECT * FROM drawn)
                 SELECT count(*) FROM keys a JOIN keys b USING (key)";
    assert_eq!(Fixture::new().run(query).await, ["3"]);
}

#[tokio::test]
async fn views_that_read_the_last_twice() {
    let view =
        |n: usize| format!("CREATE TEMP VIEW v{} AS SELECT * FROM v{n} WHERE id < (SELECT max(id) FROM v{n});", n + 1);
    let views: String = (0..20).map(view).collect();
    let script = format!("CREATE TEMP VIEW v0 AS SELECT * FROM range(200) LIMIT 100; {views} SELECT count(*) FROM v20");
    assert_eq!(Fixture::new().run(&script).await, ["80"]);
}

#[tokio::test]
async fn shared_rows_are_read_outside_and_inside_a_correlated_subquery() {
    let query = "WITH b AS (SELECT id FROM range(9) LIMIT 20)
                 SELECT id, (SELECT count(*) FROM b y JOIN b z USING (id) WHERE y.id < x.id) FROM b x
                 WHERE NOT EXISTS (SELECT 1 FROM b y WHERE y.id = x.id + 1)";
    assert_eq!(Fixture::new().run(query).await, ["8 8"]);
}

#[tokio::test]
async fn a_filter_guards_a_cte_of_many_branches_that_is_used_twice() {
    let branches = ["SELECT id FROM range(3)"; 25].join(" UNION ALL ");
    let query = format!(
        "WITH c AS (SELECT id, 6 div id AS n FROM ({branches}))
         SELECT (SELECT sum(n) FROM c WHERE id > 0), (SELECT max(n) FROM c WHERE id > 1)"
    );
    assert_eq!(Fixture::new().run(&query).await, ["225 3"]);
}

#[tokio::test]
async fn joins_of_joins_of_a_table_with_hidden_columns() {
    let fixture = Fixture::new();
    fixture.run("CREATE TABLE five AS SELECT * FROM range(5)").await;
    let step = "SELECT a.id FROM LAST a LEFT JOIN LAST b ON a.id = b.id + 1";
    assert_eq!(fixture.run(&chain("SELECT id FROM five", step, 24, "SELECT sum(id) FROM LAST")).await, ["10"]);
}
