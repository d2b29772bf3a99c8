//! How the pages of Parquet files are compressed.

use std::io::Write;

use flate2::write::GzEncoder;
use parquet::basic::{Compression, GzipLevel, ZstdLevel};
use parquet::errors::{ParquetError, Result};

/// A way to compress Parquet pages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Codec {
    /// None.
    #[default]
    Uncompressed,
    /// Snappy.
    Snappy,
    /// Gzip.
    Gzip,
    /// LZ4, in the format that Parquet calls `LZ4_RAW`.
    Lz4,
    /// Zstandard.
    Zstd,
}

impl Codec {
    /// What properties and options call them.
    pub const NAMES: [&str; 7] = ["uncompressed", "none", "snappy", "gzip", "lz4", "lz4_raw", "zstd"];

    /// The one of a name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "uncompressed" | "none" => Self::Uncompressed,
            "snappy" => Self::Snappy,
            "gzip" => Self::Gzip,
            "lz4" | "lz4_raw" => Self::Lz4,
            "zstd" => Self::Zstd,
            _ => return None,
        })
    }

    pub(super) fn compression(self) -> Compression {
        match self {
            Self::Uncompressed => Compression::UNCOMPRESSED,
            Self::Snappy => Compression::SNAPPY,
            Self::Gzip => Compression::GZIP(GzipLevel::default()),
            Self::Lz4 => Compression::LZ4_RAW,
            Self::Zstd => Compression::ZSTD(ZstdLevel::default()),
        }
    }

    pub(super) fn compress(self, bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Uncompressed => bytes.to_vec(),
            Self::Snappy => {
                snap::raw::Encoder::new().compress_vec(bytes).map_err(|error| ParquetError::External(error.into()))?
            }
            Self::Gzip => {
                let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(bytes)?;
                encoder.finish()?
            }
            Self::Lz4 => lz4_flex::block::compress(bytes),
            Self::Zstd => zstd::bulk::compress(bytes, ZstdLevel::default().compression_level())?,
        })
    }
}
