//! Rows that a program has described.

mod provider;

use std::sync::Arc;

use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::BindExt;
use inlet_error::{Error, Result};
use inlet_files::FileTable;
use inlet_plan::Relation;
use inlet_session::{Lookups, Request, Source};
use inlet_sql::{parse_expression, parse_select_item};

use crate::{Session, Writer};

/// Rows that are yet to be computed. Unlike in a `DataFrame`, their hidden columns can still be named.
///
/// It is an unresolved plan, and is bound anew whenever its rows are read or written. So it always has the latest rows
/// of its tables, and the files that are there at the time.
#[derive(Clone)]
pub struct Dataset {
    session: Session,
    pub(crate) rows: Relation,
    /// What was found when it was made. Further steps are checked against that, and open nothing again.
    lookups: Arc<Lookups>,
    /// Its plan at that time.
    checked: Arc<LogicalPlan>,
}

impl Dataset {
    /// Fails if the rows cannot be bound.
    pub(crate) async fn new(session: &Session, rows: Relation, known: Lookups) -> Result<Self> {
        let mut operation = session.begin()?;
        operation.lookups = Arc::new(known);
        let checked = operation.bind(|binder| binder.relation(&rows)?.into_plan()).await?;
        Ok(Self { session: session.clone(), rows, lookups: operation.lookups, checked: Arc::new(checked) })
    }

    pub(crate) async fn of_dataframe(session: &Session, rows: &DataFrame) -> Result<Self> {
        let plan = provider::inlined(rows.logical_plan().clone()).await?;
        Self::new(session, Relation::Extension(Arc::new(plan)), Lookups::default()).await
    }

    /// The context of one action on it.
    pub(crate) fn begin(&self) -> Result<inlet_session::Session> {
        let mut operation = self.session.begin()?;
        operation.lookups = Arc::new(Lookups::after(Arc::clone(&self.lookups)));
        Ok(operation)
    }

    /// Computes new columns, each given as SQL: `["*", "_metadata.file_name AS source"]`.
    pub async fn select_expr(&self, items: &[&str]) -> Result<Self> {
        let items = items.iter().map(|item| parse_select_item(item)).collect::<Result<_>>()?;
        Self::new(&self.session, self.rows.clone().select(items), self.lookups.fork()).await
    }

    /// Keeps the rows that meet a SQL condition.
    pub async fn filter(&self, condition: &str) -> Result<Self> {
        Self::new(&self.session, self.rows.clone().filter(parse_expression(condition)?), self.lookups.fork()).await
    }

    /// The columns that are not hidden.
    pub fn to_dataframe(&self) -> Result<DataFrame> {
        self.begin()?.frame(provider::scan(self)?)
    }

    /// The `TableProvider` for `register_table`, if the rows are just as [`Reader::load`](crate::Reader::load) gave
    /// them. It has the files that were there at that time.
    pub fn provider(&self) -> Result<FileTable> {
        match &self.rows {
            Relation::Load(load)
                if let Some(Ok(Source::Files { table, .. })) = self.lookups.get(&Request::Load(load.clone())) =>
            {
                Ok(*table)
            }
            _ => Err(Error::unsupported("A provider for rows that have been changed since `load`")),
        }
    }

    /// Starts writing the rows to a table.
    pub fn write(&self) -> Writer {
        Writer::new(self.clone())
    }
}
