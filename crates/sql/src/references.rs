//! Finds the names that a query reads.

use std::convert::Infallible;
use std::ops::ControlFlow;

use inlet_error::Result;
use sqlparser::ast::{Query, TableFactor, Visit, Visitor};

use crate::{Name, parse_query, without_stream};

/// The tables, views and paths that a query reads, but not its own CTEs.
pub fn tables_read(sql: &str) -> Result<Vec<Name>> {
    let mut finder = Finder::default();
    let ControlFlow::Continue(()) = parse_query(sql)?.visit(&mut finder);
    Ok(finder.found)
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
