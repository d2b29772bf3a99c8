//! Statements that run other statements. Those are kept as text, since each may depend on what the earlier ones set.

use crate::{Expr, Name, Pairs};

/// A statement that runs others.
#[derive(Clone)]
pub enum Script {
    /// `BEGIN ... END`.
    Block(Block),
    /// `EXECUTE IMMEDIATE`.
    Execute {
        /// A string that holds one statement.
        sql: Expr,
        /// The variables of `INTO`.
        targets: Vec<Name>,
        /// The values of `USING`, each with the name that a marker may call it by.
        arguments: Vec<(Expr, Option<String>)>,
    },
    /// A notebook's `%run` cell.
    Run {
        /// The other notebook, as it was written.
        path: String,
        /// The values for its widgets.
        parameters: Pairs,
    },
    /// A notebook's `%sql` cell, as the statements in it.
    Cell(SqlText),
}

/// SQL that is yet to be parsed.
#[derive(Clone)]
pub struct SqlText {
    /// The SQL.
    pub text: String,
    /// The line and column in the script at which it starts.
    pub origin: (u64, u64),
}

/// Steps that `LEAVE` or `ITERATE` can name.
#[derive(Clone, Default)]
pub struct Block {
    /// The name, in lower case.
    pub label: Option<String>,
    /// The steps.
    pub steps: Vec<ScriptStep>,
}

/// One statement within `BEGIN ... END`. Each condition is a query for one boolean.
#[derive(Clone)]
pub enum ScriptStep {
    /// One that could stand outside too.
    Statement(SqlText),
    /// An inner `BEGIN ... END`.
    Block(Block),
    /// `IF` or `CASE`.
    Choice {
        /// Each condition, and what runs if it is the first that is true.
        branches: Vec<(SqlText, Vec<ScriptStep>)>,
        /// What runs if none is.
        otherwise: Vec<ScriptStep>,
    },
    /// `WHILE`, `REPEAT` or `LOOP`.
    Loop {
        /// What must be true before each turn.
        while_true: Option<SqlText>,
        /// One turn.
        body: Block,
        /// What ends the loop if it is true after a turn.
        until: Option<SqlText>,
    },
    /// `FOR`.
    For {
        /// What qualifies the variables that hold a row's columns, in lower case.
        name: Option<String>,
        /// The rows.
        query: SqlText,
        /// What runs for each.
        body: Block,
    },
    /// `LEAVE`, with a label.
    Leave(String),
    /// `ITERATE`, with a label.
    Iterate(String),
}
