//! Whatever the order in which changes arrive, `AUTO CDC` gives the tables that they make in order of their sequence.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::fixture::Fixture;

type Values = [Option<u32>; 2];

/// One without values is a delete.
#[derive(Clone, Copy)]
struct Change {
    key: u32,
    sequence: u32,
    values: Option<Values>,
}

struct Version {
    values: Values,
    start: u32,
    end: Option<u32>,
}

fn text(value: Option<u32>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

/// Each key's versions. Of changes with one sequence, the later to arrive comes later.
fn replayed(arrived: &[Change], ignores_nulls: bool) -> BTreeMap<u32, Vec<Version>> {
    let mut changes = arrived.to_vec();
    changes.sort_by_key(|change| (change.key, change.sequence));
    let mut keys = BTreeMap::<_, Vec<Version>>::new();
    for tied in changes.chunk_by(|a, b| (a.key, a.sequence) == (b.key, b.sequence)) {
        let versions = keys.entry(tied[0].key).or_default();
        let open = versions.last_mut().filter(|last| last.end.is_none());
        let before = open.as_ref().map(|open| open.values);
        let after = tied.iter().fold(before, |old, change| {
            let old = old.filter(|_| ignores_nulls).unwrap_or_default();
            change.values.map(|[a, b]| [a.or(old[0]), b.or(old[1])])
        });
        if after != before {
            open.into_iter().for_each(|open| open.end = Some(tied[0].sequence));
            versions.extend(after.map(|values| Version { values, start: tied[0].sequence, end: None }));
        }
    }
    keys
}

/// The rows of types 1 and 2.
fn tables(arrived: &[Change], ignores_nulls: bool) -> (Vec<String>, Vec<String>) {
    let mut tables = (Vec::new(), Vec::new());
    for (key, versions) in replayed(arrived, ignores_nulls) {
        for Version { values: [a, b], start, end } in versions {
            let row = format!("{key} {} {}", text(a), text(b));
            tables.1.push(format!("{row} {start} {}", text(end)));
            tables.0.extend(end.is_none().then_some(row));
        }
    }
    tables
}

async fn check(seed: u64, clauses: &str, ignores_nulls: bool, batch_size: usize) {
    let fixture = Fixture::new();
    let mut chance = StdRng::seed_from_u64(seed);
    let mut change = || {
        let values = [(); 2].map(|()| Some(chance.random_range(0..3)).filter(|value| *value > 0));
        Change {
            key: chance.random_range(0..8),
            sequence: chance.random_range(0..24),
            values: chance.random_bool(0.8).then_some(values),
        }
    };
    let changes: Vec<_> = (0..160).map(|_| change()).collect();
    let refresh = |name: &str, kind: u8| {
        format!(
            "CREATE OR REFRESH STREAMING TABLE {name} {clauses} FLOW AUTO CDC FROM STREAM(feed) KEYS (key) {}
             APPLY AS DELETE WHEN deletes SEQUENCE BY sequence COLUMNS (key, a, b) STORED AS SCD TYPE {kind}",
            if ignores_nulls { "IGNORE NULL UPDATES" } else { "" }
        )
    };
    let row = |Change { key, sequence, values }: &Change| {
        let [a, b] = values.unwrap_or_default().map(text);
        format!("({key}, {sequence}, {a}, {b}, {})", values.is_none())
    };
    fixture.run("CREATE TABLE feed (key INT, sequence INT, a INT, b INT, deletes BOOLEAN)").await;
    for count in (batch_size..=changes.len()).step_by(batch_size) {
        let rows: Vec<_> = changes[count - batch_size..count].iter().map(row).collect();
        fixture
            .run(&format!(
                "INSERT INTO feed VALUES {}; {}; {}",
                rows.join(", "),
                refresh("latest", 1),
                refresh("versions", 2)
            ))
            .await;
        let found = (
            fixture.run("SELECT * FROM latest ORDER BY 1").await,
            fixture.run("SELECT * FROM versions ORDER BY 1, 4").await,
        );
        assert_eq!(found, tables(&changes[..count], ignores_nulls), "seed {seed}, after {count} changes");
    }
}

#[tokio::test]
async fn with_enough_batches_for_the_marks_to_be_merged() {
    check(0, "TBLPROPERTIES (delta.enableDeletionVectors = true)", false, 8).await;
    check(1, "", true, 8).await;
}

#[tokio::test]
async fn in_large_batches_on_iceberg() {
    for seed in 2..6 {
        check(seed, "USING iceberg", seed % 2 == 0, 40).await;
    }
}
