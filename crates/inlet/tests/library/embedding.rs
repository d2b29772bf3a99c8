use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::execution::context::{QueryPlanner, SQLOptions};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use datafusion_inlet::SessionContextExt;

use crate::fixture::{Fixture, lines};

#[tokio::test]
async fn the_hosts_own_sql_keeps_its_meaning() {
    let fixture = Fixture::new();
    fixture.ctx.sql("CREATE TABLE theirs (n INT, s TEXT) AS VALUES (7, 'x')").await.unwrap();
    assert_eq!(lines(fixture.ctx.sql(r#"SELECT "n" / 2 FROM theirs"#).await.unwrap()).await, ["3"]);
    assert_eq!(fixture.run(r#"SELECT N / 2, "n", upper(s) FROM Theirs"#).await, ["3.5 n X"]);
}

#[derive(Debug, Default)]
struct CountingPlanner(AtomicUsize);

#[async_trait]
impl QueryPlanner for CountingPlanner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        state: &dyn Session,
    ) -> datafusion::common::Result<Arc<dyn ExecutionPlan>> {
        self.0.fetch_add(1, Ordering::Relaxed);
        DefaultPhysicalPlanner::default().create_physical_plan(plan, state).await
    }
}

#[tokio::test]
async fn the_hosts_planner_plans_the_rows_of_a_write() {
    let planner = Arc::new(CountingPlanner::default());
    let fixture = Fixture::with(SessionStateBuilder::new().with_query_planner(planner.clone()), |inlet| inlet);
    fixture.ctx.inlet().sql("CREATE TABLE t AS SELECT 1 AS id").await.unwrap();
    assert!(planner.0.load(Ordering::Relaxed) > 0);
    assert_eq!(fixture.run("SELECT * FROM t").await, ["1"]);
}

#[tokio::test]
async fn a_plan_changes_nothing_until_it_runs_and_runs_once() {
    let fixture = Fixture::new();
    let create = fixture.ctx.inlet().plan("CREATE TABLE t (id INT)").await.unwrap();
    assert!(!std::path::Path::new(&fixture.path("warehouse")).exists());
    create.collect().await.unwrap();

    let copy = format!("COPY INTO t FROM '{}' FILEFORMAT = JSON", fixture.file("a.json", r#"{"id": 1}"#));
    let first = fixture.ctx.inlet().plan(&copy).await.unwrap();
    let second = fixture.ctx.inlet().plan(&copy).await.unwrap();
    assert_eq!(fixture.run("SELECT count(*) FROM t").await, ["0"]);
    first.clone().collect().await.unwrap();
    assert!(first.collect().await.unwrap_err().to_string().contains("PLAN_ALREADY_RUN"));
    assert!(second.collect().await.unwrap_err().to_string().contains("CONCURRENT_WRITE"));
    assert_eq!(fixture.run("SELECT count(*) FROM t").await, ["1"]);
}

#[tokio::test]
async fn a_file_that_changes_after_it_is_listed_is_not_committed() {
    let fixture = Fixture::new();
    fixture.run("CREATE TABLE t (id INT)").await;
    let copy = format!("COPY INTO t FROM '{}' FILEFORMAT = JSON", fixture.file("a.json", r#"{"id": 1}"#));
    let planned = fixture.ctx.inlet().plan(&copy).await.unwrap();
    fixture.file("a.json", r#"{"id": 22}"#);
    assert!(planned.collect().await.unwrap_err().to_string().contains("FILE_CHANGED_DURING_READ"));
    assert_eq!(fixture.run(&format!("{copy}; SELECT * FROM t")).await, ["22"]);
}

#[tokio::test]
async fn sql_options_are_honoured() {
    let fixture = Fixture::new();
    fixture.run("CREATE TABLE t (id INT)").await;
    let copy = format!("COPY INTO t FROM '{}' FILEFORMAT = JSON", fixture.file("a.json", r#"{"id": 1}"#));
    let all = SQLOptions::new();
    for (options, statement) in [
        (all.with_allow_ddl(false), "DROP TABLE t"),
        (all.with_allow_dml(false), "INSERT INTO t VALUES (1)"),
        (all.with_allow_dml(false), &format!("EXPLAIN ANALYZE {copy}")),
        (all.with_allow_statements(false), "SET a = b"),
    ] {
        let session = fixture.ctx.inlet().with_options(options);
        assert!(session.sql(statement).await.is_err(), "{statement}");
        assert_eq!(lines(session.sql("SELECT count(*) FROM t").await.unwrap()).await, ["0"]);
    }
}

#[tokio::test]
async fn a_registered_provider_can_show_its_hidden_columns() {
    let fixture = Fixture::new();
    let files = fixture.ctx.inlet().read().format("text").load(&fixture.file("a.txt", "x")).await.unwrap();
    fixture.ctx.register_table("plain", Arc::new(files.provider().unwrap())).unwrap();
    fixture.ctx.register_table("shown", Arc::new(files.provider().unwrap().with_hidden_columns())).unwrap();
    assert_eq!(lines(fixture.ctx.sql("SELECT * FROM plain").await.unwrap()).await, ["x"]);
    assert_eq!(lines(fixture.ctx.sql("SELECT _metadata['file_name'] FROM shown").await.unwrap()).await, ["a.txt"]);
}

#[tokio::test]
async fn a_parameter_stays_a_value() {
    let fixture = Fixture::new();
    let text = "'; DROP TABLE t; --";
    let session =
        fixture.ctx.inlet().with_parameter("text", text).with_parameter("path", fixture.file("it's.txt", "x"));
    let rows = session.sql("SELECT :text, value FROM read_files(:path, format => 'text')").await.unwrap();
    assert_eq!(lines(rows).await, [format!("{text} x")]);
}

/// A rule that inlet does not name is left out of the session, and so shows here.
#[tokio::test]
async fn every_rule_of_datafusion_has_been_reviewed() {
    let rule_names = |state: SessionState| -> Vec<String> {
        let logical = state.optimizers().iter().map(|rule| rule.name());
        logical.chain(state.physical_optimizers().iter().map(|rule| rule.name())).map(str::to_owned).collect()
    };
    let (state, _) = Fixture::new().ctx.inlet().sql("SELECT 1").await.unwrap().into_parts();
    let mut ours = rule_names(state);
    let own_logical =
        ["number_rows", "forget_keys", "distinct_semi_join_keys", "guard_fallible_filters", "prune_hidden_fields"];
    let own_physical = ["HideFalseProperties", "ReplaceOperators"];
    ours.retain(|name| !own_logical.contains(&name.as_str()) && !own_physical.contains(&name.as_str()));
    let mut theirs = rule_names(SessionStateBuilder::new().build());
    let left_out: Vec<_> = theirs.extract_if(.., |name| !ours.contains(name)).collect();
    assert_eq!(left_out, ["extract_leaf_expressions", "push_down_leaf_projections"]);
    assert_eq!(ours, theirs);
    let state = SessionStateBuilder::new().build();
    let analyzer: Vec<_> = state.analyzer().rules.iter().map(|rule| rule.name()).collect();
    assert_eq!(analyzer, ["resolve_grouping_function", "type_coercion"]);
}

#[tokio::test]
async fn a_parameter_stays_within_its_string_and_is_only_a_name_or_number_outside() {
    let fixture = Fixture::new();
    let odd = r#"x\' OR "1"='1' --"#;
    let session = fixture.ctx.inlet().with_parameter("odd", odd).with_parameter("n", "-1").with_parameter("t", "range");
    let rows = async |sql| session.sql(sql).await.map(lines);
    assert_eq!(rows("SELECT '${odd}', 1-${n} FROM ${t}(1)").await.unwrap().await, [format!("{odd} 2")]);
    assert_eq!(rows("SET same = '' = '${odd}'; SELECT ${same}").await.unwrap().await, ["false"]);
    for sql in ["SELECT ${odd}", "SET passed = ${odd}; SELECT ${passed}"] {
        assert_eq!(rows(sql).await.err().unwrap().class(), "INVALID_SQL_ARG");
    }
}

#[tokio::test]
async fn a_shared_cte_that_does_not_fit_in_memory_is_still_computed_once() {
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(2 << 20, 1.0).build_arc().unwrap();
    let fixture = Fixture::with(SessionStateBuilder::new().with_runtime_env(runtime), |inlet| inlet);
    let query = "WITH c AS (SELECT int(rand() * 1000) AS n FROM range(1000000))
                 SELECT count(*), sum(n) FROM (SELECT n FROM c UNION ALL SELECT -n FROM c)";
    assert_eq!(fixture.run(query).await, ["2000000 0"]);
}
