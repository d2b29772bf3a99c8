//! Random tables, written in random dialects, read back equal however they are split.

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionConfig;
use datafusion_inlet::SessionContextExt;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use crate::fixture::{Fixture, cells};

const SEEDS: u64 = 40;
const COLUMNS: [(&str, &str); 6] = [
    ("id", "INT"),
    ("note", "STRING"),
    ("price", "DECIMAL(9,2)"),
    ("day", "DATE"),
    ("ok", "BOOLEAN"),
    ("more", "STRING"),
];
const PIECES: [&str; 20] =
    ["a", "word", ",", ";", "|", "\t", "\"", "\"\"", "'", "\\", "\n", "\r\n", "\r", " ", "é", "😀", "{", "}", "[", "]"];

type Row = Vec<Option<String>>;
/// A file's text, and the options that it needs.
type Saved = (String, Vec<(&'static str, &'static str)>);

fn table(random: &mut StdRng) -> Vec<Row> {
    let value = |random: &mut StdRng, kind: &str| match kind {
        "STRING" => (0..random.random_range(1..6)).map(|_| *PIECES.choose(random).unwrap()).collect(),
        "DATE" => format!(
            "{}-{:02}-{:02}",
            random.random_range(1900..2100),
            random.random_range(1..13),
            random.random_range(1..29)
        ),
        "BOOLEAN" => random.random::<bool>().to_string(),
        _ => format!("{}.{:02}", random.random_range(-99_999..99_999), random.random_range(0..100)),
    };
    let row = |id: usize, random: &mut StdRng| {
        let rest = COLUMNS[1..].iter().map(|(_, kind)| random.random_bool(0.8).then(|| value(random, kind)));
        [Some(id.to_string())].into_iter().chain(rest).collect()
    };
    (0..random.random_range(0..25)).map(|id| row(id, random)).collect()
}

fn csv(rows: &[Row], random: &mut StdRng) -> Saved {
    let separator = *[",", ";", "\t", "|", "~|~"].choose(random).unwrap();
    let line_end = *["\n", "\r\n", "\r"].choose(random).unwrap();
    let quote = *["\"", "'"].choose(random).unwrap();
    let always_quotes = random.random::<bool>();
    let uses_backslash = random.random::<bool>();
    let mut options = vec![("header", "true"), ("quote", quote)];
    options.extend((separator.len() > 1 || random.random()).then_some(("sep", separator)));
    options.extend(uses_backslash.then_some(("escape", "\\")));
    let field =
        |value: &str| match always_quotes || value.contains(separator) || value.contains(['"', '\'', '\n', '\r']) {
            true if uses_backslash => {
                format!("{quote}{}{quote}", value.replace('\\', r"\\").replace(quote, &format!("\\{quote}")))
            }
            true => format!("{quote}{}{quote}", value.replace(quote, &quote.repeat(2))),
            false => value.to_owned(),
        };
    let mut order: Vec<_> = (0..COLUMNS.len()).collect();
    order.shuffle(random);
    let header: Row = COLUMNS.iter().map(|(name, _)| Some(name.to_uppercase())).collect();
    let line = |row: &Row| {
        order.iter().map(|at| row[*at].as_deref().map(field).unwrap_or_default()).collect::<Vec<_>>().join(separator)
    };
    let lines: Vec<_> = [&header].into_iter().chain(rows).map(line).collect();
    (lines.join(&line_end.repeat(random.random_range(1..3))) + &line_end.repeat(random.random_range(0..3)), options)
}

fn json(rows: &[Row], random: &mut StdRng) -> Saved {
    let gap = *["", " ", "\n  ", "\r\n\t"].choose(random).unwrap();
    let (open, between, close) =
        *[("", "\n", "\n"), ("", "\r\n\r\n", ""), ("", "", ""), ("[", ",", "]"), ("[\n", ",\n", "\n]\n")]
            .choose(random)
            .unwrap();
    let object = |row: &Row| {
        let mut members = Vec::new();
        for ((name, kind), value) in COLUMNS.iter().zip(row) {
            let value = match (value, *kind) {
                (None, _) if random.random() => continue,
                (None, _) => "null".to_owned(),
                (Some(text), "STRING") if random.random() => {
                    format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>())
                }
                (Some(text), "STRING" | "DATE") => serde_json::to_string(text).unwrap(),
                (Some(text), _) => text.clone(),
            };
            members.push(format!("{gap}\"{name}\":{gap}{value}"));
        }
        members.shuffle(random);
        format!("{{{}{gap}}}", members.join(","))
    };
    ([open, &rows.iter().map(object).collect::<Vec<_>>().join(between), close].concat(), Vec::new())
}

fn encoded(text: &str, random: &mut StdRng) -> Vec<u8> {
    match random.random_range(0..4) {
        0 => format!("\u{feff}{text}").into(),
        1 => format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ => text.into(),
    }
}

async fn check(format: &str, write: fn(&[Row], &mut StdRng) -> Saved) {
    let schema = COLUMNS.map(|(name, kind)| format!("{name} {kind}")).join(", ");
    let fixture = Fixture::with(
        SessionStateBuilder::new().with_config(SessionConfig::new().with_target_partitions(3)),
        |inlet| inlet,
    );
    for seed in 0..SEEDS {
        let random = &mut StdRng::seed_from_u64(seed);
        let rows = table(random);
        let (text, options) = write(&rows, random);
        let path = fixture.file("table", encoded(&text, random));
        // A file is fetched in blocks of this size, and decoded in chunks of a quarter of it.
        for block_size in
            [1, 2, 3, 5, 8, 13, 64, 1 << 20].into_iter().chain((0..4).map(|_| random.random_range(14..600)))
        {
            fixture.ctx.inlet().set("inlet.read.blockSize", &block_size.to_string()).unwrap();
            let reader = fixture.ctx.inlet().read().format(format).schema(&schema);
            let reader = options.iter().fold(reader, |reader, (key, value)| reader.option(key, value));
            let mut found = cells(reader.load(&path).await.unwrap().to_dataframe().unwrap()).await;
            found.sort_by_key(|row| row[0].as_ref().map(|id| id.parse::<u32>().unwrap()));
            assert_eq!(found, rows, "seed {seed}, blocks of {block_size}, {options:?}: {text:?}");
        }
    }
}

#[tokio::test]
async fn csv_reads_back_equal() {
    check("csv", csv).await;
}

#[tokio::test]
async fn json_reads_back_equal() {
    check("json", json).await;
}
