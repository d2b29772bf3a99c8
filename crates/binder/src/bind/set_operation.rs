//! `UNION`, `INTERSECT` and `EXCEPT`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Window, WindowFrame};
use inlet_error::{Error, Result};
use inlet_functions::{Aggregation, CastMode, Typed};
use inlet_plan::{Pairing, SetOperation, SetOperator};
use inlet_values::{map_parts, same_name, type_name, widen};

use super::{Attribute, Binder, BoundRelation};
use crate::assign::check_unique;

impl Binder<'_> {
    pub(super) fn set_operation(&mut self, operation: &SetOperation) -> Result<BoundRelation> {
        let SetOperation { operator, is_all, pairing, .. } = *operation;
        let left = self.relation(&operation.left)?;
        let right = self.relation(&operation.right)?;
        let [mut attributes, mut others]: [Vec<Attribute>; 2] =
            [&left, &right].map(|side| side.shown().cloned().map(Attribute::unqualified).collect());
        if pairing != Pairing::Position {
            others = self.paired_by_name(&mut attributes, others, pairing)?;
        }
        if attributes.len() != others.len() {
            return Err(Error::request(
                "NUM_COLUMNS_MISMATCH",
                format!("The sides of {operator} have {} and {} columns.", attributes.len(), others.len()),
            ));
        }
        for (own, other) in attributes.iter_mut().zip(&mut others) {
            // Structs pair up by position, and take the first side's names.
            if own.value.data_type.equals_datatype(&other.value.data_type) {
                other.value = self.rules.cast(other.value.clone(), &own.value.data_type, CastMode::Implicit)?;
            }
            let mut pair = self.rules.unify(
                vec![own.value.clone(), other.value.clone()],
                &format!("The sides of {operator} for `{}`", own.name),
            )?;
            (other.value, own.value) = (pair.remove(1), pair.remove(0));
            if operator != SetOperator::Union || !is_all {
                for side in [own, other] {
                    side.value = self.rules.equatable(side.value.clone(), &operator.to_string())?;
                }
            }
        }
        let mut left = self.exactly(left.plan, &mut attributes)?;
        let mut right = self.exactly(right.plan, &mut others)?;
        if is_all && operator != SetOperator::Union {
            (left, right) = (self.numbered(left)?, self.numbered(right)?);
        }
        let plan = match operator {
            SetOperator::Union if is_all => LogicalPlanBuilder::new(left).union(right)?.build()?,
            SetOperator::Union => LogicalPlanBuilder::new(left).union_distinct(right)?.build()?,
            SetOperator::Intersect => LogicalPlanBuilder::intersect(left, right, is_all)?,
            SetOperator::Except => LogicalPlanBuilder::except(left, right, is_all)?,
        };
        Ok(BoundRelation { plan, attributes })
    }

    /// The `others` in the order of the first side's columns, which gain any that they lack.
    fn paired_by_name(
        &self,
        first: &mut Vec<Attribute>,
        mut others: Vec<Attribute>,
        pairing: Pairing,
    ) -> Result<Vec<Attribute>> {
        [&*first, &others]
            .into_iter()
            .try_for_each(|side| check_unique(side.iter().map(|column| column.name.as_str())))?;
        let null_for = |column: &Attribute| match pairing {
            Pairing::NameOrNull => Ok(Attribute::new(&column.name, Typed::null(&column.value.data_type)?)),
            _ => Err(only_one_side("UNRESOLVED_COLUMN_AMONG_FIELD_NAMES", &format!("the column `{}`", column.name))),
        };
        let mut paired = Vec::new();
        for own in first.iter_mut() {
            let position = others.iter().position(|other| same_name(&other.name, &own.name));
            let mut other = position.map_or_else(|| null_for(own), |at| Ok(others.remove(at)))?;
            self.align_fields(own, &mut other, pairing)?;
            paired.push(other);
        }
        for other in others {
            first.push(null_for(&other)?);
            paired.push(other);
        }
        Ok(paired)
    }

    /// Gives the structs within two columns the same fields, in the same order.
    fn align_fields(&self, own: &mut Attribute, other: &mut Attribute, pairing: Pairing) -> Result<()> {
        let types = [own.value.data_type.clone(), other.value.data_type.clone()];
        if types[0] == types[1] || types.iter().any(|data_type| field_count(data_type) == 0) {
            return Ok(());
        }
        let Some(merged) = widen(&types[0], &types[1]) else {
            let message = format!(
                "`{}` is {} on one side, and {} on the other.",
                own.name,
                type_name(&types[0]),
                type_name(&types[1])
            );
            return Err(Error::request("INCOMPATIBLE_COLUMN_TYPE", message));
        };
        if pairing == Pairing::Name && types.iter().any(|data_type| field_count(data_type) != field_count(&merged)) {
            return Err(only_one_side("FIELD_NOT_FOUND", &format!("some field of `{}`", own.name)));
        }
        for side in [own, other] {
            side.value = self.rules.cast(side.value.clone(), &merged, CastMode::StoreByName)?;
        }
        Ok(())
    }

    /// Numbers the copies of each row. DataFusion's `ALL` keeps every copy or none, where SQL counts them off in pairs.
    fn numbered(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let partition = plan.schema().columns().into_iter().map(Expr::Column).collect();
        let window = Some(inlet_functions::Window { partition, order: Vec::new(), frame: WindowFrame::new(None) });
        let number = Aggregation { window, ..Aggregation::default() }.call(row_number_udwf().into(), Vec::new());
        Ok(LogicalPlan::Window(Window::try_new(vec![number.alias(self.fresh_name("copy"))], Arc::new(plan))?))
    }
}

fn only_one_side(class: &'static str, what: &str) -> Error {
    Error::request(
        class,
        format!("Only one side of the union has {what}. allowMissingColumns makes it NULL in the other."),
    )
}

/// How many struct fields a type has, at any depth.
fn field_count(data_type: &DataType) -> usize {
    match data_type {
        DataType::Struct(fields) => fields.iter().map(|field| 1 + field_count(field.data_type())).sum(),
        DataType::List(element) => field_count(element.data_type()),
        other => map_parts(other).map_or(0, |(key, value)| field_count(key) + field_count(value)),
    }
}
