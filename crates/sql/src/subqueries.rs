//! Queries within expressions.
//!
//! `sqlparser` reads expressions, and `parse` reads queries. So the dialect steps over a query in brackets and leaves a
//! marker, which has the place of the opening bracket. The cursor then goes back and parses the query.

use sqlparser::ast::{Expr, Value};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::tokens::is_word;

/// The markers. Each is also what Spark calls such a column.
pub(crate) const SCALAR: &str = "scalarsubquery()";
pub(crate) const EXISTS: &str = "exists()";

/// Whether the token at `at` is a bracket that holds a query and nothing else.
pub(crate) fn opens_query(parser: &Parser, at: usize) -> bool {
    let brackets = (at..).take_while(|next| parser.token_at(*next).token == Token::LParen).count();
    if brackets == 0 || !starts_query(parser, at + brackets) {
        return false;
    }
    // `((SELECT 1) UNION ...)` holds a query, and `((SELECT 1) + 1)` does not.
    let mut depth = brackets;
    let mut least_depth = brackets;
    for next in at + brackets.. {
        match parser.token_at(next).token {
            _ if least_depth == 1 => break,
            Token::EOF => break,
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
        if depth < least_depth && !continues_query(parser, next + 1) {
            return false;
        }
        least_depth = least_depth.min(depth);
    }
    true
}

/// `VALUES`, `TABLE` and `FROM` may also be the names of columns.
fn starts_query(parser: &Parser, at: usize) -> bool {
    const OPERATORS: [&str; 12] =
        ["AND", "AS", "BETWEEN", "DIV", "ILIKE", "IN", "IS", "LIKE", "NOT", "OR", "REGEXP", "RLIKE"];
    let [first, second] = [at, at + 1].map(|index| parser.token_at(index));
    let has_operand = match second.token {
        Token::Word(_) => !OPERATORS.iter().any(|operator| is_word(second, operator)),
        Token::LParen => !is_word(first, "TABLE"),
        Token::Number(..) | Token::SingleQuotedString(_) => true,
        _ => false,
    };
    let follows_trim = at.checked_sub(2).is_some_and(|before| is_word(parser.token_at(before), "TRIM"));
    let is_among = |words: &[&str]| words.iter().any(|word| is_word(first, word));
    is_among(&["SELECT", "WITH"]) || has_operand && !follows_trim && is_among(&["VALUES", "TABLE", "FROM"])
}

/// Whether what follows a query in brackets makes a larger query of it, or ends one.
fn continues_query(parser: &Parser, at: usize) -> bool {
    let token = parser.token_at(at);
    matches!(token.token, Token::RParen | Token::VerticalBarRightAngleBracket)
        || ["UNION", "EXCEPT", "INTERSECT", "MINUS", "ORDER", "LIMIT", "OFFSET"].iter().any(|word| is_word(token, word))
}

/// Steps over the brackets that come next, and gives a marker for them.
pub(crate) fn skip_query(parser: &mut Parser, marker: &str) -> Result<Expr, ParserError> {
    let opening = parser.expect_token(&Token::LParen)?;
    let mut depth = 1;
    while depth > 0 {
        match parser.peek_token_ref().token {
            Token::EOF => return parser.expected(")", parser.peek_token()),
            Token::LParen => depth += 1,
            Token::RParen => depth -= 1,
            _ => {}
        }
        parser.advance_token();
    }
    Ok(Expr::Value(Value::Placeholder(marker.to_owned()).with_span(opening.span)))
}
