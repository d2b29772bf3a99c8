//! Common table expressions.

use std::collections::HashMap;

use datafusion::common::Column;
use datafusion::logical_expr::expr_rewriter::replace_col;
use datafusion::logical_expr::{Expr, LogicalPlan, SortExpr};
use inlet_error::{Error, Result};
use inlet_plan::{Name, Relation};
use inlet_values::same_name;

use super::{Attribute, Binder, BoundRelation};
use crate::lower::{SharedId, is_correlated, is_large, may_vary, repeated, shared};
use crate::row_order::{OrderedRows, ordered_rows, passing_on};

pub(super) struct Cte {
    definition: inlet_plan::Cte,
    /// How many queries enclose the definition.
    depth: usize,
    id: SharedId,
    /// The rows of its first use, if its plan is too large to repeat.
    large: Option<SharedRows>,
}

/// Rows with just the columns that their readers need.
#[derive(Clone)]
struct SharedRows {
    plan: LogicalPlan,
    attributes: Vec<Attribute>,
    order: Vec<SortExpr>,
}

impl Binder<'_> {
    /// Binds a query that may read these definitions.
    pub(super) fn with(&mut self, definitions: &[inlet_plan::Cte], query: &Relation) -> Result<BoundRelation> {
        let known = self.frame.ctes.len();
        for definition in definitions {
            let name = &definition.alias.name;
            if self.frame.ctes[known..].iter().any(|earlier| same_name(&earlier.definition.alias.name, name)) {
                return Err(Error::request("DUPLICATED_CTE_NAMES", format!("One WITH defines `{name}` twice.")));
            }
            let depth = self.frame.outer.len();
            self.frame.ctes.push(Cte { definition: definition.clone(), depth, id: SharedId::new(name), large: None });
        }
        let relation = self.relation(query);
        self.frame.ctes.truncate(known);
        relation
    }

    /// The position of the innermost CTE of this name.
    pub(super) fn find_cte(&self, name: &Name) -> Option<usize> {
        let [name] = &name.0[..] else { return None };
        self.frame.ctes.iter().rposition(|cte| same_name(name, &cte.definition.alias.name))
    }

    /// It is bound anew for each use. If its rows could then differ from one use to the next, or its plan is large,
    /// the uses share them.
    pub(super) fn cte(&mut self, position: usize) -> Result<BoundRelation> {
        let id = self.frame.ctes[position].id.clone();
        if let Some(rows) = self.frame.ctes[position].large.clone() {
            return self.renamed(SharedRows { plan: repeated(id, rows.plan), ..rows }).map(SharedRows::sorted);
        }
        let relation = self.definition(position)?;
        let is_large = is_large(&relation.plan);
        if !(is_large || may_vary(&relation.plan)) || is_correlated(&relation.plan) {
            return Ok(relation);
        }
        let rows = SharedRows::of(relation)?;
        self.frame.ctes[position].large = is_large.then(|| rows.clone());
        Ok(SharedRows { plan: shared(id, rows.plan), ..rows }.sorted())
    }

    /// Binds a CTE's query, which sees only what was there when it was defined.
    fn definition(&mut self, position: usize) -> Result<BoundRelation> {
        let later = self.frame.ctes.split_off(position);
        let Cte { definition, depth, .. } = &later[0];
        let inner = self.frame.outer.split_off(*depth);
        let relation = self.relation(&definition.query).and_then(|relation| relation.aliased(&definition.alias));
        self.frame.outer.extend(inner);
        self.frame.ctes.extend(later);
        relation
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
