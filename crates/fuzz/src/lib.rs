//! What each fuzz target does with its input. It panics where a parser misbehaves.
//!
//! `scripts/fuzz` runs the targets. `cargo test` replays the inputs in `seeds/`, so a finding goes there.
#![allow(clippy::unwrap_used)]

mod files;

use inlet_error::{Error, Result};
use inlet_storage::Glob;
use inlet_values::{Pattern, parse_zone};
use inlet_variant::Path;

pub use self::files::{csv, json, xml};

struct Parameters;

impl inlet_sql::Bindings for Parameters {
    fn parameter(&self, name: &str) -> Option<String> {
        Some(format!("'{name}"))
    }

    fn evaluate(&self, _: &inlet_plan::Expr) -> Result<String> {
        Err(Error::unsupported("Evaluating"))
    }
}

/// The first line, and the rest.
fn two_parts(input: &[u8]) -> Option<(&str, &str)> {
    str::from_utf8(input).ok()?.split_once('\n')
}

/// A script.
pub fn statements(input: &[u8]) {
    let Ok(script) = str::from_utf8(input) else { return };
    let _ = (inlet_sql::is_complete(script), inlet_secret::may_hold_secret(script));
    inlet_sql::split(script).into_iter().for_each(|piece| drop(piece.parse(&Parameters)));
}

/// A glob, then a path.
pub fn globs(input: &[u8]) {
    let Some((glob, path)) = two_parts(input) else { return };
    let _ = Glob::new(glob, 100).map(|glob| glob.matches(path));
}

/// A date pattern, then a time.
pub fn date_patterns(input: &[u8]) {
    let Some((Ok(pattern), text)) = two_parts(input).map(|(pattern, text)| (Pattern::new(pattern), text)) else {
        return;
    };
    let zone = parse_zone("America/St_Johns").ok();
    let read = pattern.read(text, zone).map(|(micros, _)| micros);
    for micros in read.into_iter().chain([i64::MIN, -1, i64::MAX]) {
        let mut printed = String::new();
        pattern.print(micros, zone, &mut printed).map(|()| pattern.read(&printed, zone));
    }
}

/// A path, then JSON.
pub fn variant_paths(input: &[u8]) {
    let Some((Ok(path), json)) = two_parts(input).map(|(path, json)| (Path::parse(path), json)) else { return };
    assert_eq!(Path::parse(&path.to_string()).unwrap().to_string(), path.to_string());
    let mut column = inlet_variant::VariantColumn::default();
    if column.push_json(json).is_ok() {
        let array = column.finish().unwrap();
        let variants = inlet_variant::Variants::new(array.as_ref()).unwrap();
        assert_eq!(variants.find(0, &path).unwrap(), path.find(variants.get(0).unwrap().unwrap()));
    }
}

/// A ledger segment. If it is accepted, it is refused with any one byte changed.
pub fn ledger_segments(input: &[u8]) {
    if inlet_ingest::segment_entries(input.to_vec().into()).is_some() {
        for at in 0..input.len() {
            let mut damaged = input.to_vec();
            damaged[at] ^= 1;
            assert!(inlet_ingest::segment_entries(damaged.into()).is_none(), "byte {at}");
        }
    }
}

#[test]
fn no_seed_breaks_its_parser() {
    let targets = [
        ("csv", csv as fn(&[u8])),
        ("date_patterns", date_patterns),
        ("globs", globs),
        ("json", json),
        ("ledger_segments", ledger_segments),
        ("statements", statements),
        ("variant_paths", variant_paths),
        ("xml", xml),
    ];
    for (name, target) in targets {
        let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(name).read_dir().unwrap();
        assert!(seeds.map(|seed| target(&std::fs::read(seed.unwrap().path()).unwrap())).count() > 0);
    }
}
