//! Common table expressions.

use datafusion::logical_expr::{Expr, LogicalPlan};
use inlet_error::{Error, Result};
use inlet_sql::Name;
use inlet_values::same_name;
use sqlparser::ast::{self, With};

use super::{Binder, Relation, refuse_if};
use crate::lower::{SharedId, is_correlated, may_vary, shared};
use crate::row_order::{OrderedRows, ordered_rows, passing_on};

pub(super) struct Cte {
    definition: ast::Cte,
    /// How many queries enclose the definition.
    depth: usize,
    id: SharedId,
}

impl Binder<'_> {
    /// Makes the names of a `WITH` known.
    pub(super) fn define(&mut self, with: &With) -> Result<()> {
        refuse_if(with.recursive, "WITH RECURSIVE")?;
        for (position, definition) in with.cte_tables.iter().enumerate() {
            let name = &definition.alias.name.value;
            if with.cte_tables[..position].iter().any(|earlier| same_name(&earlier.alias.name.value, name)) {
                return Err(Error::request("DUPLICATED_CTE_NAMES", format!("One WITH defines `{name}` twice.")));
            }
            let cte = Cte { definition: definition.clone(), depth: self.frame.outer.len(), id: SharedId::new(name) };
            self.frame.ctes.push(cte);
        }
        Ok(())
    }

    /// The position of the innermost CTE of this name.
    pub(super) fn find_cte(&self, name: &Name) -> Option<usize> {
        let [name] = &name.0[..] else { return None };
        self.frame.ctes.iter().rposition(|cte| same_name(name, &cte.definition.alias.name.value))
    }

    /// It is bound anew for each use, and sees only what its definition does. If its rows could then differ from one
    /// use to the next, the uses share them.
    pub(super) fn cte(&mut self, position: usize) -> Result<Relation> {
        let later = self.frame.ctes.split_off(position);
        let Cte { definition, depth, id } = &later[0];
        let inner = self.frame.outer.split_off(*depth);
        let relation =
            self.query(&definition.query).and_then(|relation| self.aliased(relation, Some(&definition.alias)));
        let id = id.clone();
        self.frame.outer.extend(inner);
        self.frame.ctes.extend(later);
        let relation = relation?;
        if !may_vary(&relation.plan) || is_correlated(&relation.plan) {
            return Ok(relation);
        }
        Ok(Relation { plan: share(id, &relation)?, attributes: relation.attributes })
    }
}

fn share(id: SharedId, relation: &Relation) -> Result<LogicalPlan> {
    let columns = relation.attributes.iter().map(|attribute| &attribute.value.expr);
    let Some(OrderedRows { plan, keys }) = ordered_rows(&relation.plan)? else {
        return Ok(shared(id, passing_on(Vec::new(), columns, relation.plan.clone())?));
    };
    let columns: Vec<&Expr> = columns.chain(keys.iter().map(|key| &key.expr)).collect();
    let plan = shared(id, passing_on(Vec::new(), columns, plan)?);
    Ok(OrderedRows { plan, keys }.sorted())
}
