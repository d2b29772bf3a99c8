//! Cuts a large page into small ones as it is unpacked.
//!
//! DuckDB writes a column chunk as one page of up to 100 MB. Small pages take little memory, and are still in the
//! processor's cache when they are decoded.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use parquet::basic::{Encoding, Type};
use parquet::column::page::Page;
use parquet::schema::types::ColumnDescriptor;

use super::bits;
use super::snappy::Snappy;
use crate::plan::BATCH_ROWS;

const LEAST_BYTES: usize = 3 << 19;
/// So that a damaged count of rows takes little memory.
const MOST_ROWS: u32 = 1 << 26;
/// How many more bytes are unpacked when strings need some.
const STEP: usize = 128 << 10;
/// Plain strings, and the levels in a page of version 1, follow their length.
const LENGTH: usize = size_of::<u32>();

/// Plain values of a column that is not nested.
pub(super) struct LargePage {
    values: Snappy,
    /// Where among its bytes the next value is.
    at: usize,
    /// Absent for strings.
    width: Option<usize>,
    /// Which of the rows that are left have a value.
    present: BooleanBuffer,
    has_levels: bool,
}

impl LargePage {
    pub fn suits(page: &Page, leaf: &ColumnDescriptor, unpacked_bytes: usize) -> bool {
        let has_runs =
            matches!(page, Page::DataPage { def_level_encoding: Encoding::RLE, .. } | Page::DataPageV2 { .. });
        unpacked_bytes >= LEAST_BYTES
            && has_runs
            && page.encoding() == Encoding::PLAIN
            && (1..=MOST_ROWS).contains(&page.num_values())
            && leaf.max_rep_level() == 0
            && leaf.max_def_level() <= 1
            && (leaf.physical_type() == Type::BYTE_ARRAY || width(leaf).is_some())
    }

    /// Nothing, if the page is damaged.
    pub fn new(page: &Page, leaf: &ColumnDescriptor, mut values: Snappy) -> Option<Self> {
        let rows = page.num_values() as usize;
        let has_levels = leaf.max_def_level() > 0;
        let (at, present) = match page {
            _ if !has_levels => (0, BooleanBuffer::new_set(rows)),
            Page::DataPageV2 { buf, rep_levels_byte_len, def_levels_byte_len, .. } => {
                let levels = buf.get(*rep_levels_byte_len as usize..)?.get(..*def_levels_byte_len as usize)?;
                (0, presence(levels, rows)?)
            }
            _ => {
                let end = LENGTH + length_at(values.bytes(0, LENGTH)?, 0)?;
                (end, presence(&values.bytes(0, end)?[LENGTH..end], rows)?)
            }
        };
        Some(Self { values, at, width: width(leaf), present, has_levels })
    }

    pub fn rows_left(&self) -> usize {
        self.present.len()
    }

    /// Nothing, if the page is damaged.
    pub fn next_part(&mut self) -> Option<Page> {
        let rows = self.rows_left().min(BATCH_ROWS);
        let present = self.present.slice(0, rows);
        let count = present.count_set_bits();
        let length = self.width.map_or_else(|| self.length_of_strings(count), |width| width.checked_mul(count))?;
        let values = &self.values.bytes(self.at, length)?[..length];
        let mut bytes = Vec::with_capacity(length + rows / 8 + 16);
        if self.has_levels {
            bits::levels(Some(&present.into()), rows, &mut bytes);
        }
        bytes.extend_from_slice(values);
        self.at += length;
        self.present = self.present.slice(rows, self.rows_left() - rows);
        Some(Page::DataPage {
            buf: bytes.into(),
            num_values: rows as u32,
            encoding: Encoding::PLAIN,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })
    }

    /// How many bytes the next `count` take.
    fn length_of_strings(&mut self, mut count: usize) -> Option<usize> {
        let bytes_left = self.values.len() - self.at;
        let mut end = 0;
        while count > 0 {
            let bytes = self.values.bytes(self.at, bytes_left.min(end + STEP).max(end + LENGTH))?;
            while count > 0
                && let Some(length) = length_at(bytes, end)
            {
                end += LENGTH + length;
                count -= 1;
            }
        }
        Some(end)
    }
}

fn width(leaf: &ColumnDescriptor) -> Option<usize> {
    match leaf.physical_type() {
        Type::INT32 | Type::FLOAT => Some(4),
        Type::INT64 | Type::DOUBLE => Some(8),
        Type::FIXED_LEN_BYTE_ARRAY => leaf.type_length().try_into().ok(),
        _ => None,
    }
}

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

fn presence(levels: &[u8], rows: usize) -> Option<BooleanBuffer> {
    let mut present = BooleanBufferBuilder::new(rows);
    bits::read_runs(levels, 1, rows, |level, times| match times {
        1 => present.append(level == 1),
        _ => present.append_n(times, level == 1),
    })?;
    Some(present.finish())
}
