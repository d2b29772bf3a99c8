//! Finds the names that a query reads.

use std::convert::Infallible;
use std::ops::ControlFlow;

use inlet_error::Result;
use sqlparser::ast::{Expr, Query, TableFactor, Visit, Visitor, visit_expressions};

use crate::{Name, parse_expression, parse_query, without_stream};

/// The tables, views and paths that a query reads, but not its own CTEs.
pub fn tables_read(sql: &str) -> Result<Vec<Name>> {
    let mut finder = Finder::default();
    let ControlFlow::Continue(()) = parse_query(sql)?.visit(&mut finder);
    Ok(finder.found)
}

/// The columns that an expression names.
pub fn columns_read(sql: &str) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions(&parse_expression(sql)?, |expr| {
        match expr {
            Expr::Identifier(name) => names.push(name.value.clone()),
            Expr::CompoundIdentifier(path) => names.extend(path.first().map(|name| name.value.clone())),
            _ => {}
        }
        ControlFlow::Continue(())
    });
    Ok(names)
}

#[derive(Default)]
struct Finder {
    found: Vec<Name>,
    /// For each enclosing query, its CTEs: the name, the address of the query, and whether that has ended.
    ctes: Vec<Vec<(String, *const Query, bool)>>,
}

impl Visitor for Finder {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        let ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        self.ctes.push(ctes.map(|cte| (cte.alias.name.value.to_lowercase(), &raw const *cte.query, false)).collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Infallible> {
        self.ctes.pop();
        self.ctes.iter_mut().flatten().for_each(|(_, own, has_ended)| *has_ended |= std::ptr::eq(*own, query));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Infallible> {
        if let TableFactor::Table { name, args: None, .. } = factor {
            let plain = || Name(name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect());
            let name = without_stream(name).unwrap_or_else(plain);
            let is_cte = matches!(&name.0[..], [only] if self.ctes.iter().flatten().any(|(cte, _, has_ended)| *has_ended && *cte == only.to_lowercase()));
            self.found.extend((!is_cte).then_some(name));
        }
        ControlFlow::Continue(())
    }
}
