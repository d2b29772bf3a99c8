use std::path::Path;

use crate::fixture::{Fixture, Outcome};

const SPEC: &str = "name: p\nstorage: storage\ncatalog: main\nschema: home\nlibraries:\n  - glob:\n      include: sql/**\nconfiguration:\n  limit: \"2\"\n";

fn project(files: &[(&str, &str)]) -> Fixture {
    let fixture = Fixture::new();
    fixture.file("spark-pipeline.yml", SPEC);
    files.iter().for_each(|(name, sql)| fixture.file(&format!("sql/{name}.sql"), sql));
    fixture
}

fn pipeline(fixture: &Fixture, arguments: &str, code: i32) -> Outcome {
    let outcome = fixture.run(&["pipeline"].into_iter().chain(arguments.split(' ')).collect::<Vec<_>>());
    assert_eq!(outcome.code, Some(code), "{}", outcome.stderr);
    outcome
}

fn tables(fixture: &Fixture) -> String {
    fixture.csv("SELECT concat_ws('.', table_catalog, table_schema, table_name) t FROM system.information_schema.tables ORDER BY 1").replace('\n', " ")
}

#[test]
fn the_example_reads_only_a_new_file_on_its_second_run() {
    let fixture = Fixture::new();
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/medallion");
    for name in [
        "spark-pipeline.yml",
        "landing/monday.csv",
        "landing/tuesday.csv",
        "transformations/bronze.sql",
        "transformations/silver.sql",
        "transformations/gold.sql",
    ] {
        fixture.file(&format!("example/{name}"), &std::fs::read_to_string(example.join(name)).unwrap());
    }
    let run = "run --spec example/spark-pipeline.yml";
    let gold = "SELECT * FROM shop.gold_revenue ORDER BY 1";
    assert!(
        pipeline(&fixture, run, 0).stderr.contains("main.shop.silver_orders: completed, 3 rows, 1 failed has_customer")
    );
    assert_eq!(fixture.csv(gold), "customer,orders,revenue\nnorth,1,110.00\nsouth,2,99.50\n");
    assert_eq!(pipeline(&fixture, run, 0).stderr.matches("up to date").count(), 3);

    fixture.file(
        "example/landing/wednesday.csv",
        "id,customer,amount,status,changed\n2,south,1,cancelled,2026-01-07T08:00:00\n",
    );
    pipeline(&fixture, run, 0);
    assert_eq!(fixture.csv(gold), "customer,orders,revenue\nnorth,1,110.00\nsouth,1,64.00\n");
    assert_eq!(
        fixture.csv("SELECT operationMetrics.numLoadedFiles n FROM (DESCRIBE HISTORY shop.bronze_orders) LIMIT 1"),
        "n\n1\n"
    );
    let dropped = "SELECT sum(details:flow_progress.data_quality.dropped_records::INT) n FROM event_log(TABLE(shop.gold_revenue))";
    assert_eq!(fixture.csv(dropped), "n\n1\n");
}

#[test]
fn a_new_project_runs_and_its_dry_run_writes_nothing() {
    let fixture = Fixture::new();
    pipeline(&fixture, "init --name demo", 0);
    pipeline(&fixture, "init --name demo", 1);
    let graph = pipeline(&fixture, "dry-run --spec demo/spark-pipeline.yml", 0).stdout;
    assert_eq!(
        graph,
        "main.default.events (streaming table)\nmain.default.events_by_kind (materialized view)\n  └─ main.default.events\n"
    );
    assert!(
        pipeline(&fixture, "dry-run --mermaid --spec demo/spark-pipeline.yml", 0).stdout.ends_with("  n0 --> n1\n")
    );
    assert!(!fixture.path("warehouse").exists() && !fixture.path("demo/pipeline-storage").exists());
    pipeline(&fixture, "run --spec demo/spark-pipeline.yml", 0);
    assert_eq!(fixture.csv("SELECT sum(events) n FROM events_by_kind"), "n\n3\n");
}

