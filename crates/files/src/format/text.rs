//! Plain text: a row for each line, or for each file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use async_trait::async_trait;
use futures::TryStreamExt;
use inlet_error::Result;
use memchr::memmem;

use super::rows::Rows;
use super::{Format, Piece};
use crate::ReadOptions;
use crate::input::{Input, TextReader, after_last_line_end, lines};
use crate::malformed::Violation;
use crate::plan::ReadPlan;
use crate::scan::Sink;

pub(super) struct Text;

#[async_trait]
impl Format for Text {
    fn name(&self) -> &'static str {
        "text"
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["txt", "log"]
    }

    fn fixed_columns(&self, _: &ReadOptions) -> Option<Vec<Field>> {
        Some(vec![Field::new("value", DataType::Utf8, true)])
    }

    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()> {
        let options = &plan.options;
        let cut = |text: &[u8]| match &options.line_separator {
            _ if options.whole_text => None,
            Some(separator) => memmem::find_iter(text, separator).last().map(|at| at + separator.len()),
            None => after_last_line_end(text),
        };
        let mut members = input.members(true);
        while let Some(member) = members.try_next().await? {
            let mut reader = TextReader::open(&input, member, options, "text").await?;
            while let Some(chunk) = reader.next(cut).await? {
                let mut at = 0;
                sink.send(Piece::text(chunk, &plan, move |rows| fill(rows, &mut at))).await?;
            }
        }
        Ok(())
    }
}

fn fill(rows: &mut Rows<'_>, at: &mut usize) -> Result<bool> {
    let text = &rows.chunk.text;
    let options = &rows.plan.options;
    while *at < text.len() && !rows.is_full() {
        let rest = &text[*at..];
        let line = match &options.line_separator {
            _ if options.whole_text => None,
            Some(separator) => memmem::find(rest, separator.as_bytes()).map(|end| (end, end + separator.len())),
            None => lines(rest).next(),
        };
        let (end, next) = line.unwrap_or((rest.len(), rest.len()));
        for (column, read) in rows.columns.iter_mut().zip(&rows.plan.columns).filter(|(_, read)| !read.is_shadow) {
            if let Err(misread) = column.push_text(&rest[..end], &options.rules) {
                rows.violations.push(Violation::value(read.source.name(), column.data_type(), &rest[..end], misread));
            }
        }
        rows.pad_row();
        rows.end_row(*at..*at + end)?;
        *at += next;
    }
    Ok(*at < text.len())
}
