//! Infers the columns of JSON records.

use inlet_error::Result;
use inlet_json::{Lexer, Syntax, Token};
use inlet_values::{InferredFields, InferredType};

use super::records::{Record, Records};
use crate::ReadOptions;
use crate::input::Chunk;
use crate::options::Mode;

/// Deeper values are kept as JSON text, since the engine recurses over types.
const MAX_TYPE_DEPTH: usize = 32;

pub(super) fn chunk(chunk: &Chunk, mut records: Records, options: &ReadOptions) -> Result<InferredFields> {
    let mut fields = InferredFields::default();
    let mut first_fault = None;
    // A record that turns out to be broken must leave no trace, so it is first only compared with what is known.
    while let Some(record) = records.next(chunk, &options.json.dialect, |lexer| is_known_record(lexer, &fields))? {
        match record {
            Record::Read(_, true) => {}
            Record::Read(text, false) => {
                let mut lexer = Lexer::new(&chunk.text, text.start + 1, &options.json.dialect);
                members(&mut lexer, &mut fields, 0, options).map_err(inlet_error::Error::internal)?;
            }
            Record::Broken(..) if options.mode == Some(Mode::Permissive) => {
                *fields.entry(options.corrupt_column()) = InferredType::Text
            }
            Record::Broken(text, reason) => first_fault = first_fault.or(Some((text.start, reason))),
        }
    }
    match first_fault.filter(|_| fields.count() == 0 && !options.is_lenient()) {
        Some((at, reason)) => Err(chunk.input.malformed(format!("{}: {reason}", chunk.place(at).position))),
        None => Ok(fields),
    }
}

/// The type of one value of any kind.
pub(in crate::format) fn type_of(text: &str, options: &ReadOptions) -> Syntax<InferredType> {
    let mut lexer = Lexer::new(text.as_bytes(), 0, &options.json.dialect);
    let mut inferred = InferredType::Unknown;
    if lexer.peek().is_some() {
        lexer.token().and_then(|token| value(&mut lexer, token, &mut inferred, 0, options))?;
    }
    Ok(inferred)
}

/// Reads a record, and says whether it is sure to change no type.
fn is_known_record(lexer: &mut Lexer<'_>, fields: &InferredFields) -> Syntax<bool> {
    match lexer.token()? {
        Token::Object => are_known(lexer, fields),
        _ => Err("a record must be an object".into()),
    }
}

fn are_known(lexer: &mut Lexer<'_>, fields: &InferredFields) -> Syntax<bool> {
    let mut all_known = true;
    let mut is_first = true;
    let mut next = 0;
    while let Some((key, _)) = lexer.key(std::mem::take(&mut is_first), &[])? {
        let inferred = fields.known(&key, &mut next);
        all_known &= is_known(lexer, inferred.unwrap_or(&InferredType::Text))? && inferred.is_some();
    }
    Ok(all_known)
}

#[inline(always)]
fn is_known(lexer: &mut Lexer<'_>, inferred: &InferredType) -> Syntax<bool> {
    Ok(match (lexer.token()?, inferred) {
        (Token::Object, InferredType::Struct(fields)) => are_known(lexer, fields)?,
        (Token::Array, InferredType::List(elements)) => are_known_elements(lexer, elements)?,
        (token @ (Token::Object | Token::Array), _) => {
            skip(lexer, token).map(|()| matches!(inferred, InferredType::Text))?
        }
        (Token::Null, _) | (_, InferredType::Text) | (Token::Boolean(_), InferredType::Boolean) => true,
        (Token::Number(text), _) => inferred.holds_number(text),
        _ => false,
    })
}

fn are_known_elements(lexer: &mut Lexer<'_>, inferred: &InferredType) -> Syntax<bool> {
    let mut all_known = true;
    let mut is_first = true;
    while lexer.has_element(std::mem::take(&mut is_first))? {
        all_known &= is_known(lexer, inferred)?;
    }
    Ok(all_known)
}

fn skip(lexer: &mut Lexer<'_>, token: Token<'_>) -> Syntax<()> {
    let mut is_first = true;
    loop {
        let has_more = match token {
            Token::Object => lexer.key(is_first, &[])?.is_some(),
            Token::Array => lexer.has_element(is_first)?,
            _ => false,
        };
        if !has_more {
            return Ok(());
        }
        is_first = false;
        lexer.token().and_then(|token| skip(lexer, token))?;
    }
}

fn members(lexer: &mut Lexer<'_>, fields: &mut InferredFields, depth: usize, options: &ReadOptions) -> Syntax<()> {
    let mut is_first = true;
    while let Some((key, _)) = lexer.key(std::mem::take(&mut is_first), &[])? {
        let token = lexer.token()?;
        if !(options.json.drop_null_fields && matches!(token, Token::Null)) {
            value(lexer, token, fields.entry(&String::from_utf8_lossy(&key)), depth + 1, options)?;
        }
    }
    Ok(())
}

fn value(
    lexer: &mut Lexer<'_>,
    token: Token<'_>,
    inferred: &mut InferredType,
    depth: usize,
    options: &ReadOptions,
) -> Syntax<()> {
    let infers_types = options.infer_types != Some(false);
    if *inferred == InferredType::Unknown && infers_types && depth < MAX_TYPE_DEPTH {
        match token {
            Token::Object => *inferred = InferredType::Struct(InferredFields::default()),
            Token::Array => *inferred = InferredType::List(Box::default()),
            _ => {}
        }
    }
    let is_typed = infers_types && !options.json.primitives_as_strings;
    let found = match (token, &mut *inferred) {
        (Token::Object, InferredType::Struct(fields)) => return members(lexer, fields, depth, options),
        (Token::Array, InferredType::List(elements)) => {
            let mut is_first = true;
            while lexer.has_element(std::mem::take(&mut is_first))? {
                lexer.token().and_then(|token| value(lexer, token, elements, depth + 1, options))?;
            }
            return Ok(());
        }
        (Token::Null, _) => InferredType::Unknown,
        (Token::Boolean(_), _) if is_typed => InferredType::Boolean,
        (Token::Number(text), _) if is_typed && !text.last().is_some_and(u8::is_ascii_digit) => {
            InferredType::of_text(b"NaN", &options.rules)
        }
        (Token::Number(text), _) if is_typed && options.json.prefer_decimals => InferredType::of_number(text).exact(),
        (Token::Number(text), _) if is_typed => InferredType::of_number(text),
        (Token::String(text), _) if options.json.infer_timestamps => match InferredType::of_text(&text, &options.rules)
        {
            InferredType::Date | InferredType::Timestamp => InferredType::Timestamp,
            _ => InferredType::Text,
        },
        (token, _) => skip(lexer, token).map(|()| InferredType::Text)?,
    };
    inferred.merge(found, None).map_err(|error| error.to_string().into())
}
