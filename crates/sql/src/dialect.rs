use std::any::TypeId;

use sqlparser::ast::SelectItemQualifiedWildcardKind::ObjectName;
use sqlparser::ast::{
    BinaryOperator, CastKind, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList, FunctionArguments,
    Interval, SelectItem, TrimWhereField, TypedString, UnaryOperator, Value,
};
use sqlparser::dialect::{DatabricksDialect, Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::subqueries::{self, opens_query, skip_query};
use crate::tokens::{is_word, touches};

/// `sqlparser`'s Databricks dialect, with the parts of Spark's grammar that it lacks.
#[derive(Debug)]
pub(crate) struct InletDialect {
    /// Whether it leaves [subqueries](crate::subqueries) to the cursor.
    pub skips_queries: bool,
}

pub(crate) const DIALECT: InletDialect = InletDialect { skips_queries: true };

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

/// Whether these words come next.
fn sees_words(parser: &Parser, words: &[&str]) -> bool {
    words.iter().enumerate().all(|(at, word)| is_word(parser.peek_nth_token_ref(at), word))
}

/// Whether a query in brackets comes after these words, which are then consumed.
fn takes_before_query(parser: &mut Parser, words: &[&str]) -> bool {
    let is_next = sees_words(parser, words) && opens_query(parser, parser.index() + words.len());
    words.iter().filter(|_| is_next).for_each(|_| parser.advance_token());
    is_next
}

/// Consumes the start of a `trim` that has `FROM` but no characters before it, and gives the side that it trims.
fn take_trim_from(parser: &mut Parser) -> Option<TrimWhereField> {
    use TrimWhereField::{Both, Leading, Trailing};
    if !sees_words(parser, &["TRIM"]) || parser.peek_nth_token_ref(1).token != Token::LParen {
        return None;
    }
    let side =
        [Both, Leading, Trailing].into_iter().find(|side| is_word(parser.peek_nth_token_ref(2), &side.to_string()));
    let from = 2 + usize::from(side.is_some());
    is_word(parser.peek_nth_token_ref(from), "FROM").then(|| {
        (0..=from).for_each(|_| parser.advance_token());
        side.unwrap_or(Both)
    })
}

fn trim_from(parser: &mut Parser, side: TrimWhereField) -> Result<Expr, ParserError> {
    let expr = Box::new(parser.parse_expr()?);
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::Trim { expr, trim_where: Some(side), trim_what: None, trim_characters: None })
}

fn sees_local_timestamp(parser: &Parser) -> bool {
    sees_words(parser, &["TIMESTAMP_LTZ"]) && matches!(parser.peek_nth_token_ref(1).token, Token::SingleQuotedString(_))
}

fn typed_string(parser: &mut Parser) -> Result<Expr, ParserError> {
    let data_type = parser.parse_data_type()?;
    Ok(Expr::TypedString(TypedString { data_type, value: parser.parse_value()?, uses_odbc_syntax: false }))
}

/// The operator that comes next, and its operand.
fn unary(parser: &mut Parser, op: UnaryOperator, precedence: u8) -> Result<Expr, ParserError> {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: Box::new(parser.parse_subexpr(precedence)?) })
}

/// Consumes an operator that the parser lacks.
fn take_binary_operator(parser: &mut Parser) -> Option<BinaryOperator> {
    let [first, second] = parser.peek_tokens_ref();
    if touches(first, second) && parser.consume_tokens(&[Token::ShiftRight, Token::Gt]) {
        return Some(BinaryOperator::Custom(">>>".to_owned()));
    }
    for (mark, operator) in [(Token::Gt, BinaryOperator::LtEq), (Token::Lt, BinaryOperator::GtEq)] {
        if parser.consume_tokens(&[Token::ExclamationMark, mark]) {
            return Some(operator);
        }
    }
    parser.parse_keyword(Keyword::DIV).then_some(BinaryOperator::MyIntegerDivide)
}

fn list_starts_with_bracket(parser: &Parser, at: usize) -> bool {
    [at, at + 1].iter().all(|at| parser.peek_nth_token_ref(*at).token == Token::LParen)
}

