//! The `inlet` binary, as scripts and people run it.
#![allow(clippy::unwrap_used, clippy::panic)]

mod fixture;
mod racing;
mod scripts;
