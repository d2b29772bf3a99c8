//! The SQLSTATE of each error class, as Databricks gives it.

use crate::Kind;

const STATES: &[(&str, &[&str])] = &[
    ("0A000", &["UNSUPPORTED_FEATURE", "COPY_INTO_SOURCE_FILE_FORMAT_NOT_SUPPORTED", "DELTA_UNSUPPORTED_DATA_TYPES"]),
    ("21S01", &["COPY_INTO_COLUMN_ARITY_MISMATCH", "INSERT_COLUMN_ARITY_MISMATCH"]),
    (
        "22003",
        &[
            "ARITHMETIC_OVERFLOW",
            "CAST_OVERFLOW",
            "CAST_OVERFLOW_IN_TABLE_INSERT",
            "INVALID_ARRAY_INDEX",
            "INVALID_ARRAY_INDEX_IN_ELEMENT_AT",
            "INVALID_INDEX_OF_ZERO",
            "NUMERIC_VALUE_OUT_OF_RANGE",
        ],
    ),
    ("22007", &["CANNOT_PARSE_TIMESTAMP", "INVALID_DATETIME_PATTERN"]),
    ("22008", &["DATETIME_OVERFLOW"]),
    ("22009", &["INVALID_TIMEZONE"]),
    ("22012", &["DIVIDE_BY_ZERO", "REMAINDER_BY_ZERO"]),
    ("22018", &["CAST_INVALID_INPUT"]),
    (
        "22023",
        &[
            "INVALID_PARAMETER_VALUE",
            "INVALID_VARIANT_CAST",
            "INVALID_VARIANT_GET_PATH",
            "MALFORMED_RECORD_IN_PARSING",
            "MALFORMED_VARIANT",
        ],
    ),
    ("23001", &["DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"]),
    ("23502", &["DELTA_NOT_NULL_CONSTRAINT_VIOLATED"]),
    ("23505", &["DUPLICATED_MAP_KEY", "DUPLICATE_KEY"]),
    ("2BP01", &["CATALOG_NOT_EMPTY", "SCHEMA_NOT_EMPTY"]),
    ("40000", &["CONCURRENT_WRITE"]),
    ("42501", &["PERMISSION_DENIED"]),
    ("42601", &["COPY_INTO_SYNTAX_ERROR", "PARSE_SYNTAX_ERROR"]),
    ("42605", &["WRONG_NUM_ARGS"]),
    ("42614", &["DUPLICATE_CLAUSES"]),
    ("42703", &["UNRESOLVED_COLUMN"]),
    ("42704", &["AMBIGUOUS_REFERENCE", "FIELD_NOT_FOUND", "NO_SUCH_CATALOG_EXCEPTION", "SCHEMA_NOT_FOUND"]),
    ("42711", &["COLUMN_ALREADY_EXISTS"]),
    ("42803", &["MISSING_AGGREGATION"]),
    ("42809", &["DELTA_CANNOT_MODIFY_APPEND_ONLY", "WRONG_COMMAND_FOR_OBJECT_TYPE"]),
    ("42883", &["UNRESOLVED_ROUTINE", "UNRESOLVABLE_TABLE_VALUED_FUNCTION", "VARIABLE_NOT_FOUND"]),
    ("428GU", &["DELTA_READ_TABLE_WITHOUT_COLUMNS"]),
    ("42K02", &["DATA_SOURCE_NOT_FOUND"]),
    ("42K03", &["PATH_NOT_FOUND"]),
    ("42K05", &["DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES"]),
    ("42K09", &["DATATYPE_MISMATCH"]),
    ("42KD9", &["UNABLE_TO_INFER_SCHEMA"]),
    ("42KDG", &["COPY_INTO_SCHEMA_MISMATCH_WITH_TARGET_TABLE", "DELTA_METADATA_MISMATCH"]),
    ("42P01", &["DELTA_MISSING_DELTA_TABLE_COPY_INTO", "DELTA_TABLE_NOT_FOUND", "TABLE_OR_VIEW_NOT_FOUND"]),
    ("42P02", &["UNBOUND_SQL_PARAMETER"]),
    ("42P06", &["SCHEMA_ALREADY_EXISTS"]),
    ("42P07", &["TABLE_OR_VIEW_ALREADY_EXISTS"]),
    ("54006", &["EXCEED_LIMIT_LENGTH"]),
    ("KD000", &["INCOMPATIBLE_DATA_FOR_TABLE"]),
    ("KD001", &["FAILED_READ_FILE"]),
    ("P0001", &["USER_RAISED_EXCEPTION"]),
];

/// A class that Databricks lacks gets the general state of its kind.
pub(crate) fn of(class: &str, kind: Kind) -> &'static str {
    let class = class.split('.').next().unwrap_or(class);
    let general = match kind {
        Kind::Request => "42000",
        Kind::Data => "22000",
        Kind::Environment | Kind::Transient => "58030",
        Kind::Internal => "XX000",
    };
    STATES.iter().find(|(_, classes)| classes.contains(&class)).map_or(general, |(state, _)| state)
}
