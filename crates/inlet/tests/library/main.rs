//! The library, as a host engine uses it.
#![cfg(all(feature = "delta", feature = "testing"))]
#![allow(clippy::unwrap_used, clippy::panic)]

mod builders;
mod embedding;
mod fixture;
mod host_store;
mod manual;
mod round_trips;
mod sql_files;
