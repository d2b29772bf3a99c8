//! The VARIANT type: its Arrow layout, and the way in from JSON. Values are `parquet-variant`'s, and
//! only the two hot paths, encoding JSON and following a path, work on the bytes themselves.
//!
//! In a plan a VARIANT is always a struct of two binary fields, `metadata` and `value`. One that a file stores shredded
//! is put together as it is read, so no function has to know of shredding.

mod array;
mod binary;
mod column;
mod edit;
mod json;
mod path;
mod schema;
mod stored;

pub use array::{Encoded, Variants, is_variant, variant_type};
pub use column::VariantColumn;
pub use edit::{Draft, Edit};
pub use json::is_json_number;
pub use parquet_variant::{self as parquet, Variant};
pub use path::{Path, Step};
pub use schema::VariantSchema;
pub use stored::{from_stored, has_parts_of_variant};
