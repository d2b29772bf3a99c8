//! `df.na`. To these steps NaN is missing too.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed, junction};
use inlet_plan::Expr;

use crate::bind::scope::find;
use crate::bind::{Binder, BoundRelation, Scope, filtered};

impl Binder<'_> {
    pub(super) fn drop_nulls(
        &mut self,
        rows: BoundRelation,
        names: &[String],
        least: Option<i32>,
    ) -> Result<BoundRelation> {
        let values = match names {
            [] => rows.shown().map(|column| column.value.clone()).collect(),
            _ => names
                .iter()
                .map(|name| self.resolve(&parts_of(name, &rows), rows.scope()))
                .collect::<Result<Vec<_>>>()?,
        };
        let is_present = |value| self.rules.call("isnotnull", vec![self.without_nan(value)?]);
        let present = values.into_iter().map(is_present).collect::<Result<Vec<_>>>()?;
        let condition = match least {
            None | Some(1) => {
                Typed::condition(junction(present.into_iter().map(|test| test.expr).collect(), least.is_none(), false))
            }
            Some(least) => {
                let kept = present.into_iter().map(|test| self.rules.call("nullif", vec![test, false.into()]));
                let tests = self.rules.call("array", kept.collect::<Result<_>>()?)?;
                let count = self.rules.call("array_size", vec![self.rules.call("array_compact", vec![tests])?])?;
                self.rules.call(">=", vec![count, least.into()])?
            }
        };
        Ok(BoundRelation { plan: filtered(rows.plan, Some(condition))?, ..rows })
    }

    pub(super) fn fill_nulls(
        &mut self,
        mut rows: BoundRelation,
        names: &[String],
        filling: &Expr,
    ) -> Result<BoundRelation> {
        let filling = self.expr(filling, Scope::default())?;
        for position in self.positions(&rows, names)? {
            if go_together(&rows.attributes[position].value.data_type, &filling.data_type) {
                self.fill(&mut rows, position, filling.clone())?;
            }
        }
        self.computed(rows)
    }

    pub(super) fn fill_each(&mut self, mut rows: BoundRelation, fillings: &[(String, Expr)]) -> Result<BoundRelation> {
        for (name, filling) in fillings {
            let filling = self.expr(filling, Scope::default())?;
            for position in self.positions(&rows, std::slice::from_ref(name))? {
                self.fill(&mut rows, position, filling.clone())?;
            }
        }
        self.computed(rows)
    }

    pub(super) fn replace_values(
        &mut self,
        mut rows: BoundRelation,
        names: &[String],
        replacements: &[(Expr, Expr)],
    ) -> Result<BoundRelation> {
        let mut constants = Vec::new();
        for (old, new) in replacements {
            constants.push((self.expr(old, Scope::default())?, self.expr(new, Scope::default())?));
        }
        for position in self.positions(&rows, names)? {
            let value = rows.attributes[position].value.clone();
            let mut compared = vec![value.clone()];
            let mut results = Vec::new();
            for (old, new) in constants.iter().filter(|(old, _)| go_together(&value.data_type, &old.data_type)) {
                compared.push(old.clone());
                results.push(self.rules.cast(new.clone(), &value.data_type, CastMode::Explicit)?);
            }
            if !results.is_empty() {
                results.push(value);
                set_value(&mut rows, position, self.rules.simple_case(compared, results)?);
            }
        }
        self.computed(rows)
    }

    fn fill(&self, rows: &mut BoundRelation, position: usize, filling: Typed) -> Result<()> {
        let value = rows.attributes[position].value.clone();
        let filling = self.rules.cast(filling, &value.data_type, CastMode::Explicit)?;
        set_value(rows, position, self.rules.call("coalesce", vec![self.without_nan(value)?, filling])?);
        Ok(())
    }

    fn without_nan(&self, value: Typed) -> Result<Typed> {
        if !value.data_type.is_floating() {
            return Ok(value);
        }
        let null = Typed::null(&value.data_type)?;
        self.rules.call("nanvl", vec![value, null])
    }

    /// Where the columns of these names are among the attributes, or without names all that are shown.
    fn positions(&mut self, rows: &BoundRelation, names: &[String]) -> Result<Vec<usize>> {
        let shown = (0..rows.attributes.len()).filter(|at| rows.attributes[*at].is_shown());
        if names.is_empty() {
            return Ok(shown.collect());
        }
        let mut positions = Vec::new();
        for name in names {
            let parts = parts_of(name, rows);
            self.resolve(&parts, rows.scope())?;
            let column = find(&rows.attributes, &parts)?.filter(|(_, used)| *used == parts.len());
            let (column, _) =
                column.ok_or_else(|| Error::unsupported(format!("Filling or replacing the field `{name}`")))?;
            let is_it =
                |at: &usize| rows.attributes[*at].value == column.value && rows.attributes[*at].name == column.name;
            positions.extend(shown.clone().find(is_it));
        }
        Ok(positions)
    }
}

fn set_value(rows: &mut BoundRelation, position: usize, value: Typed) {
    let column = &mut rows.attributes[position];
    *column = crate::bind::Attribute::new(&column.name, value);
}

/// A column's whole name, or else a name with dots and backticks.
fn parts_of(name: &str, rows: &BoundRelation) -> Vec<String> {
    match inlet_sql::split_column_name(name) {
        Ok(parts) if !rows.scope().has_column(name) => parts.0,
        _ => vec![name.to_owned()],
    }
}

fn go_together(column: &DataType, constant: &DataType) -> bool {
    column == constant || column.is_numeric() && constant.is_numeric()
}
