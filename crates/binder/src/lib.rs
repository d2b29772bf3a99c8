//! The binder: from an unresolved plan to DataFusion's, with every name resolved and every value typed.
//!
//! What a user calls a column is kept beside the plan, in an [`Attribute`]. Within the plan each column has an identity
//! that is unique in the whole operation, so DataFusion never has to resolve a name. Letter case, hidden columns and
//! lateral aliases are then all questions about attributes. Each function and operator comes from the registry in
//! `functions`, which coerces by Spark's rules.
//!
//! The [`Binder`] itself does no I/O. When it meets a table or path that has not been looked up, it stops.
//! [`BindExt::bind`] then has the [`Resolver`] look that up, and starts it again. [`BindExt::frame`] is the last step:
//! it turns correlated subqueries into joins, and rows that must be computed only once into tables.

pub mod assign;
mod bind;
mod bindings;
mod lower;
mod resolve;
mod row_order;
pub mod rows;
mod stream_step;

pub use bind::{
    Attribute, Binder, BoundRelation, Lineage, SESSION_FUNCTIONS, Scope, Visibility, filtered, has_aggregate,
    has_window,
};
pub use lower::{buffered, file_scans, is_shared, may_differ};
pub use resolve::{
    Resolved, Resolver, TableOptions, declared_columns, no_such_function, reader_options, table_as_of, take_option,
};
pub use stream_step::StreamStep;

use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::LogicalPlan;
use inlet_error::Result;
use inlet_plan::Statement;
use inlet_session::Session;
use inlet_sql::Piece;

/// Binding, for an operation's context.
pub trait BindExt {
    /// Parses a statement, with parameters and settings filled in.
    fn parse(&self, statement: Piece<'_>) -> Result<Statement>;

    /// A binder for what names no table.
    fn binder(&self) -> Binder<'_>;

    /// Runs `bind`, as often as it takes to look up all that it names.
    fn bind<T>(&self, bind: impl Fn(&mut Binder<'_>) -> Result<T> + Send) -> impl Future<Output = Result<T>> + Send;

    /// A bound plan, ready to run.
    fn frame(&self, plan: LogicalPlan) -> Result<DataFrame>;
}

impl BindExt for Session {
    fn parse(&self, statement: Piece<'_>) -> Result<Statement> {
        statement.parse(&bindings::OperationBindings(self))
    }

    fn binder(&self) -> Binder<'_> {
        Binder::new(self)
    }

    async fn bind<T>(&self, bind: impl Fn(&mut Binder<'_>) -> Result<T> + Send) -> Result<T> {
        loop {
            let request = {
                let mut binder = self.binder();
                match (bind(&mut binder), binder.into_missing()) {
                    (_, Some(request)) => request,
                    (bound, None) => return bound,
                }
            };
            let source = Resolver(self).look_up(&request).await;
            self.lookups.insert(request, source);
        }
    }

    fn frame(&self, plan: LogicalPlan) -> Result<DataFrame> {
        Ok(DataFrame::new(self.state.as_ref().clone(), lower::lower(plan, &self.state)?))
    }
}
