//! Tells how a file is compressed: by its first bytes where those say, and else by its name.

use std::io::{self, BufRead, Cursor, Read};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    Gzip,
    Bzip2,
    Zstd,
    Xz,
    Zip,
    Zlib,
    Lz4,
    Snappy,
    /// Hadoop, and so Spark, frames these two in a way of its own.
    HadoopLz4,
    HadoopSnappy,
}

/// A file's name without the extension of its compression.
pub(crate) fn plain_name(name: &str) -> &str {
    name.rsplit_once('.').filter(|_| Codec::of_name(name).is_some()).map_or(name, |(plain, _)| plain)
}

impl Codec {
    pub fn of_name(name: &str) -> Option<Self> {
        Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Self::Gzip,
            "bz2" => Self::Bzip2,
            "zst" | "zstd" => Self::Zstd,
            "xz" => Self::Xz,
            "zip" => Self::Zip,
            "deflate" => Self::Zlib,
            "lz4" => Self::HadoopLz4,
            "snappy" => Self::HadoopSnappy,
            _ => return None,
        })
    }

    /// A download is often unpacked on its way, and keeps the name that it had.
    pub fn of_start(start: &[u8], named: Option<Self>) -> Option<Self> {
        let is_text = || start.iter().take(512).all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
        match start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => Some(Self::Bzip2),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            [0x04, 0x22, 0x4d, 0x18, ..] => Some(Self::Lz4),
            [0xff, 6, 0, 0, b's', b'N', b'a', b'P', b'p', b'Y', ..] => Some(Self::Snappy),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => None,
            _ => named.filter(|_| !is_text()),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Bzip2 => "bzip2",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Zip => "ZIP",
            Self::Zlib => "deflate",
            Self::Lz4 | Self::HadoopLz4 => "LZ4",
            Self::Snappy | Self::HadoopSnappy => "Snappy",
        }
    }

    /// A decoder that blocks, for a codec that has no other.
    pub fn reader<'a>(self, packed: impl BufRead + 'a) -> Box<dyn Read + 'a> {
        match self {
            Self::Lz4 => Box::new(Concatenated(Some(lz4_flex::frame::FrameDecoder::new(packed)))),
            Self::Snappy => Box::new(snap::read::FrameDecoder::new(packed)),
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            codec => Box::new(HadoopBlocks { packed, codec, left_in_block: 0, chunk: Cursor::default() }),
        }
    }
}

/// The library's LZ4 decoder seems to end after each frame, and a file may have several.
struct Concatenated<R: BufRead>(Option<lz4_flex::frame::FrameDecoder<R>>);

impl<R: BufRead> Read for Concatenated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            match decoder.read(buffer)? {
                0 if decoder.get_mut().fill_buf()?.is_empty() => self.0 = None,
                0 if !buffer.is_empty() => {}
                length => return Ok(length),
            }
        }
        Ok(0)
    }
}

/// Each block has its unpacked length and then chunks, each with its packed length.
struct HadoopBlocks<R> {
    packed: R,
    codec: Codec,
    left_in_block: usize,
    chunk: Cursor<Vec<u8>>,
}

impl<R: BufRead> HadoopBlocks<R> {
    /// Hadoop's chunks are of 256 KiB unless it is told otherwise.
    const LARGEST_CHUNK: usize = 64 << 20;

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.packed.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes) as usize)
    }

    fn next_chunk(&mut self) -> io::Result<Vec<u8>> {
        let length = Some(self.length()?).filter(|length| *length <= Self::LARGEST_CHUNK);
        let mut packed = vec![0; length.ok_or(io::ErrorKind::InvalidData)?];
        self.packed.read_exact(&mut packed)?;
        let mut chunk = vec![0; self.left_in_block.min(Self::LARGEST_CHUNK).min(packed.len() * 255)];
        let length = match self.codec {
            Codec::HadoopLz4 => lz4_flex::block::decompress_into(&packed, &mut chunk).map_err(io::Error::other)?,
            _ => snap::raw::Decoder::new().decompress(&packed, &mut chunk)?,
        };
        chunk.truncate(length);
        self.left_in_block -= length;
        Ok(chunk)
    }
}

impl<R: BufRead> Read for HadoopBlocks<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.fill_buf()?.is_empty() {
            if self.left_in_block > 0 {
                self.chunk = Cursor::new(self.next_chunk()?);
            } else if self.packed.fill_buf()?.is_empty() {
                break;
            } else {
                self.left_in_block = self.length()?;
            }
        }
        self.chunk.read(buffer)
    }
}
