//! CTEs and views whose uses share their rows. [Lowering](crate::lower) makes a table of those that have several.

use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::logical_expr::expr_rewriter::replace_col;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use inlet_error::Result;

use super::{Attribute, Binder, BoundRelation};
use crate::lower::{SharedId, repeated, shared};
use crate::row_order::{OrderedRows, ordered_rows, passing_on};

/// Rows with just the columns that their readers need.
#[derive(Clone)]
pub(super) struct SharedRows {
    plan: LogicalPlan,
    attributes: Vec<Attribute>,
    order: Vec<SortExpr>,
}

impl Binder<'_> {
    /// The first use of some rows. Further ones need not bind them again.
    pub(super) fn share(&mut self, id: SharedId, relation: BoundRelation) -> Result<BoundRelation> {
        let rows = SharedRows::of(relation)?;
        self.shared.insert(id.clone(), rows.clone());
        Ok(SharedRows { plan: shared(id, rows.plan), ..rows }.sorted())
    }

    /// Another use of the rows, if they are shared.
    pub(super) fn further_use(&mut self, id: &SharedId) -> Result<Option<BoundRelation>> {
        let Some(rows) = self.shared.get(id).cloned() else { return Ok(None) };
        Ok(Some(self.renamed(SharedRows { plan: repeated(id.clone(), rows.plan), ..rows })?.sorted()))
    }

    /// The same rows, with a new identity for each column.
    fn renamed(&mut self, mut rows: SharedRows) -> Result<SharedRows> {
        let mut exprs = Vec::new();
        let mut names = HashMap::new();
        for column in rows.plan.schema().columns() {
            let renamed = Column::new_unqualified(self.fresh_name(&column.name));
            if self.padded.contains(&column) {
                self.padded.push(renamed.clone());
            }
            exprs.push(Expr::from(column.clone()).alias(&renamed.name));
            names.insert(column, renamed);
        }
        let names = names.iter().collect();
        let values = rows.attributes.iter_mut().map(|attribute| &mut attribute.value.expr);
        for value in values.chain(rows.order.iter_mut().map(|key| &mut key.expr)) {
            *value = replace_col(std::mem::take(value), &names)?;
        }
        Ok(SharedRows { plan: passing_on(exprs, [], rows.plan)?, ..rows })
    }
}

impl SharedRows {
    fn of(BoundRelation { plan, attributes }: BoundRelation) -> Result<Self> {
        let OrderedRows { plan, keys } = ordered_rows(&plan)?.unwrap_or(OrderedRows { plan, keys: Vec::new() });
        let columns = attributes.iter().map(|attribute| &attribute.value.expr);
        let plan = passing_on(Vec::new(), columns.chain(keys.iter().map(|key| &key.expr)), plan)?;
        Ok(Self { plan, attributes, order: keys })
    }

    fn sorted(self) -> BoundRelation {
        let Self { plan, attributes, order } = self;
        let plan = if order.is_empty() { plan } else { OrderedRows { plan, keys: order }.sorted() };
        BoundRelation { plan, attributes }
    }
}
