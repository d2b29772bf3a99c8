//! Type 2: the versions that a key's timeline leaves.
//!
//! The table's rows tell the past. A mark within a row's period says that a change gave those values again then, so a
//! late change lasts only until there.

use std::ops::Range;

use super::timeline::{Batch, Entry, Kind, Time, Version};

struct History<'a> {
    batch: &'a Batch<'a>,
    is_tracked: &'a [bool],
    /// The table's row whose period this is, if any.
    row: Option<Entry>,
    /// The key's values now, unless it has none.
    values: Option<Vec<Option<Entry>>>,
    /// Whether the last version's end is yet to be found.
    is_open: bool,
    /// Whether a new change has had a part in the last point in time.
    was_touched: bool,
    versions: Vec<Version>,
}

pub(super) fn versions(batch: &Batch<'_>, is_tracked: &[bool], timeline: Range<Entry>, ties: &mut u64) -> Vec<Version> {
    let mut history = History {
        batch,
        is_tracked,
        row: None,
        values: None,
        is_open: false,
        was_touched: false,
        versions: Vec::new(),
    };
    let mut twins = Vec::new();
    let last_known = timeline.clone().rfind(|entry| !matches!(batch.kind(*entry), Kind::Upsert | Kind::Delete));
    let entries: Vec<_> = timeline.collect();
    for entries in entries.chunk_by(|a, b| batch.order(Time::Of(*a), Time::Of(*b)).is_eq()) {
        let of_kind =
            |kinds: &'static [Kind]| entries.iter().copied().filter(|entry| kinds.contains(&batch.kind(*entry)));
        let time = Time::Of(entries[0]);
        let mut rows = of_kind(&[Kind::Row]);
        let starting = rows.next();
        twins.extend(rows.map(|row| history.as_it_is(row)));
        history.end_row(Some(time));
        history.row = starting.or(history.row);
        let is_known = of_kind(&[Kind::Row, Kind::Mark, Kind::Tombstone]).next().is_some();
        if is_known {
            history.follow_row(of_kind(&[Kind::Mark]).collect(), of_kind(&[Kind::Tombstone]).next().is_some());
        }
        let mut is_touched = history.has_new_values();
        for (number, event) in of_kind(&[Kind::Upsert, Kind::Delete]).enumerate() {
            let has_changed = history.apply(event, Some(event) > last_known);
            *ties += u64::from(has_changed && (is_known || number > 0));
            is_touched = true;
        }
        history.note(time, starting, is_touched);
    }
    history.end_row(None);
    history.versions.extend(twins);
    history.versions
}

impl History<'_> {
    /// A second row with the same start was put there by hand.
    fn as_it_is(&self, row: Entry) -> Version {
        let values = vec![Some(row); self.is_tracked.len()];
        Version { origin: Some(row), values, start: Some(Time::Of(row)), end: self.batch.end_of(row) }
    }

    /// Ends the period of the table's row, if that is over by some time or else at all.
    fn end_row(&mut self, time: Option<Time>) {
        let Some(end) = self.row.and_then(|row| self.batch.end_of(row)) else { return };
        let order = time.map_or(std::cmp::Ordering::Less, |time| self.batch.order(end, time));
        if order.is_le() {
            self.row = None;
        }
        if order.is_lt() {
            self.values = None;
            self.note(end, None, false);
        }
    }

    /// Takes the values that the table has for this time. Where the `marks` set none, a new change's stays.
    fn follow_row(&mut self, marks: Vec<Entry>, has_tombstone: bool) {
        let is_new = |value: Option<Entry>| value.is_none_or(|entry| self.batch.kind(entry) == Kind::Upsert);
        let sets: Vec<_> = marks.iter().map(|mark| self.batch.sets(*mark)).collect();
        let value = |(at, row): (usize, Entry)| {
            let earlier =
                self.values.as_ref().map_or(Some(None).filter(|_| self.was_touched), |values| Some(values[at]));
            let is_set = has_tombstone || sets.is_empty() || sets.iter().any(|set| set[at]);
            earlier.filter(|value| !is_set && is_new(*value)).unwrap_or(Some(row))
        };
        self.values = self.row.map(|row| (0..self.is_tracked.len()).map(|at| value((at, row))).collect());
    }

    fn has_new_values(&self) -> bool {
        self.values.iter().flatten().any(|value| *value != self.row)
    }

    /// Whether that changes any value. Those that are not tracked are known only if it `is_latest`.
    fn apply(&mut self, event: Entry, is_latest: bool) -> bool {
        if self.batch.kind(event) == Kind::Delete {
            return self.values.take().is_some();
        }
        let mut has_changed = self.values.is_none();
        let values = self.values.get_or_insert_with(|| vec![None; self.is_tracked.len()]);
        for (at, _) in self.batch.sets(event).into_iter().enumerate().filter(|(_, is_set)| *is_set) {
            has_changed |= (is_latest || self.is_tracked[at]) && !self.batch.is_same_value(at, values[at], Some(event));
            values[at] = Some(event);
        }
        has_changed
    }

    /// Has the versions follow the values at some time, at which a row of the table may be `starting`. Two such rows
    /// stay apart unless a new change comes between them.
    fn note(&mut self, time: Time, starting: Option<Entry>, is_touched: bool) {
        let is_apart = starting.is_some() && !is_touched && !self.was_touched;
        self.was_touched = is_touched;
        let last = self.versions.last_mut().filter(|_| self.is_open);
        self.is_open = self.values.is_some();
        if let Some(last) = last {
            let is_same = |values: &&Vec<Option<Entry>>| {
                (0..values.len())
                    .all(|at| !self.is_tracked[at] || self.batch.is_same_value(at, last.values[at], values[at]))
            };
            if let Some(values) = self.values.as_ref().filter(|_| !is_apart).filter(is_same) {
                last.values.clone_from(values);
                last.origin = last.origin.or(starting);
                return;
            }
            last.end = Some(time);
        }
        self.versions.extend(self.values.clone().map(|values| Version {
            origin: starting,
            values,
            start: Some(time),
            end: None,
        }));
    }
}
