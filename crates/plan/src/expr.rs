//! Expressions.

use std::sync::Arc;

use crate::{DataType, FrameId, Name, Relation, Window, WindowSpec};

/// Where something starts in a user's script. Both numbers count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: u64,
    /// The character within it.
    pub column: u64,
}

/// An expression.
#[derive(Debug, Clone)]
pub struct Expr {
    /// What it computes.
    pub kind: ExprKind,
    /// Where errors about it point, if it comes from a script.
    pub position: Option<Position>,
}

/// What an expression computes.
#[derive(Debug, Clone)]
pub enum ExprKind {
    /// A column, variable or lambda parameter, perhaps with its table before it and struct fields after it.
    Column {
        /// All the parts.
        name: Name,
        /// Whether it is one word without quotes, which in some places is a keyword such as `DEFAULT`.
        may_be_keyword: bool,
    },
    /// A column of one DataFrame, as in `df["id"]`, perhaps with struct fields after it.
    FrameColumn {
        /// The DataFrame.
        frame: FrameId,
        /// All the parts.
        name: Name,
        /// Whether it means a hidden column, even if a data column has its name.
        is_hidden: bool,
    },
    /// A word such as `current_date`: the column of that name if there is one, and else the function.
    ColumnOrCall(String),
    /// In `ORDER BY` or `GROUP BY`, an item of the select list, counted from 1.
    Ordinal(usize),
    /// A constant.
    Literal(Literal),
    /// Among a call's arguments, several columns.
    Star(Star),
    /// A function, or an operator under its symbol.
    Call(Box<Call>),
    /// Among a call's arguments, a function.
    Lambda(Box<Lambda>),
    /// `CAST` or `TRY_CAST`.
    Cast {
        /// What is converted.
        value: Box<Expr>,
        /// What it becomes.
        to: DataType,
        /// Whether a value that cannot be converted gives NULL.
        is_try: bool,
    },
    /// `value.name`.
    Field(Box<Expr>, String),
    /// A struct in which the field at a path has a new value, or without one is left out.
    WithField(Box<Expr>, Name, Option<Box<Expr>>),
    /// `value[index]`.
    Index(Box<Expr>, Box<Expr>),
    /// `value:path`.
    JsonPath(Box<Expr>, Vec<PathStep>),
    /// `struct(...)`, or values in brackets.
    Struct(Vec<SelectItem>),
    /// Conditions that must all hold. A later one is computed only where the earlier ones leave the answer open.
    And(Vec<Expr>),
    /// Likewise, conditions of which one must hold.
    Or(Vec<Expr>),
    /// `NOT`.
    Not(Box<Expr>),
    /// `IS TRUE` or `IS FALSE`.
    Is(Box<Expr>, bool),
    /// `CASE`.
    Case(Box<Case>),
    /// The only value of a query.
    Subquery(Arc<Relation>),
    /// `EXISTS`.
    Exists(Arc<Relation>),
    /// `value IN (query)`.
    InSubquery(Box<Expr>, Arc<Relation>),
}

/// A constant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Literal {
    /// `NULL`.
    Null,
    /// `TRUE` or `FALSE`.
    Boolean(bool),
    /// A number as written, with any sign and suffix, which decide its type.
    Number(String),
    /// A string.
    String(String),
    /// Bytes.
    Binary(Vec<u8>),
    /// Such as `DATE '2026-01-31'`.
    Typed(DataType, String),
    /// Such as `INTERVAL '1 12' DAY TO HOUR`.
    Interval {
        /// The amounts, with their units if it has no `first_unit`.
        value: String,
        /// The unit after the value.
        first_unit: Option<String>,
        /// The unit after `TO`.
        last_unit: Option<String>,
    },
}

