//! Lengths of time, as options and table properties spell them.

use chrono::TimeDelta;

/// Reads a period such as `interval 1 week 2 days`.
pub fn parse_period(text: &str) -> Option<TimeDelta> {
    const HOUR: i64 = 3_600_000;
    const UNITS: [(&str, i64); 6] = [
        ("millisecond", 1),
        ("second", 1000),
        ("minute", 60_000),
        ("hour", HOUR),
        ("day", 24 * HOUR),
        ("week", 168 * HOUR),
    ];
    let text = text.to_lowercase();
    let words: Vec<_> = text.split_whitespace().skip_while(|word| *word == "interval").collect();
    let add = |sum: i64, pair: &[&str]| {
        let (_, millis) =
            UNITS.iter().find(|(unit, _)| pair.get(1).is_some_and(|word| word.trim_end_matches('s') == *unit))?;
        sum.checked_add(pair[0].parse::<i64>().ok().filter(|count| *count >= 0)?.checked_mul(*millis)?)
    };
    TimeDelta::try_milliseconds(words.chunks(2).try_fold(0, add).filter(|_| !words.is_empty())?)
}
