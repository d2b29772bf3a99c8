//! Type 1: the row that a key's timeline leaves.

use std::ops::Range;

use super::timeline::{Batch, Entry, Kind, Time, Version};

/// Where a value comes from.
#[derive(Clone, Copy)]
enum Value {
    /// The table's row has it, from a change that a mark stands for.
    Stored,
    /// A new change does.
    New(Entry),
    Null,
}

/// What the entries so far make of the key.
struct Latest {
    values: Vec<Value>,
    exists: bool,
}

/// One for each row that the table has of the key, unless that is deleted, or else one for its new row. A row may have
/// been changed by hand since its marks were made, and stays so as far as no later change says otherwise.
pub(super) fn versions(batch: &Batch<'_>, timeline: Range<Entry>, ties: &mut u64) -> Vec<Version> {
    let rows: Vec<_> = timeline.clone().filter(|entry| batch.kind(*entry) == Kind::Row).collect();
    let mut latest = Latest { values: vec![Value::Stored; batch.columns.values.len()], exists: !rows.is_empty() };
    let last_mark = timeline.clone().rfind(|entry| matches!(batch.kind(*entry), Kind::Mark | Kind::Tombstone));
    for entry in timeline.start + rows.len()..timeline.end {
        // What a change did that a later one has followed cannot be told any more.
        let is_tied = entry > last_mark.unwrap_or(timeline.start + rows.len())
            && batch.order(Time::Of(entry - 1), Time::Of(entry)).is_eq();
        *ties += u64::from(is_tied && latest.is_changed_by(batch, entry, rows.first().copied()));
        latest.apply(batch, entry, !rows.is_empty());
    }
    let origins = if rows.is_empty() { vec![None] } else { rows.into_iter().map(Some).collect() };
    let version = |origin| Version {
        origin,
        values: latest.values.iter().map(|value| value.entry(origin)).collect(),
        start: None,
        end: None,
    };
    origins.into_iter().filter(|_| latest.exists).map(version).collect()
}

impl Value {
    fn entry(self, row: Option<Entry>) -> Option<Entry> {
        match self {
            Self::Stored => row,
            Self::New(entry) => Some(entry),
            Self::Null => None,
        }
    }
}

impl Latest {
    /// What a mark stands for has had its effect on the table, so it takes back what an earlier new change did.
    fn apply(&mut self, batch: &Batch<'_>, entry: Entry, has_row: bool) {
        let kind = batch.kind(entry);
        self.exists = kind == Kind::Upsert || has_row && kind != Kind::Delete;
        let value = match kind {
            Kind::Row | Kind::Mark | Kind::Tombstone => Value::Stored,
            Kind::Upsert => Value::New(entry),
            Kind::Delete => Value::Null,
        };
        if matches!(kind, Kind::Tombstone | Kind::Delete) {
            self.values.fill(value);
        } else {
            self.values
                .iter_mut()
                .zip(batch.sets(entry))
                .filter(|(_, is_set)| *is_set)
                .for_each(|(own, _)| *own = value);
        }
    }

    fn is_changed_by(&self, batch: &Batch<'_>, entry: Entry, row: Option<Entry>) -> bool {
        let differs =
            |(at, is_set): (usize, bool)| is_set && !batch.is_same_value(at, self.values[at].entry(row), Some(entry));
        match batch.kind(entry) {
            Kind::Upsert => !self.exists || batch.sets(entry).into_iter().enumerate().any(differs),
            Kind::Delete => self.exists,
            _ => false,
        }
    }
}
