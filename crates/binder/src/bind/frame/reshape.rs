//! The steps that turn rows into columns, or columns into rows.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::Expr as Computed;
use inlet_error::{Error, Result};
use inlet_functions::{Aggregation, CastMode, Typed};
use inlet_plan::{self as plan, Expr, ExprKind, Pivot, Relation, Select, SelectItem, Unpivot};
use inlet_values::Printer;

use crate::bind::aggregate::Groups;
use crate::bind::{Attribute, Binder, BoundRelation, Scope};

impl Binder<'_> {
    /// A cell that no row falls in is NULL, even that of a count.
    pub(super) fn pivot(&mut self, mut rows: BoundRelation, pivot: &Pivot) -> Result<BoundRelation> {
        let mut outputs = self.values_of(&mut rows, &pivot.keys)?;
        let groups = Groups::of(outputs.iter().map(|key| key.value.clone()).collect());
        let aggregates = self.values_of(&mut rows, &pivot.aggregates)?;
        let column = self.expr(&pivot.column, rows.scope())?;
        for value in &pivot.values {
            let value = self.expr(value, Scope::default())?;
            let label = Printer { zone: self.rules.zone, omit_nulls: false }
                .text(&value.constant("A pivot's value")?.to_array()?, 0)?;
            let label = label.unwrap_or_else(|| "null".to_owned());
            let is_in_cell = self.rules.call("<=>", vec![column.clone(), value])?.expr;
            let of_cell = Aggregation { filter: Some(is_in_cell.clone()), ..Aggregation::default() };
            let has_rows =
                self.rules.call(">", vec![self.rules.aggregate("count", vec![1_i64.into()], of_cell)?, 0.into()])?;
            for aggregate in &aggregates {
                let name = if aggregates.len() == 1 { label.clone() } else { format!("{label}_{}", aggregate.name) };
                let cell = only_over(aggregate.value.clone(), &is_in_cell)?;
                outputs.push(Attribute::new(name, self.rules.searched_case(vec![has_rows.clone()], vec![cell])?));
            }
        }
        let mut values: Vec<_> = outputs.iter_mut().map(|output| &mut output.value).collect();
        let plan = self.aggregate(rows.plan, groups, &mut values, &rows.attributes)?;
        self.projected(plan, outputs, Vec::new(), false)
    }

    pub(super) fn unpivot(&mut self, mut rows: BoundRelation, unpivot: &Unpivot) -> Result<BoundRelation> {
        let mut outputs = self.values_of(&mut rows, &unpivot.ids)?;
        let columns = match &unpivot.values {
            Some(values) => self.values_of(&mut rows, values)?,
            None => rows.shown().filter(|column| outputs.iter().all(|id| id.value != column.value)).cloned().collect(),
        };
        if columns.is_empty() {
            return Err(Error::request("UNPIVOT_REQUIRES_VALUE_COLUMNS", "unpivot needs a column to turn into rows."));
        }
        let is_text = |column: &Attribute| column.value.data_type == DataType::Utf8;
        if columns.iter().any(is_text)
            && !columns.iter().all(|column| is_text(column) || column.value.data_type.is_null())
        {
            let message = "The columns of unpivot mix strings with other types. Cast them to one type.";
            return Err(Error::request("UNPIVOT_VALUE_DATA_TYPE_MISMATCH", message));
        }
        let values =
            self.rules.unify(columns.iter().map(|column| column.value.clone()).collect(), "The columns of unpivot")?;
        let cells = columns.iter().zip(values).map(|(column, value)| vec![column.name.as_str().into(), value]);
        let names = [unpivot.name_column.clone(), unpivot.value_column.clone()];
        outputs.extend(self.stacked(&mut rows.plan, cells.collect(), &names)?);
        self.projected(rows.plan, outputs, Vec::new(), false)
    }

    /// A row for each statistic, in which all values are strings.
    pub(super) fn summary(
        &mut self,
        rows: BoundRelation,
        statistics: &[String],
        names: &[String],
    ) -> Result<BoundRelation> {
        let mut columns: Vec<_> = rows.shown().cloned().collect();
        if !names.is_empty() {
            let named =
                |name: &String| Ok(Attribute::new(name, self.resolve(std::slice::from_ref(name), rows.scope())?));
            columns = names.iter().map(named).collect::<Result<_>>()?;
        }
        columns.retain(|column| column.value.data_type.is_numeric() || column.value.data_type == DataType::Utf8);
        let mut cells = Vec::new();
        for statistic in statistics {
            let mut row = vec![statistic.as_str().into()];
            for column in &columns {
                let only = [Attribute::new(SUMMARIZED, column.value.clone())];
                let value = self.expr(&statistic_of(statistic, &column.value.data_type)?, Scope::of(&only))?;
                row.push(self.rules.cast(value, &DataType::Utf8, CastMode::Explicit)?);
            }
            cells.push(row);
        }
        let mut values: Vec<_> = cells.iter_mut().flatten().collect();
        let mut plan = self.aggregate(rows.plan, Groups::default(), &mut values, &rows.attributes)?;
        let names: Vec<_> =
            ["summary".to_owned()].into_iter().chain(columns.into_iter().map(|column| column.name)).collect();
        Ok(BoundRelation { attributes: self.stacked(&mut plan, cells, &names)?, plan })
    }

    fn values_of(&mut self, rows: &mut BoundRelation, items: &[SelectItem]) -> Result<Vec<Attribute>> {
        self.outputs(rows, &Select::new(Relation::OneRow, items.to_vec()))
    }
}

/// The same value, with each aggregate in it over only the rows that meet a condition.
fn only_over(value: Typed, condition: &Computed) -> Result<Typed> {
    let restrict = |part: Computed| {
        let Computed::AggregateFunction(mut call) = part else { return Ok(Transformed::no(part)) };
        let own = call.params.filter.take();
        call.params.filter = Some(Box::new(own.map_or_else(|| condition.clone(), |own| condition.clone().and(*own))));
        Ok(Transformed::yes(Computed::AggregateFunction(call)))
    };
    Ok(Typed { expr: value.expr.transform_up(restrict)?.data, ..value })
}

/// What [`statistic_of`] calls its column.
const SUMMARIZED: &str = "value";

fn statistic_of(statistic: &str, data_type: &DataType) -> Result<Expr> {
    let value = Expr::column(SUMMARIZED);
    let number = match data_type {
        DataType::Utf8 => {
            ExprKind::Cast { value: Box::new(value.clone()), to: plan::DataType::Double, is_try: true }.into()
        }
        _ => value.clone(),
    };
    let percent = statistic.strip_suffix('%').and_then(|digits| digits.parse::<f64>().ok());
    Ok(match (statistic.to_lowercase().as_str(), percent) {
        (name @ ("count" | "min" | "max" | "approx_count_distinct"), _) => Expr::call(name, vec![value]),
        (name @ ("mean" | "stddev"), _) => Expr::call(name, vec![number]),
        ("count_distinct", _) => {
            ExprKind::Call(Box::new(plan::Call { is_distinct: true, ..plan::Call::new("count", vec![value]) })).into()
        }
        (_, Some(percent @ 0.0..=100.0)) => {
            Expr::call("percentile_approx", vec![number, Expr::number(format!("{}D", percent / 100.0))])
        }
        _ => return Err(Error::request("INVALID_PARAMETER_VALUE", format!("There is no statistic `{statistic}`."))),
    })
}
