//! Finds the operators of a streaming query, or the reason why it would give wrong rows batch by batch.

use std::collections::HashSet;

use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Projection, lit};
use inlet_binder::{BoundRelation, StreamStep, file_scans, is_shared};
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use inlet_session::Session;

use super::aggregate::Aggregation;
use super::deduplicate::Deduplication;
use super::signature::Signature;
use super::watermark::{EventTime, Watermark};
use super::{Operator, OutputMode, StreamQuery};
use crate::groups::Grouping;
use crate::rows::Rows;
use crate::state::is_storable;
use crate::template::{Template, used_columns};

struct Analysis<'a> {
    session: &'a Session,
    /// The mode that was asked for, if any.
    asked: Option<OutputMode>,
    used: HashSet<Column>,
    operators: Vec<(Template, Operator)>,
    signature: Signature,
    /// How many scans of streams it has met.
    scans: usize,
}

/// A part of the plan that reads a stream.
#[derive(Default)]
struct Streamed {
    /// Absent if the part can run as it stands.
    template: Option<Template>,
    times: Vec<EventTime>,
    watermarks: Vec<Watermark>,
    /// The one that is yet to see the rows. It does so as late as it can, so that those which the query leaves out do not
    /// move it.
    pending: Option<Watermark>,
    /// How its aggregate gives rows, if it has one.
    mode: Option<OutputMode>,
}

impl Streamed {
    fn template_of(&self, plan: &LogicalPlan) -> Template {
        self.template.clone().unwrap_or_else(|| Template::Fixed(plan.clone()))
    }
}

impl StreamQuery {
    /// Without a mode that is `asked` for, an aggregate is complete unless a watermark ends its groups. `outputs` are the
    /// values that are read of its rows.
    pub fn of(
        session: &Session,
        query: &BoundRelation,
        outputs: impl Iterator<Item = Expr>,
        asked: Option<OutputMode>,
    ) -> Result<Self> {
        let used = used_columns(query, outputs)?;
        let mut analysis =
            Analysis { session, asked, used, operators: Vec::new(), signature: Signature::default(), scans: 0 };
        let root = analysis.part(&query.plan, false)?;
        let scans = stream_scans(&query.plan)?;
        let root = root.filter(|_| analysis.scans == scans).ok_or_else(|| refused("A stream in a subquery"))?;
        if asked == Some(OutputMode::Complete) && root.mode.is_none() {
            return Err(unsupported_mode("The output mode complete needs an aggregate."));
        }
        Ok(Self {
            root: root.template_of(&query.plan),
            mode: root.mode.unwrap_or(OutputMode::Append),
            operators: analysis.operators,
            signature: analysis.signature,
        })
    }
}

