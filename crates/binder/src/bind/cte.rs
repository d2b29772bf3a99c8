//! Common table expressions.

use inlet_error::{Error, Result};
use inlet_plan::{Name, Relation};
use inlet_values::same_name;

use super::recursion::Recursion;
use super::{Binder, BoundRelation, refuse_if};
use crate::lower::{SharedId, is_correlated, is_large, is_random, may_vary};

pub(super) struct Cte {
    definition: inlet_plan::Cte,
    /// How many queries enclose the definition.
    depth: usize,
    id: SharedId,
    is_used: bool,
    /// Set while its own query is being bound, if that may read it.
    recursion: Option<Recursion>,
}

impl Binder<'_> {
    /// Binds a query that may read these definitions.
    pub(super) fn with(&mut self, definitions: &[inlet_plan::Cte], query: &Relation) -> Result<BoundRelation> {
        let known = self.frame.ctes.len();
        self.define_ctes(definitions)?;
        let relation = self.relation(query);
        self.frame.ctes.truncate(known);
        relation
    }

    /// Puts CTEs in the sight of all that is bound from now on.
    pub fn define_ctes(&mut self, definitions: &[inlet_plan::Cte]) -> Result<()> {
        let known = self.frame.ctes.len();
        for definition in definitions {
            let name = &definition.alias.name;
            if self.frame.ctes[known..].iter().any(|earlier| same_name(&earlier.definition.alias.name, name)) {
                return Err(Error::request("DUPLICATED_CTE_NAMES", format!("One WITH defines `{name}` twice.")));
            }
            let depth = self.frame.outer.len();
            self.frame.ctes.push(Cte {
                definition: definition.clone(),
                depth,
                id: SharedId::new(name),
                is_used: false,
                recursion: None,
            });
        }
        Ok(())
    }

    /// The position of the innermost CTE of this name.
    pub(super) fn find_cte(&self, name: &Name) -> Option<usize> {
        let [name] = &name.0[..] else { return None };
        self.frame.ctes.iter().rposition(|cte| same_name(name, &cte.definition.alias.name))
    }

    /// It is bound anew for each use, unless its rows could then differ from one use to the next or its plan is large.
    /// The uses then share them.
    pub(super) fn cte(&mut self, position: usize) -> Result<BoundRelation> {
        if let Cte { recursion: Some(recursion), definition, .. } = &self.frame.ctes[position] {
            return self.previous_level(&definition.alias.name.clone(), recursion.clone());
        }
        let id = self.frame.ctes[position].id.clone();
        if let Some(relation) = self.further_use(&id)? {
            return Ok(relation);
        }
        let relation = self.definition(position)?;
        let was_used = std::mem::replace(&mut self.frame.ctes[position].is_used, true);
        if !is_large(&relation.plan) && !may_vary(&relation.plan) {
            return Ok(relation);
        }
        if is_correlated(&relation.plan) {
            let what = "A second use of a CTE that has a random value and names a column of the query around it";
            return refuse_if(was_used && is_random(&relation.plan), what).map(|()| relation);
        }
        self.share(id, relation)
    }

    /// Binds a CTE's query, which sees only what was there when it was defined.
    fn definition(&mut self, position: usize) -> Result<BoundRelation> {
        let later = self.frame.ctes.split_off(position);
        let Cte { definition, depth, .. } = &later[0];
        let inner = self.frame.outer.split_off(*depth);
        let relation = match definition.max_levels.filter(|_| reads_itself(definition)) {
            Some(max_levels) => self.recursive(definition, max_levels),
            None => self.relation(&definition.query).and_then(|relation| relation.aliased(&definition.alias)),
        };
        self.frame.outer.extend(inner);
        self.frame.ctes.extend(later);
        relation
    }

    /// Binds a part of a recursive CTE's query, in which the CTE's name means what `recursion` says.
    pub(super) fn part_of_recursion(
        &mut self,
        definition: &inlet_plan::Cte,
        recursion: Recursion,
        part: &Relation,
    ) -> Result<BoundRelation> {
        let id = SharedId::new(&definition.alias.name);
        let depth = self.frame.outer.len();
        self.frame.ctes.push(Cte {
            definition: definition.clone(),
            depth,
            id,
            is_used: false,
            recursion: Some(recursion),
        });
        let relation = self.relation(part);
        self.frame.ctes.pop();
        relation
    }
}

fn reads_itself(definition: &inlet_plan::Cte) -> bool {
    let is_own = |name: &Name| matches!(&name.0[..], [only] if same_name(only, &definition.alias.name));
    definition.query.tables_read().iter().any(is_own)
}
