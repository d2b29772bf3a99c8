//! What the parameters of a SQL function stand for in its body.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Expr;
use inlet_error::{Error, Result};
use inlet_functions::Typed;

use super::SqlFunction;
use crate::bind::scope::find;
use crate::bind::{Attribute, Binder, Scope, has_aggregate, has_window};
use crate::lower::is_random;

/// The arguments of one call.
#[derive(Default)]
pub(in crate::bind) struct Parameters {
    /// Each under its parameter's name, which the function's name may qualify.
    arguments: Vec<Attribute>,
    /// The types of the caller's columns that they read.
    columns: HashMap<Column, DataType>,
    /// Whether the body is a query, and so has rows of its own.
    is_in_query: bool,
    /// The parameters with a random value that the body has named.
    drawn: HashSet<String>,
}

impl Binder<'_> {
    /// `values` are the arguments, as they were bound in `scope`.
    pub(super) fn parameters(&self, function: &SqlFunction, values: Vec<Typed>, scope: Scope<'_>) -> Parameters {
        let visible = || scope.attributes.iter().chain(scope.aliases).chain(scope.preferred);
        let with_type = |column: &Column| {
            let own = visible().find(|attribute| attribute.value.expr.try_as_col() == Some(column));
            let data_type =
                own.map(|own| &own.value.data_type).or_else(|| self.frame.parameters.columns.get(column))?;
            Some((column.clone(), data_type.clone()))
        };
        let columns = values.iter().flat_map(|value| value.expr.column_refs()).filter_map(with_type).collect();
        let qualifier: Arc<[String]> = function.name.as_slice().into();
        let names = function.entry.parameters.iter().map(|parameter| &parameter.name);
        let argument = |(name, value)| Attribute { qualifier: Arc::clone(&qualifier), ..Attribute::new(name, value) };
        let arguments = names.zip(values).map(argument).collect();
        Parameters { arguments, columns, is_in_query: function.entry.is_table, drawn: HashSet::new() }
    }

    /// The value of the parameter that a name starts with, and how many parts that takes.
    pub(in crate::bind) fn parameter(&mut self, parts: &[String]) -> Result<Option<(Typed, usize)>> {
        let parameters = &mut self.frame.parameters;
        let Some((argument, used)) = find(&parameters.arguments, parts)? else { return Ok(None) };
        let is_in_query = parameters.is_in_query || !self.frame.outer.is_empty();
        if draws_at_random(&argument.value.expr) && (is_in_query || !parameters.drawn.insert(argument.name.clone())) {
            return Err(refused(argument, "A random value", "twice or in a query"));
        }
        let value = if is_in_query { parameters.as_outer_value(argument)? } else { argument.value.clone() };
        Ok(Some((value, used)))
    }
}

impl Parameters {
    /// An argument as a query within the body reads it.
    fn as_outer_value(&self, argument: &Attribute) -> Result<Typed> {
        if has_aggregate(&argument.value) || has_window(&argument.value) {
            return Err(refused(argument, "An aggregate or window function", "in a query"));
        }
        let refer = |part: Expr| {
            let Expr::Column(column) = part else { return Ok(Transformed::no(part)) };
            let data_type = self.columns.get(&column).ok_or_else(|| refused(argument, "This value", "in a query"))?;
            let field = Field::new(&column.name, data_type.clone(), true);
            Ok(Transformed::yes(Expr::OuterReferenceColumn(Arc::new(field), column)))
        };
        Ok(Typed::new(argument.value.expr.clone().transform_up(refer)?.data, argument.value.data_type.clone()))
    }
}

fn draws_at_random(expr: &Expr) -> bool {
    let is_random_query = |part: &Expr| match part {
        Expr::ScalarSubquery(scalar) => is_random(&scalar.subquery),
        Expr::Exists(exists) => is_random(&exists.subquery.subquery),
        Expr::InSubquery(within) => is_random(&within.subquery.subquery),
        _ => false,
    };
    expr.is_volatile() || expr.exists(|part| Ok(is_random_query(part))).unwrap_or(true)
}

fn refused(argument: &Attribute, what: &str, how: &str) -> Error {
    let message = format!(
        "{what} is not supported as `{}`, which the body uses {how}. Compute it in a subquery, and pass its column.",
        argument.name
    );
    Error::request("UNSUPPORTED_FEATURE", message)
}
