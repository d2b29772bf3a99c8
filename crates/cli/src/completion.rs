//! Completion, and knowing when a statement is whole.

use rustyline::completion::Completer;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};

const KEYWORDS: &str = "ALL AND AS BETWEEN BIGINT BOOLEAN BY CASE CAST CATALOG CATALOGS CLUSTER COLUMNS COMMENT COPY COPY_OPTIONS \
    CREATE CREDENTIAL CSV DATE DECIMAL DECLARE DESCRIBE DETAIL DISTINCT DOUBLE DROP ELSE END EXCEPT EXISTS EXPLAIN EXTENDED \
    FILEFORMAT FILES FORMAT_OPTIONS FROM FUNCTIONS GROUP HAVING HISTORY INSERT INT INTO JOIN JSON LATERAL LEFT LIKE LIMIT LOCATION \
    NOT NULL OPTIONS ORDER OVERWRITE PARQUET PARTITION PARTITIONED PATTERN POSITION QUALIFY REPLACE RESET SCHEMA SCHEMAS SELECT \
    SET SHOW STRING TABLE TABLES TBLPROPERTIES TEMPORARY THEN TIMESTAMP UNION USE USING VALIDATE VALUES VARIANT VERSION VIEW \
    VOLUME WHEN WHERE WITH";
const NAMES: [&str; 3] = ["_metadata", "_object_metadata", "read_files"];

pub struct Helper {
    pub tables: Vec<String>,
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        cursor: usize,
        _: &rustyline::Context<'_>,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..cursor].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        let typed = &line[start..cursor];
        let in_typed_case = |keyword: &str| {
            if typed.contains(char::is_lowercase) { keyword.to_lowercase() } else { keyword.to_owned() }
        };
        let keywords = KEYWORDS.split_whitespace().filter(|_| !typed.is_empty()).map(in_typed_case);
        let names = self.tables.iter().cloned().chain(NAMES.map(str::to_owned));
        Ok((
            start,
            names.chain(keywords).filter(|word| word.to_lowercase().starts_with(&typed.to_lowercase())).collect(),
        ))
    }
}

impl Validator for Helper {
    fn validate(&self, context: &mut ValidationContext<'_>) -> rustyline::Result<ValidationResult> {
        let is_whole = inlet::is_complete(context.input()) || crate::interactive::is_exit(context.input());
        Ok(if is_whole { ValidationResult::Valid(None) } else { ValidationResult::Incomplete })
    }
}

impl Hinter for Helper {
    type Hint = String;
}

impl Highlighter for Helper {}

impl rustyline::Helper for Helper {}
