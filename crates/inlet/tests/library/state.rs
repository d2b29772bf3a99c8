//! Whatever the query, the changes and the batches, a view or a stream has the rows of the same query run once.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::fixture::Fixture;

const TABLES: [&str; 2] = ["one", "two"];
const CONDITIONS: [&str; 4] = ["n > 1", "k IS NOT NULL", "s <> 'a' OR n = 0", "k % 2 = 0"];
const AGGREGATES: [&str; 10] = [
    "count(*)",
    "count(n)",
    "sum(n)",
    "sum(n) FILTER (WHERE s = 'a')",
    "sum(CAST(n AS DECIMAL(38, 2)))",
    "sum(n * 0.5D)",
    "avg(n) * 840",
    "min(n)",
    "max(n)",
    "count(DISTINCT n)",
];

/// Every query has the columns `k INT, s STRING, n INT`, so any can be another's input.
struct Chance(StdRng);

impl Chance {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices.choose(&mut self.0).unwrap()
    }

    fn rows(&mut self) -> String {
        let count = self.0.random_range(1..6);
        let row = |_| {
            let key = self.pick(&["0", "1", "2", "3", "NULL"]);
            format!("({key}, {}, {})", self.pick(&["'a'", "'b'", "NULL"]), self.pick(&["0", "1", "2", "5", "NULL"]))
        };
        (0..count).map(row).collect::<Vec<_>>().join(", ")
    }

    fn insert(&mut self) -> String {
        format!("INSERT INTO {} VALUES {}", self.pick(&TABLES), self.rows())
    }

    fn change(&mut self) -> String {
        let table = self.pick(&TABLES);
        let condition = self.pick(&["k = 0", "k = 1", "n = 2", "s IS NULL", "n < 2"]);
        match self.0.random_range(0..9) {
            0 | 1 => format!("DELETE FROM {table} WHERE {condition}"),
            2 | 3 => format!("UPDATE {table} SET {} WHERE {condition}", self.pick(&["k = 3", "n = n + 1", "s = 'b'"])),
            4 => format!("OPTIMIZE {table}; {}", self.insert()),
            5 => format!("INSERT OVERWRITE {table} VALUES {}", self.rows()),
            _ => self.insert(),
        }
    }

    fn aggregate(&mut self, input: &str) -> String {
        let values =
            format!("CAST(round({} + coalesce({}, 0)) AS INT) AS n", self.pick(&AGGREGATES), self.pick(&AGGREGATES));
        match self.0.random_range(0..5) {
            0 => format!("SELECT 1 AS k, 'a' AS s, {values} FROM ({input})"),
            1 => format!("SELECT k, max(s) AS s, {values} FROM ({input}) GROUP BY k HAVING count(*) > 1"),
            2 => format!(
                "SELECT key.k, key.s, {values} FROM (SELECT *, struct(k, s) AS key FROM ({input})) GROUP BY key"
            ),
            _ => format!("SELECT k, s, {values} FROM ({input}) GROUP BY k, s"),
        }
    }

    fn join(&mut self, left: &str, kinds: &[&str], right: &str) -> String {
        let kind = self.pick(kinds);
        let columns = if ["SEMI", "ANTI"].contains(&kind) { "l.*" } else { "l.k, r.s, l.n + coalesce(r.n, 7) AS n" };
        let condition = self.pick(&["l.k = r.k", "l.k <=> r.k", "l.k = r.k AND l.n >= r.n"]);
        format!("SELECT {columns} FROM ({left}) l {kind} JOIN ({right}) r ON {condition}")
    }

    fn step(&mut self, input: &str) -> String {
        match self.0.random_range(0..4) {
            0 => format!("SELECT * FROM ({input}) WHERE {}", self.pick(&CONDITIONS)),
            1 => format!("SELECT n % 3 AS k, s, explode(array(k, 1)) AS n FROM ({input})"),
            _ => format!("SELECT DISTINCT * FROM ({input})"),
        }
    }

    fn view(&mut self, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else { return format!("SELECT * FROM {}", self.pick(&TABLES)) };
        let input = self.view(depth);
        let other_depth = self.0.random_range(0..=depth);
        let other = self.view(other_depth);
        match self.0.random_range(0..6) {
            0 => self.step(&input),
            1 => format!("({input}) {} ({other})", self.pick(&["UNION ALL", "UNION ALL", "UNION", "EXCEPT"])),
            2 | 3 => self.aggregate(&input),
            _ => self.join(&input, &["INNER", "INNER", "LEFT", "LEFT", "RIGHT", "SEMI", "ANTI"], &other),
        }
    }

    fn stream(&mut self, depth: u8) -> String {
        let Some(depth) = depth.checked_sub(1) else { return format!("SELECT * FROM STREAM {}", self.pick(&TABLES)) };
        let input = self.stream(depth);
        match self.0.random_range(0..4) {
            0 => format!("({input}) UNION ALL ({})", self.stream(depth)),
            1 => self.join(&input, &["INNER", "LEFT", "ANTI"], "SELECT * FROM fixed"),
            _ => self.step(&input),
        }
    }
}

async fn sorted(fixture: &Fixture, query: &str) -> Vec<String> {
    let mut rows = fixture.run(query).await;
    rows.sort();
    rows
}

