//! CTEs and views whose uses share their rows. [Lowering](crate::lower) makes a table of those that have several.

use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::logical_expr::expr_rewriter::replace_col;
use datafusion::logical_expr::{LogicalPlan, SortExpr};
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

    /// Another use of the rows, if they are shared. Each of its columns has a new identity.
    pub(super) fn further_use(&mut self, id: &SharedId) -> Result<Option<BoundRelation>> {
        let Some(SharedRows { plan, mut attributes, mut order }) = self.shared.get(id).cloned() else {
            return Ok(None);
        };
        let columns = plan.schema().columns();
        let names: Vec<_> = columns.iter().map(|column| self.fresh_name(&column.name)).collect();
        let plan = repeated(id.clone(), plan, &names)?;
        let own_columns = plan.schema().columns();
        let renamed: HashMap<&Column, &Column> = columns.iter().zip(&own_columns).collect();
        let padded: Vec<_> = self.padded.iter().filter_map(|column| renamed.get(column).copied().cloned()).collect();
        self.padded.extend(padded);
        let values = attributes.iter_mut().map(|attribute| &mut attribute.value.expr);
        for value in values.chain(order.iter_mut().map(|key| &mut key.expr)) {
            *value = replace_col(std::mem::take(value), &renamed)?;
        }
        Ok(Some(SharedRows { plan, attributes, order }.sorted()))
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
