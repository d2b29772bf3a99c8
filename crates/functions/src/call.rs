//! An entry of the registry, and what it is handed to build its expression from.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment, Sort, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, ScalarUDF, WindowFrame, WindowFrameUnits, WindowFunctionDefinition, lit};
use inlet_error::{Error, Result};
use inlet_values::{timestamp_ntz_type, timestamp_type};

use crate::kernel::{Kernel, Run};
use crate::output::{Answer, Buffer, Native, Output};
use crate::row::{Argument, Row, any_null};
use crate::{CastMode, EvalContext, Recipe, Typed};

const DRAW: &str = "draw";

/// How a function may be used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FunctionKind {
    /// One value for each row.
    Scalar,
    /// Likewise, and some arguments are lambdas.
    HigherOrder,
    /// One value for a group, or over a window.
    Aggregate,
    /// Only over a window.
    Window,
    /// Rows for each row, given as an array of structs.
    Generator,
}

/// A function or operator.
#[derive(Debug, Clone)]
pub struct Function {
    pub(crate) name: &'static str,
    /// How it may be used.
    pub kind: FunctionKind,
    pub(crate) arity: RangeInclusive<usize>,
    pub(crate) build: Build,
}

type Build = fn(Call<'_>) -> Result<Typed>;

/// Entries of the registry. `name` may be followed by aliases, with spaces between.
impl Function {
    pub(crate) const fn scalar(name: &'static str, arity: RangeInclusive<usize>, build: Build) -> Self {
        Self { name, kind: FunctionKind::Scalar, arity, build }
    }

    pub(crate) const fn aggregate(name: &'static str, arity: RangeInclusive<usize>, build: Build) -> Self {
        Self { name, kind: FunctionKind::Aggregate, arity, build }
    }

    pub(crate) const fn window(name: &'static str, arity: RangeInclusive<usize>, build: Build) -> Self {
        Self { name, kind: FunctionKind::Window, arity, build }
    }

    pub(crate) const fn generator(name: &'static str, arity: RangeInclusive<usize>, build: Build) -> Self {
        Self { name, kind: FunctionKind::Generator, arity, build }
    }

    pub(crate) const fn higher_order(name: &'static str, arity: RangeInclusive<usize>, build: Build) -> Self {
        Self { name, kind: FunctionKind::HigherOrder, arity, build }
    }
}

/// The clauses of an aggregate or window function.
#[derive(Debug, Clone, Default)]
pub struct Aggregation {
    /// `DISTINCT`.
    pub distinct: bool,
    /// `FILTER (WHERE ...)`.
    pub filter: Option<Expr>,
    /// `WITHIN GROUP (ORDER BY ...)`.
    pub order: Vec<Sort>,
    /// `IGNORE NULLS`.
    pub ignores_nulls: bool,
    /// `OVER (...)`.
    pub window: Option<Window>,
}

/// `OVER (...)`.
#[derive(Debug, Clone)]
pub struct Window {
    /// `PARTITION BY`.
    pub partition: Vec<Expr>,
    /// `ORDER BY`.
    pub order: Vec<Sort>,
    /// The frame.
    pub frame: WindowFrame,
}

/// The lambdas among a call's arguments, which can be bound only once the types of their parameters are known.
pub struct Lambdas<'a> {
    /// How many parameters each takes.
    pub arities: Vec<usize>,
    /// How many lambdas enclose the call.
    pub depth: usize,
    /// Binds the body of the lambda at a position, with these values for its parameters.
    pub bind: &'a mut BindLambda<'a>,
}

/// It gives the body, and each named value that the body reads.
type BindLambda<'a> = dyn FnMut(usize, &[Typed]) -> Result<(Typed, Vec<Typed>)> + 'a;

