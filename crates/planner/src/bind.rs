//! The binder: from a query's syntax to a plan, with every name resolved.
//!
//! What a user calls a column is kept beside the plan, in an [`Attribute`]. Within the plan each column has a name that
//! is unique in the whole statement, so DataFusion never has to resolve one. Letter case, hidden columns and lateral
//! aliases are then all questions about attributes.
//!
//! Binding does no I/O. When it meets a table or path that has not been looked up, it stops, and [`Session::bind`]
//! looks that up and starts it again.

mod aggregate;
mod call;
mod cte;
mod display;
mod expr;
mod from;
mod generator;
mod join;
mod query;
mod scope;
mod select;
mod set_operation;
mod sources;
mod subquery;
mod window;

use std::collections::HashSet;
use std::sync::{Arc, PoisonError};

use datafusion::common::Column;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use inlet_error::{Error, Result};
use inlet_functions::{Rules, Typed};
use sqlparser::tokenizer::Span;

pub(crate) use self::aggregate::{has_aggregate, has_window};
pub(crate) use self::call::SESSION_FUNCTIONS;
use self::cte::Cte;
pub(crate) use self::display::output_name;
pub(crate) use self::query::is_word;
pub(crate) use self::scope::{Attribute, Relation, Scope, Visibility};
pub(crate) use self::select::filtered;
pub(crate) use self::sources::{AsOf, Description, Request, Resolved, Source, Stream, declared_columns, take_option};
use crate::session::{Home, Session};

/// What DataFusion calls the column that a join for `EXISTS` adds.
const JOIN_MARK: &str = "mark";

pub(crate) struct Binder<'a> {
    session: &'a Session,
    pub rules: Rules,
    /// What must be looked up before binding can go on.
    missing: Option<Request>,
    pub names_used: usize,
    /// Whether a temporary view or variable was used.
    pub uses_temporary: bool,
    frame: Frame,
    /// The views being expanded, outermost first.
    views: Vec<String>,
    /// The columns of type CHAR.
    padded: Vec<Column>,
    /// The names that columns have kept from their tables. DataFusion often tells columns apart by name alone.
    kept_names: HashSet<String>,
    depth: usize,
}

/// What names mean in one query text. A view's text has a frame of its own.
struct Frame {
    home: Home,
    sees_temporary: bool,
    ctes: Vec<Cte>,
    /// The attributes of the enclosing queries, innermost last.
    outer: Vec<Vec<Attribute>>,
    /// For each enclosing lambda: its parameters, and the named values that it has read.
    lambdas: Vec<(Vec<Attribute>, Vec<Typed>)>,
}

impl Frame {
    fn new(home: Home, sees_temporary: bool) -> Self {
        Self { home, sees_temporary, ctes: Vec::new(), outer: Vec::new(), lambdas: Vec::new() }
    }
}

impl Session {
    /// A binder for expressions that name no table.
    pub fn binder(&self) -> Binder<'_> {
        let frame = Frame::new(self.settings.home.clone(), true);
        Binder {
            session: self,
            rules: self.rules,
            missing: None,
            names_used: 0,
            uses_temporary: false,
            frame,
            views: Vec::new(),
            padded: Vec::new(),
            kept_names: HashSet::from([JOIN_MARK.to_owned()]),
            depth: 0,
        }
    }

    /// Runs `bind`, as often as it takes to look up all that it names.
    pub async fn bind<T>(&self, bind: impl Fn(&mut Binder<'_>) -> Result<T>) -> Result<T> {
        loop {
            let request = {
                let mut binder = self.binder();
                match (bind(&mut binder), binder.missing) {
                    (_, Some(request)) => request,
                    (bound, None) => return bound,
                }
            };
            let source = self.look_up(&request).await;
            self.sources.lock().unwrap_or_else(PoisonError::into_inner).push((request, source));
        }
    }
}

impl Binder<'_> {
    fn looked_up(&mut self, request: Request) -> Result<Source> {
        let sources = self.session.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.iter().find(|(known, _)| *known == request).map(|(_, source)| source.clone()).unwrap_or_else(|| {
            self.missing = Some(request);
            Err(Error::request("NON_FOLDABLE_ARGUMENT", "A table cannot be read in this place."))
        })
    }

    fn fresh_name(&mut self, hint: &str) -> String {
        self.names_used += 1;
        format!("{}#{}", hint.chars().take(30).collect::<String>(), self.names_used)
    }

    #[recursive::recursive]
    fn nested<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let limit = self.session.settings.max_depth();
        if self.depth >= limit {
            return Err(inlet_sql::too_deep(limit));
        }
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound
    }

    /// Points an error at its place in the script. A place within a view's text would mislead.
    fn at(&self, span: Span, error: Error) -> Error {
        let (first_line, first_column) = self.session.origin;
        let start = span.start;
        match start.line {
            _ if start.line == 0 || !self.views.is_empty() => error,
            1 => error.at(first_line, first_column + start.column - 1),
            line => error.at(first_line + line - 1, start.column),
        }
    }

    /// Computes the values, and leaves each as a column of the plan that results. With `keeps_input`, the columns of
    /// `input` stay too.
    pub fn project<'v>(
        &mut self,
        input: LogicalPlan,
        keeps_input: bool,
        values: impl IntoIterator<Item = (&'v str, &'v mut Typed)>,
    ) -> Result<LogicalPlan> {
        let mut exprs: Vec<Expr> =
            if keeps_input { input.schema().columns().into_iter().map(Expr::Column).collect() } else { Vec::new() };
        let mut columns: HashSet<Expr> = exprs.iter().cloned().collect();
        for (hint, value) in values {
            if !matches!(value.expr, Expr::Column(_)) {
                let name = self.fresh_name(hint);
                let computed = std::mem::replace(&mut value.expr, Expr::Column(Column::new_unqualified(&name)));
                exprs.push(computed.unalias().alias(name));
                columns.insert(value.expr.clone());
            } else if columns.insert(value.expr.clone()) {
                exprs.push(value.expr.clone());
            }
        }
        Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?))
    }

    /// A plan of exactly these values, in order, each under a new name.
    pub fn exactly(&mut self, input: LogicalPlan, attributes: &mut [Attribute]) -> Result<LogicalPlan> {
        let mut exprs = Vec::new();
        for attribute in attributes {
            let name = self.fresh_name(&attribute.name);
            exprs.push(
                std::mem::replace(&mut attribute.value.expr, Expr::Column(Column::new_unqualified(&name))).alias(name),
            );
        }
        Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(input))?))
    }
}

fn refuse_if(is_present: bool, clause: &str) -> Result<()> {
    if is_present { Err(Error::unsupported(clause)) } else { Ok(()) }
}
