//! Joins.

use datafusion::common::JoinType;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use inlet_error::{Error, Result};
use inlet_functions::{Typed, junction};
use inlet_values::same_name;
use sqlparser::ast::{Expr, Ident, JoinConstraint, JoinOperator, TableFactor, TableWithJoins, Value};

use super::call::function_name;
use super::scope::find;
use super::select::filtered;
use super::subquery::subquery;
use super::{Attribute, Binder, Relation, Scope, Visibility, has_aggregate, has_window, refuse_if};
use crate::lower::is_correlated;

impl Binder<'_> {
    /// As in Spark, a comma is a cross join that binds like any other, from the left.
    pub(super) fn from(&mut self, tables: &[TableWithJoins]) -> Result<Relation> {
        let mut relation: Option<Relation> = None;
        for TableWithJoins { relation: first, joins } in tables {
            let mut joined = match relation {
                Some(left) => self.join(left, first, JoinType::Inner, &JoinConstraint::None)?,
                None => self.table_factor(first)?,
            };
            for join in joins {
                use JoinOperator::*;
                let (join_type, constraint) = match &join.join_operator {
                    Join(on) | Inner(on) | CrossJoin(on) => (JoinType::Inner, on),
                    Left(on) | LeftOuter(on) => (JoinType::Left, on),
                    Right(on) | RightOuter(on) => (JoinType::Right, on),
                    FullOuter(on) => (JoinType::Full, on),
                    Semi(on) | LeftSemi(on) => (JoinType::LeftSemi, on),
                    Anti(on) | LeftAnti(on) => (JoinType::LeftAnti, on),
                    _ => return Err(Error::unsupported("This kind of join")),
                };
                joined = self.join(joined, &join.relation, join_type, constraint)?;
            }
            relation = Some(joined);
        }
        relation
            .map_or_else(|| Ok(Relation { plan: LogicalPlanBuilder::empty(true).build()?, attributes: Vec::new() }), Ok)
    }

    fn join(
        &mut self,
        mut left: Relation,
        factor: &TableFactor,
        join_type: JoinType,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let right = match factor {
            TableFactor::Function { lateral: true, name, args, alias, with_ordinality: false }
                if let Some(mut generator) =
                    self.generator_named(&function_name(name), || Ok(args), left.scope())? =>
            {
                let is_always = matches!(constraint, JoinConstraint::None)
                    || matches!(constraint, JoinConstraint::On(Expr::Value(value)) if value.value == Value::Boolean(true));
                let is_plain = join_type == JoinType::Inner && matches!(constraint, JoinConstraint::On(_));
                refuse_if(
                    !(is_plain || is_always && matches!(join_type, JoinType::Inner | JoinType::Left)),
                    "This kind of join with a LATERAL generator",
                )?;
                generator.is_outer |= join_type == JoinType::Left;
                let made = self.generate(&mut left.plan, generator, &[])?;
                left.attributes.extend(
                    self.aliased(Relation { plan: left.plan.clone(), attributes: made }, alias.as_ref())?.attributes,
                );
                let condition = if let JoinConstraint::On(on) = constraint {
                    Some(self.predicate(on, left.scope(), "ON")?)
                } else {
                    None
                };
                return Ok(Relation { plan: filtered(left.plan, condition)?, attributes: left.attributes });
            }
            TableFactor::Derived { lateral: true, subquery: query, alias, sample: None } => {
                let relation = self.correlated(query, &left.attributes)?;
                let mut relation = self.aliased(relation, alias.as_ref())?;
                if is_correlated(&relation.plan) {
                    refuse_if(
                        matches!(join_type, JoinType::Right | JoinType::Full),
                        "A RIGHT or FULL JOIN with LATERAL",
                    )?;
                    relation.attributes.retain(Attribute::is_shown);
                    relation.plan =
                        LogicalPlan::Subquery(subquery(self.exactly(relation.plan, &mut relation.attributes)?));
                }
                relation
            }
            _ => self.table_factor(factor)?,
        };
        let shared: Vec<Ident> = match constraint {
            JoinConstraint::Using(names) => {
                names.iter().filter_map(|name| name.0.last()?.as_ident().cloned()).collect()
            }
            JoinConstraint::Natural => left
                .shown()
                .filter(|own| right.shown().any(|other| same_name(&own.name, &other.name)))
                .map(|own| own.name.as_str().into())
                .collect(),
            _ => Vec::new(),
        };
        let pairs = shared
            .iter()
            .map(|name| Ok((join_column(&left, name, "left")?, join_column(&right, name, "right")?)))
            .collect::<Result<Vec<_>>>()?;
        let mut attributes = [&left.attributes[..], &right.attributes].concat();
        let condition = match constraint {
            JoinConstraint::On(on) => {
                let condition = self.predicate(on, Scope { attributes: &attributes, ..Scope::default() }, "ON")?;
                if has_aggregate(&condition) || has_window(&condition) {
                    let message = "ON cannot use an aggregate or a window function.";
                    return Err(Error::request("UNSUPPORTED_EXPR_FOR_OPERATOR", message));
                }
                condition.expr
            }
            _ => junction(
                pairs
                    .iter()
                    .map(|(left, right)| Ok(self.rules.call("=", vec![left.value.clone(), right.value.clone()])?.expr))
                    .collect::<Result<_>>()?,
                true,
                false,
            ),
        };
        let mut plan = LogicalPlanBuilder::new(left.plan).join_on(right.plan, join_type, [condition])?.build()?;
        if matches!(join_type, JoinType::LeftSemi | JoinType::LeftAnti) {
            attributes = left.attributes;
        }

        // A shared column comes first and only once. Each side's own stays within reach by the side's name.
        let mut merged = Vec::new();
        for (left, right) in pairs {
            merged.push(match join_type {
                JoinType::Full => Attribute::new(
                    &left.name,
                    self.rules.call("coalesce", vec![left.value.clone(), right.value.clone()])?,
                ),
                JoinType::Right => Attribute::new(&right.name, right.value.clone()),
                _ => Attribute::new(&left.name, left.value.clone()),
            });
            let is_side = |attribute: &&mut Attribute| {
                attribute.is_shown()
                    && [&left, &right].iter().any(|side| side.value == attribute.value && side.name == attribute.name)
            };
            attributes.iter_mut().filter(is_side).for_each(|side| side.visibility = Visibility::Qualified);
        }
        if join_type == JoinType::Full && !merged.is_empty() {
            plan = self.project(
                plan,
                true,
                merged.iter_mut().map(|Attribute { name, value, .. }| (name.as_str(), value as &mut Typed)),
            )?;
        }
        Ok(Relation { plan, attributes: [merged, attributes].concat() })
    }
}

fn join_column(side: &Relation, name: &Ident, which: &str) -> Result<Attribute> {
    let missing = || {
        Error::request(
            "UNRESOLVED_USING_COLUMN_FOR_JOIN",
            format!("The {which} side of the join has no column `{}`.", name.value),
        )
    };
    Ok(find(&side.attributes, std::slice::from_ref(name))?.ok_or_else(missing)?.0.clone())
}
