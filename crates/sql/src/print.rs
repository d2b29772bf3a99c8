//! From the plan's expressions and types back to text: as SQL, or as the name that Spark gives a DataFrame's column.

mod call;

use inlet_error::{Error, Result};
use inlet_plan::{Case, DataType, Expr, ExprKind, Literal, Name, PathStep};

use crate::{quote_name, quote_string};

/// SQL that parses to an expression of the same meaning.
pub fn to_sql(expr: &Expr) -> Result<String> {
    let needs_frame = |part: &Expr| part.subquery().is_some() || matches!(part.kind, ExprKind::WithField(..));
    if expr.descendants().any(needs_frame) {
        return Err(Error::unsupported("A subquery, withField or dropFields in this place"));
    }
    Ok(Style::Sql.expr(expr))
}

/// The name of a DataFrame's column that has no alias.
pub fn column_name(expr: &Expr) -> String {
    let mut uncast = expr;
    while let ExprKind::Cast { value, .. } = &uncast.kind {
        uncast = value;
    }
    match &uncast.kind {
        ExprKind::Column { name, .. } | ExprKind::FrameColumn { name, .. } => last_part(name),
        ExprKind::JsonPath(_, steps) if let Some(key) = steps.iter().rev().find_map(key_of) => key.to_owned(),
        ExprKind::Call(call) if call.function == "window" => call.function.clone(),
        _ => Style::Name.expr(expr),
    }
}

/// A type, as a cast or a schema spells it.
pub fn type_sql(data_type: &DataType) -> String {
    String::from(match data_type {
        DataType::Void => "VOID",
        DataType::Boolean => "BOOLEAN",
        DataType::TinyInt => "TINYINT",
        DataType::SmallInt => "SMALLINT",
        DataType::Int => "INT",
        DataType::BigInt => "BIGINT",
        DataType::Float => "FLOAT",
        DataType::Double => "DOUBLE",
        DataType::String => "STRING",
        DataType::Binary => "BINARY",
        DataType::Date => "DATE",
        DataType::Timestamp => "TIMESTAMP",
        DataType::TimestampNtz => "TIMESTAMP_NTZ",
        DataType::Variant => "VARIANT",
        DataType::Interval(None) => "INTERVAL",
        DataType::Interval(Some(fields)) => return format!("INTERVAL {fields}"),
        DataType::Decimal(precision, scale) => return format!("DECIMAL({precision},{scale})"),
        DataType::Varchar(length) => return format!("VARCHAR({length})"),
        DataType::Char(length) => return format!("CHAR({length})"),
        DataType::Array(element) => return format!("ARRAY<{}>", type_sql(element)),
        DataType::Map(key, value) => return format!("MAP<{}, {}>", type_sql(key), type_sql(value)),
        DataType::Struct(fields) => {
            let fields = fields.iter().map(|(name, field)| format!("{}: {}", quote_name(name), type_sql(field)));
            return format!("STRUCT<{}>", listed(fields));
        }
    })
}

fn last_part(name: &Name) -> String {
    name.0.last().cloned().unwrap_or_default()
}

fn key_of(step: &PathStep) -> Option<&str> {
    if let PathStep::Name(key) | PathStep::Key(key) = step { Some(key) } else { None }
}

fn listed(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

/// A name is like SQL without its quotes and suffixes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Sql,
    Name,
}

