//! `UNION`, `INTERSECT` and `EXCEPT`.

use std::sync::Arc;

use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Window, WindowFrame};
use inlet_error::{Error, Result};
use inlet_functions::{Aggregation, CastMode};
use inlet_plan::{SetOperation, SetOperator};

use super::{Attribute, Binder, BoundRelation};

impl Binder<'_> {
    pub(super) fn set_operation(&mut self, operation: &SetOperation) -> Result<BoundRelation> {
        let SetOperation { operator, is_all, .. } = *operation;
        let left = self.relation(&operation.left)?;
        let right = self.relation(&operation.right)?;
        let [mut attributes, mut others]: [Vec<Attribute>; 2] = [&left, &right]
            .map(|side| side.shown().map(|shown| Attribute::new(&shown.name, shown.value.clone())).collect());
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

    /// Numbers the copies of each row. DataFusion's `ALL` keeps every copy or none, where SQL counts them off in pairs.
    fn numbered(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let partition = plan.schema().columns().into_iter().map(Expr::Column).collect();
        let window = Some(inlet_functions::Window { partition, order: Vec::new(), frame: WindowFrame::new(None) });
        let number = Aggregation { window, ..Aggregation::default() }.call(row_number_udwf().into(), Vec::new());
        Ok(LogicalPlan::Window(Window::try_new(vec![number.alias(self.fresh_name("copy"))], Arc::new(plan))?))
    }
}
