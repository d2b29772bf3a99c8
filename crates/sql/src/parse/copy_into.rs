//! `COPY INTO`.

use inlet_error::Error;
use inlet_plan::{Access, CopyInto, Matching, Pairs, Statement, Validate};
use inlet_secret::Secret;
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};

const MAX_FILES: usize = 1000;

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Statement> {
    let table = cursor.name()?;
    let table_access = access(cursor)?;
    let matching = if cursor.take("BY POSITION") {
        Matching::Position
    } else if cursor.sees(&Token::LParen) {
        Matching::List(cursor.bracketed(Cursor::identifier)?)
    } else {
        Matching::Name
    };
    cursor.expect("FROM")?;
    let mut select = None;
    if cursor.parser.consume_token(&Token::LParen) {
        cursor.expect("SELECT")?;
        cursor.decline(&["DISTINCT"], "Load the rows, and drop the duplicates afterwards.")?;
        select = Some(cursor.separated(Cursor::select_item)?);
        cursor.expect("FROM")?;
    }
    let source = cursor.string()?;
    let source_access = access(cursor)?;
    let mut alias = None;
    let mut condition = None;
    if select.is_some() {
        cursor.take("AS");
        alias = cursor.table_alias_name()?;
        condition = cursor.take("WHERE").then(|| cursor.normalized_predicate()).transpose()?;
        if ["GROUP BY", "JOIN", "ORDER BY", "LIMIT"].iter().any(|clause| cursor.take(clause)) {
            return Err(syntax("The SELECT of a COPY INTO takes no JOIN, GROUP BY, ORDER BY or LIMIT.").into());
        }
        cursor.parser.expect_token(&Token::RParen)?;
    }

    let mut format = None;
    let mut validate = None;
    let mut files = None;
    let mut pattern = None;
    let mut format_options = None;
    let mut copy_options = None;
    while cursor.once("FILEFORMAT", &mut format, |cursor| assigned(cursor, Cursor::key))?
        || cursor.once("VALIDATE", &mut validate, validation)?
        || cursor.once("FILES", &mut files, |cursor| assigned(cursor, |cursor| cursor.bracketed(Cursor::string)))?
        || cursor.once("PATTERN", &mut pattern, |cursor| assigned(cursor, Cursor::string))?
        || cursor.once("FORMAT_OPTIONS", &mut format_options, |cursor| assigned(cursor, Cursor::pairs))?
        || cursor.once("COPY_OPTIONS", &mut copy_options, |cursor| assigned(cursor, Cursor::pairs))?
    {}
    let Some(format) = format else { return cursor.expected("FILEFORMAT") };
    if files.is_some() && pattern.is_some() {
        return Err(syntax("FILES and PATTERN cannot be used together.").into());
    }
    if files.as_ref().is_some_and(|files| files.len() > MAX_FILES) {
        return Err(syntax(format!("FILES is past its limit of {MAX_FILES} names. Use PATTERN instead.")).into());
    }
    Ok(Statement::CopyInto(Box::new(CopyInto {
        table,
        table_access,
        matching,
        select,
        condition,
        alias,
        source,
        source_access,
        format,
        validate,
        files,
        pattern,
        format_options: format_options.unwrap_or_default(),
        copy_options: copy_options.unwrap_or_default(),
    })))
}

fn syntax(message: impl Into<String>) -> Error {
    Error::request("COPY_INTO_SYNTAX_ERROR", message)
}

fn assigned<T>(cursor: &mut Cursor, value: impl FnOnce(&mut Cursor) -> Parsed<T>) -> Parsed<T> {
    let _ = cursor.parser.consume_token(&Token::Eq);
    value(cursor)
}

fn validation(cursor: &mut Cursor) -> Parsed<Validate> {
    let negative = cursor.parser.consume_token(&Token::Minus);
    if !negative && (cursor.take("ALL") || !matches!(cursor.parser.peek_token_ref().token, Token::Number(..))) {
        return Ok(Validate::All);
    }
    let rows = cursor.parser.next_token().to_string().parse().ok().filter(|&rows| rows > 0 && !negative);
    cursor.expect("ROWS")?;
    let class = "COPY_INTO_SYNTAX_ERROR.VALIDATE_INVALID_ROWS";
    Ok(Validate::Rows(rows.ok_or_else(|| Error::request(class, "VALIDATE needs a positive number of rows."))?))
}

fn access(cursor: &mut Cursor) -> Parsed<Access> {
    if !cursor.take("WITH") {
        return Ok(Access::default());
    }
    cursor.parser.expect_token(&Token::LParen)?;
    let inline = |cursor: &mut Cursor| match cursor.sees(&Token::LParen) {
        true => cursor.pairs(),
        false => Err(Error::unsupported("A CREDENTIAL given by name, rather than as (key = 'value', ...),").into()),
    };
    let mut credential = None;
    let mut encryption = None;
    while cursor.once("CREDENTIAL", &mut credential, inline)?
        || cursor.once("ENCRYPTION", &mut encryption, Cursor::pairs)?
    {}
    cursor.parser.expect_token(&Token::RParen)?;
    let secrets =
        |pairs: Option<Pairs>| pairs.into_iter().flatten().map(|(key, value)| (key, Secret::new(value))).collect();
    Ok(Access { credential: secrets(credential), encryption: secrets(encryption) })
}
