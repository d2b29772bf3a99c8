//! Functions that a program has sent, such as Python UDFs.

use datafusion::logical_expr::ScalarUDF;

/// It takes one struct of all its arguments. A field is named by its position, or by `=` and its keyword. The first has
/// no name, and is no argument.
#[derive(Debug, Clone)]
pub struct ExternalFunction {
    /// What computes it.
    pub udf: ScalarUDF,
    /// Whether it takes an array of such structs, one for each row of a group.
    pub is_aggregate: bool,
}
