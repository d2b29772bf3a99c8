use std::any::TypeId;

use sqlparser::ast::SelectItemQualifiedWildcardKind::ObjectName;
use sqlparser::ast::{
    BinaryOperator, CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments,
    Interval, SelectItem, UnaryOperator, Value,
};
use sqlparser::dialect::{DatabricksDialect, Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

/// `sqlparser`'s Databricks dialect, with the parts of Spark's grammar that it lacks.
#[derive(Debug)]
pub(crate) struct InletDialect;

const INTERVAL_UNITS: [&str; 9] =
    ["year", "month", "week", "day", "hour", "minute", "second", "millisecond", "microsecond"];

/// Whether `?::` comes next.
fn sees_try_cast(parser: &Parser) -> bool {
    matches!(&parser.peek_token_ref().token, Token::Placeholder(mark) if mark == "?")
        && parser.peek_nth_token_ref(1).token == Token::DoubleColon
}

fn sees_struct_with_star(parser: &Parser) -> bool {
    let token = |at| &parser.peek_nth_token_ref(at).token;
    matches!(token(0), Token::Word(word) if word.keyword == Keyword::STRUCT)
        && *token(1) == Token::LParen
        && (2..)
            .take_while(|at| !matches!(token(*at), Token::LParen | Token::RParen | Token::EOF))
            .any(|at| *token(at) == Token::Mul && matches!(token(at - 1), Token::LParen | Token::Comma | Token::Period))
}

/// After `NOT`, the parser takes the function `exists` for a subquery.
fn sees_negated_exists_call(parser: &Parser) -> bool {
    let is_keyword =
        |at, wanted| matches!(&parser.peek_nth_token_ref(at).token, Token::Word(word) if word.keyword == wanted);
    let starts_query = [Keyword::SELECT, Keyword::WITH, Keyword::VALUES].into_iter().any(|word| is_keyword(3, word));
    is_keyword(0, Keyword::NOT)
        && is_keyword(1, Keyword::EXISTS)
        && !(starts_query || parser.peek_nth_token_ref(3).token == Token::LParen)
}

fn struct_as_call(parser: &mut Parser) -> Result<Expr, ParserError> {
    let name = parser.parse_object_name(false)?;
    parser.expect_token(&Token::LParen)?;
    let argument = |parser: &mut Parser| {
        Ok(FunctionArg::Unnamed(match parser.parse_select_item()? {
            SelectItem::Wildcard(options) => FunctionArgExpr::WildcardWithOptions(options),
            SelectItem::QualifiedWildcard(ObjectName(name), options) if options.to_string().is_empty() => {
                FunctionArgExpr::QualifiedWildcard(name)
            }
            SelectItem::UnnamedExpr(expr) => FunctionArgExpr::Expr(expr),
            SelectItem::ExprWithAlias { expr, alias } => {
                FunctionArgExpr::Expr(Expr::Named { expr: Box::new(expr), name: alias })
            }
            _ => return parser.expected("a comma", parser.peek_token()),
        }))
    };
    let args = parser.parse_comma_separated(argument)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Function(Function {
        name,
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    }))
}

macro_rules! enable {
    ($($capability:ident),* $(,)?) => {
        $(fn $capability(&self) -> bool { true })*
    };
}

impl Dialect for InletDialect {
    /// The parser asks "is this Databricks?" by type in places that no capability covers.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DatabricksDialect>()
    }

    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '`'
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_alphabetic() || ch == '_'
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        ch.is_alphanumeric() || ch == '_'
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        Some(Ok(match (&parser.peek_token_ref().token, &parser.peek_nth_token_ref(1).token) {
            (Token::Colon, Token::Word(_) | Token::LBracket) => self.prec_value(Precedence::DoubleColon),
            _ if sees_try_cast(parser) => self.prec_value(Precedence::DoubleColon),
            (Token::StringConcat, _) => self.prec_value(Precedence::PlusMinus),
            (Token::ShiftLeft | Token::ShiftRight, _) => self.prec_value(Precedence::Ampersand) + 1,
            _ => return None,
        }))
    }

    fn parse_infix(&self, parser: &mut Parser, left: &Expr, precedence: u8) -> Option<Result<Expr, ParserError>> {
        if sees_try_cast(parser) {
            (0..2).for_each(|_| parser.advance_token());
            let cast = |data_type| Expr::Cast {
                kind: CastKind::TryCast,
                expr: Box::new(left.clone()),
                data_type,
                array: false,
                format: None,
            };
            return Some(parser.parse_data_type().map(cast));
        }
        let divide = |right| Expr::BinaryOp {
            left: Box::new(left.clone()),
            op: BinaryOperator::MyIntegerDivide,
            right: Box::new(right),
        };
        parser.parse_keyword(Keyword::DIV).then(|| parser.parse_subexpr(precedence).map(divide))
    }

    /// Reads `struct(*)` as a call, and `INTERVAL 1 DAY 2 HOURS` as `INTERVAL '1 DAY 2 HOURS'`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if !crate::depth::take_step() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        } else if sees_struct_with_star(parser) {
            return Some(struct_as_call(parser));
        } else if sees_negated_exists_call(parser) {
            parser.advance_token();
            let negated = |operand| Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(operand) };
            return Some(parser.parse_subexpr(self.prec_value(Precedence::UnaryNot)).map(negated));
        }
        if !matches!(&parser.peek_token_ref().token, Token::Word(word) if word.keyword == Keyword::INTERVAL) {
            return None;
        }
        let mut parts = Vec::new();
        let mut at = 1;
        loop {
            let is_negative = parser.peek_nth_token_ref(at).token == Token::Minus;
            let [amount, unit] =
                [0, 1].map(|ahead| &parser.peek_nth_token_ref(at + usize::from(is_negative) + ahead).token);
            let (Token::Number(amount, _) | Token::SingleQuotedString(amount), Token::Word(unit)) = (amount, unit)
            else {
                break;
            };
            if !INTERVAL_UNITS.iter().any(|known| unit.value.trim_end_matches(['s', 'S']).eq_ignore_ascii_case(known)) {
                break;
            }
            parts.push(format!("{}{amount} {unit}", if is_negative { "-" } else { "" }));
            at += usize::from(is_negative) + 2;
        }
        (parts.len() > 1).then(|| {
            (0..at).for_each(|_| parser.advance_token());
            let value = Box::new(Expr::value(Value::SingleQuotedString(parts.join(" "))));
            Ok(Expr::Interval(Interval {
                value,
                leading_field: None,
                leading_precision: None,
                last_field: None,
                fractional_seconds_precision: None,
            }))
        })
    }

    enable!(
        allow_extract_custom,
        supports_bang_not_operator,
        supports_comma_separated_trim,
        supports_bitwise_shift_operators,
        supports_select_item_multi_column_alias,
        supports_string_literal_concatenation,
        supports_window_function_null_treatment_arg,
        supports_cte_without_as,
        supports_filter_during_aggregation,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_interval_options,
        supports_lambda_functions,
        supports_long_type_as_bigint,
        supports_map_literal_with_angle_brackets,
        supports_nested_comments,
        supports_select_wildcard_except,
        supports_string_literal_backslash_escape,
        supports_struct_literal,
        supports_table_versioning,
        supports_values_as_table_factor,
    );
}