impl Function {
    /// The expression for a call.
    pub fn apply(
        &self,
        args: Vec<Typed>,
        rules: EvalContext,
        aggregation: Option<Aggregation>,
        lambdas: Option<Lambdas<'_>>,
    ) -> Result<Typed> {
        let given = args.len() + lambdas.as_ref().map_or(0, |lambdas| lambdas.arities.len());
        if !self.arity.contains(&given) {
            let wanted = match (self.arity.start(), self.arity.end()) {
                (least, &usize::MAX) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };
            return Err(Error::request(
                "WRONG_NUM_ARGS",
                format!("`{}` takes {wanted} arguments here, not {given}.", self.name),
            ));
        }
        (self.build)(Call {
            name: self.name,
            recipe: Recipe::of_call(self.name, &args, lambdas.as_ref(), rules),
            args,
            rules,
            constants: Vec::new(),
            aggregation: aggregation.unwrap_or_default(),
            lambdas,
        })
    }
}

impl Aggregation {
    /// The call of a DataFusion aggregate or window function with these clauses.
    pub fn call(&self, function: WindowFunctionDefinition, args: Vec<Expr>) -> Expr {
        let distinct = self.distinct;
        let filter = self.filter.clone().map(Box::new);
        let null_treatment = self.ignores_nulls.then_some(NullTreatment::IgnoreNulls);
        match (function, self.window.clone()) {
            (WindowFunctionDefinition::AggregateUDF(function), None) => Expr::AggregateFunction(
                AggregateFunction::new_udf(function, args, distinct, filter, self.order.clone(), null_treatment),
            ),
            (fun, window) => {
                let Window { partition, order, frame } = window.unwrap_or(Window {
                    partition: Vec::new(),
                    order: Vec::new(),
                    frame: WindowFrame::new(None),
                });
                // These have no use for a frame, and the default one cannot go with an order by a struct.
                let is_frameless =
                    ["row_number", "rank", "dense_rank", "percent_rank", "cume_dist", "ntile", "lag", "lead"]
                        .contains(&fun.name());
                let frame = if is_frameless && !order.is_empty() { WindowFrame::new(Some(true)) } else { frame };
                let params = WindowFunctionParams {
                    args,
                    partition_by: partition,
                    order_by: order,
                    window_frame: frame,
                    filter,
                    null_treatment,
                    distinct,
                };
                Expr::from(WindowFunction { fun, params })
            }
        }
    }
}

/// Whether an expression is one call of a function such as `rand`.
pub fn is_random_draw(expr: &Expr) -> bool {
    Kernel::of(expr).is_some_and(|kernel| kernel.name == DRAW)
}

pub(crate) fn picks_by_position(function: &str) -> bool {
    ["first_value", "last_value", "nth_value", "array_agg"].contains(&function)
}

/// Whether an expression is an aggregate or window function whose result may depend on the order of rows that tie.
pub fn depends_on_row_order(expr: &Expr) -> bool {
    match expr {
        Expr::AggregateFunction(call) => picks_by_position(call.func.name()),
        Expr::WindowFunction(call) => {
            let frame = &call.params.window_frame;
            let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
            let ranks = ["rank", "dense_rank", "percent_rank", "cume_dist"].contains(&call.fun.name());
            picks_by_position(call.fun.name()) || frame.units == WindowFrameUnits::Rows && !is_whole && !ranks
        }
        _ => false,
    }
}

/// The type that a function wants of an argument, or gives.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Want {
    Bool,
    Int,
    Long,
    Double,
    Text,
    Bytes,
    Date,
    Instant,
    /// What the session's clocks show at a timestamp.
    Wall,
    /// Whatever the argument is.
    Same,
    Type(DataType),
}

impl Want {
    fn data_type(&self) -> Option<DataType> {
        Some(match self {
            Self::Bool => DataType::Boolean,
            Self::Int => DataType::Int32,
            Self::Long => DataType::Int64,
            Self::Double => DataType::Float64,
            Self::Text => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Instant => timestamp_type(),
            Self::Wall => timestamp_ntz_type(),
            Self::Same => return None,
            Self::Type(data_type) => data_type.clone(),
        })
    }
}

