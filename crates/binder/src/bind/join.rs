//! Joins.

use datafusion::common::JoinType;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use inlet_error::{Error, Result};
use inlet_functions::junction;
use inlet_plan::{ExprKind, Join, JoinCondition, JoinKind, Literal, Relation, TableAlias};
use inlet_values::same_name;

use super::generator::Generator;
use super::scope::find;
use super::subquery::subquery;
use super::{Attribute, Binder, BoundRelation, Scope, Visibility, filtered, has_aggregate, has_window, refuse_if};
use crate::lower::is_correlated;

/// A column of `USING`, as each side has it.
type SharedColumn = (Attribute, Attribute);

impl Binder<'_> {
    pub(super) fn join(&mut self, join: &Join) -> Result<BoundRelation> {
        let left = self.relation(&join.left)?;
        let (source, alias) = match &*join.right {
            Relation::Alias(source, alias) => (&**source, Some(alias)),
            source => (source, None),
        };
        let right = match source {
            _ if !join.is_lateral => self.relation(&join.right)?,
            Relation::TableFunction(call, _) => match self.generator_of(call, left.scope())? {
                Some(generator) => return self.join_generator(left, generator, alias, join),
                None => self.lateral_subquery(&left, join)?,
            },
            _ => self.lateral_subquery(&left, join)?,
        };
        self.join_bound(left, right, join)
    }

    fn join_generator(
        &mut self,
        mut left: BoundRelation,
        mut generator: Generator,
        alias: Option<&TableAlias>,
        join: &Join,
    ) -> Result<BoundRelation> {
        let condition = match (&join.condition, join.kind) {
            (JoinCondition::None, JoinKind::Inner | JoinKind::Left) => None,
            (JoinCondition::On(on), JoinKind::Inner) => Some(on),
            (JoinCondition::On(on), JoinKind::Left) if matches!(on.kind, ExprKind::Literal(Literal::Boolean(true))) => {
                None
            }
            _ => return Err(Error::unsupported("This kind of join with a LATERAL generator")),
        };
        generator.is_outer |= join.kind == JoinKind::Left;
        let attributes = self.generate(&mut left.plan, generator, &[])?;
        let mut joined = BoundRelation { plan: left.plan, attributes };
        if let Some(alias) = alias {
            joined = joined.aliased(alias)?;
        }
        joined.attributes.splice(..0, left.attributes);
        let condition = condition.map(|on| self.predicate(on, joined.scope(), "ON")).transpose()?;
        Ok(BoundRelation { plan: filtered(joined.plan, condition)?, ..joined })
    }

    fn lateral_subquery(&mut self, left: &BoundRelation, join: &Join) -> Result<BoundRelation> {
        let mut right = self.correlated(&join.right, &left.attributes)?;
        if is_correlated(&right.plan) {
            refuse_if(matches!(join.kind, JoinKind::Right | JoinKind::Full), "A RIGHT or FULL JOIN with LATERAL")?;
            right.attributes.retain(Attribute::is_shown);
            right.plan = LogicalPlan::Subquery(subquery(self.exactly(right.plan, &mut right.attributes)?));
        }
        Ok(right)
    }

    fn join_bound(&mut self, mut left: BoundRelation, mut right: BoundRelation, join: &Join) -> Result<BoundRelation> {
        left.attributes.iter_mut().chain(&mut right.attributes).for_each(|attribute| attribute.lineage.join());
        let shared = shared_columns(&left, &right, &join.condition)?;
        let both = [&left.attributes[..], &right.attributes].concat();
        let condition = self.join_condition(&join.condition, &shared, &both)?;
        let plan =
            LogicalPlanBuilder::new(left.plan).join_on(right.plan, join_type(join.kind), [condition])?.build()?;
        let attributes = if matches!(join.kind, JoinKind::Semi | JoinKind::Anti) { left.attributes } else { both };
        self.with_shared_first(BoundRelation { plan, attributes }, shared, join.kind)
    }

    fn join_condition(&mut self, given: &JoinCondition, shared: &[SharedColumn], both: &[Attribute]) -> Result<Expr> {
        let JoinCondition::On(on) = given else {
            let equality = |(left, right): &SharedColumn| {
                Ok(self.rules.call("=", vec![left.value.clone(), right.value.clone()])?.expr)
            };
            return Ok(junction(shared.iter().map(equality).collect::<Result<_>>()?, true, false));
        };
        let condition = self.predicate(on, Scope::of(both), "ON")?;
        if has_aggregate(&condition) || has_window(&condition) {
            let message = "ON cannot use an aggregate or a window function.";
            return Err(Error::request("UNSUPPORTED_EXPR_FOR_OPERATOR", message));
        }
        Ok(condition.expr)
    }

    /// A shared column comes first and only once. Each side's own stays within reach by the side's name.
    fn with_shared_first(
        &mut self,
        BoundRelation { mut plan, mut attributes }: BoundRelation,
        shared: Vec<SharedColumn>,
        kind: JoinKind,
    ) -> Result<BoundRelation> {
        let mut merged = Vec::new();
        for (left, right) in shared {
            let is_side = |attribute: &&mut Attribute| {
                attribute.is_shown()
                    && [&left, &right].iter().any(|side| side.value == attribute.value && side.name == attribute.name)
            };
            attributes.iter_mut().filter(is_side).for_each(|side| side.visibility = Visibility::Qualified);
            merged.push(match kind {
                JoinKind::Full => {
                    Attribute::new(left.name, self.rules.call("coalesce", vec![left.value, right.value])?)
                }
                JoinKind::Right => right.unqualified(),
                _ => left.unqualified(),
            });
        }
        if kind == JoinKind::Full && !merged.is_empty() {
            plan =
                self.project(plan, true, merged.iter_mut().map(|column| (column.name.as_str(), &mut column.value)))?;
        }
        Ok(BoundRelation { plan, attributes: [merged, attributes].concat() })
    }
}

fn join_type(kind: JoinKind) -> JoinType {
    match kind {
        JoinKind::Inner => JoinType::Inner,
        JoinKind::Left => JoinType::Left,
        JoinKind::Right => JoinType::Right,
        JoinKind::Full => JoinType::Full,
        JoinKind::Semi => JoinType::LeftSemi,
        JoinKind::Anti => JoinType::LeftAnti,
    }
}

fn shared_columns(left: &BoundRelation, right: &BoundRelation, condition: &JoinCondition) -> Result<Vec<SharedColumn>> {
    let names: Vec<&String> = match condition {
        JoinCondition::Using(names) => names.iter().collect(),
        JoinCondition::Natural => {
            let names = left.shown().map(|column| &column.name);
            names.filter(|name| right.shown().any(|other| same_name(name, &other.name))).collect()
        }
        JoinCondition::None | JoinCondition::On(_) => Vec::new(),
    };
    names.into_iter().map(|name| Ok((join_column(left, name, "left")?, join_column(right, name, "right")?))).collect()
}

fn join_column(side: &BoundRelation, name: &str, which: &str) -> Result<Attribute> {
    let missing = || {
        let message = format!("The {which} side of the join has no column `{name}`.");
        Error::request("UNRESOLVED_USING_COLUMN_FOR_JOIN", message)
    };
    Ok(find(&side.attributes, &[name.to_owned()])?.ok_or_else(missing)?.0.clone())
}