async fn start(seed: u64) -> (Fixture, Chance) {
    let fixture = Fixture::new();
    let mut chance = Chance(StdRng::seed_from_u64(seed));
    let kinds = [
        "",
        "TBLPROPERTIES (delta.enableDeletionVectors = true)",
        "PARTITIONED BY (s)",
        "USING iceberg",
        "USING iceberg TBLPROPERTIES (write.delete.mode = 'merge-on-read', write.update.mode = 'merge-on-read')",
    ];
    for table in ["one", "two", "fixed"] {
        let create = format!("CREATE TABLE {table} (k INT, s STRING, n INT) {}", chance.pick(&kinds));
        fixture.run(&format!("{create}; INSERT INTO {table} VALUES {}", chance.rows())).await;
    }
    (fixture, chance)
}

/// `STATE_SEEDS=500` tries more.
fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..std::env::var("STATE_SEEDS").map_or(usual, |count| count.parse().unwrap())
}

#[tokio::test]
async fn a_view_follows_any_change_without_starting_over() {
    for seed in seeds(16) {
        let (fixture, mut chance) = start(seed).await;
        let query = chance.view(1 + (seed % 3) as u8);
        fixture.run(&format!("CREATE MATERIALIZED VIEW view {} AS {query}", chance.pick(&["", "USING iceberg"]))).await;
        // Some have enough refreshes for their state to be merged.
        for round in 0..if seed % 6 == 0 { 12 } else { 4 } {
            fixture.run(&format!("{}; {}; REFRESH MATERIALIZED VIEW view", chance.change(), chance.change())).await;
            let wanted = sorted(&fixture, &query).await;
            assert_eq!(sorted(&fixture, "FROM view").await, wanted, "seed {seed}, round {round}: {query}");
        }
        let reasons =
            "SELECT operationParameters.reason FROM (DESCRIBE HISTORY view) WHERE operationParameters.reason > ''";
        assert_eq!(fixture.run(reasons).await, [""; 0], "seed {seed}: {query}");
    }
}

#[tokio::test]
async fn a_stream_does_not_depend_on_its_batches() {
    for seed in seeds(12) {
        let (fixture, mut chance) = start(seed).await;
        let mut query = chance.stream(1 + (seed % 2) as u8);
        if seed % 3 > 0 {
            query = chance.aggregate(&query);
        }
        fixture.run(&format!("CREATE STREAMING TABLE target {} AS {query}", chance.pick(&["", "USING iceberg"]))).await;
        for round in 0..if seed % 5 == 0 { 12 } else { 4 } {
            fixture.run(&format!("{}; {}; REFRESH TABLE target", chance.insert(), chance.insert())).await;
            let wanted = sorted(&fixture, &query.replace("STREAM ", "")).await;
            assert_eq!(sorted(&fixture, "FROM target").await, wanted, "seed {seed}, round {round}: {query}");
        }
    }
}

#[tokio::test]
async fn a_watermark_gives_each_window_once_and_bounds_the_state() {
    const DELAY: i64 = 15;
    let fixture = Fixture::new();
    let mut chance = StdRng::seed_from_u64(0);
    let windows = |source: &str| {
        format!(
            "SELECT unix_seconds(window.end) AS last, k, count(*), count(DISTINCT time) FROM (
               SELECT *, window(time, '10 seconds', '5 seconds') AS window FROM {source}) GROUP BY window, k"
        )
    };
    let source = format!("STREAM events WATERMARK time DELAY OF INTERVAL {DELAY} SECONDS");
    fixture.run("CREATE TABLE events (k INT, time TIMESTAMP)").await;
    fixture.run(&format!("CREATE STREAMING TABLE counts AS {}", windows(&source))).await;
    fixture.run(&format!("CREATE STREAMING TABLE unique AS SELECT DISTINCT * FROM {source}")).await;
    let mut latest = 0;
    for batch in 0..20 {
        // No row is late.
        let times: Vec<i64> = (0..6).map(|_| batch * 8 + chance.random_range(0..DELAY)).collect();
        latest = latest.max(*times.iter().max().unwrap());
        let rows: Vec<_> = times.iter().map(|time| format!("({}, timestamp_seconds({time}))", time % 2)).collect();
        fixture
            .run(&format!("INSERT INTO events VALUES {}; REFRESH TABLE counts; REFRESH TABLE unique", rows.join(", ")))
            .await;
        let done = format!("SELECT * FROM ({}) WHERE last <= {}", windows("events"), latest - DELAY);
        assert_eq!(sorted(&fixture, "FROM counts").await, sorted(&fixture, &done).await, "batch {batch}");
    }
    assert_eq!(sorted(&fixture, "FROM unique").await, sorted(&fixture, "SELECT DISTINCT * FROM events").await);
    fixture
        .run("SET spark.databricks.delta.retentionDurationCheck.enabled = false; VACUUM unique RETAIN 0 HOURS")
        .await;
    let folder = fixture.run("SELECT location FROM (DESCRIBE DETAIL unique)").await;
    let files = format!("{}/_delta_log/_inlet/events-*", folder[0]);
    let oldest =
        fixture.run(&format!("SELECT min(expiry) DIV 1000000 FROM read_files('{files}', format => 'parquet')")).await;
    assert!(oldest[0].parse::<i64>().unwrap() > latest - 3 * DELAY, "{oldest:?}");
}
