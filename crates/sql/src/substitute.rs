//! Puts values in the place of `:name` and `?`, and names in the place of `IDENTIFIER(...)`. A string becomes one token,
//! so nothing in it is ever read as SQL.

use inlet_error::{Error, Result};
use inlet_plan::{Expr, Substitution};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::DIALECT;
use crate::parse::cursor::Parsed;
use crate::tokens::{is_word, tokenize, touches};
use crate::translate::Translator;
use crate::{parse_name, to_sql};

/// What parsing needs to know of a session.
pub trait Bindings {
    /// The value of the parameter `:name`, if it has one.
    fn parameter(&self, name: &str) -> Option<String>;

    /// Whether any parameter or widget has a value. Only then is `{{name}}` replaced within a string.
    fn has_parameters(&self) -> bool {
        false
    }

    /// Whether a widget has this name, so that `$name` stands for its value.
    fn is_widget(&self, _name: &str) -> bool {
        false
    }

    /// The constant that a program has given `:name`, if it has. Each `?` is named by its position, from 1.
    fn argument(&self, _name: &str) -> Option<&Expr> {
        None
    }

    /// Whether `${name}` is replaced. Otherwise it is text like any other.
    fn substitutes(&self) -> bool {
        true
    }

    /// The value of `${name}`, if it has one.
    fn substitution(&self, name: &str) -> Result<Option<Substitution>> {
        Ok(self.parameter(name).map(Substitution::text))
    }

    /// The value of the constant string in an `IDENTIFIER` clause.
    fn evaluate(&self, constant: &Expr) -> Result<String>;

    /// How deeply the statement may be nested.
    fn max_depth(&self) -> usize {
        crate::USUAL_DEPTH
    }

    /// Whether the statement is a pipeline's. There `LIVE.` is ignored.
    fn is_in_pipeline(&self) -> bool {
        false
    }
}

/// For text that was stored, in which everything has been substituted already.
pub(crate) struct NoBindings;

impl Bindings for NoBindings {
    fn parameter(&self, _: &str) -> Option<String> {
        None
    }

    fn substitutes(&self) -> bool {
        false
    }

    fn evaluate(&self, _: &Expr) -> Result<String> {
        Err(Error::unsupported("IDENTIFIER in this place"))
    }
}

pub(crate) fn substitute(tokens: Vec<TokenWithSpan>, bindings: &dyn Bindings) -> Parsed<Vec<TokenWithSpan>> {
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut open_brackets = Vec::new();
    let mut marks = 0;
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        match &token.token {
            Token::Colon if let Some(name) = parameter_name(out.last(), &token, tokens.peek()) => {
                let span = tokens.next().map_or(token.span, |name| token.span.union(&name.span));
                out.extend(value_of(&name, bindings)?.into_iter().map(|value| TokenWithSpan::new(value, span)));
            }
            Token::Placeholder(mark) if mark == "?" && bindings.argument(&(marks + 1).to_string()).is_some() => {
                marks += 1;
                let value = value_of(&marks.to_string(), bindings)?;
                out.extend(value.into_iter().map(|value| TokenWithSpan::new(value, token.span)));
            }
            Token::Period if bindings.is_in_pipeline() && ends_in_live(&out) => drop(out.pop()),
            Token::LParen => {
                open_brackets.push(out.len());
                out.push(token);
            }
            Token::RParen if let Some((start, value)) = get_argument(&out, bindings)? => {
                let span = out[start].span.union(&token.span);
                open_brackets.pop();
                out.truncate(start);
                out.push(TokenWithSpan::new(Token::SingleQuotedString(value), span));
            }
            Token::RParen => match open_brackets.pop().filter(|open| *open > 0 && is_identifier_clause(&out[open - 1]))
            {
                Some(open) => {
                    let argument = out.split_off(open + 1);
                    let mut parser = Parser::new(&DIALECT).with_tokens_with_locations(argument);
                    let constant = Translator::new(None).expr(&parser.parse_expr()?)?;
                    parser.expect_token(&Token::EOF)?;
                    let span = out[open - 1].span.union(&token.span);
                    out.truncate(open - 1);
                    let parts = parse_name(&bindings.evaluate(&constant)?)?
                        .0
                        .into_iter()
                        .map(|part| Token::make_word(&part, Some('`')));
                    out.extend(
                        parts.flat_map(|part| [Token::Period, part]).skip(1).map(|part| TokenWithSpan::new(part, span)),
                    );
                }
                None => out.push(token),
            },
            _ => out.push(token),
        }
    }
    Ok(out)
}

fn value_of(parameter: &str, bindings: &dyn Bindings) -> Parsed<Vec<Token>> {
    if let Some(constant) = bindings.argument(parameter) {
        return Ok(tokenize(&to_sql(constant)?)?.into_iter().map(|token| token.token).collect());
    }
    let unbound = || Error::request("UNBOUND_SQL_PARAMETER", format!("The parameter :{parameter} has no value."));
    Ok(vec![Token::SingleQuotedString(bindings.parameter(parameter).ok_or_else(unbound)?)])
}

/// If the tokens end within `getArgument('name' [, 'default'])`: where that starts, and its value.
fn get_argument(tokens: &[TokenWithSpan], bindings: &dyn Bindings) -> Result<Option<(usize, String)>> {
    use Token::{Comma, LParen, SingleQuotedString as Text};
    let is_call =
        |length: &usize| tokens.len().checked_sub(*length).is_some_and(|start| is_word(&tokens[start], "getArgument"));
    let Some(start) = [3, 5].into_iter().find(is_call).map(|length| tokens.len() - length) else { return Ok(None) };
    let (name, default) = match &tokens[start + 1..].iter().map(|token| &token.token).collect::<Vec<_>>()[..] {
        [LParen, Text(name)] => (name, None),
        [LParen, Text(name), Comma, Text(default)] => (name, Some(default)),
        _ => return Ok(None),
    };
    let unbound = || Error::request("UNBOUND_SQL_PARAMETER", format!("There is no widget or parameter `{name}`."));
    Ok(Some((start, bindings.parameter(name).or(default.cloned()).ok_or_else(unbound)?)))
}

fn is_identifier_clause(token: &TokenWithSpan) -> bool {
    is_word(token, "identifier")
}

fn ends_in_live(tokens: &[TokenWithSpan]) -> bool {
    matches!(tokens, [.., before, last] if before.token != Token::Period && is_word(last, "live"))
}

/// A colon that touches a value before it starts a path, as in `raw:name`.
fn parameter_name(
    before: Option<&TokenWithSpan>,
    colon: &TokenWithSpan,
    after: Option<&TokenWithSpan>,
) -> Option<String> {
    let ends_value = |token: &Token| {
        matches!(token, Token::Word(_) | Token::RParen | Token::RBracket | Token::SingleQuotedString(_))
    };
    match &after.filter(|after| touches(colon, after))?.token {
        Token::Word(name) if !before.is_some_and(|before| touches(before, colon) && ends_value(&before.token)) => {
            Some(name.value.clone())
        }
        _ => None,
    }
}