pub(crate) struct Call<'a> {
    pub name: &'static str,
    pub args: Vec<Typed>,
    pub rules: EvalContext,
    /// What the kernel captures besides the zone.
    pub constants: Vec<Expr>,
    pub recipe: Recipe,
    pub aggregation: Aggregation,
    pub lambdas: Option<Lambdas<'a>>,
}

impl Call<'_> {
    /// Whether a value that fails gives NULL instead.
    pub fn is_lenient(&self) -> bool {
        self.name.starts_with("try_")
    }

    pub fn type_of(&self, argument: usize) -> &DataType {
        &self.args[argument].data_type
    }

    /// Supplies the argument at `position` if the call stops just short of it.
    pub fn or(mut self, position: usize, default: impl Into<Typed>) -> Self {
        self.args.extend((self.args.len() == position).then(|| default.into()));
        self
    }

    /// Records something that the kernel captures.
    pub fn capture(&mut self, constant: Expr) {
        self.constants.push(constant);
    }

    /// Removes an argument that must be a constant string. It is recorded as captured.
    pub fn take_text(&mut self, position: usize, what: &str) -> Result<Option<String>> {
        let text = self
            .rules
            .cast(self.args.remove(position), &DataType::Utf8, CastMode::Implicit)?
            .constant(&format!("The {what} of `{}`", self.name))?;
        self.capture(lit(text.clone()));
        Ok(text.try_as_str().flatten().map(str::to_owned))
    }

    /// Converts the arguments. The last want stands for all that follow.
    pub fn wanting(mut self, wants: &[Want]) -> Result<Self> {
        let name = self.name;
        let rules = self.rules;
        let convert = |(position, mut value): (usize, Typed)| {
            let want = wants.get(position).or(wants.last()).unwrap_or(&Want::Same);
            if *want == Want::Wall && value.data_type == DataType::Utf8 {
                value = rules.cast(value, &timestamp_type(), CastMode::Implicit)?;
            }
            let Some(data_type) = want.data_type() else { return Ok(value) };
            rules.cast(value, &data_type, CastMode::Implicit).map_err(|error| {
                Error::request(error.class(), format!("Argument {} of `{name}`: {}", position + 1, error.message()))
            })
        };
        self.args = self.args.into_iter().enumerate().map(convert).collect::<Result<_>>()?;
        Ok(self)
    }

    /// Brings all the arguments to one type.
    pub fn unified(mut self) -> Result<Self> {
        self.args = self.rules.unify(self.args, &format!("The arguments of `{}`", self.name))?;
        Ok(self)
    }

    /// A function of whole arrays.
    pub fn arrays(
        self,
        result: DataType,
        is_fallible: bool,
        run: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let (kernel, arguments) = self.kernel(result, is_fallible, Arc::new(run));
        Ok(kernel.over(arguments))
    }

    /// Likewise, but a constant argument is an array of one value.
    pub fn arrays_and_constants(
        self,
        result: DataType,
        is_fallible: bool,
        run: impl Fn(&[ArrayRef], usize) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Result<Typed> {
        let (mut kernel, arguments) = self.kernel(result, is_fallible, Arc::new(run));
        kernel.takes_constants = true;
        Ok(kernel.over(arguments))
    }

    fn kernel(self, result: DataType, is_fallible: bool, run: Run) -> (Kernel, Vec<Typed>) {
        let zone = self.rules.zone.map_or(String::new(), |zone| format!("<{zone}>"));
        let is_fallible = is_fallible && !self.is_lenient();
        let sketch: String = self.constants.iter().map(|constant| format!("<{}>", constant.human_display())).collect();
        let mut kernel = Kernel::new(format!("{}{sketch}{zone}", self.name), result, is_fallible, self.recipe, run);
        kernel.constants = self.constants;
        (kernel, self.args)
    }

    /// A DataFusion function that draws a random value. Each call that is written is one draw, and equals no other.
    pub fn random(self, udf: Arc<ScalarUDF>) -> Result<Typed> {
        static CALLS: AtomicI64 = AtomicI64::new(0);
        let value = self.rules.call_udf(&udf, Vec::new())?;
        let same = |arguments: &[ArrayRef], _| Ok(Arc::clone(&arguments[0]));
        let kernel = Kernel::new(DRAW.to_owned(), value.data_type.clone(), false, self.recipe, Arc::new(same));
        Ok(kernel.over(vec![value, CALLS.fetch_add(1, Ordering::Relaxed).into()]))
    }

    /// A function of one row, which is NULL if any argument is. Each batch runs its own copy of `run`.
    pub fn map<A: Answer<Native: Native>>(
        self,
        wants: &[Want],
        result: Want,
        run: impl FnMut(Row<'_>) -> A + Shared,
    ) -> Result<Typed> {
        let call = self.wanting(wants)?;
        let data_type = call.result_type(&result);
        let fill = move |arguments: &[Argument<'_>], output: Output, data_type: &DataType| {
            let mut run = run.clone();
            output.values(data_type, |at| run(Row { arguments, at }))
        };
        call.rows(data_type, A::CAN_FAIL, Box::new(fill))
    }

    /// Likewise, for a function that some values make fail.
    pub fn try_map<A: Answer<Native: Native>>(
        self,
        wants: &[Want],
        result: Want,
        run: impl FnMut(Row<'_>) -> Result<A> + Shared,
    ) -> Result<Typed> {
        self.map(wants, result, run)
    }

    /// A function of one row that appends its STRING or BINARY to a buffer.
    pub fn write<B: Buffer, A: Answer<Native = ()>>(
        self,
        wants: &[Want],
        run: impl FnMut(Row<'_>, &mut B) -> A + Shared,
    ) -> Result<Typed> {
        let fill = move |arguments: &[Argument<'_>], output: Output, _: &DataType| {
            let mut run = run.clone();
            output
                .expecting(arguments.iter().map(Argument::byte_count).sum())
                .written(|at, out| run(Row { arguments, at }, out))
        };
        self.wanting(wants)?.rows(B::DATA_TYPE, A::CAN_FAIL, Box::new(fill))
    }

    /// [`Self::write`] for a STRING.
    pub fn text<A: Answer<Native = ()>>(
        self,
        wants: &[Want],
        run: impl FnMut(Row<'_>, &mut String) -> A + Shared,
    ) -> Result<Typed> {
        self.write(wants, run)
    }

    /// Likewise, for a function that some values make fail.
    pub fn try_text<A: Answer<Native = ()>>(
        self,
        wants: &[Want],
        run: impl FnMut(Row<'_>, &mut String) -> Result<A> + Shared,
    ) -> Result<Typed> {
        self.write(wants, run)
    }

    /// `Same` stands for the type of the first argument.
    pub fn result_type(&self, result: &Want) -> DataType {
        result.data_type().or_else(|| Some(self.args.first()?.data_type.clone())).unwrap_or(DataType::Null)
    }

    pub fn rows(self, result: DataType, is_fallible: bool, fill: Fill) -> Result<Typed> {
        let is_lenient = self.is_lenient();
        self.arrays_and_constants(result.clone(), is_fallible, move |arrays, rows| {
            fill(&Argument::all(arrays)?, Output::new(rows, any_null(arrays, rows)).lenient(is_lenient), &result)
        })
    }

    /// A DataFusion function that has Spark's meaning for these types.
    pub fn udf(self, wants: &[Want], udf: Arc<ScalarUDF>) -> Result<Typed> {
        let call = self.wanting(wants)?;
        call.rules.call_udf(&udf, call.args)
    }
}

type Fill = Box<dyn Fn(&[Argument<'_>], Output, &DataType) -> Result<ArrayRef> + Send + Sync>;

/// What a closure must be for every thread to run a copy of it.
pub(crate) trait Shared: Clone + Send + Sync + 'static {}

impl<T: Clone + Send + Sync + 'static> Shared for T {}

pub(crate) fn invalid_argument(function: &str, problem: impl std::fmt::Display) -> Error {
    Error::data("INVALID_PARAMETER_VALUE", format!("`{function}`: {problem}."))
}
