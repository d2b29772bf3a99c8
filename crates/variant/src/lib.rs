//! The VARIANT type: its Arrow layout, and the way in from JSON. The encoding itself is `parquet-variant`'s.
//!
//! In a plan a VARIANT is always a struct of two binary fields, `metadata` and `value`. One that a file stores shredded
//! is put together as it is read, so no function has to know of shredding.

mod array;
mod json;
mod path;
mod schema;
mod stored;

pub use array::{Encoded, VariantColumn, Variants, is_variant, variant_type};
pub use json::members;
pub use parquet_variant::{self as parquet, Variant};
pub use path::{Path, Step};
pub use schema::VariantSchema;
pub use stored::{from_stored, has_parts_of_variant};