/// What follows the opening bracket.
fn in_list(parser: &mut Parser, value: &Expr, negated: bool) -> Result<Expr, ParserError> {
    let list = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::InList { expr: Box::new(value.clone()), list, negated })
}

/// Whether the next word, which the parser reserves, cannot start its usual expression. It then names a column.
fn sees_keyword_as_column(parser: &Parser) -> bool {
    let token = |at| &parser.peek_nth_token_ref(at).token;
    if sees_words(parser, &["INTERVAL"]) {
        let amount = 1 + usize::from(matches!(token(1), Token::Minus | Token::Plus));
        let has_unit = INTERVAL_UNITS.iter().any(|unit| {
            is_word(parser.peek_nth_token_ref(amount + 1), unit)
                || is_word(parser.peek_nth_token_ref(amount + 1), &format!("{unit}s"))
        });
        return !(has_unit || matches!(token(1), Token::SingleQuotedString(_) | Token::Number(..) | Token::LParen));
    }
    sees_words(parser, &["TRIM"]) && *token(1) != Token::LParen
        || sees_words(parser, &["STRUCT"]) && !matches!(token(1), Token::LParen | Token::Lt)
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
            (Token::ExclamationMark, Token::Lt | Token::Gt) => self.prec_value(Precedence::Eq),
            // These are operators only in other dialects, so here they are aliases.
            _ if ["MATCH", "MEMBER", "NOTNULL", "OPERATOR", "OVERLAPS", "SIMILAR", "XOR"]
                .iter()
                .any(|word| sees_words(parser, &[word])) =>
            {
                self.prec_unknown()
            }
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
        for (words, negated) in [(&["IN"][..], false), (&["NOT", "IN"], true)] {
            if self.skips_queries && takes_before_query(parser, words) {
                let within = |query| Expr::InList { expr: Box::new(left.clone()), list: vec![query], negated };
                return Some(skip_query(parser, subqueries::SCALAR).map(within));
            } else if self.skips_queries && sees_words(parser, words) && list_starts_with_bracket(parser, words.len()) {
                // The parser would take a first item that is a subquery for the whole of the brackets.
                (0..=words.len()).for_each(|_| parser.advance_token());
                return Some(in_list(parser, left, negated));
            }
        }
        let op = take_binary_operator(parser)?;
        let operation = |right| Expr::BinaryOp { left: Box::new(left.clone()), op, right: Box::new(right) };
        Some(parser.parse_subexpr(precedence).map(operation))
    }

    /// Reads `struct(*)` as a call, and `INTERVAL 1 DAY 2 HOURS` as `INTERVAL '1 DAY 2 HOURS'`.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        if !crate::depth::take_step() {
            return Some(Err(ParserError::RecursionLimitExceeded));
        } else if sees_keyword_as_column(parser) {
            return Some(parser.parse_identifier().map(Expr::Identifier));
        } else if sees_struct_with_star(parser) {
            return Some(struct_as_call(parser));
        } else if self.skips_queries && takes_before_query(parser, &[]) {
            return Some(skip_query(parser, subqueries::SCALAR));
        } else if self.skips_queries && takes_before_query(parser, &["EXISTS"]) {
            return Some(skip_query(parser, subqueries::EXISTS));
        } else if sees_words(parser, &["NOT", "EXISTS"])
            && (self.skips_queries || !opens_query(parser, parser.index() + 2))
        {
            // The parser would read a query here, even for the function `exists`.
            return Some(unary(parser, UnaryOperator::Not, self.prec_value(Precedence::UnaryNot)));
        } else if parser.peek_token_ref().token == Token::Tilde {
            // The parser would take `~a * b` for `~(a * b)`.
            return Some(unary(parser, UnaryOperator::BitwiseNot, self.prec_value(Precedence::MulDivModOp)));
        } else if let Some(side) = take_trim_from(parser) {
            return Some(trim_from(parser, side));
        } else if sees_local_timestamp(parser) {
            return Some(typed_string(parser));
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
        supports_pipe_operator,
        supports_select_wildcard_except,
        supports_string_literal_backslash_escape,
        supports_struct_literal,
        supports_table_versioning,
        supports_values_as_table_factor,
    );
}
