//! The text of `show`, and the HTML that notebooks display.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::DataType;
use inlet_error::{Result, printable};
use inlet_values::Printer;
use inlet_variant::is_variant;
use unicode_width::UnicodeWidthStr;

const LEAST_WIDTH: usize = 3;

/// The first rows of a DataFrame, as text.
pub(crate) struct Shown {
    names: Vec<String>,
    rows: Vec<Vec<String>>,
    has_more: bool,
    /// Values that may have been cut are aligned to the right.
    is_truncated: bool,
}

impl Shown {
    /// `rows` may be more than `count`. Each value is cut to `most_characters`, unless that is 0.
    pub fn new(rows: &RecordBatch, count: usize, most_characters: usize, printer: Printer) -> Result<Self> {
        let cell = |column: &dyn Array, row| Ok(truncated(escaped(&spelt(column, row, printer)?), most_characters));
        let row = |row| rows.columns().iter().map(|column| cell(column, row)).collect();
        Ok(Self {
            names: rows.schema().fields().iter().map(|field| escaped(field.name())).collect(),
            rows: (0..rows.num_rows().min(count)).map(row).collect::<Result<_>>()?,
            has_more: rows.num_rows() > count,
            is_truncated: most_characters > 0,
        })
    }

    pub fn table(&self) -> String {
        let width = |at: usize| widest(self.rows.iter().chain([&self.names]).map(|row| &row[at]));
        let widths: Vec<_> = (0..self.names.len()).map(width).collect();
        let rule = format!("+{}+\n", widths.iter().map(|width| "-".repeat(*width)).collect::<Vec<_>>().join("+"));
        let line = |row: &Vec<String>| {
            let cells = row.iter().zip(&widths).map(|(cell, width)| padded(cell, *width, self.is_truncated));
            format!("|{}|\n", cells.collect::<Vec<_>>().join("|"))
        };
        format!(
            "{rule}{}{rule}{}{rule}{}",
            line(&self.names),
            self.rows.iter().map(line).collect::<String>(),
            self.footer()
        )
    }

    /// A line for each value.
    pub fn records(&self) -> String {
        if self.rows.is_empty() && !self.has_more {
            return "(0 rows)".to_owned();
        }
        let name_width = widest(&self.names);
        let value_width = widest(self.rows.iter().flatten());
        let mut text = String::new();
        for (number, row) in self.rows.iter().enumerate() {
            text += &format!("{:-<1$}\n", format!("-RECORD {number}"), name_width + value_width + 5);
            for (name, value) in self.names.iter().zip(row) {
                text += &format!(" {} | {} \n", padded(name, name_width, false), padded(value, value_width, false));
            }
        }
        text + &self.footer()
    }

    pub fn html(&self) -> String {
        let line = |row: &Vec<String>, tag: &str| {
            let as_text = |cell: &String| {
                cell.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
            };
            format!(
                "<tr>{}</tr>\n",
                row.iter().map(|cell| format!("<{tag}>{}</{tag}>", as_text(cell))).collect::<String>()
            )
        };
        let body: String = self.rows.iter().map(|row| line(row, "td")).collect();
        format!("<table border='1'>\n{}{body}</table>\n{}", line(&self.names, "th"), self.footer())
    }

    fn footer(&self) -> String {
        match self.rows.len() {
            _ if !self.has_more => String::new(),
            1 => "only showing top 1 row".to_owned(),
            count => format!("only showing top {count} rows"),
        }
    }
}

fn widest<'a>(cells: impl IntoIterator<Item = &'a String>) -> usize {
    cells.into_iter().map(|cell| cell.width()).fold(LEAST_WIDTH, usize::max)
}

fn padded(cell: &str, width: usize, to_right: bool) -> String {
    let padding = " ".repeat(width.saturating_sub(cell.width()));
    if to_right { padding + cell } else { format!("{cell}{padding}") }
}

fn escaped(text: &str) -> String {
    printable(&text.replace('\n', r"\n").replace('\r', r"\r").replace('\t', r"\t"))
}

fn truncated(text: String, most: usize) -> String {
    match most {
        _ if most == 0 || text.chars().count() <= most => text,
        ..4 => text.chars().take(most).collect(),
        _ => text.chars().take(most - 3).chain("...".chars()).collect(),
    }
}

/// Unlike a cast to STRING, it spells NULL in capitals and bytes in hexadecimal.
fn spelt(array: &dyn Array, row: usize, printer: Printer) -> Result<String> {
    let all = |values: &dyn Array| (0..values.len()).map(|at| spelt(values, at, printer)).collect::<Result<Vec<_>>>();
    Ok(match array.data_type() {
        _ if array.is_null(row) => "NULL".to_owned(),
        DataType::Binary => {
            let bytes = array.as_binary::<i32>().value(row).iter().map(|byte| format!("{byte:02X}"));
            format!("[{}]", bytes.collect::<Vec<_>>().join(" "))
        }
        DataType::List(_) => format!("[{}]", all(&array.as_list::<i32>().value(row))?.join(", ")),
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let pairs = all(entries.column(0))?.into_iter().zip(all(entries.column(1))?);
            format!("{{{}}}", pairs.map(|(key, value)| format!("{key} -> {value}")).collect::<Vec<_>>().join(", "))
        }
        DataType::Struct(_) if !is_variant(array.data_type()) => {
            let fields = array.as_struct().columns().iter().map(|field| spelt(field, row, printer));
            format!("{{{}}}", fields.collect::<Result<Vec<_>>>()?.join(", "))
        }
        _ => printer.text(array, row)?.unwrap_or_else(|| "NULL".to_owned()),
    })
}
