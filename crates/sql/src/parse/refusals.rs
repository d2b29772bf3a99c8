//! Refuses what inlet does not run: by name, with its place and the way round it.

use inlet_error::Error;

use super::cursor::{Cursor, Failure, Parsed};

pub(super) const LEAVE_IT_OUT: &str = "Leave it out.";
pub(super) const NO_ACCESS_CONTROL: &str =
    "inlet cannot enforce it: whoever reaches a table's files reads them all. Use a view, or the store's permissions.";
const IN_DATABRICKS: &str = "Run it in Databricks, or leave it out.";

/// The first words of the statements that inlet does not run, and the way round each.
const STATEMENTS: &[(&[&str], &str)] = &[
    (&["GRANT", "REVOKE", "DENY", "SHOW GRANTS", "SHOW GRANT", "CREATE POLICY", "DROP POLICY"], NO_ACCESS_CONTROL),
    (&["FSCK"], "RESTORE a version whose files are all there, or load the table again."),
    (&["ALTER FUNCTION", "REFRESH FUNCTION"], LEAVE_IT_OUT),
    (&["LOAD DATA"], "Use COPY INTO."),
    (&["GENERATE"], "Read the table by its log."),
    (&["CREATE PROCEDURE", "CREATE OR REPLACE PROCEDURE", "CALL"], "Put the statements in a file, and use %run."),
    (&["ADD JAR", "ADD FILE", "ADD ARCHIVE"], "inlet has no JVM. Write the function in SQL."),
    (&["CREATE INDEX"], "Use CLUSTER BY or OPTIMIZE ... ZORDER BY."),
    (&["START TRANSACTION", "BEGIN", "COMMIT", "ROLLBACK"], "Each statement is one commit. RESTORE undoes one."),
    (
        &[
            "CREATE TEMPORARY TABLE",
            "CREATE TEMP TABLE",
            "CREATE OR REPLACE TEMPORARY TABLE",
            "CREATE OR REPLACE TEMP TABLE",
        ],
        "Use CREATE TEMPORARY VIEW, or CREATE TABLE.",
    ),
    (&["SYNC", "PUT", "GET", "SHOW USERS", "SHOW GROUPS"], IN_DATABRICKS),
];

/// The kinds of object that only a Databricks workspace has.
const WORKSPACE_OBJECTS: [&str; 10] = [
    "SHARE",
    "RECIPIENT",
    "PROVIDER",
    "CONNECTION",
    "EXTERNAL LOCATION",
    "STORAGE CREDENTIAL",
    "CREDENTIAL",
    "GROUP",
    "FOREIGN CATALOG",
    "SERVER",
];

impl Cursor {
    /// Fails if the statement is of a kind that inlet does not run.
    pub(super) fn decline_statement(&self) -> Parsed<()> {
        STATEMENTS.iter().try_for_each(|(starts, advice)| self.decline(starts, advice))?;
        let Some(verb) = ["CREATE", "ALTER", "DROP", "SHOW"].into_iter().find(|verb| self.sees_words(verb)) else {
            return Ok(());
        };
        let plural = if verb == "SHOW" { "S" } else { "" };
        WORKSPACE_OBJECTS
            .iter()
            .try_for_each(|object| self.decline(&[&format!("{verb} {object}{plural}")], IN_DATABRICKS))
    }

    /// Fails if one of these clauses comes next. `advice` is a sentence.
    pub(super) fn decline(&self, clauses: &[&str], advice: &str) -> Parsed<()> {
        clauses.iter().try_for_each(|clause| self.decline_as(&[clause], clause, advice))
    }

    /// Likewise, for clauses whose first words do not say `what` they are.
    pub(super) fn decline_as(&self, clauses: &[&str], what: &str, advice: &str) -> Parsed<()> {
        if clauses.iter().any(|clause| self.sees_words(clause)) { Err(self.refusal(what, advice)) } else { Ok(()) }
    }

    /// The refusal of something that starts at the next token.
    pub(super) fn refusal(&self, what: &str, advice: &str) -> Failure {
        let error = Error::request("UNSUPPORTED_FEATURE", format!("{what} is not supported. {advice}"));
        match self.translator.position(self.parser.peek_token_ref().span) {
            Some(position) => error.at(position.line, position.column).into(),
            None => error.into(),
        }
    }
}
