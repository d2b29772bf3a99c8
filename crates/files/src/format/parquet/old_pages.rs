//! Arrow's C++ writer once compressed its version 2 pages and marked them as not compressed. Its own reader allows for that.

use parquet::file::metadata::FileMetaData;

/// The types of Thrift's compact protocol. A boolean field's value is its type.
const TRUE: u8 = 1;
const FALSE: u8 = 2;
const NUMBERS: std::ops::RangeInclusive<u8> = 4..=6;
const BINARY: u8 = 8;
const STRUCT: u8 = 12;
/// The paths of fields within a page's header.
const COMPRESSED_SIZE: &[u8] = &[3];
const IS_COMPRESSED: &[u8] = &[8, 7];

pub(super) fn may_be_mismarked(file: &FileMetaData) -> bool {
    file.created_by().is_some_and(|writer| writer.starts_with("parquet-cpp version 1."))
}

/// Marks each page of a compressed column chunk as compressed. It stops at anything that it does not expect.
pub(super) fn mark_compressed(chunk: &mut [u8]) -> Option<()> {
    let mut pages = Pages { chunk, at: 0, size: 0 };
    while pages.at < pages.chunk.len() {
        pages.walk(&[])?;
        pages.at = pages.at.checked_add(pages.size)?;
    }
    Some(())
}

struct Pages<'a> {
    chunk: &'a mut [u8],
    at: usize,
    /// That of the page whose header was walked last.
    size: usize,
}

impl Pages<'_> {
    /// Passes over the struct at `path` in a header.
    fn walk(&mut self, path: &[u8]) -> Option<()> {
        let mut id = 0_u8;
        loop {
            let start = self.chunk.get_mut(self.at)?;
            self.at += 1;
            if *start == 0 {
                return Some(());
            }
            id = id.checked_add(Some(*start >> 4).filter(|step| *step > 0)?)?;
            let field = [path, &[id]].concat();
            match *start & 0xf {
                FALSE if field == IS_COMPRESSED => *start = *start & 0xf0 | TRUE,
                TRUE | FALSE => {}
                kind if NUMBERS.contains(&kind) && field == COMPRESSED_SIZE => self.size = self.varint()? / 2,
                kind if NUMBERS.contains(&kind) => drop(self.varint()?),
                BINARY => self.at = self.varint()?.checked_add(self.at)?,
                STRUCT if path.len() < 2 => self.walk(&field)?,
                _ => return None,
            }
        }
    }

    fn varint(&mut self) -> Option<usize> {
        let rest = self.chunk.get(self.at..)?;
        let bytes = &rest[..=rest.iter().take(10).position(|byte| *byte < 0x80)?];
        self.at += bytes.len();
        Some(bytes.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
    }
}