impl Style {
    #[recursive::recursive]
    fn expr(self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Column { name, .. } | ExprKind::FrameColumn { name, .. } => self.column(name),
            ExprKind::ColumnOrCall(name) => format!("{name}()"),
            ExprKind::Ordinal(position) => position.to_string(),
            ExprKind::Literal(literal) => self.literal(literal),
            ExprKind::Star(_) => "*".to_owned(),
            ExprKind::Call(call) => self.call(call),
            ExprKind::Lambda(lambda) => {
                let parameters = listed(lambda.parameters.iter().map(|name| quote_name(name)));
                format!("({parameters}) -> {}", self.expr(&lambda.body))
            }
            ExprKind::Cast { value, to, is_try } => {
                format!("{}CAST({} AS {})", if *is_try { "TRY_" } else { "" }, self.expr(value), type_sql(to))
            }
            ExprKind::Field(value, name) => format!("{}.{}", self.expr(value), self.column(&name.as_str().into())),
            ExprKind::WithField(value, ..) => format!("update_fields({})", self.expr(value)),
            ExprKind::Index(value, index) => format!("{}[{}]", self.expr(value), self.expr(index)),
            ExprKind::JsonPath(value, steps) => format!("{}:{}", self.expr(value), path(steps)),
            ExprKind::Struct(fields) => {
                let field = |field: &inlet_plan::SelectItem| match (field.expr(), field.name()) {
                    (Some(value), Some(name)) if self == Self::Sql || name != column_name(value) => {
                        format!("{} AS {}", self.expr(value), self.column(&name.into()))
                    }
                    (Some(value), _) => self.expr(value),
                    (None, _) => "*".to_owned(),
                };
                format!("struct({})", listed(fields.iter().map(field)))
            }
            ExprKind::And(parts) => self.chain(parts, "AND"),
            ExprKind::Or(parts) => self.chain(parts, "OR"),
            ExprKind::Not(operand) => format!("(NOT {})", self.expr(operand)),
            ExprKind::Is(operand, truth) => format!("({} <=> {truth})", self.expr(operand)),
            ExprKind::Case(case) => self.case(case),
            ExprKind::Subquery(_) => "scalarsubquery()".to_owned(),
            ExprKind::Exists(_) => "exists()".to_owned(),
            ExprKind::InSubquery(value, _) => format!("({} IN (listquery()))", self.expr(value)),
        }
    }

    fn list(self, all: &[Expr]) -> String {
        listed(all.iter().map(|expr| self.expr(expr)))
    }

    fn column(self, name: &Name) -> String {
        match self {
            Self::Sql => name.to_string(),
            Self::Name => name.0.join("."),
        }
    }

    /// `((a AND b) AND c)`, which as SQL needs no inner brackets.
    fn chain(self, parts: &[Expr], operator: &str) -> String {
        let parts: Vec<_> = parts.iter().map(|part| self.expr(part)).collect();
        match self {
            Self::Sql => format!("({})", parts.join(&format!(" {operator} "))),
            Self::Name => {
                parts.into_iter().reduce(|left, right| format!("({left} {operator} {right})")).unwrap_or_default()
            }
        }
    }

    fn case(self, case: &Case) -> String {
        let mut words = vec!["CASE".to_owned()];
        words.extend(case.operand.iter().map(|operand| self.expr(operand)));
        words.extend(
            case.branches.iter().map(|(when, then)| format!("WHEN {} THEN {}", self.expr(when), self.expr(then))),
        );
        words.extend(case.otherwise.iter().map(|otherwise| format!("ELSE {}", self.expr(otherwise))));
        words.join(" ") + " END"
    }

    fn literal(self, literal: &Literal) -> String {
        match (literal, self) {
            (Literal::Null, _) => "NULL".to_owned(),
            (Literal::Boolean(value), _) => value.to_string(),
            (Literal::Number(digits), Self::Name) => digits.trim_end_matches(char::is_alphabetic).to_owned(),
            // After another minus sign, it would start a comment.
            (Literal::Number(digits), Self::Sql) if digits.starts_with('-') => format!("({digits})"),
            (Literal::Number(digits), Self::Sql) => digits.clone(),
            (Literal::String(text), Self::Name) => text.clone(),
            (Literal::String(text), Self::Sql) => quote_string(text),
            (Literal::Binary(bytes), _) => format!("X'{}'", hex::encode_upper(bytes)),
            (Literal::Typed(time @ (DataType::Date | DataType::Timestamp | DataType::TimestampNtz), text), _) => {
                format!("{} {}", type_sql(time), quote_string(text))
            }
            (Literal::Typed(_, text), Self::Name) => text.clone(),
            (Literal::Typed(other, text), Self::Sql) => format!("CAST({} AS {})", quote_string(text), type_sql(other)),
            (Literal::Interval { value, first_unit, last_unit }, _) => {
                let first = first_unit.iter().map(|unit| format!(" {unit}"));
                let units: String = first.chain(last_unit.iter().map(|unit| format!(" TO {unit}"))).collect();
                format!("INTERVAL {}{units}", quote_string(value))
            }
        }
    }
}

fn path(steps: &[PathStep]) -> String {
    let step = |(position, step): (usize, &PathStep)| match step {
        PathStep::Name(name) => format!("{}{}", if position == 0 { "" } else { "." }, quote_name(name)),
        PathStep::Key(key) => format!("[{}]", quote_string(key)),
        PathStep::Index(index) => format!("[{index}]"),
        PathStep::Every => "[*]".to_owned(),
    };
    steps.iter().enumerate().map(step).collect()
}
