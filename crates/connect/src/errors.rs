//! Errors as clients want them.

use std::collections::HashMap;

use inlet_error::{Error, Kind, printable};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

/// The message travels twice, once percent-encoded, in trailers that may not exceed 8 kB.
const MOST_BYTES: usize = 1400;

const ANALYSIS: &str = "org.apache.spark.sql.AnalysisException";
const GENERAL: &str = "org.apache.spark.SparkException";
/// The exceptions that Spark throws for the classes that start in these ways, the most particular first.
const EXCEPTIONS: &[(&[&str], &[&str])] = &[
    (&["PARSE_"], &["org.apache.spark.sql.catalyst.parser.ParseException", ANALYSIS]),
    (&["STREAM_FAILED"], &["org.apache.spark.sql.streaming.StreamingQueryException"]),
    (&["PYTHON_EXCEPTION"], &["org.apache.spark.api.python.PythonException"]),
    (&["SQL_CONF_NOT_FOUND"], &["org.apache.spark.SparkNoSuchElementException", "java.util.NoSuchElementException"]),
    (
        &["INVALID_CONF_VALUE"],
        &["org.apache.spark.SparkIllegalArgumentException", "java.lang.IllegalArgumentException"],
    ),
    (&["CAST_INVALID_INPUT"], &["org.apache.spark.SparkNumberFormatException", "java.lang.NumberFormatException"]),
    (
        &["CANNOT_PARSE_TIMESTAMP", "DATETIME_FIELD"],
        &["org.apache.spark.SparkDateTimeException", "java.time.DateTimeException"],
    ),
    (&["USER_RAISED_EXCEPTION", "DUPLICATED_MAP_KEY"], &["org.apache.spark.SparkRuntimeException"]),
    (
        &["ARITHMETIC_OVERFLOW", "CAST_OVERFLOW", "DIVIDE_BY_ZERO", "NUMERIC_VALUE_OUT_OF_RANGE", "REMAINDER_BY_ZERO"],
        &["org.apache.spark.SparkArithmeticException", "java.lang.ArithmeticException"],
    ),
    (
        &["INVALID_ARRAY_INDEX"],
        &["org.apache.spark.SparkArrayIndexOutOfBoundsException", "java.lang.ArrayIndexOutOfBoundsException"],
    ),
    (&["INVALID_HANDLE", "INVALID_CURSOR"], &[GENERAL]),
];

/// Its code is never one that clients answer by trying again.
pub(crate) fn status(error: Error) -> Status {
    let exceptions = exceptions(&error);
    let metadata = HashMap::from([
        ("classes".to_owned(), serde_json::json!(exceptions).to_string()),
        ("errorClass".to_owned(), error.class().to_owned()),
        ("sqlState".to_owned(), error.sqlstate().to_owned()),
    ]);
    let details = ErrorDetails::with_error_info(exceptions[0], "org.apache.spark", metadata);
    let mut message = error.to_string();
    if message.len() > MOST_BYTES {
        message = format!("{}...", &message[..message.floor_char_boundary(MOST_BYTES)]);
    }
    Status::with_error_details(
        Code::Internal,
        format!("{} SQLSTATE: {}", printable(&message), error.sqlstate()),
        details,
    )
}

fn exceptions(error: &Error) -> &'static [&'static str] {
    match EXCEPTIONS.iter().find(|(starts, _)| starts.iter().any(|start| error.class().starts_with(start))) {
        Some((_, exceptions)) => exceptions,
        None if error.kind() == Kind::Request => &[ANALYSIS],
        None => &[GENERAL],
    }
}