impl Analysis<'_> {
    /// Nothing, if it reads no stream. Time matters only to a part that `feeds_state`.
    #[recursive::recursive]
    fn part(&mut self, plan: &LogicalPlan, feeds_state: bool) -> Result<Option<Streamed>> {
        if plan.inputs().is_empty() {
            return self.leaf(plan);
        }
        let has_state = matches!(plan, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_))
            || matches!(StreamStep::of(plan), Some(StreamStep::Deduplicate { .. }));
        let inputs = plan.inputs().into_iter().map(|input| self.part(input, feeds_state || has_state));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        match &mut inputs[..] {
            all if all.iter().all(Option::is_none) => Ok(None),
            [only] => only.take().map(|input| self.over_one(plan, input, feeds_state)).transpose(),
            _ => {
                let sides = plan.inputs().into_iter().zip(&mut inputs);
                for (side, input) in sides.filter(|_| matches!(plan, LogicalPlan::Union(_))) {
                    input.iter_mut().for_each(|input| self.observe(side, input));
                }
                over_several(plan, inputs).map(Some)
            }
        }
    }

    fn leaf(&mut self, plan: &LogicalPlan) -> Result<Option<Streamed>> {
        if stream_scans(plan)? == 0 {
            return Ok(None);
        } else if !matches!(plan, LogicalPlan::TableScan(_)) {
            return Err(refused("A second use of a stream's rows that may differ between uses"));
        }
        self.scans += 1;
        Ok(Some(Streamed::default()))
    }

    fn over_one(&mut self, plan: &LogicalPlan, mut input: Streamed, feeds_state: bool) -> Result<Streamed> {
        let below = plan.inputs()[0];
        if let Some(step) = StreamStep::of(plan) {
            input.template = Some(input.template_of(below));
            return self.stream_step(step, below, input, feeds_state);
        }
        match plan {
            LogicalPlan::Projection(step) => {
                let times = self.times_after(step, &input.times)?;
                if times.iter().all(|time| time.is_window) {
                    self.observe(below, &mut input);
                }
                input.times = times;
            }
            LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) | LogicalPlan::SubqueryAlias(_) => {}
            _ if is_shared(plan) || input.mode == Some(OutputMode::Complete) => {}
            LogicalPlan::Aggregate(_) => return self.aggregate(plan, input),
            LogicalPlan::Distinct(Distinct::All(_)) => {
                return self.deduplicate(below, input, &below.schema().columns(), false);
            }
            LogicalPlan::Window(_) => return Err(refused("A window function")),
            LogicalPlan::Limit(_) => return Err(refused("LIMIT")),
            LogicalPlan::Sort(_) => return Err(refused("ORDER BY")),
            _ => return Err(refused("A stream in a subquery")),
        }
        input.template = input.template.map(|template| Template::Step(plan.clone(), vec![template]));
        Ok(input)
    }

    /// The columns of a projection that are event times, or the `window_time` of one.
    fn times_after(&self, step: &Projection, before: &[EventTime]) -> Result<Vec<EventTime>> {
        let mut known = Vec::new();
        for time in before {
            let column = Expr::Column(time.column.clone());
            if time.is_window {
                let window = Typed::new(column.clone(), column.get_type(step.input.schema())?);
                let last = self.session.rules.call("window_time", vec![window])?;
                known.push((last.expr, EventTime { is_window: false, ..time.clone() }));
            }
            known.push((column, time.clone()));
        }
        let carried = |(value, column): (&Expr, Column)| {
            let value = value.clone().unalias_nested().data;
            known.iter().find(|(own, _)| *own == value).map(|(_, time)| EventTime { column, ..time.clone() })
        };
        Ok(step.expr.iter().zip(step.schema.columns()).filter_map(carried).collect())
    }

    fn stream_step(
        &mut self,
        step: &StreamStep,
        below: &LogicalPlan,
        mut input: Streamed,
        feeds_state: bool,
    ) -> Result<Streamed> {
        match step {
            StreamStep::Deduplicate { keys, is_within_watermark } => {
                return self.deduplicate(below, input, keys, *is_within_watermark);
            }
            _ if !feeds_state || input.mode.is_some_and(|mode| mode != OutputMode::Append) => {}
            StreamStep::Watermark { time, delay } => {
                let time = EventTime { column: time.clone(), is_window: false, delay: *delay };
                if !input.watermarks.is_empty() {
                    return Err(Error::unsupported("A second watermark on one stream"));
                }
                let watermark = Watermark::new(time.clone());
                input.times = vec![time];
                input.watermarks = vec![watermark.clone()];
                input.pending = Some(watermark);
            }
            StreamStep::TimeWindow { time, window, lengths } => {
                let timed = input.times.iter().find(|known| known.column == *time);
                let timed = timed.map(|time| EventTime { column: window.clone(), is_window: true, ..time.clone() });
                input.times.splice(..0, timed);
                self.signature.add(
                    &format!("windows of {lengths:?} microseconds by"),
                    below,
                    &[Expr::Column(time.clone())],
                )?;
            }
        }
        Ok(input)
    }

    /// Has any pending watermark see the rows here.
    fn observe(&mut self, below: &LogicalPlan, input: &mut Streamed) {
        let time = input.times.iter().find(|time| !time.is_window).cloned();
        if let Some((watermark, time)) = input.pending.take().zip(time) {
            self.add(below, input, Operator::Watermark(watermark.on(time)));
        }
    }

    /// Has an operator take the rows of `input`, which then stands for those that it gives.
    fn add(&mut self, below: &LogicalPlan, input: &mut Streamed, operator: Operator) {
        self.operators.push((input.template_of(below), operator));
        input.template = Some(Template::Gap(self.operators.len() - 1));
    }

    fn deduplicate(
        &mut self,
        below: &LogicalPlan,
        mut input: Streamed,
        keys: &[Column],
        is_within_watermark: bool,
    ) -> Result<Streamed> {
        if input.mode.is_some_and(|mode| mode != OutputMode::Append) {
            return Err(refused("Dropping the duplicates of an aggregate that is not appended"));
        }
        self.observe(below, &mut input);
        let key_values: Vec<_> = keys.iter().cloned().map(Expr::Column).collect();
        self.check_storable(below, &key_values)?;
        let among_keys = input.times.iter().find(|time| keys.contains(&time.column));
        let time = among_keys.or(input.times.first()).cloned();
        let expiry = match (is_within_watermark, &time) {
            (true, Some(time)) => Some(time.micros() + lit(time.delay)),
            (true, None) => return Err(unsupported_mode("dropDuplicatesWithinWatermark needs a watermark.")),
            (false, _) => among_keys.map(EventTime::micros),
        };
        let until = if expiry.is_some() { " within a watermark" } else { "" };
        self.signature.add(&format!("duplicates{until} of"), below, &key_values)?;
        let is_time = |column: &Column| input.times.iter().any(|time| time.column == *column);
        let mut carried = below.schema().columns();
        carried.retain(|column| (self.used.contains(column) || is_time(column)) && !keys.contains(column));
        let operator =
            Deduplication { keys: keys.to_vec(), carried, time, expiry, watermarks: input.watermarks.clone() };
        self.add(below, &mut input, Operator::Deduplicate(operator));
        Ok(input)
    }

    fn aggregate(&mut self, plan: &LogicalPlan, mut input: Streamed) -> Result<Streamed> {
        let below = plan.inputs()[0];
        if input.mode.is_some() && input.times.is_empty() {
            return Err(refused("An aggregate over another, without that one's window,"));
        }
        self.observe(below, &mut input);
        let grouping = Grouping::of(self.session, plan)?;
        let grouping =
            grouping.ok_or_else(|| refused("An aggregate with grouping sets, intervals or untyped NULLs"))?;
        let is_key = |time: &&EventTime| grouping.keys.iter().any(|key| key.try_as_col() == Some(&time.column));
        let time = input.times.iter().find(is_key).cloned();
        let mode = self.asked.unwrap_or(if time.is_some() { OutputMode::Append } else { OutputMode::Complete });
        if mode == OutputMode::Append && time.is_none() {
            return Err(unsupported_mode(
                "An aggregate can be appended only if it is grouped by a watermark's time, or by a window of that. \
                 Otherwise its table must have no other flow, and a writer needs the output mode complete or update.",
            ));
        }
        let time = time.filter(|_| mode != OutputMode::Complete);
        let appended = time.clone().filter(|_| mode == OutputMode::Append);
        let until = if time.is_some() { " within a watermark" } else { "" };
        self.signature.add(&format!("{} groups{until} of", mode.name()), below, &plan.expressions())?;
        let operator = Aggregation::new(grouping, mode, time, input.watermarks.clone());
        if let Some(kept) = &operator.kept {
            let kept: Vec<_> = kept.iter().cloned().map(Expr::Column).collect();
            self.check_storable(below, &kept)?;
            self.signature.add("rows of", below, &kept)?;
        }
        self.add(below, &mut input, Operator::Aggregate(operator));
        Ok(Streamed { times: Vec::from_iter(appended), mode: Some(mode), ..input })
    }

    fn check_storable(&self, plan: &LogicalPlan, values: &[Expr]) -> Result<()> {
        match Rows::of(self.session, plan.clone()).select(values.to_vec()).types()?.iter().all(is_storable) {
            true => Ok(()),
            false => Err(Error::unsupported("An interval or an untyped NULL in a stream's state")),
        }
    }
}

