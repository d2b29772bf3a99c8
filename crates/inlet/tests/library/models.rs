//! Random sequences of statements, checked against what plain collections say of them.

use std::collections::BTreeMap;

use datafusion_inlet::SessionContextExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::fixture::Fixture;

/// A row's id, value and file.
type Row = (u32, u32, String);

#[derive(Clone, Default)]
struct Version {
    rows: Vec<Row>,
    /// The content with which each file was last loaded.
    loaded: BTreeMap<String, Vec<u32>>,
}

struct Upkeep {
    fixture: Fixture,
    chance: StdRng,
    files: BTreeMap<String, Vec<u32>>,
    now: Version,
    /// The versions that no VACUUM has come after, by number.
    past: Vec<(String, Version)>,
    last_id: u32,
}

impl Upkeep {
    /// A new file arrives, or one is sent again with other rows.
    fn deliver(&mut self) {
        let name = format!("{}.csv", self.chance.random_range(0..5));
        let ids: Vec<_> = (1..=self.chance.random_range(1..5)).map(|n| self.last_id + n).collect();
        self.last_id += 10;
        self.fixture.file(
            &format!("in/{name}"),
            ids.iter().fold("id,value\n".to_owned(), |text, id| text + &format!("{id},{}\n", id % 3)),
        );
        self.files.insert(name, ids);
    }

    /// Changes the model, and gives the statement that is to change the table likewise.
    fn step(&mut self) -> String {
        let rows = &mut self.now.rows;
        let pick = self.chance.random_range(0..3);
        match self.chance.random_range(0..12) {
            0 => {
                rows.retain(|(id, ..)| id % 3 != pick);
                format!("DELETE FROM t WHERE id % 3 = {pick}")
            }
            1 => {
                rows.iter_mut()
                    .filter(|(_, value, _)| *value == pick)
                    .for_each(|(id, value, _)| *value = (*value + *id) % 4);
                format!("UPDATE t SET value = (value + id) % 4 WHERE value = {pick}")
            }
            2 => {
                let copies: Vec<_> = rows
                    .iter()
                    .filter(|(id, ..)| id % 10 == 1)
                    .map(|(id, _, file)| (id + 5, pick, file.clone()))
                    .collect();
                rows.retain(|(id, value, _)| *value != 3 || copies.iter().any(|copy| copy.0 == *id));
                rows.retain(|(id, ..)| copies.iter().all(|copy| copy.0 != *id));
                rows.extend(copies);
                format!(
                    "MERGE INTO t USING (SELECT id + 5 id, {pick} value, src FROM t WHERE id % 10 = 1) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET *
                     WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE AND value = 3 THEN DELETE"
                )
            }
            3 if pick == 0 => {
                rows.clear();
                "TRUNCATE TABLE t".to_owned()
            }
            4 | 5 if let Some((number, version)) = self.past.choose(&mut self.chance) => {
                self.now = version.clone();
                format!("RESTORE t TO VERSION AS OF {number}")
            }
            6 => format!("OPTIMIZE t{}", if pick == 0 { " ZORDER BY (id, src)" } else { "" }),
            7 => {
                self.past.clear();
                "VACUUM t RETAIN 0 HOURS".to_owned()
            }
            _ => self.load(),
        }
    }

    fn load(&mut self) -> String {
        (0..self.chance.random_range(0..3)).for_each(|_| self.deliver());
        for (name, ids) in &self.files {
            if self.now.loaded.insert(name.clone(), ids.clone()).as_ref() != Some(ids) {
                self.now.rows.retain(|(.., file)| file != name);
                self.now.rows.extend(ids.iter().map(|id| (*id, id % 3, name.clone())));
            }
        }
        format!(
            "COPY INTO t FROM (SELECT *, _metadata.file_path src FROM '{}') FILEFORMAT = CSV FORMAT_OPTIONS ('header' = 'true')
             COPY_OPTIONS ('onChange' = 'replace', 'sourceColumn' = 'src')",
            self.fixture.path("in")
        )
    }
}

async fn upkeep(format: &str) {
    for seed in 0..3 {
        let (files, now, past) = Default::default();
        let mut model =
            Upkeep { fixture: Fixture::new(), chance: StdRng::seed_from_u64(seed), files, now, past, last_id: 0 };
        std::fs::create_dir(model.fixture.path("in")).unwrap();
        model.deliver();
        let partitioning = if seed % 2 == 0 { "PARTITIONED BY (value)" } else { "" };
        model
            .fixture
            .run(&format!("CREATE TABLE t (id INT, value INT, src STRING) USING {format} {partitioning}"))
            .await;
        model.fixture.ctx.inlet().set("spark.databricks.delta.retentionDurationCheck.enabled", "false").unwrap();
        for step in 0..40 {
            let sql = model.step();
            model.fixture.run(&sql).await;
            model.now.rows.sort();
            let wanted: Vec<_> =
                model.now.rows.iter().map(|(id, value, file)| format!("{id} {value} {file}")).collect();
            assert_eq!(
                model.fixture.run("SELECT id, value, right(src, 5) FROM t ORDER BY 1, 2").await,
                wanted,
                "seed {seed}, step {step}: {sql}"
            );
            model.past.push((
                model.fixture.run("SELECT version FROM (DESCRIBE HISTORY t) LIMIT 1").await.concat(),
                model.now.clone(),
            ));
        }
    }
}

#[tokio::test]
async fn loads_resends_and_upkeep_on_delta() {
    upkeep("delta").await;
}

#[tokio::test]
async fn loads_resends_and_upkeep_on_iceberg() {
    upkeep("iceberg").await;
}
