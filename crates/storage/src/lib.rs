//! Where files are, how to reach them, and which ones a path means.
//!
//! A [`Location`] is a normalised URI. [`Stores`] opens the [`Store`] that holds one, and [`Selection`] lists the
//! [`Object`]s under it.

mod access;
mod address;
mod azure;
mod failure;
mod gcs;
mod glob;
mod headers;
mod listing;
mod local;
mod location;
mod mount;
mod remove;
mod s3;
mod store;
mod tags;
mod transport;
mod vended;

pub use access::{Access, Stores};
pub use address::Address;
pub use failure::storage_error;
pub use glob::Glob;
pub use headers::Headers;
pub use listing::{Found, Listing, Selection};
pub use location::Location;
pub use mount::Mount;
pub use store::{Object, Store};
pub use tags::{TagSource, Tags};
pub use vended::{Keys, Vended, Vendor};
