//! Common table expressions.

use datafusion::logical_expr::{Expr, LogicalPlan};
use inlet_error::{Error, Result};
use inlet_plan::{Name, Relation};
use inlet_values::same_name;

use super::{Binder, BoundRelation};
use crate::lower::{SharedId, is_correlated, may_vary, shared};
use crate::row_order::{OrderedRows, ordered_rows, passing_on};

pub(super) struct Cte {
    definition: inlet_plan::Cte,
    /// How many queries enclose the definition.
    depth: usize,
    id: SharedId,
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
            let cte = Cte { definition: definition.clone(), depth: self.frame.outer.len(), id: SharedId::new(name) };
            self.frame.ctes.push(cte);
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

    /// It is bound anew for each use, and sees only what its definition does. If its rows could then differ from one
    /// use to the next, the uses share them.
    pub(super) fn cte(&mut self, position: usize) -> Result<BoundRelation> {
        let later = self.frame.ctes.split_off(position);
        let Cte { definition, depth, id } = &later[0];
        let inner = self.frame.outer.split_off(*depth);
        let relation = self.relation(&definition.query).and_then(|relation| relation.aliased(&definition.alias));
        let id = id.clone();
        self.frame.outer.extend(inner);
        self.frame.ctes.extend(later);
        let relation = relation?;
        if !may_vary(&relation.plan) || is_correlated(&relation.plan) {
            return Ok(relation);
        }
        Ok(BoundRelation { plan: share(id, &relation)?, attributes: relation.attributes })
    }
}

fn share(id: SharedId, relation: &BoundRelation) -> Result<LogicalPlan> {
    let columns = relation.attributes.iter().map(|attribute| &attribute.value.expr);
    let Some(OrderedRows { plan, keys }) = ordered_rows(&relation.plan)? else {
        return Ok(shared(id, passing_on(Vec::new(), columns, relation.plan.clone())?));
    };
    let columns: Vec<&Expr> = columns.chain(keys.iter().map(|key| &key.expr)).collect();
    let plan = shared(id, passing_on(Vec::new(), columns, plan)?);
    Ok(OrderedRows { plan, keys }.sorted())
}
