//! Settles a file's separator, header and number style from its first lines.

use std::collections::HashMap;

use inlet_error::Result;
use inlet_values::{InferredFields, InferredType};

use super::dialect::{Dialect, Field, Scanned, extent};
use super::numbers::Numbers;
use crate::ReadOptions;
use crate::input::{Chunk, lines};
use crate::plan::ReadPlan;

const SEPARATORS: [&[u8]; 4] = [b",", b";", b"\t", b"|"];
/// How many records are searched for a header, or compared with it.
const SAMPLE_RECORDS: usize = 50;

pub(super) struct Head {
    pub dialect: Dialect,
    pub numbers: Numbers,
    /// A name for each field: the header's, or `_c0`, `_c1` and so on.
    pub names: Vec<String>,
    /// Which fields have no name in the header.
    pub unnamed: Vec<bool>,
    /// How many fields there are up to the last that the header names or a first record fills.
    used: usize,
    /// Where the header, or the first record, starts.
    pub start: usize,
    /// Where the rows start.
    pub length: usize,
}

struct Record {
    start: usize,
    next: usize,
    fields: Vec<Field>,
    is_broken: bool,
}

/// The first records that are not blank, as one separator would have them.
struct Sample<'a> {
    text: &'a [u8],
    dialect: Dialect,
    records: Vec<Record>,
}

impl<'a> Sample<'a> {
    /// The text of one field in each record.
    fn column(&self, field: usize) -> impl Iterator<Item = &[u8]> {
        self.records.iter().filter_map(move |record| Some(&self.text[record.fields.get(field)?.text.clone()]))
    }

    fn new(text: &'a [u8], mut at: usize, dialect: Dialect) -> Self {
        let mut records = Vec::new();
        let mut fields = Vec::new();
        while records.len() < SAMPLE_RECORDS
            && let Scanned::Record { text: record, next, fault } = dialect.record(text, at, &mut fields)
        {
            at = next;
            if extent(text, &fields) > 0 || fields.iter().any(|field| field.quoted) {
                records.push(Record { start: record.start, next, fields: fields.clone(), is_broken: fault.is_some() });
            }
        }
        Self { text, dialect, records }
    }

    fn names(&self, record: &Record) -> impl Iterator<Item = String> {
        record
            .fields
            .iter()
            .map(|field| String::from_utf8_lossy(&self.dialect.text(self.text, field)).trim().to_owned())
    }

    fn width(&self) -> usize {
        self.records.first().filter(|first| !first.is_broken).map_or(0, |first| first.fields.len())
    }

    fn is_even(&self) -> bool {
        self.records.iter().filter(|record| record.fields.len() == self.width() && !record.is_broken).count() * 2
            > self.records.len() + 1
    }

    /// Whether most later records have more than `width` fields.
    fn is_mostly_wider(&self, width: usize) -> bool {
        let later = self.records.get(1..).unwrap_or_default();
        later.iter().filter(|record| extent(self.text, &record.fields) > width).count() * 2 > later.len()
    }
}

impl Head {
    /// Nothing, if the file has no records. `expected` has the names that a header should show, if they are known.
    pub fn read(chunk: &Chunk, options: &ReadOptions, expected: Option<&ReadPlan>) -> Result<Option<Self>> {
        let text = chunk.checked()?.as_bytes();
        let fail = |at: usize, what: &str| chunk.input.malformed(format!("{}: {what}", chunk.place(at).position));
        let (excel_separator, start) =
            excel_separator(text).map_or((None, 0), |(separator, next)| (Some(separator), next));
        let given = options.csv.separator.as_ref().map(String::as_bytes).or(excel_separator);
        let separators = match given {
            Some(separator) => vec![separator],
            None if options.csv.header => SEPARATORS.to_vec(),
            None => vec![SEPARATORS[0]],
        };
        let samples: Vec<_> = separators.iter().map(|separator| sample(text, start, options, separator)).collect();
        if samples.iter().all(|sample| sample.records.is_empty()) {
            return match samples[0].dialect.record(text, start, &mut Vec::new()) {
                Scanned::Unclosed(at) if options.csv.header => Err(fail(at, "a quote in the header is not closed")),
                Scanned::End if chunk.is_last => Ok(None),
                // The records start beyond the head, or the first is very long. Only a schema can say how wide they
                // are.
                _ if !options.csv.header => Ok(Some(Self::new(&samples[0], options, Vec::new(), start, start))),
                _ if chunk.is_last => Ok(None),
                _ => Err(fail(start, "there is no header near the top. Set `skipRows`")),
            };
        }

        let by_names = expected
            .filter(|_| options.csv.header && !options.csv.enforce_schema)
            .and_then(|plan| find_header(&samples, plan));
        let (sample, index) = match by_names {
            Some(found) => found,
            None => (
                choose_separator(&samples)
                    .ok_or_else(|| fail(start, "the header could be split in two ways. Set `sep`"))?,
                0,
            ),
        };
        let Some(first) = sample.records.get(index) else {
            return Err(fail(start, "a quote in the header is not closed"));
        };
        let limit = options.max_columns();
        if first.fields.len() > limit {
            return Err(fail(
                first.start,
                &format!("it has {} columns, past the limit of {limit} that `maxColumns` raises", first.fields.len()),
            ));
        }
        if !options.csv.header {
            return Ok(Some(Self::new(sample, options, vec![String::new(); first.fields.len()], first.start, start)));
        }
        if first.is_broken {
            return Err(fail(
                first.start,
                "text follows a closing quote in the header. If this line is a title, set `skipRows`; else check `sep` and `quote`",
            ));
        }
        let width = extent(text, &first.fields);
        if let Some(row) = sample.records[..index].iter().find(|above| extent(text, &above.fields) >= width) {
            return Err(fail(
                row.start,
                "this line is above the header, but could be a row. If it is not, set `skipRows`",
            ));
        }
        if index == 0
            && by_names.is_none()
            && options.skip_rows.is_none()
            && !options.is_lenient()
            && is_title(sample, &samples)
        {
            return Err(fail(
                first.start,
                "the rows have more fields than this header. If it is a title, set `skipRows`; else check `sep`",
            ));
        }
        if let Some(plan) = expected.filter(|_| index > 0) {
            plan.note("TITLE_SKIPPED", format!("Skipped the lines above the header of {}.", chunk.input.name()));
        }
        let length = first.next + usize::from(text[first.next - 1..].starts_with(b"\r\n"));
        Ok(Some(Self::new(sample, options, sample.names(first).collect(), first.start, length)))
    }

