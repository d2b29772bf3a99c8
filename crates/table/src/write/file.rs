//! One file, uploaded as it is encoded.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use datafusion::common::ScalarValue;
use inlet_error::{Error, Result};
use inlet_files::BatchOrigin;
use inlet_values::Printer;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::encode::Encoder;
use super::text::TextEncoder;
use super::upload::Upload;
use super::{DataFile, Layout, PlainFormat, statistics};

pub(super) struct FileWriter {
    file: DataFile,
    schema: SchemaRef,
    encoder: FileEncoder,
    target_size: usize,
    upload: Upload,
    /// Whether what is unsent may be pages of a file that is being read.
    borrows: bool,
}

enum FileEncoder {
    Parquet(Box<Encoder>),
    Text(TextEncoder),
}

impl FileEncoder {
    fn size(&self) -> usize {
        match self {
            Self::Parquet(encoder) => encoder.size(),
            Self::Text(encoder) => encoder.size(),
        }
    }

    fn take_output(&mut self) -> Result<Vec<Bytes>> {
        match self {
            Self::Parquet(encoder) => Ok(encoder.take_output()),
            Self::Text(encoder) => encoder.take_output(),
        }
    }
}

impl FileWriter {
    /// `memory` is roughly how many bytes it may hold.
    pub fn new(layout: &Layout, partition_values: &[ScalarValue], schema: SchemaRef, memory: usize) -> Result<Self> {
        let is_plain = layout.plain.is_some();
        let folders = layout.partitions.iter().zip(partition_values);
        let folders =
            folders.map(|(field, value)| folder_name(&field.name, value, is_plain)).collect::<Result<String>>()?;
        let (encoder, extension) = match &layout.plain {
            Some(PlainFormat::Text(format)) => (FileEncoder::Text(TextEncoder::new(format, &schema)), format.extension),
            _ => {
                let encoder = Encoder::new(schema.clone(), layout, memory / 2, memory.min(layout.target_file_size / 2));
                (FileEncoder::Parquet(Box::new(encoder.map_err(Error::internal)?)), "parquet")
            }
        };
        let codec = if matches!(&layout.plain, Some(PlainFormat::Text(format)) if format.is_gzip) { ".gz" } else { "" };
        let path = format!("{}{folders}part-{}.{extension}{codec}", layout.prefix, uuid::Uuid::new_v4());
        Ok(Self {
            upload: Upload::new(layout.store.clone(), layout.folder.join(&path)?, memory),
            file: DataFile { path, size: 0, rows: 0, partition_values: partition_values.to_vec(), stats: Vec::new() },
            encoder,
            target_size: layout.target_file_size,
            schema,
            borrows: false,
        })
    }

    /// Whether it should end here.
    pub fn is_full(&self) -> bool {
        self.encoder.size() >= self.target_size && !self.is_copying()
    }

    fn is_copying(&self) -> bool {
        matches!(&self.encoder, FileEncoder::Parquet(encoder) if encoder.is_copying())
    }

    pub async fn write(&mut self, batch: &RecordBatch, origin: Option<BatchOrigin>) -> Result<()> {
        self.file.rows += batch.num_rows() as u64;
        let may_copy = origin.is_some() || self.is_copying();
        match &mut self.encoder {
            FileEncoder::Parquet(encoder) => encoder.write(batch, origin).map_err(Error::internal)?,
            FileEncoder::Text(encoder) => encoder.write(batch)?,
        }
        // One row group is sent while the next is encoded.
        let encoded = self.encoder.take_output()?;
        if !encoded.is_empty() {
            self.upload.send_all().await?;
            self.upload.push(encoded);
            self.borrows |= may_copy;
        }
        self.upload.send_some().await
    }

    /// Lets go of the pages that it has copied, since their scan may be waiting for that memory. It may be dropped halfway.
    pub async fn give_back(&mut self) -> Result<()> {
        if self.borrows {
            self.upload.send_all().await?;
            self.upload.own_the_rest();
            self.borrows = false;
        }
        Ok(())
    }

    pub async fn end_row_group(&mut self) -> Result<()> {
        if let FileEncoder::Parquet(encoder) = &mut self.encoder {
            encoder.end_row_group().map_err(Error::internal)?;
        }
        self.upload.push(self.encoder.take_output()?);
        self.upload.send_all().await
    }

    pub async fn finish(mut self) -> Result<DataFile> {
        match &mut self.encoder {
            FileEncoder::Parquet(encoder) => {
                self.file.stats = statistics::of_file(&encoder.finish().map_err(Error::internal)?, &self.schema);
            }
            FileEncoder::Text(encoder) => encoder.finish(),
        }
        self.file.size = self.encoder.size() as u64;
        self.upload.push(self.encoder.take_output()?);
        self.upload.finish().await.map(|()| self.file)
    }
}

/// `name=value/`. The table's metadata has the true value, so a long one is cut to what file systems take.
fn folder_name(name: &str, value: &ScalarValue, is_plain: bool) -> Result<String> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    const MAX_CHARS: usize = 20;
    let text = Printer::default().text(&value.to_array()?, 0)?;

    let escape = |text: &str| match utf8_percent_encode(text, ESCAPED).to_string() {
        _ if is_plain => escaped_as_in_hive(text),
        long if long.len() > 6 * MAX_CHARS => long[..6 * MAX_CHARS].to_owned(),
        short => short,
    };
    Ok(format!("{}={}/", escape(name), escape(text.as_deref().unwrap_or("__HIVE_DEFAULT_PARTITION__"))))
}

/// Programs read one partition of plain files by its folder, so that is spelt as Spark spells it.
fn escaped_as_in_hive(text: &str) -> String {
    let is_special = |character: char| character.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(character);
    let spelt = |character: char| {
        if is_special(character) { format!("%{:02X}", u32::from(character)) } else { character.to_string() }
    };
    text.chars().map(spelt).collect()
}
