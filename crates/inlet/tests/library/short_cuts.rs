//! Reading text by columns gives what reading it by records does, for values that are right and for ones that are
//! nearly so.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::physical_plan::{ExecutionPlan, collect};
use datafusion_inlet::{Reader, SessionContextExt};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::fixture::{Fixture, cells_of};

const TIMES: &[&str] = &[
    "20##-0#-1#T1#:3#:5#",
    "1###-10-2# 0#:0#:0#.####",
    "19##-1#-3# 2#:##:##.###Z",
    "####-02-29T00:00:00.######+0#:30",
    "2026-03-29 02:30:00.#######-1#:##",
];
/// Each type with spellings of it, in which `#` is any digit.
const TYPES: [(&str, &[&str]); 11] = [
    ("TINYINT", &["#", "-##", "12#", "-12#"]),
    ("INT", &["-#", "########", "21474836##", "00#"]),
    ("BIGINT", &["#########", "-################", "92233720368547758##"]),
    ("DOUBLE", &["#.#", "-0.0", "####.##", "#.#############", "########.########", "#e#", "-###"]),
    ("DECIMAL(7,2)", &["#.#", "-#####.##", "######", "#.###", "-0"]),
    ("DECIMAL(38,20)", &["#.#", "###############", "-#.############"]),
    ("BOOLEAN", &["true", "false", "True", "False", "TRUE", "#"]),
    ("DATE", &["20##-0#-1#", "####-##-##", "2###-02-29"]),
    ("TIMESTAMP", TIMES),
    ("TIMESTAMP_NTZ", TIMES),
    (
        "STRING",
        &[
            "#",
            "\"a,#\"",
            "\"\"\"#\"\" and\n#\"",
            "é#",
            "\"\"",
            "a long one, or so it seems: ########################################",
        ],
    ),
];

fn value(spellings: &[&str], random: &mut StdRng) -> String {
    let digit = |c: char, random: &mut StdRng| if c == '#' { random.random_range('0'..='9') } else { c };
    let mut text: Vec<char> = spellings.choose(random).unwrap().chars().map(|c| digit(c, random)).collect();
    let at = random.random_range(0..text.len());
    let stray = *['-', '+', '.', ':', '/', ' ', 'Z', '0', '\0', 'ú'].choose(random).unwrap();
    match random.random_range(0..30) {
        _ if text.contains(&'"') => {}
        0 => text[at] = stray,
        1 => text.insert(at, stray),
        2 => text.truncate(at),
        3 => text = [vec!['"'], text, vec!['"']].concat(),
        _ => {}
    }
    text.into_iter().collect()
}

/// The value as a token, which is mostly of the right kind, and now and then with its key missing or repeated.
fn json_record(id: usize, kind: &str, value: &str, random: &mut StdRng) -> String {
    let is_string = kind.starts_with(['S', 'T']) && kind != "TINYINT" || kind == "DATE";
    let token = if is_string == random.random_bool(0.97) {
        serde_json::to_string(value).unwrap()
    } else {
        value.replace(['"', '\n'], "")
    };
    let member = match random.random_range(0..40) {
        0 => String::new(),
        1 => r#""v":null,"#.to_owned(),
        2 => format!(r#""v":null,"V":{token},"#),
        3 => format!(r#" "V": {token} ,"#),
        _ => format!(r#""v":{token},"#),
    };
    format!(r#"{{"id":{id},{member}"rest":"room to look"}}"#)
}

#[tokio::test]
async fn csv_by_columns_and_by_records_agrees() {
    check("csv", "maxCharsPerColumn", |id, _, value, _| format!("{id},{value},room to look past the value")).await;
}

#[tokio::test]
async fn json_by_columns_and_by_records_agrees() {
    check("json", "maxNumLen", json_record).await;
}

/// `limit` is an option that is checked record by record.
async fn check(format: &str, limit: &str, record: fn(usize, &str, &str, &mut StdRng) -> String) {
    let fixture = Fixture::new();
    let mut fast_rows_of: BTreeMap<&str, usize> = BTreeMap::new();
    for (seed, (kind, spellings)) in (0..).zip(TYPES.iter().cycle().take(4 * TYPES.len())) {
        let random = &mut StdRng::seed_from_u64(seed);
        let line_end = *["\n", "\r\n", "\n\n"].choose(random).unwrap();
        let rows = (0..1500).map(|id| record(id, kind, &value(spellings, random), random) + line_end);
        let path = fixture.file("table", rows.collect::<String>());
        // A chunk with a value that does not fit is read by records, so most chunks are kept to a row or two.
        fixture.ctx.inlet().set("inlet.read.blockSize", ["400", "400", "400", "1m"][seed as usize % 4]).unwrap();
        let reader = fixture.ctx.inlet().read().format(format).schema(format!("id INT, v {kind}, rest STRING"));
        let reader =
            reader.option("mode", "PERMISSIVE").option("timeZone", if seed % 8 < 4 { "UTC" } else { "Europe/Oslo" });
        let (by_columns, fast_rows) = read(reader.clone(), &path).await;
        let (by_records, fast_rows_under_limit) = read(reader.option(limit, "1000"), &path).await;
        assert_eq!(fast_rows_under_limit, 0, "seed {seed}");
        *fast_rows_of.entry(kind).or_default() += fast_rows;
        assert!(by_columns.len() == 1500 && by_columns.iter().filter(|row| row[1].is_some()).count() > 300, "{kind}");
        assert_eq!(by_records.len(), 1500);
        by_columns.iter().zip(&by_records).for_each(|(fast, slow)| assert_eq!(fast, slow, "seed {seed}"));
    }
    assert!(fast_rows_of.values().all(|rows| *rows >= 20), "{fast_rows_of:?}");
}

/// The rows in order, and how many of them were read by columns.
async fn read(reader: Reader, path: &str) -> (Vec<Vec<Option<String>>>, usize) {
    let frame = reader.load(path).await.unwrap().to_dataframe().unwrap();
    let task = Arc::new(frame.task_ctx());
    let plan = frame.create_physical_plan().await.unwrap();
    let mut rows = cells_of(&collect(Arc::clone(&plan), task).await.unwrap());
    rows.sort();
    (rows, rows_read_by_column(&plan))
}

fn rows_read_by_column(plan: &Arc<dyn ExecutionPlan>) -> usize {
    let own = plan.metrics().and_then(|metrics| metrics.sum_by_name("rows_read_by_column"));
    own.map_or(0, |count| count.as_usize()) + plan.children().into_iter().map(rows_read_by_column).sum::<usize>()
}