    fn new(sample: &Sample<'_>, options: &ReadOptions, names: Vec<String>, start: usize, length: usize) -> Self {
        let numbers =
            Numbers::new(options, sample.dialect.separator == b";", |field| sample.column(field), names.len());
        let unnamed = names.iter().map(String::is_empty).collect();
        let filled = sample.records.iter().map(|record| extent(sample.text, &record.fields)).max();
        let used = filled.filter(|_| options.csv.header).unwrap_or(names.len());
        Self { dialect: sample.dialect.clone(), numbers, names: unique(names), unnamed, used, start, length }
    }

    /// The file's columns with these types. A separator at the end of every line makes no column.
    pub fn types(&self, types: Vec<InferredType>) -> InferredFields {
        let mut fields = InferredFields::default();
        let width = types
            .iter()
            .rposition(|inferred| *inferred != InferredType::Unknown)
            .map_or(0, |last| last + 1)
            .max(self.used);
        self.names.iter().zip(types).take(width).for_each(|(name, inferred)| *fields.entry(name) = inferred);
        fields
    }
}

fn sample<'a>(text: &'a [u8], start: usize, options: &ReadOptions, separator: &[u8]) -> Sample<'a> {
    let plain = Sample::new(text, start, Dialect::new(options, separator));
    let is_spaced = |record: &Record| {
        record.fields.len() > 1 && record.fields[1..].iter().all(|field| text.get(field.text.start) == Some(&b' '))
    };
    if options.csv.header && options.csv.trim_leading.is_none() && plain.records.first().is_some_and(is_spaced) {
        let mut dialect = plain.dialect;
        dialect.spaced = true;
        return Sample::new(text, start, dialect);
    }
    plain
}

/// The separator that a first line such as `sep=;` names, and where the next line starts.
fn excel_separator(text: &[u8]) -> Option<(&[u8], usize)> {
    let (end, next) = lines(text).next()?;
    match &text[..end] {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] | [b'"', b's', b'e', b'p', b'=', separator, b'"'] => {
            Some((std::slice::from_ref(separator), next))
        }
        _ => None,
    }
}

/// The record that shows the most of the expected names, and of those the first.
fn find_header<'a, 'b>(samples: &'a [Sample<'b>], plan: &ReadPlan) -> Option<(&'a Sample<'b>, usize)> {
    let scored = samples.iter().flat_map(|sample| {
        sample.records.iter().enumerate().filter(|(_, record)| !record.is_broken).map(move |(index, record)| {
            let known = sample.names(record).filter(|name| !plan.columns_named(name).is_empty()).count();
            // A value that happens to be a column's name does not make a header of its row.
            let is_likely = index == 0 || known * 2 > extent(sample.text, &record.fields);
            (if is_likely { known } else { 0 }, record.start, sample, index)
        })
    });
    let best =
        scored.filter(|(known, ..)| *known > 0).min_by_key(|(known, start, ..)| (std::cmp::Reverse(*known), *start));
    best.map(|(_, _, sample, index)| (sample, index))
}

/// The one separator that splits the first line, or failing that the one that also splits the rows alike.
fn choose_separator<'a, 'b>(samples: &'a [Sample<'b>]) -> Option<&'a Sample<'b>> {
    let mut splitting: Vec<_> = samples.iter().filter(|sample| sample.width() > 1).collect();
    if splitting.len() > 1 {
        splitting.retain(|sample| {
            sample.is_even() || sample.records.len() == 2 && sample.records[1].fields.len() == sample.width()
        });
        return if let [only] = splitting[..] { Some(only) } else { None };
    }
    splitting.pop().or(samples.first())
}

fn is_title(chosen: &Sample<'_>, samples: &[Sample<'_>]) -> bool {
    let first = &chosen.records[0];
    let is_one_cell = extent(chosen.text, &first.fields) == 1;
    // A lone column may hold semicolons or bars, but its name is seldom a phrase.
    let is_phrase = is_one_cell && chosen.names(first).any(|name| name.contains([' ', ':']));
    chosen.is_mostly_wider(if is_one_cell { 1 } else { first.fields.len() })
        || samples.iter().any(|other| {
            other.records.len() > 2
                && (is_phrase || other.width() < chosen.width())
                && other.is_mostly_wider(first.fields.len())
        })
}

/// Spark's names: `_c2` for a field with none, and its position after a name that appears twice.
fn unique(mut names: Vec<String>) -> Vec<String> {
    for (position, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
        *name = format!("_c{position}");
    }
    loop {
        let mut uses: HashMap<String, usize> = HashMap::new();
        names.iter().for_each(|name| *uses.entry(name.to_lowercase()).or_default() += 1);
        if uses.len() == names.len() {
            return names;
        }
        for (position, name) in names.iter_mut().enumerate().filter(|(_, name)| uses[&name.to_lowercase()] > 1) {
            name.push_str(&position.to_string());
        }
    }
}
