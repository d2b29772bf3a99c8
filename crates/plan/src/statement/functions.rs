//! The statements about functions that are defined in SQL.

use crate::{IfExists, Name};

/// A statement about functions.
#[derive(Clone)]
pub enum FunctionStatement {
    /// `CREATE FUNCTION`.
    Create(Box<CreateFunction>),
    /// `DROP FUNCTION`.
    Drop {
        /// The function.
        name: Name,
        /// `TEMPORARY`.
        temporary: bool,
        /// `IF EXISTS`.
        if_exists: bool,
    },
    /// `DESCRIBE FUNCTION`.
    Describe {
        /// The function.
        name: Name,
        /// `EXTENDED`.
        extended: bool,
    },
    /// `SHOW FUNCTIONS`.
    Show(ShowFunctions),
}

/// `CREATE FUNCTION`. Its types and expressions are SQL, as they are stored.
#[derive(Clone)]
pub struct CreateFunction {
    /// The function's name.
    pub name: Name,
    /// `TEMPORARY`.
    pub temporary: bool,
    /// What to do if it exists.
    pub if_exists: IfExists,
    /// Its parameters.
    pub parameters: Vec<FunctionField>,
    /// `RETURNS`.
    pub returns: Returns,
    /// `COMMENT`.
    pub comment: Option<String>,
    /// `DETERMINISTIC` if true, and `NOT DETERMINISTIC` if false.
    pub is_deterministic: Option<bool>,
    /// `READS SQL DATA` if true, and `CONTAINS SQL` if false.
    pub reads_data: Option<bool>,
    /// What follows `RETURN`: the query of a table function, and else an expression.
    pub body: String,
}

/// A parameter of a function, or a column of its result.
#[derive(Clone)]
pub struct FunctionField {
    /// The name, as spelt.
    pub name: String,
    /// The type.
    pub data_type: String,
    /// `DEFAULT`.
    pub default: Option<String>,
    /// `COMMENT`.
    pub comment: Option<String>,
}

/// What a function gives.
#[derive(Clone)]
pub enum Returns {
    /// A value of this type, or else of its body's.
    Scalar(Option<String>),
    /// Rows with these columns or, if there are none, with those of its body.
    Table(Vec<FunctionField>),
}

/// `SHOW FUNCTIONS`.
#[derive(Clone)]
pub struct ShowFunctions {
    /// False for `USER`.
    pub lists_built_in: bool,
    /// False for `SYSTEM`.
    pub lists_user_defined: bool,
    /// The schema of the stored functions, if not the current one.
    pub within: Option<Name>,
    /// `LIKE`.
    pub like: Option<String>,
}
