//! The file formats. Adding one means a module that implements [`Format`], and its entry in [`FORMATS`].

mod avro;
mod binary;
mod columnar;
mod csv;
mod decoding;
mod excel;
mod json;
mod orc;
mod parquet;
mod piece;
mod record;
mod rows;
mod spark;
mod text;
mod xml;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Field;
use async_trait::async_trait;
use inlet_error::{Error, Result, suggestion};
use inlet_values::InferredFields;

pub use self::avro::AvroReader;
pub(crate) use self::excel::CellRange;
pub use self::parquet::{BatchOrigin, SourceChunk, bits};
pub(crate) use self::piece::{Piece, Split, TextBatch};
pub use self::record::RecordReader;
use crate::ReadOptions;
use crate::input::{Input, plain_name};
use crate::plan::ReadPlan;
use crate::scan::Sink;

static FORMATS: [&dyn Format; 9] = [
    &parquet::Parquet,
    &csv::Csv,
    &json::Json,
    &xml::Xml,
    &avro::Avro,
    &orc::Orc,
    &excel::Excel,
    &text::Text,
    &binary::BinaryFile,
];

#[async_trait]
pub(crate) trait Format: Send + Sync {
    /// Spark's name for it.
    fn name(&self) -> &'static str;

    /// The extensions by which `read_files` knows it.
    fn extensions(&self) -> &'static [&'static str];

    /// Sets its own defaults, over those of the entry point and before any given option.
    fn set_defaults(&self, _options: &mut ReadOptions) {}

    /// Refuses options that it cannot work with.
    fn check(&self, _options: &ReadOptions) -> Result<()> {
        Ok(())
    }

    /// Its columns, if they are the same for every file.
    fn fixed_columns(&self, _options: &ReadOptions) -> Option<Vec<Field>> {
        None
    }

    /// Whether its records are text, which a corrupt-record column can keep.
    fn is_parsed(&self) -> bool {
        false
    }

    /// Whether its fields have no order of their own, so that inferred ones are sorted by name.
    fn is_unordered(&self) -> bool {
        false
    }

    /// Whether several processes can each read a part of one large file.
    fn is_splittable(&self) -> bool {
        false
    }

    /// The field that holds a record's own text, where one value may also stand for a list of one.
    fn value_tag<'a>(&self, _options: &'a ReadOptions) -> Option<&'a str> {
        None
    }

    /// The columns of one file.
    async fn inspect(&self, _input: Arc<Input>, _options: Arc<ReadOptions>) -> Result<InferredFields> {
        Ok(InferredFields::default())
    }

    /// Fetches one file and sends it on in pieces, in order. For a load, it sets the input's checksum.
    async fn read(&self, input: Arc<Input>, plan: Arc<ReadPlan>, sink: &mut Sink) -> Result<()>;
}

/// A file format.
#[derive(Clone, Copy)]
pub struct FileFormat(pub(crate) &'static dyn Format);

impl FileFormat {
    /// Parquet.
    pub fn parquet() -> Self {
        Self(&parquet::Parquet)
    }

    /// The format of this name, in any letter case. Spark's package may stand before it.
    pub fn named(name: &str) -> Result<Self> {
        let packages = ["org.apache.spark.sql.", "com.databricks.spark.", "com.crealytics.spark."];
        let name = packages.iter().find_map(|package| name.strip_prefix(package)).unwrap_or(name);
        FORMATS.into_iter().find(|format| format.name().eq_ignore_ascii_case(name)).map(Self).ok_or_else(|| {
            let names = FORMATS.map(Format::name);
            let message =
                format!("`{name}` is not a file format; these are {}.{}", names.join(", "), suggestion(name, names));
            Error::request("DATA_SOURCE_NOT_FOUND", message)
        })
    }

    /// The format that a file's extension stands for.
    pub(crate) fn of_file(name: &str) -> Option<Self> {
        let extension = plain_name(name).rsplit_once('.')?.1.to_ascii_lowercase();
        FORMATS.into_iter().find(|format| format.extensions().contains(&extension.as_str())).map(Self)
    }

    /// Whether only a header gives its columns their names.
    pub fn is_positional(self) -> bool {
        ["csv", "excel"].contains(&self.name())
    }

    /// Spark's name for it, such as `csv`.
    pub fn name(self) -> &'static str {
        self.0.name()
    }
}

impl PartialEq for FileFormat {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl fmt::Display for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Debug for FileFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