/// `*`, `table.*` or `struct.*`.
#[derive(Debug, Clone, Default)]
pub struct Star {
    /// What stands before it. It may have no parts.
    pub qualifier: Name,
    /// The columns and struct fields of `EXCEPT`.
    pub except: Vec<Name>,
    /// The DataFrame that the columns must be of.
    pub frame: Option<FrameId>,
    /// A regular expression that their names must match.
    pub pattern: Option<String>,
}

/// A call of a function.
#[derive(Debug, Clone, Default)]
pub struct Call {
    /// Its name, in lower case.
    pub function: String,
    /// The arguments that have no name.
    pub arguments: Vec<Expr>,
    /// Those given as `name => value`.
    pub named_arguments: Vec<(String, Expr)>,
    /// `DISTINCT`.
    pub is_distinct: bool,
    /// `IGNORE NULLS` or `RESPECT NULLS`.
    pub null_treatment: Option<NullTreatment>,
    /// The order in which an aggregate takes its values.
    pub order_by: Vec<SortKey>,
    /// `FILTER (WHERE ...)`.
    pub filter: Option<Expr>,
    /// `OVER`.
    pub over: Option<Window>,
    /// The function itself, if a program has sent that along. The binder takes a session's `ExternalFunction`.
    pub implementation: Option<Arc<dyn std::any::Any + Send + Sync>>,
}

/// What an aggregate or window function does with NULL.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NullTreatment {
    /// `IGNORE NULLS`.
    Ignore,
    /// `RESPECT NULLS`.
    Respect,
}

/// `(parameters) -> body`.
#[derive(Debug, Clone)]
pub struct Lambda {
    /// The names of its parameters.
    pub parameters: Vec<String>,
    /// What it computes.
    pub body: Expr,
}

/// `CASE`.
#[derive(Debug, Clone)]
pub struct Case {
    /// What each `WHEN` is compared with. Without it, each is a condition.
    pub operand: Option<Expr>,
    /// Each `WHEN` and its `THEN`.
    pub branches: Vec<(Expr, Expr)>,
    /// `ELSE`.
    pub otherwise: Option<Expr>,
}

/// One step into JSON or a VARIANT.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathStep {
    /// `.name`.
    Name(String),
    /// `['key']`.
    Key(String),
    /// `[0]`.
    Index(usize),
    /// `[*]`.
    Every,
}

/// A key of `ORDER BY`.
#[derive(Debug, Clone)]
pub struct SortKey {
    /// The value.
    pub expr: Expr,
    /// False for `DESC`.
    pub is_ascending: bool,
    /// False for `NULLS LAST`.
    pub nulls_first: bool,
}

/// An item of a select list, or a field of a struct.
#[derive(Debug, Clone)]
pub enum SelectItem {
    /// Several columns, under their own names.
    Star(Star),
    /// A value that the user gave no name.
    Unaliased {
        /// The value.
        expr: Expr,
        /// The name that Spark would derive from it.
        name: String,
    },
    /// `expr AS alias`. A generator has an alias for each of its columns.
    Aliased {
        /// The value.
        expr: Expr,
        /// At least one name.
        aliases: Vec<String>,
    },
}

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Self {
        Self { kind, position: None }
    }
}

impl Expr {
    /// The column of this name.
    pub fn column(name: impl Into<Name>) -> Self {
        ExprKind::Column { name: name.into(), may_be_keyword: false }.into()
    }

    /// A constant string.
    pub fn string(text: impl Into<String>) -> Self {
        ExprKind::Literal(Literal::String(text.into())).into()
    }

    /// A constant number, as it would be written.
    pub fn number(digits: impl ToString) -> Self {
        ExprKind::Literal(Literal::Number(digits.to_string())).into()
    }

    /// A call with no clauses.
    pub fn call(function: &str, arguments: Vec<Expr>) -> Self {
        ExprKind::Call(Box::new(Call::new(function, arguments))).into()
    }

    /// `CAST` of it.
    #[must_use]
    pub fn cast(self, to: DataType) -> Self {
        ExprKind::Cast { value: Box::new(self), to, is_try: false }.into()
    }

