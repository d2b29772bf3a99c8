//! `STREAM name` and `STREAM(name)`, which become the same tokens: a mark, as the first part of the name. So they are
//! stored as the same text too.

use sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::tokens::is_word;

/// The quote of that part, which no name of a user's can have.
pub(crate) const STREAM_QUOTE: char = '[';

pub(crate) fn is_stream_mark(token: &TokenWithSpan) -> bool {
    matches!(&token.token, Token::Word(word) if word.quote_style == Some(STREAM_QUOTE))
}

pub(crate) fn mark_streams(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    // For each open bracket, whether it is that of `STREAM(...)`, and so is left out.
    let mut out: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let mut brackets = Vec::new();
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let starts_source = |next: &TokenWithSpan| match &next.token {
            Token::Word(word) => word.keyword != Keyword::AS && !RESERVED_FOR_TABLE_ALIAS.contains(&word.keyword),
            other => *other == Token::LParen,
        };
        let is_source = out.last().is_some_and(|before| is_word(before, "FROM") || is_word(before, "JOIN"));
        if is_source && is_word(&token, "STREAM") && tokens.peek().is_some_and(starts_source) {
            brackets.extend(tokens.next_if(|next| next.token == Token::LParen).map(|_| true));
            out.extend(
                [Token::make_word("STREAM", Some(STREAM_QUOTE)), Token::Period]
                    .map(|part| TokenWithSpan::new(part, token.span)),
            );
            continue;
        }
        brackets.extend((token.token == Token::LParen).then_some(false));
        if token.token != Token::RParen || brackets.pop() != Some(true) {
            out.push(token);
        }
    }
    out
}
