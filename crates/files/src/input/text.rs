//! Cuts a file's text into chunks that hold whole records, so that each can be decoded by itself.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use encoding_rs::{DecoderResult, Encoding, UTF_8};
use futures::stream::{self, StreamExt, TryStreamExt};
use inlet_error::{Error, Result};
use memchr::{memchr_iter, memchr2, memrchr2};

use super::decompress::Member;
use super::{Blocks, Input, seems_to_be};
use crate::ReadOptions;
use crate::malformed::Place;

/// How much of a file's start is looked at to settle its dialect. It is fixed, so that the answer never depends on how
/// the file is split.
const HEAD_SIZE: usize = 64 << 10;

/// Whole records of one file.
pub(crate) struct Chunk {
    pub input: Arc<Input>,
    pub text: Bytes,
    /// Roughly how many lines it has.
    pub lines: usize,
    pub is_last: bool,
    first_line: usize,
    entry: Option<String>,
}

impl Chunk {
    /// The text, checked to be UTF-8.
    pub fn checked(&self) -> Result<&str> {
        simdutf8::compat::from_utf8(&self.text).map_err(|error| {
            let line = self.place(error.valid_up_to()).position;
            self.input.malformed(format!(
                "{line}: the text is not UTF-8. Set `encoding` to its character set, such as 'windows-1252'"
            ))
        })
    }

    /// Where the byte at `offset` is.
    pub fn place(&self, offset: usize) -> Place {
        const FOOTER_LINES: usize = 3;
        let (before, after) = self.text.split_at(offset.min(self.text.len()));
        let line = self.first_line + count_lines(before);
        let position = match &self.entry {
            Some(entry) => format!("entry {entry}, line {line}"),
            None => format!("line {line}"),
        };
        Place { position, may_be_footer: self.is_last && count_lines(after.trim_ascii_end()) < FOOTER_LINES }
    }
}

/// The UTF-8 text of a file, or of one entry of an archive.
pub(crate) struct TextReader {
    pub input: Arc<Input>,
    entry: Option<String>,
    blocks: Blocks,
    buffer: Bytes,
    /// The latest block, and how much of it has gone into the buffer.
    block: (Bytes, usize),
    at_end: bool,
    line: usize,
    footer_lines: usize,
}

impl TextReader {
    /// Opens a member as text, past its byte order mark and `skipRows`. `format` is what it is read as.
    pub async fn open(input: &Arc<Input>, member: Member, options: &ReadOptions, format: &str) -> Result<Self> {
        let entry = member.entry;
        let blocks = member.blocks;
        let mut reader = Self {
            input: Arc::clone(input),
            entry,
            blocks,
            buffer: Bytes::new(),
            block: Default::default(),
            at_end: false,
            line: 1,
            footer_lines: 0,
        };
        reader.fill(HEAD_SIZE).await?;
        let reads_markup = matches!(format, "text" | "XML");
        if let Some(kind) = seems_to_be(&reader.buffer).filter(|kind| !(reads_markup && kind.contains("HTML"))) {
            return Err(input.unreadable(format, format!("it seems to be {kind}")));
        }
        let declared = || (format == "XML").then(|| xml_encoding(&reader.buffer)).flatten();
        let (encoding, mark) = Encoding::for_bom(&reader.buffer)
            .unwrap_or_else(|| (options.encoding.or_else(declared).unwrap_or(UTF_8), 0));
        reader.buffer.advance(mark);
        if encoding != UTF_8 {
            reader.transcode(encoding);
            reader.fill(HEAD_SIZE).await?;
        }
        if reader.buffer.iter().take(2).any(|byte| *byte == 0) {
            return Err(input
                .malformed("line 1: it starts with a NUL. If it is UTF-16, set `encoding`; UTF-32 is not supported"));
        }
        let mut to_skip = options.skip_rows.unwrap_or(0);
        while to_skip > 0 {
            let head = reader.head().await?;
            let Some((skipped, (_, next))) = lines(&head.text).take(to_skip).enumerate().last() else { break };
            reader.skip(next);
            to_skip -= skipped + 1;
        }
        reader.footer_lines = options.skip_footer_rows;
        Ok(reader)
    }

    /// The whole lines at the start of the text, at least one. They stay to be read.
    pub async fn head(&mut self) -> Result<Chunk> {
        let length = self.find_cut(HEAD_SIZE, after_last_line_end).await?;
        Ok(self.chunk(self.buffer.slice(..length), 0, self.at_end && length == self.buffer.len()))
    }

    /// Passes over the first `length` bytes of the [`Self::head`].
    pub fn skip(&mut self, length: usize) {
        self.line += count_lines(&self.buffer.split_to(length));
    }

    /// The next chunk. `cut` says where the last whole record of some text ends, if it has one; the text always starts
    /// at the previous cut, and the file's last chunk is never offered.
    pub async fn next(&mut self, cut: impl FnMut(&[u8]) -> Option<usize>) -> Result<Option<Chunk>> {
        let length = self.find_cut((self.input.environment.block_size / 4).max(1), cut).await?;
        let text = self.buffer.split_to(length);
        let lines = count_lines(&text);
        let chunk = self.chunk(text, lines + 1, self.at_end && self.buffer.is_empty());
        self.line += lines;
        Ok((length > 0).then_some(chunk))
    }

    async fn find_cut(&mut self, mut window: usize, mut cut: impl FnMut(&[u8]) -> Option<usize>) -> Result<usize> {
        loop {
            match self.cut_within(window, &mut cut).await? {
                Some(length) => return Ok(length),
                None => window *= 2,
            }
        }
    }

