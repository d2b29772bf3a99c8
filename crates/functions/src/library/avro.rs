//! Avro held in binary values.

use arrow::array::AsArray;
use inlet_files::AvroReader;

use super::record::Options;
use crate::Function;
use crate::call::Want::Bytes;

pub(super) const FUNCTIONS: &[Function] = &[Function::scalar("from_avro", 2..=3, |mut call| {
    let options = Options::take(&mut call, 2, &[&["mode"]])?;
    let fails_fast = options.fails_fast(&call)?.unwrap_or(true);
    let reader = AvroReader::new(&call.take_text(1, "schema")?.unwrap_or_default())?;
    call.wanting(&[Bytes])?.arrays(reader.data_type().clone(), fails_fast, move |arguments, _| {
        reader.read(arguments[0].as_binary(), fails_fast)
    })
})];
