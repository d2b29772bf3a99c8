//! Prints results to standard output, as they come.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::Arc;

use clap::ValueEnum;
use inlet::datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, StructArray};
use inlet::datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use inlet::datafusion::arrow::util::pretty::pretty_format_batches_with_schema;
use inlet::{Error, Kind, Printer, Result, printable};

/// A table's columns are as wide as its rows need, so a long result is printed as several tables.
const TABLE_ROWS: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Tsv,
    Json,
    #[value(alias = "nd-json")]
    Ndjson,
}

impl Format {
    pub fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Ndjson)
    }
}

/// The result of one statement.
pub struct Output {
    format: Format,
    schema: SchemaRef,
    printer: Printer,
    rows: usize,
    /// The rows of a table that is not yet printed, as text.
    pending: Vec<RecordBatch>,
}

impl Output {
    pub fn new(format: Format, schema: SchemaRef, printer: Printer) -> Self {
        Self { format, schema, printer, rows: 0, pending: Vec::new() }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut text = String::new();
        let records = StructArray::from(batch.clone());
        if self.format == Format::Table {
            self.rows += batch.num_rows();
            self.pending.extend((batch.num_rows() > 0).then(|| self.as_text(batch)).transpose()?);
            return if self.pending.iter().map(RecordBatch::num_rows).sum::<usize>() >= TABLE_ROWS {
                self.print_table()
            } else {
                Ok(())
            };
        }
        for row in 0..batch.num_rows() {
            match self.format {
                Format::Json => text.push(if self.rows == 0 { '[' } else { ',' }),
                Format::Csv | Format::Tsv if self.rows == 0 => text.push_str(&self.header()),
                _ => {}
            }
            if self.format.is_json() {
                self.printer.json(&records, row, &mut text)?;
                text.extend((self.format == Format::Ndjson).then_some('\n'));
            } else {
                text.push_str(&self.record(
                    batch.columns().iter().map(|column| self.printer.text(column, row)).collect::<Result<_>>()?,
                ));
            }
            self.rows += 1;
        }
        print(&text)
    }

    /// How many rows there were, if the statement gives rows at all.
    pub fn finish(mut self) -> Result<Option<usize>> {
        match self.format {
            _ if self.schema.fields().is_empty() => return Ok(None),
            Format::Table if self.rows == 0 || !self.pending.is_empty() => self.print_table()?,
            Format::Csv | Format::Tsv if self.rows == 0 => print(&self.header())?,
            Format::Json => print(if self.rows == 0 { "[]\n" } else { "]\n" })?,
            _ => {}
        }
        Ok(Some(self.rows))
    }

    fn header(&self) -> String {
        self.record(self.schema.fields().iter().map(|field| Some(field.name().clone())).collect())
    }

    /// An empty string is quoted, to tell it from NULL. So is a NULL that is alone in its row, as readers skip a blank
    /// line.
    fn record(&self, values: Vec<Option<String>>) -> String {
        if values == [None] {
            return "\"\"\n".to_owned();
        }
        let separator = if self.format == Format::Tsv { '\t' } else { ',' };
        let field = |value: String| {
            if value.is_empty() || value.contains([separator, '"', '\n', '\r']) {
                format!("\"{}\"", value.replace('"', "\"\""))
            } else {
                value
            }
        };
        values
            .into_iter()
            .map(|value| value.map(field).unwrap_or_default())
            .collect::<Vec<_>>()
            .join(&separator.to_string())
            + "\n"
    }

    fn text_schema(&self) -> SchemaRef {
        Arc::new(Schema::new(
            self.schema
                .fields()
                .iter()
                .map(|field| Field::new(printable(field.name()), DataType::Utf8, true))
                .collect::<Vec<_>>(),
        ))
    }

    fn as_text(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let cells = |column: &ArrayRef| {
            let cell = |row| {
                Ok(Some(printable(&self.printer.text(column, row)?.as_deref().unwrap_or("NULL").replace('\t', "\\t"))))
            };
            Ok(Arc::new((0..batch.num_rows()).map(cell).collect::<Result<StringArray>>()?) as ArrayRef)
        };
        Ok(RecordBatch::try_new(self.text_schema(), batch.columns().iter().map(cells).collect::<Result<_>>()?)?)
    }

    fn print_table(&mut self) -> Result<()> {
        print(&format!(
            "{}\n",
            pretty_format_batches_with_schema(self.text_schema(), &std::mem::take(&mut self.pending))?
        ))
    }
}

pub fn print(text: &str) -> Result<()> {
    let mut out = std::io::stdout().lock();
    let written =
        if out.is_terminal() { out.write_all(printable(text).as_bytes()) } else { out.write_all(text.as_bytes()) };
    written.and_then(|()| out.flush()).map_err(|error| {
        let class =
            if error.kind() == ErrorKind::BrokenPipe { inlet::Condition::OutputClosed.into() } else { "STORAGE_ERROR" };
        Error::new(Kind::Environment, class, format!("Cannot write the result: {error}."))
    })
}
