//! The Spark Connect service, through which PySpark and Scala programs run on inlet.
//!
//! A client sends each DataFrame as a tree of protobuf messages. `translate` turns that into the unresolved plan that
//! SQL builds too, so nothing here decides what a name or a function means. `execute` runs what a request asks for, and
//! `results` gives rows and schemas the forms that clients can read.
//!
//! A client has a `session`, with its own settings, views and streams. Each request to execute something becomes an
//! `operation` of that session. It runs on a task of its own and keeps its replies, so a client that has lost its
//! connection can ask for them again, and nothing runs twice.
//!
//! A program's own functions run in processes that `python` starts. The package that those run, in the folder of that
//! name beside `src`, also gives notebooks and pipelines what Databricks does.

mod analyze;
mod config;
mod errors;
mod execute;
mod operation;
mod proto;
mod python;
mod results;
mod server;
mod service;
mod session;
mod translate;
mod uploads;

pub use python::Python;
pub use server::{Listener, Server};