#[test]
fn names_follow_the_spec_and_then_the_use_of_their_own_file() {
    let fixture = project(&[
        ("a", "CREATE MATERIALIZED VIEW first AS SELECT n + 1 n FROM other.default.given;
               USE SCHEMA fresh; CREATE MATERIALIZED VIEW second AS SELECT n + 1 n FROM home.first;
               CREATE MATERIALIZED VIEW third AS SELECT n + 1 n FROM LIVE.second;
               USE CATALOG other; SET limit = 100; CREATE MATERIALIZED VIEW fourth AS SELECT t.n + given.n n FROM main.fresh.third t, given"),
        ("b", "CREATE MATERIALIZED VIEW far.fifth AS WITH first AS (SELECT * FROM first) SELECT first.n + doubled.n + hidden.n n FROM first, doubled, hidden;
               CREATE TEMPORARY VIEW doubled AS SELECT n * :limit n FROM other.default.fourth;
               CREATE PRIVATE MATERIALIZED VIEW hidden AS SELECT int('${limit}00') n;
               CREATE VIEW shown AS SELECT * FROM LIVE.first"),
    ]);
    fixture.csv("CREATE CATALOG other; CREATE TABLE other.default.given AS SELECT 1 n");
    pipeline(&fixture, "dry-run", 0);
    pipeline(&fixture, "run", 0);
    assert_eq!(
        tables(&fixture),
        "t main.far.fifth main.fresh.second main.fresh.third main.home.first main.home.shown other.default.fourth other.default.given "
    );
    assert_eq!(fixture.csv("SELECT f.n, s.n m FROM far.fifth f, home.shown s"), "n,m\n212,2\n");
    assert!(fixture.run(&["-c", "REFRESH MATERIALIZED VIEW home.first"]).stderr.contains("belongs to the pipeline p"));
}

#[test]
fn a_faulty_graph_names_its_place_and_nothing_is_written() {
    let faults = [
        (
            "CREATE MATERIALIZED VIEW x AS SELECT * FROM y;\nCREATE VIEW y AS SELECT * FROM x",
            "PIPELINE_GRAPH_CYCLE",
            "b.sql, line 3",
        ),
        ("CREATE VIEW fine AS SELECT 2", "PIPELINE_DUPLICATE_IDENTIFIERS", "b.sql, line 2"),
        ("CREATE MATERIALIZED VIEW x AS SELECT * FROM absent", "missing privileges", "b.sql, line 2"),
        ("CREATE MATERIALIZED VIEW main.default.theirs AS SELECT 1 n", "is an ordinary table", "b.sql, line 2"),
        ("CREATE VIEW main.default.theirs AS SELECT 1 n", "not a view of this pipeline", "b.sql, line 2"),
        ("CREATE MATERIALIZED VIEW absent.s.x AS SELECT 1 n", "NO_SUCH_CATALOG_EXCEPTION", "b.sql, line 2"),
        ("CREATE FLOW f AS INSERT INTO main.default.theirs SELECT 1", "INVALID_FLOW_TARGET", "b.sql, line 2"),
        ("CREATE STREAMING TABLE unfed", "PIPELINE_DATASET_WITHOUT_FLOW", "b.sql, line 2"),
        ("DROP TABLE main.default.theirs", "UNSUPPORTED_FEATURE", "b.sql, line 2"),
        ("CREATE MATERIALIZED VIEW x AS\nSELECT FROM FROM", "Syntax error at line 3", "b.sql, line 2"),
    ];
    let fixture = project(&[("a", "CREATE MATERIALIZED VIEW fine AS SELECT 1 n")]);
    fixture.csv("CREATE TABLE theirs (n INT)");
    for (sql, cause, place) in faults {
        fixture.file("sql/b.sql", &format!("-- A comment.\n{sql}"));
        let message = pipeline(&fixture, "run", 1).stderr;
        assert!(message.contains(cause) && message.contains(place), "{message}");
    }
    assert_eq!(tables(&fixture), "t main.default.theirs ");
    fixture.file("sql/b.sql", "CREATE MATERIALIZED VIEW x AS SELECT absent FROM fine");
    assert!(pipeline(&fixture, "dry-run", 1).stderr.contains("b.sql, line 1: There is no column"));
}

#[test]
fn a_faulty_spec_is_refused() {
    let fixture = project(&[("a", "CREATE MATERIALIZED VIEW fine AS SELECT 1 n")]);
    for (from, to, class) in [
        ("catalog:", "catalgo:", "PIPELINE_SPEC_UNEXPECTED_FIELD"),
        ("name: p", "", "PIPELINE_SPEC_MISSING_REQUIRED_FIELD"),
        ("sql/**", "sql/*.sql", "PIPELINE_SPEC_INVALID_GLOB_PATTERN"),
        ("sql/**", "spark-pipeline.yml", "PIPELINE_UNSUPPORTED_DEFINITIONS_FILE_EXTENSION"),
        ("\"2\"", "2", "PIPELINE_SPEC_INVALID"),
    ] {
        fixture.file("spark-pipeline.yml", &SPEC.replace(from, to));
        assert!(pipeline(&fixture, "run", 1).stderr.contains(class), "{class}");
    }
}

#[test]
fn a_failure_stops_only_what_reads_it_and_the_next_run_resumes() {
    let fixture = project(&[(
        "a",
        "CREATE STREAMING TABLE fragile (CONSTRAINT small EXPECT (n < 10) ON VIOLATION FAIL UPDATE) AS SELECT * FROM STREAM main.default.given;
         CREATE MATERIALIZED VIEW after AS SELECT sum(n) n FROM fragile;
         CREATE MATERIALIZED VIEW apart AS SELECT sum(n) n FROM main.default.given",
    )]);
    fixture.csv("CREATE TABLE given AS SELECT * FROM VALUES (1), (10) v(n)");
    let lines = pipeline(&fixture, "run", 1).stderr;
    assert!(
        ["fragile: failed: [EXPECTATION_VIOLATION]", "after: skipped", "apart: completed"]
            .iter()
            .all(|line| lines.contains(line)),
        "{lines}"
    );
    assert_eq!(
        fixture.csv("SELECT error.class FROM event_log('storage') WHERE level = 'ERROR'"),
        "class\nEXPECTATION_VIOLATION\n"
    );
    fixture.csv("UPDATE given SET n = 2 WHERE n = 10");
    pipeline(&fixture, "run", 0);
    assert_eq!(fixture.csv("SELECT after.n, apart.n m FROM home.after, home.apart"), "n,m\n3,3\n");
}

#[test]
fn flows_share_a_table_and_a_full_refresh_spares_a_sink() {
    let fixture = project(&[(
        "a",
        "CREATE STREAMING TABLE both;
         CREATE TEMPORARY VIEW tens AS SELECT n * 10 n FROM STREAM main.default.given;
         CREATE FLOW ones AS INSERT INTO both BY NAME SELECT * FROM STREAM main.default.given;
         CREATE FLOW tens AS INSERT INTO both SELECT * FROM STREAM tens;
         CREATE FLOW backfill AS INSERT ONCE INTO both BY NAME SELECT n * 100 n FROM main.default.given;
         CREATE SINK out USING iceberg OPTIONS (tableName 'main.default.copy');
         CREATE FLOW copied AS INSERT INTO out SELECT * FROM STREAM main.default.given;
         CREATE STREAMING TABLE precious TBLPROPERTIES (pipelines.reset.allowed = false) AS SELECT * FROM STREAM main.default.given",
    )]);
    let sums = || {
        fixture.csv("SELECT (SELECT sum(n) FROM home.both) || ' ' || (SELECT sum(n) FROM copy) || ' ' || (SELECT max(version) FROM (DESCRIBE HISTORY home.precious)) s")
    };
    fixture.csv("CREATE TABLE given AS SELECT 1 n");
    pipeline(&fixture, "run", 0);
    fixture.csv("INSERT INTO given VALUES (2)");
    pipeline(&fixture, "run --refresh both,out", 0);
    assert_eq!(sums(), "s\n133 3 1\n");
    pipeline(&fixture, "run --full-refresh-all", 0);
    assert_eq!(sums(), "s\n333 6 2\n");
    assert!(pipeline(&fixture, "run --full-refresh precious", 1).stderr.contains("FULL_REFRESH_REFUSED"));
    assert!(
        pipeline(&fixture, "run --full-refresh-all --refresh both", 1)
            .stderr
            .contains("CONFLICTING_PIPELINE_REFRESH_OPTIONS")
    );
}

#[test]
fn a_renamed_flow_neither_doubles_nor_loses_rows() {
    for (source, is_cleaned) in [
        ("read_files('in')", false),
        ("main.default.source", false),
        ("read_files('in', cleanSource => 'DELETE', `cleanSource.retentionDuration` => '0 seconds')", true),
    ] {
        let sql = |flow| {
            format!(
                "CREATE STREAMING TABLE t; CREATE FLOW {flow} AS INSERT INTO t BY NAME SELECT n FROM STREAM {source}"
            )
        };
        let fixture = project(&[("t", &sql("a"))]);
        fixture.file("in/1.csv", "n\n1\n");
        fixture.csv("CREATE TABLE source AS SELECT 1 AS n");
        pipeline(&fixture, "run", 0);
        fixture.file("sql/t.sql", &sql("b"));
        fixture.file("in/2.csv", "n\n2\n");
        if is_cleaned {
            assert!(pipeline(&fixture, "run --full-refresh-all", 1).stderr.contains("FULL_REFRESH_REFUSED"));
        } else {
            assert!(pipeline(&fixture, "run", 1).stderr.contains("FLOW_CHANGED"));
        }
        assert_eq!(fixture.csv("SELECT n FROM home.t"), "n\n1\n");
        pipeline(&fixture, if is_cleaned { "run" } else { "run --full-refresh-all" }, 0);
    }
}

#[test]
fn an_edit_that_a_printed_plan_would_hide_refreshes_a_view() {
    let view = |rows: u32| format!("CREATE MATERIALIZED VIEW v AS SELECT count(*) AS n FROM range({rows})");
    let fixture = project(&[]);
    for rows in [3, 30] {
        fixture.file("sql/view.sql", &view(rows));
        pipeline(&fixture, "run", 0);
        assert_eq!(fixture.csv("SELECT n FROM home.v"), format!("n\n{rows}\n"));
    }
}
