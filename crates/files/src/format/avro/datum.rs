//! Avro values that stand alone, as in a message.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StructArray, UInt32Array, new_empty_array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use arrow_avro::reader::{Decoder, ReaderBuilder};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use inlet_error::{Error, Result};
use inlet_values::{Conversion, FieldMatch, Fit, TextRules, canonical};
use serde_json::json;

use super::{decoding, forget_uuids};
use crate::ReadOptions;
use crate::format::decoding::Decoding;
use crate::format::spark::Calendar;

/// The library decodes only values that follow the number of their schema, so each is given this one.
const SCHEMA_ID: u32 = 0x1e7a_11ce;

/// Decodes the values of one Avro schema.
pub struct AvroReader {
    schemas: SchemaStore,
    decoding: Decoding,
    data_type: DataType,
}

impl AvroReader {
    /// `schema` is JSON.
    pub fn new(schema: &str) -> Result<Self> {
        fn invalid(cause: impl std::fmt::Display) -> Error {
            Error::request("INVALID_SCHEMA", format!("Cannot use the Avro schema: {cause}."))
        }
        let mut schema = serde_json::from_str(schema).map_err(invalid)?;
        forget_uuids(&mut schema);
        // The library wants a record. One of a single field has the bytes of that field.
        let record = json!({"type": "record", "name": "inlet_datum", "fields": [{"name": "value", "type": schema}]});
        let mut schemas = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
        schemas.set(Fingerprint::Id(SCHEMA_ID), AvroSchema::new(record.to_string())).map_err(invalid)?;
        let field = decoder(&schemas, 1).map_err(invalid)?.schema().field(0).clone();
        let decoding = decoding(&field, &Calendar::of(|_| None, &ReadOptions::default()));
        let data_type = canonical(decoding.apply(&new_empty_array(field.data_type()))?.data_type());
        Ok(Self { schemas, decoding, data_type })
    }

    /// The type of the values.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Unless it `fails_fast`, bytes that do not fit give NULL, or a struct of NULLs.
    pub fn read(&self, values: &BinaryArray, fails_fast: bool) -> Result<ArrayRef> {
        let present: Vec<_> = values.iter().flatten().collect();
        let decoded = match self.decode(&present) {
            Ok(decoded) => decoded,
            Err(error) if fails_fast => return Err(error),
            // A decoder is of no use after a failure.
            Err(_) => {
                let parts = present.chunks(1).map(|one| self.decode(one).unwrap_or_else(|_| self.blank()));
                let parts: Vec<_> = parts.collect();
                concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?
            }
        };
        let mut next = 0..;
        let positions: UInt32Array = values.iter().map(|value| value.and_then(|_| next.next())).collect();
        Ok(take(&decoded, &positions, None)?)
    }

    fn decode(&self, values: &[&[u8]]) -> Result<ArrayRef> {
        let mut decoder = decoder(&self.schemas, values.len() + 1)?;
        let mut framed = [&[0], &SCHEMA_ID.to_be_bytes()[..]].concat();
        let prefix_length = framed.len();
        for value in values {
            framed.splice(prefix_length.., value.iter().copied());
            let room = decoder.capacity();
            if decoder.decode(&framed).ok() != Some(framed.len()) || decoder.capacity() != room - 1 {
                let message = "A value is not Avro of that schema. If it comes from a schema registry, cut its first \
                               five bytes with substring(value, 6).";
                return Err(Error::data("MALFORMED_AVRO_MESSAGE", message));
            }
        }
        let batch = decoder.flush().map_err(|cause| Error::data("MALFORMED_AVRO_MESSAGE", format!("{cause}.")))?;
        match batch {
            Some(batch) => Conversion { fit: Fit::Exact, fields: FieldMatch::Position, rules: &TextRules::default() }
                .apply(&self.decoding.apply(batch.column(0))?, &self.data_type),
            None => Ok(new_empty_array(&self.data_type)),
        }
    }

    fn blank(&self) -> ArrayRef {
        let null = new_null_array(&self.data_type, 1);
        let without_nulls = |record: &StructArray| {
            StructArray::try_new_with_length(record.fields().clone(), record.columns().to_vec(), None, 1).ok()
        };
        null.as_struct_opt().and_then(without_nulls).map_or(null, |record| Arc::new(record))
    }
}

fn decoder(schemas: &SchemaStore, rows: usize) -> Result<Decoder> {
    Ok(ReaderBuilder::new().with_batch_size(rows).with_writer_schema_store(schemas.clone()).build_decoder()?)
}
