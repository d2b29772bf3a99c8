//! Python UDFs. Each kind becomes a function of one row: an aggregate or a function of groups is given its rows as an
//! array, and one that makes rows gives them as an array.

use std::sync::Arc;

use bytes::Bytes;
use inlet_error::{Error, Result};
use inlet_plan::{
    Call, Expr, ExprKind, GroupBy, Grouping, Join, JoinCondition, JoinKind, Relation, SelectItem, Star, Step,
};
use inlet_session::ExternalFunction;
use inlet_session::keys::TIME_ZONE;
use inlet_values::list_of;

use super::Translator;
use super::types::data_type;
use crate::proto::common_inline_user_defined_function::Function;
use crate::proto::{self, CommonInlineUserDefinedFunction as Sent, required};
use crate::python::{Pickled, PythonFunction};

/// PySpark's numbers for the ways in which a function is called.
const SCALAR: [i32; 6] = [100, 101, 200, 204, 250, 251];
const AGGREGATE: [i32; 4] = [202, 217, 252, 254];
const MAKING_ROWS: [i32; 8] = [201, 205, 206, 207, 209, 210, 215, 216];

impl Translator<'_> {
    pub fn external_function(&self, sent: &Sent) -> Result<ExternalFunction> {
        let name = &sent.function_name;
        let Some(Function::PythonUdf(udf)) = &sent.function else {
            return Err(Error::unsupported(format!("The JVM function or lambda `{name}`")));
        };
        let mut return_type =
            inlet_functions::data_type(&data_type(required(udf.output_type.as_ref(), "a function's type")?)?);
        let is_aggregate = AGGREGATE.contains(&udf.eval_type);
        if MAKING_ROWS.contains(&udf.eval_type) {
            return_type = list_of(return_type);
        } else if !is_aggregate && !SCALAR.contains(&udf.eval_type) {
            return Err(Error::unsupported(format!("A Python function with state, such as `{name}`,")));
        }
        let function = PythonFunction {
            name: name.clone(),
            pickled: Pickled::new(udf),
            kind: udf.eval_type,
            return_type,
            zone: self.context.engine.setting(TIME_ZONE).unwrap_or_default(),
            pool: Arc::clone(&self.context.session.workers),
            observer: self.context.engine.observer(),
        };
        Ok(ExternalFunction { udf: function.into(), is_aggregate })
    }

    pub(super) fn udf(&mut self, sent: &Sent) -> Result<ExprKind> {
        let call = Call { is_distinct: sent.is_distinct, ..self.plain_call("", &sent.arguments)? };
        self.calling(sent, call)
    }

    fn calling(&self, sent: &Sent, call: Call) -> Result<ExprKind> {
        let implementation = Some(Arc::new(self.external_function(sent)?) as _);
        Ok(ExprKind::Call(Box::new(Call { function: sent.function_name.clone(), implementation, ..call })))
    }

    /// The rows that a function makes of some `arguments`.
    fn made_by(&self, sent: Option<&Sent>, rows: Relation, arguments: Vec<Expr>) -> Result<Relation> {
        let made: Expr = self.calling(required(sent, "a function")?, Call::new("", arguments))?.into();
        let inline =
            SelectItem::Unaliased { expr: Expr::call("inline", vec![Expr::column("made")]), name: String::new() };
        Ok(rows.then(Step::Select(vec![made.alias("made")])).then(Step::Select(vec![inline])))
    }

    /// `mapInPandas` and `mapInArrow`.
    pub(super) async fn map_partitions(&mut self, map: proto::MapPartitions) -> Result<Relation> {
        let rows = self.relation(&map.input).await?;
        self.made_by(map.func.as_ref(), rows, vec![whole_row()])
    }

    /// `applyInPandas` and `applyInArrow`.
    pub(super) async fn map_groups(&mut self, map: proto::GroupMap) -> Result<Relation> {
        let (groups, columns) = self.groups(&map.input, &map.grouping_expressions, "").await?;
        self.made_by(map.func.as_ref(), groups, columns)
    }

    pub(super) async fn map_cogroups(&mut self, map: proto::CoGroupMap) -> Result<Relation> {
        let (left, own) = self.groups(&map.input, &map.input_grouping_expressions, "left ").await?;
        let (right, others) = self.groups(&map.other, &map.other_grouping_expressions, "right ").await?;
        if own.len() != others.len() {
            return Err(Error::request("COGROUP_KEYS_MISMATCH", "Both sides of a cogroup need as many keys."));
        }
        let pairwise = |function| {
            own.iter().zip(&others).skip(1).map(move |(a, b)| Expr::call(function, vec![a.clone(), b.clone()]))
        };
        let condition = match own.len() {
            1 => JoinCondition::None,
            _ => JoinCondition::On(ExprKind::And(pairwise("<=>").collect()).into()),
        };
        let join = Join { left: left.into(), right: right.into(), kind: JoinKind::Full, condition, is_lateral: false };
        let arguments = [own[0].clone(), others[0].clone()].into_iter().chain(pairwise("coalesce")).collect();
        self.made_by(map.func.as_ref(), Relation::Join(Box::new(join)), arguments)
    }

    /// A row for each group, and its columns: its rows, and then its keys. Their names start with `prefix`.
    async fn groups(&mut self, input: &Bytes, keys: &[Bytes], prefix: &str) -> Result<(Relation, Vec<Expr>)> {
        let rows = self.relation(input).await?;
        let keys = self.exprs(keys)?;
        let values = [Expr::call("collect_list", vec![whole_row()])].into_iter().chain(keys.clone());
        let name = |position: usize| format!("{prefix}group {position}");
        let items = values.enumerate().map(|(position, value)| value.alias(name(position))).collect();
        let columns = (0..=keys.len()).map(|position| Expr::column(name(position).as_str())).collect();
        let groups = rows.then(Step::Aggregate(items, GroupBy::Items(keys.into_iter().map(Grouping::Key).collect())));
        // Without keys, no rows are no group.
        let has_rows = Expr::call(">", vec![Expr::call("size", vec![Expr::column(name(0).as_str())]), Expr::number(0)]);
        Ok((groups.then(Step::Filter(has_rows)), columns))
    }
}

fn whole_row() -> Expr {
    ExprKind::Struct(vec![SelectItem::Star(Star::default())]).into()
}