    /// Where `cut` ends a chunk of at most `window` bytes, or the length of all that is left if that fits.
    async fn cut_within(
        &mut self,
        window: usize,
        cut: &mut impl FnMut(&[u8]) -> Option<usize>,
    ) -> Result<Option<usize>> {
        self.fill(window + 1).await?;
        let limit = self.input.environment.max_record_size;
        let available = self.buffer.len() - footer_length(&self.buffer, self.footer_lines);
        if self.at_end {
            self.buffer.truncate(available);
            self.footer_lines = 0;
            if available <= window {
                return Ok(Some(available));
            }
        }
        match cut(&self.buffer[..available.min(window)]).filter(|length| *length > 0) {
            None if window >= limit => Err(self.input.malformed(format!(
                "line {}: a record is past the limit of {limit} bytes, which the setting inlet.read.maxRecordSize raises. \
                 A quote or bracket may be unclosed",
                self.line
            ))),
            length => Ok(length),
        }
    }

    fn chunk(&self, text: Bytes, lines: usize, is_last: bool) -> Chunk {
        Chunk { input: Arc::clone(&self.input), text, lines, is_last, first_line: self.line, entry: self.entry.clone() }
    }

    /// Only what spans two blocks is copied.
    async fn fill(&mut self, wanted: usize) -> Result<()> {
        if self.at_end {
            return Ok(());
        }
        let (block, taken) = &mut self.block;
        if let Some(start) = taken.checked_sub(self.buffer.len()) {
            (self.buffer, *taken) = (block.slice(start..), block.len());
        }
        let mut length = self.buffer.len();
        let mut parts = Vec::new();
        while length < wanted && !self.at_end {
            if *taken < block.len() {
                let end = if length == 0 { block.len() } else { block.len().min(*taken + wanted - length) };
                length += end - *taken;
                parts.push(block.slice(std::mem::replace(taken, end)..end));
            } else if let Some(next) = self.blocks.try_next().await? {
                (*block, *taken) = (next, 0);
            } else {
                self.at_end = true;
            }
        }
        match parts.len() {
            0 => {}
            1 if self.buffer.is_empty() => self.buffer = parts.remove(0),
            _ => {
                self.buffer =
                    [&self.buffer].into_iter().chain(&parts).map(|part| &part[..]).collect::<Vec<_>>().concat().into()
            }
        }
        Ok(())
    }

    fn transcode(&mut self, encoding: &'static Encoding) {
        let unread = std::mem::replace(&mut self.blocks, stream::empty().boxed());
        let unread = if self.at_end { stream::empty().boxed() } else { unread };
        let (block, taken) = std::mem::take(&mut self.block);
        let blocks = stream::iter([Ok(std::mem::take(&mut self.buffer)), Ok(block.slice(taken..))])
            .chain(unread)
            .map_ok(Some)
            .chain(stream::iter([Ok(None)]));
        let input = Arc::clone(&self.input);
        let mut decoder = encoding.new_decoder_without_bom_handling();
        let mut line = 1;
        let decoded = blocks.map(move |block: Result<Option<Bytes>>| {
            let block = block?;
            let bytes = block.as_deref().unwrap_or_default();
            let room = decoder.max_utf8_buffer_length_without_replacement(bytes.len());
            let mut text = String::with_capacity(room.ok_or_else(|| Error::internal("a block too large to decode"))?);
            let (outcome, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, block.is_none());
            line += count_lines(text.as_bytes());
            match outcome {
                DecoderResult::InputEmpty => Ok(Bytes::from(text)),
                _ => {
                    Err(input.malformed(format!("line {line}: the text is not {}. Check `encoding`", encoding.name())))
                }
            }
        });
        (self.blocks, self.at_end) = (decoded.boxed(), false);
    }
}

/// The character set that an XML declaration names. One that is readable as ASCII cannot truly be UTF-16.
fn xml_encoding(start: &[u8]) -> Option<&'static Encoding> {
    match quick_xml::Reader::from_reader(start).read_event().ok()? {
        quick_xml::events::Event::Decl(declaration) => {
            Some(Encoding::for_label_no_replacement(&declaration.encoding()?.ok()?)?.output_encoding())
        }
        _ => None,
    }
}

fn count_lines(text: &[u8]) -> usize {
    match memchr_iter(b'\n', text).count() {
        0 => memchr_iter(b'\r', text).count(),
        count => count,
    }
}

/// For each line of `text`: where its content ends, and where the next line starts.
pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let rest = text.get(start..).filter(|rest| !rest.is_empty())?;
        let end = start + memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        start = text.len().min(end + if text[end..].starts_with(b"\r\n") { 2 } else { 1 });
        Some((end, start))
    })
}

/// The length of the whole lines in `text`. A last CR does not count, since an LF may follow.
pub(crate) fn after_last_line_end(text: &[u8]) -> Option<usize> {
    memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|end| end + 1)
}

/// How many bytes the last `lines` lines that are not blank take, with the blanks among and after them.
fn footer_length(text: &[u8], lines: usize) -> usize {
    let mut kept = text;
    for _ in 0..lines {
        let trimmed = kept.trim_ascii_end();
        kept = &trimmed[..memrchr2(b'\n', b'\r', trimmed).map_or(0, |end| end + 1)];
        if kept.is_empty() {
            break;
        }
    }
    text.len() - kept.len()
}