    /// It as an item of a select list, under a name.
    pub fn alias(self, name: impl Into<String>) -> SelectItem {
        SelectItem::Aliased { expr: self, aliases: vec![name.into()] }
    }

    /// The name of the column or field that it is.
    pub fn own_name(&self) -> Option<&str> {
        match &self.kind {
            ExprKind::Column { name, .. } | ExprKind::FrameColumn { name, .. } => name.0.last().map(String::as_str),
            ExprKind::Field(_, name) => Some(name),
            ExprKind::Index(_, index) if let ExprKind::Literal(Literal::String(name)) = &index.kind => Some(name),
            _ => None,
        }
    }

    /// Whether it is this word, without quotes and in any letter case.
    pub fn is_keyword(&self, word: &str) -> bool {
        match &self.kind {
            ExprKind::Column { name, may_be_keyword: true } => name.0.concat().eq_ignore_ascii_case(word),
            _ => false,
        }
    }

    /// The expressions directly within it, in the order written, but for those of a subquery.
    pub fn children(&self) -> Vec<&Expr> {
        use ExprKind::*;
        match &self.kind {
            Column { .. } | FrameColumn { .. } | ColumnOrCall(_) | Ordinal(_) | Literal(_) | Star(_) => Vec::new(),
            Subquery(_) | Exists(_) => Vec::new(),
            WithField(value, _, field) => [value].into_iter().chain(field).map(|part| &**part).collect(),
            Cast { value, .. } | Field(value, _) | JsonPath(value, _) | Not(value) | Is(value, _) => vec![value],
            InSubquery(value, _) => vec![value],
            Index(value, index) => vec![value, index],
            And(conditions) | Or(conditions) => conditions.iter().collect(),
            Struct(fields) => fields.iter().filter_map(SelectItem::expr).collect(),
            Call(call) => call.expressions(),
            Lambda(lambda) => vec![&lambda.body],
            Case(case) => {
                let branches = case.branches.iter().flat_map(|(condition, result)| [condition, result]);
                case.operand.iter().chain(branches).chain(&case.otherwise).collect()
            }
        }
    }
}

impl Call {
    /// A call with no clauses.
    pub fn new(function: &str, arguments: Vec<Expr>) -> Self {
        Self { function: function.to_owned(), arguments, ..Self::default() }
    }

    /// Whether it has any clause that only an aggregate or window function may have.
    pub fn has_clauses(&self) -> bool {
        self.is_distinct
            || self.null_treatment.is_some()
            || !self.order_by.is_empty()
            || self.filter.is_some()
            || self.over.is_some()
    }

    pub(crate) fn expressions(&self) -> Vec<&Expr> {
        let mut all: Vec<_> = self.arguments.iter().collect();
        all.extend(self.named_arguments.iter().map(|(_, value)| value));
        all.extend(self.order_by.iter().map(|key| &key.expr));
        all.extend(&self.filter);
        if let Some(Window::Spec(window)) = &self.over {
            all.extend(window.expressions());
        }
        all
    }
}

impl WindowSpec {
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.partition_by.iter().chain(self.order_by.iter().map(|key| &key.expr))
    }
}

impl SelectItem {
    /// Its value, unless it is a star.
    pub fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Star(_) => None,
            Self::Unaliased { expr, .. } | Self::Aliased { expr, .. } => Some(expr),
        }
    }

    /// The name of its first column, unless it is a star.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Star(_) => None,
            Self::Unaliased { name, .. } => Some(name),
            Self::Aliased { aliases, .. } => aliases.first().map(String::as_str),
        }
    }
}

impl Star {
    /// Whether it is `*` and nothing more.
    pub fn is_plain(&self) -> bool {
        self.qualifier.0.is_empty() && self.except.is_empty() && self.frame.is_none() && self.pattern.is_none()
    }
}