/// A join or a union.
fn over_several(plan: &LogicalPlan, inputs: Vec<Option<Streamed>>) -> Result<Streamed> {
    let modes: Vec<_> = inputs.iter().flatten().filter_map(|input| input.mode).collect();
    let is_complete = modes.contains(&OutputMode::Complete);
    match (plan, &inputs[..]) {
        _ if inputs.iter().flatten().count() > 1 && modes.iter().any(|mode| *mode != OutputMode::Append) => {
            return Err(refused("Another stream beside an aggregate that is not appended"));
        }
        _ if is_complete => {}
        (LogicalPlan::Union(_), all) if all.iter().all(Option::is_some) => {}
        (LogicalPlan::Union(_), _) => return Err(refused("UNION of a stream with a table or with constants")),
        (LogicalPlan::Join(_), [Some(_), Some(_)]) => return Err(refused("A join of two streams")),
        (LogicalPlan::Join(join), [left, _]) => match (join.join_type, left.is_some()) {
            (JoinType::Inner, _) | (JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti, true) => {}
            (JoinType::Right, false) => {}
            _ => return Err(refused("A join that keeps the rows of its other side")),
        },
        _ => return Err(refused("A stream in a subquery")),
    }
    let sides = || plan.inputs().into_iter().zip(&inputs);
    let template_of = |(side, input): (&LogicalPlan, &Option<Streamed>)| {
        input.as_ref().map_or_else(|| Template::Fixed(side.clone()), |input| input.template_of(side))
    };
    let has_gaps = inputs.iter().flatten().any(|input| input.template.is_some());
    let mut times = Vec::new();
    for (side, time) in
        sides().flat_map(|(side, input)| input.iter().flat_map(|input| &input.times).map(move |time| (side, time)))
    {
        // The columns of a union go by their positions.
        let position =
            side.schema().maybe_index_of_column(&time.column).filter(|_| matches!(plan, LogicalPlan::Union(_)));
        let column = position.map_or_else(|| time.column.clone(), |at| plan.schema().qualified_field(at).into());
        times.push(EventTime { column, ..time.clone() });
    }
    Ok(Streamed {
        template: has_gaps.then(|| Template::Step(plan.clone(), sides().map(template_of).collect())),
        times,
        watermarks: inputs.iter().flatten().flat_map(|input| input.watermarks.clone()).collect(),
        pending: inputs.iter().flatten().find_map(|input| input.pending.clone()),
        mode: modes.first().copied(),
    })
}

fn stream_scans(plan: &LogicalPlan) -> Result<usize> {
    Ok(file_scans(plan)?.iter().filter(|(_, files)| files.is_load()).count())
}

fn unsupported_mode(message: &str) -> Error {
    Error::request("STREAMING_OUTPUT_MODE.UNSUPPORTED_OPERATION", message)
}

fn refused(what: &str) -> Error {
    let message = format!(
        "{what} cannot be computed batch by batch, so a streaming query cannot have it. Use a materialized view."
    );
    Error::request("STREAMING_QUERY_NOT_INCREMENTAL", message)
}
