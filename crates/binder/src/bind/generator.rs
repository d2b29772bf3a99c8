//! Generators: in a select list, in `LATERAL VIEW`, and in `FROM`.

use arrow::datatypes::DataType;
use datafusion::common::{Column, NullHandling, UnnestOptions};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::ident;
use inlet_error::{Error, Result};
use inlet_functions::{FunctionKind, Typed, function};
use inlet_plan::{Call, Expr, ExprKind, LateralView};

use super::{Attribute, Binder, BoundRelation, Scope, has_aggregate, has_window, refuse_if};

pub(super) struct Generator {
    /// An array of structs for each row.
    pub rows: Typed,
    /// Whether a row for which it makes nothing stays, with NULLs.
    pub is_outer: bool,
}

impl Binder<'_> {
    /// The generator that an expression calls, if it does.
    pub(super) fn generator(&mut self, expr: &Expr, scope: Scope<'_>) -> Result<Option<Generator>> {
        match &expr.kind {
            ExprKind::Call(call) if !call.has_clauses() => self.generator_of(call, scope),
            _ => Ok(None),
        }
    }

    pub(super) fn generator_of(&mut self, call: &Call, scope: Scope<'_>) -> Result<Option<Generator>> {
        let name = &call.function;
        let Some(function) = function(name).filter(|function| function.kind == FunctionKind::Generator) else {
            return Ok(None);
        };
        let (values, lambdas) = self.arguments(call, scope)?;
        refuse_if(
            !lambdas.is_empty() || values.iter().any(|value| has_aggregate(value) || has_window(value)),
            &format!("A lambda, aggregate or window function as the argument of `{name}`"),
        )?;
        Ok(Some(Generator {
            rows: function.apply(values, self.rules, None, None)?,
            is_outer: name.ends_with("_outer"),
        }))
    }

    /// Repeats each row of `plan` for each row that the generator makes of it, and gives the new attributes.
    pub(super) fn generate(
        &mut self,
        plan: &mut LogicalPlan,
        generator: Generator,
        names: &[String],
    ) -> Result<Vec<Attribute>> {
        let DataType::List(row) = generator.rows.data_type.clone() else {
            return Err(Error::internal("a generator without rows"));
        };
        let DataType::Struct(fields) = row.data_type() else {
            return Err(Error::internal("a generator without columns"));
        };
        if !names.is_empty() && names.len() != fields.len() {
            return Err(Error::request(
                "UDTF_ALIAS_NUMBER_MISMATCH",
                format!("The generator makes {} columns, but {} names are given.", fields.len(), names.len()),
            ));
        }
        let name = self.fresh_name("generated");
        let columns = plan.schema().columns().into_iter().map(Into::into).chain([generator.rows.expr.alias(&name)]);
        let null_handling = if generator.is_outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let unnested = LogicalPlanBuilder::new(plan.clone())
            .project(columns.collect::<Vec<datafusion::logical_expr::Expr>>())?
            .unnest_column_with_options(
                Column::new_unqualified(&name),
                UnnestOptions { null_handling, recursions: Vec::new() },
            )?;
        let attribute = |(position, field): (usize, &arrow::datatypes::FieldRef)| {
            let value = Typed::new(ident(&name), row.data_type().clone()).field(field.name(), self.rules)?;
            Ok(Attribute::new(names.get(position).unwrap_or(field.name()), value))
        };
        let mut attributes = fields.iter().enumerate().map(attribute).collect::<Result<Vec<_>>>()?;
        *plan = self.project(
            unnested.build()?,
            true,
            attributes.iter_mut().map(|attribute| (attribute.name.as_str(), &mut attribute.value)),
        )?;
        Ok(attributes)
    }

    /// Repeats each row of `plan` for each of these rows of values, which have one type in each column.
    pub(super) fn stacked(
        &mut self,
        plan: &mut LogicalPlan,
        rows: Vec<Vec<Typed>>,
        names: &[String],
    ) -> Result<Vec<Attribute>> {
        let count = Typed::from(i32::try_from(rows.len()).map_err(Error::internal)?);
        let rows = self.rules.call("stack", [count].into_iter().chain(rows.into_iter().flatten()).collect())?;
        self.generate(plan, Generator { rows, is_outer: false }, names)
    }

    pub(super) fn lateral_view(&mut self, view: &LateralView) -> Result<BoundRelation> {
        let mut input = self.relation(&view.input)?;
        let generator = self.generator(&view.generator, input.scope())?;
        let mut generator = generator.ok_or_else(|| {
            Error::request("UNSUPPORTED_GENERATOR", "LATERAL VIEW needs a generator, such as explode.")
        })?;
        generator.is_outer |= view.is_outer;
        let qualifier: std::sync::Arc<[String]> = [view.name.clone()].into();
        let made = self.generate(&mut input.plan, generator, &view.columns)?;
        input
            .attributes
            .extend(made.into_iter().map(|attribute| Attribute { qualifier: qualifier.clone(), ..attribute }));
        Ok(input)
    }
}
