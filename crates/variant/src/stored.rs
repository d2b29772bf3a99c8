//! A VARIANT as Parquet stores it: whole, or shredded into columns of their own types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, StructArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use parquet_variant_compute::{VariantArray, unshred_variant};

use crate::array::fields;

const PARTS: [&str; 3] = ["metadata", "value", "typed_value"];

/// Whether a struct has the parts of a VARIANT, and no others.
pub fn has_parts_of_variant(data_type: &DataType) -> bool {
    let DataType::Struct(parts) = data_type else { return false };
    let has_metadata = parts.find("metadata").is_some_and(|(_, metadata)| metadata.data_type().is_binary());
    has_metadata && parts.len() > 1 && parts.iter().all(|part| PARTS.contains(&part.name().as_str()))
}

/// The VARIANT values of a struct that [has their parts](has_parts_of_variant).
pub fn from_stored(stored: &ArrayRef) -> Result<ArrayRef> {
    let malformed = |error| Error::data("MALFORMED_VARIANT", format!("A stored VARIANT is malformed ({error})"));
    let stored = without_claims_of_order(stored.as_struct())?;
    let whole = match stored.column_by_name("typed_value") {
        None => stored,
        Some(_) => {
            VariantArray::try_new(&stored).and_then(|parts| unshred_variant(&parts)).map_err(malformed)?.into_inner()
        }
    };
    let part = |name| {
        let part = whole.column_by_name(name).ok_or_else(|| Error::internal("a VARIANT without its parts"))?;
        Ok::<_, Error>(cast(part, &DataType::Binary)?)
    };
    let parts = vec![part("metadata")?, part("value")?];
    Ok(Arc::new(StructArray::try_new(fields(), parts, whole.nulls().cloned()).map_err(malformed)?))
}

/// The first byte of a value's metadata may say that its keys are sorted and unique. DuckDB says so of any keys.
fn without_claims_of_order(stored: &StructArray) -> Result<StructArray> {
    const IS_SORTED: u8 = 0x10;
    let (fields, mut parts, nulls) = stored.clone().into_parts();
    for (_, part) in fields.iter().zip(&mut parts).filter(|(field, _)| field.name() == "metadata") {
        let Some(metadata) = part.as_binary_opt::<i32>() else { continue };
        let mut bytes = metadata.values().to_vec();
        for bounds in metadata.offsets().windows(2).filter(|bounds| bounds[0] < bounds[1]) {
            bytes[bounds[0] as usize] &= !IS_SORTED;
        }
        *part = Arc::new(BinaryArray::try_new(metadata.offsets().clone(), bytes.into(), metadata.nulls().cloned())?);
    }
    Ok(StructArray::try_new(fields, parts, nulls)?)
}
