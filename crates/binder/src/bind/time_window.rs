//! `window(time, size, slide, offset)`: the periods that a row falls in. It adds a column, and a row for each period.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_functions::{Typed, interval_literal};
use inlet_plan::{Call, Expr, ExprKind, Select};
use inlet_sql::parse_expression;
use inlet_values::type_name;

use super::generator::Generator;
use super::{Attribute, Binder, BoundRelation, Scope, Visibility, filtered, refuse_if};
use crate::StreamStep;
use crate::lower::reads_stream;

/// The name of the function, and of its column.
pub(super) const TIME_WINDOW: &str = "window";

const MOST_OVERLAPS: i64 = 100_000;

/// The start of the latest period that `time` is in. Like all of these, it counts in microseconds.
const LATEST_START: &str = "time - pmod(time - shift, slide)";

/// The column that [`Binder::add_time_window`] has added.
pub(super) fn time_window_in(scope: Scope<'_>) -> Result<Typed> {
    let added = scope.attributes.iter().rfind(|column| is_added(column));
    added
        .map(|column| column.value.clone())
        .ok_or_else(|| Error::unsupported("`window` outside a select list or GROUP BY"))
}

fn is_added(column: &Attribute) -> bool {
    column.visibility == Visibility::Hidden && column.name == TIME_WINDOW
}

fn call_in(expr: &Expr) -> Option<&Call> {
    match &expr.kind {
        ExprKind::Call(call) if call.function == TIME_WINDOW => Some(call),
        _ => None,
    }
}

fn invalid(message: &str) -> Error {
    Error::request("DATATYPE_MISMATCH.PARAMETER_CONSTRAINT_VIOLATION", message)
}

impl Binder<'_> {
    /// Gives the rows their periods, if the select list or its clauses ask for any. A row without a time is in none.
    pub(super) fn add_time_window(&mut self, rows: &mut BoundRelation, select: &Select) -> Result<()> {
        let mut arguments = None;
        for call in select.expressions().into_iter().flat_map(Expr::descendants).filter_map(call_in) {
            let (values, _) = self.arguments(call, rows.scope())?;
            let is_other = arguments.replace(values.clone()).is_some_and(|earlier| earlier != values);
            refuse_if(is_other, "Two different uses of `window` in one SELECT")?;
        }
        let Some([time, lengths @ ..]) = arguments.as_deref() else { return Ok(()) };
        let mut time = time.clone();
        if matches!(time.data_type, DataType::Struct(_)) {
            time = self.rules.call("window_time", vec![time])?;
        }
        if reads_stream(&rows.plan)? {
            rows.plan = self.project(std::mem::take(&mut rows.plan), true, [("time", &mut time)])?;
        }
        // A time without a zone falls in the periods that it would in UTC.
        let zone = self.rules.zone;
        self.rules.zone = zone.filter(|_| !matches!(time.data_type, DataType::Timestamp(_, None)));
        let window = self.periods(rows, &time, lengths);
        self.rules.zone = zone;
        rows.attributes.retain(|column| !is_added(column));
        rows.attributes.push(Attribute { visibility: Visibility::Hidden, ..Attribute::new(TIME_WINDOW, window?) });
        Ok(())
    }

    fn periods(&mut self, rows: &mut BoundRelation, time: &Typed, lengths: &[Typed]) -> Result<Typed> {
        let [size, slide, shift] = self.size_slide_and_shift(lengths)?;
        let micros = self.formula("unix_micros(CAST(time AS TIMESTAMP))", &[("time", time.clone())])?;
        let has_time = self.rules.call("isnotnull", vec![micros.clone()])?;
        rows.plan = filtered(std::mem::take(&mut rows.plan), Some(has_time))?;
        let terms = [("time", micros), ("size", size.into()), ("slide", slide.into()), ("shift", shift.into())];
        let start = if size == slide {
            self.formula(LATEST_START, &terms)?
        } else {
            let starts =
                self.formula(&format!("reverse(sequence({LATEST_START}, time - size + 1, -slide))"), &terms)?;
            let generator = Generator { rows: self.rules.call("explode", vec![starts])?, is_outer: false };
            self.generate(&mut rows.plan, generator, &[])?.remove(0).value
        };
        let kind = if matches!(time.data_type, DataType::Timestamp(_, None)) { "TIMESTAMP_NTZ" } else { "TIMESTAMP" };
        let period = format!(
            "struct(CAST(timestamp_micros(first) AS {kind}) AS start, CAST(timestamp_micros(first + size) AS {kind}) AS end)"
        );
        let mut window = self.formula(&period, &[("first", start), ("size", size.into())])?;
        rows.plan = self.project(std::mem::take(&mut rows.plan), true, [(TIME_WINDOW, &mut window)])?;
        if let Some((time, window)) = time.expr.try_as_col().zip(window.expr.try_as_col())
            && reads_stream(&rows.plan)?
        {
            let step =
                StreamStep::TimeWindow { time: time.clone(), window: window.clone(), lengths: [size, slide, shift] };
            rows.plan = step.over(std::mem::take(&mut rows.plan));
        }
        Ok(window)
    }

    fn size_slide_and_shift(&mut self, lengths: &[Typed]) -> Result<[i64; 3]> {
        let lengths = lengths
            .iter()
            .map(|length| self.microseconds(length, "A window's duration"))
            .collect::<Result<Vec<_>>>()?;
        let [size, slide, shift] = match lengths[..] {
            [size] => [size, size, 0],
            [size, slide] => [size, slide, 0],
            [size, slide, shift] => [size, slide, shift],
            _ => return Err(Error::request("WRONG_NUM_ARGS", "`window` takes a time, and one to three durations.")),
        };
        if slide <= 0 || slide > size || shift.unsigned_abs() >= slide.unsigned_abs() {
            return Err(invalid(
                "A window slides by more than nothing and by at most its size, and starts within one slide.",
            ));
        } else if size / slide > MOST_OVERLAPS {
            return Err(invalid(&format!("A row would be in more windows than the limit of {MOST_OVERLAPS}.")));
        }
        Ok([size, slide, shift])
    }

    /// The length of a constant interval, or of one that is written as a string.
    pub(super) fn microseconds(&mut self, duration: &Typed, what: &str) -> Result<i64> {
        let duration = match duration.constant(what)?.try_as_str() {
            Some(Some(text)) => interval_literal(text, None, None)?,
            _ => duration.clone(),
        };
        let name = type_name(&duration.data_type);
        if !name.starts_with("interval") || name.contains("month") || name.contains("year") {
            return Err(invalid(&format!("{what} is an interval of weeks or of shorter units.")));
        }
        let since_epoch = "timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', TIMESTAMP_NTZ '1970-01-01' + length)";
        let length = self.formula(since_epoch, &[("length", duration)])?;
        Ok(i64::try_from(length.constant(what)?)?)
    }

    fn formula(&mut self, sql: &str, terms: &[(&str, Typed)]) -> Result<Typed> {
        let terms: Vec<_> = terms.iter().map(|(name, value)| Attribute::new(*name, value.clone())).collect();
        self.expr(&parse_expression(sql)?, Scope::of(&terms))
    }
}
