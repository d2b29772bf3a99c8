//! Rows to lines of CSV.

use arrow::array::Array;
use arrow::datatypes::DataType;
use inlet_error::Result;

use super::ColumnPrinter;

/// How the values of a row make a line of CSV.
#[derive(Debug, Clone)]
pub struct CsvStyle {
    /// Whether each file starts with the columns' names.
    pub has_header: bool,
    /// What stands between values.
    pub separator: String,
    /// What encloses a value that could be misread, and what goes before that character within it. Plain text has none.
    pub quoting: Option<(char, char)>,
    /// Whether every value but NULL is quoted.
    pub quotes_all: bool,
    /// What stands for NULL.
    pub null: String,
}

impl CsvStyle {
    /// Appends one row of some columns, without a line end. `scratch` saves an allocation for each value.
    pub fn push_row(
        &self,
        columns: &[(&dyn Array, ColumnPrinter<'_>)],
        row: usize,
        scratch: &mut String,
        out: &mut String,
    ) -> Result<()> {
        for (position, (array, printer)) in columns.iter().enumerate() {
            out.push_str(if position > 0 { &self.separator } else { "" });
            scratch.clear();
            if array.is_null(row) || array.data_type().is_null() {
                // An empty line would be no row.
                match columns.len() == 1 && self.null.is_empty() {
                    true => self.push_value("", out),
                    false => out.push_str(&self.null),
                }
            } else if matches!(array.data_type(), DataType::Timestamp(..)) {
                // As in JSON, an instant says which zone it is in.
                printer.push_json(row, scratch)?;
                self.push_value(scratch.trim_matches('"'), out);
            } else {
                printer.push_text(row, scratch)?;
                self.push_value(scratch, out);
            }
        }
        Ok(())
    }

    /// Appends a value, in quotes if it needs them.
    pub fn push_value(&self, text: &str, out: &mut String) {
        let Some((quote, escape)) = self.quoting.filter(|marks| self.needs_quotes(text, *marks)) else {
            return out.push_str(text);
        };
        out.push(quote);
        for character in text.chars() {
            out.extend((character == quote || character == escape).then_some(escape));
            out.push(character);
        }
        out.push(quote);
    }

    fn needs_quotes(&self, text: &str, (quote, escape): (char, char)) -> bool {
        let is_special = |character| matches!(character, '\n' | '\r') || character == quote || character == escape;
        // Most values have not even the first byte of the separator, which is quicker to tell.
        let has_separator = || {
            self.separator.bytes().next().is_some_and(|first| text.as_bytes().contains(&first))
                && text.contains(&self.separator)
        };
        self.quotes_all
            || text.trim_ascii().is_empty()
            || text == self.null
            || text.contains(is_special)
            || has_separator()
    }
}
