//! Streaming tables, materialized views, flows, sinks and `REFRESH`.

use inlet_error::Error;
use inlet_plan::{Cdc, ColumnChoice, CreateDataset, Expectation, Flow, IfExists, Name, OnViolation, Statement};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Option<Statement>> {
    Ok(Some(if cursor.take("REFRESH") {
        let _ = cursor.take("MATERIALIZED VIEW") || cursor.take("STREAMING TABLE") || cursor.take("TABLE");
        let name = cursor.name()?;
        let is_full = cursor.take("FULL");
        cursor.decline(&["ASYNC"], "Leave it out, and the statement waits for the refresh.")?;
        cursor.take("SYNC");
        Statement::Refresh { name, is_full }
    } else if cursor.take("CREATE SINK") {
        let name = cursor.identifier()?;
        let format = cursor.expect("USING").and_then(|()| cursor.identifier())?;
        Statement::CreateSink { name, format, options: cursor.expect("OPTIONS").and_then(|()| cursor.pairs())? }
    } else if cursor.take("CREATE FLOW") {
        let name = cursor.name()?;
        cursor.take("COMMENT").then(|| cursor.string()).transpose()?;
        cursor.expect("AS")?;
        named_flow(cursor, Some(name))?
    } else if cursor.sees_words("AUTO CDC") || cursor.sees_words("APPLY CHANGES") {
        named_flow(cursor, None)?
    } else {
        return Ok(None);
    }))
}

/// What follows `CREATE` and its modifiers, if it is a dataset.
pub(super) fn dataset(
    cursor: &mut Cursor,
    replace: bool,
    refresh: bool,
    is_private: bool,
) -> Parsed<Option<Statement>> {
    let is_streaming = cursor.take("STREAMING TABLE") || cursor.take("STREAMING LIVE TABLE");
    if !(is_streaming || cursor.take("MATERIALIZED VIEW") || cursor.take("LIVE TABLE")) {
        return Ok(None);
    }
    let if_exists = match (replace || refresh, cursor.take("IF NOT EXISTS")) {
        _ if replace && is_streaming => {
            return Err(Error::unsupported(
                "OR REPLACE on a streaming table, rather than OR REFRESH or REFRESH ... FULL,",
            )
            .into());
        }
        (false, false) => IfExists::Fail,
        (false, true) => IfExists::Keep,
        (true, false) => IfExists::Replace,
        (true, true) => return Err(Error::unsupported("OR REFRESH together with IF NOT EXISTS").into()),
    };
    let mut expectations = Vec::new();
    let table = super::table::definition(cursor, if_exists, Some(&mut expectations))?;
    let flow = if is_streaming && cursor.take("FLOW") {
        Some(flow(cursor, |_| Ok(()))?.1)
    } else if is_streaming && cursor.sees(&Token::EOF) {
        None
    } else {
        cursor.expect("AS")?;
        Some(append_flow(cursor.query_text()?, false)?)
    };
    Ok(Some(Statement::CreateDataset(Box::new(CreateDataset {
        is_streaming,
        is_private,
        table,
        expectations,
        flow,
        sql: cursor.whole_text(),
    }))))
}

pub(super) fn expectation(cursor: &mut Cursor) -> Parsed<Expectation> {
    let name = cursor.identifier()?;
    let condition = cursor.expect("EXPECT").and_then(|()| cursor.bracketed_expression_text())?;
    let on_violation = match cursor.take("ON VIOLATION") {
        false => OnViolation::Keep,
        true if cursor.take("DROP ROW") => OnViolation::Drop,
        true => cursor.expect("FAIL UPDATE").map(|()| OnViolation::Fail)?,
    };
    Ok(Expectation { name, condition, on_violation })
}

/// One without a name has that of its target.
fn named_flow(cursor: &mut Cursor, name: Option<Name>) -> Parsed<Statement> {
    let (target, flow) = flow(cursor, |cursor| cursor.expect("INTO").and_then(|()| cursor.name()))?;
    let name = name.as_ref().unwrap_or(&target).0.last().cloned().unwrap_or_default();
    Ok(Statement::CreateFlow { name, target, flow: Box::new(flow) })
}

fn flow<T>(cursor: &mut Cursor, target: impl FnOnce(&mut Cursor) -> Parsed<T>) -> Parsed<(T, Flow)> {
    let is_cdc = cursor.take("AUTO CDC") || cursor.take("APPLY CHANGES");
    if !is_cdc {
        cursor.expect("INSERT")?;
    }
    let is_once = cursor.take("ONCE");
    let target = target(cursor)?;
    if !is_cdc {
        cursor.take("BY NAME");
        return Ok((target, append_flow(cursor.query_text()?, is_once)?));
    }
    // The parser would take KEYS for the source's alias.
    let source = |cursor: &mut Cursor| {
        cursor.expect("FROM")?;
        while !(cursor.sees(&Token::EOF)
            || (cursor.sees_words("KEYS") && cursor.parser.peek_nth_token_ref(1).token == Token::LParen))
        {
            cursor.parser.advance_token();
        }

        Ok(())
    };
    let sql = format!("SELECT * {}", cursor.with_text(source)?.1);
    Ok((target, Flow { changes: Some(cdc(cursor)?), ..append_flow(sql, is_once)? }))
}

fn append_flow(sql: String, is_once: bool) -> Parsed<Flow> {
    Ok(Flow { is_once, query: super::parse_query(&sql)?, sql, changes: None })
}

fn cdc(cursor: &mut Cursor) -> Parsed<Cdc> {
    let keys = cursor.expect("KEYS").and_then(|()| cursor.bracketed(Cursor::identifier))?;
    let mut nulls = None;
    let mut delete_when = None;
    let mut truncate_when = None;
    let mut sequence = None;
    let mut columns = None;
    let mut kind = None;
    let mut tracked = None;
    while cursor.once("IGNORE NULL UPDATES", &mut nulls, |_| Ok(()))?
        || cursor.once("APPLY AS DELETE WHEN", &mut delete_when, Cursor::expression_text)?
        || cursor.once("APPLY AS TRUNCATE WHEN", &mut truncate_when, Cursor::expression_text)?
        || cursor.once("SEQUENCE BY", &mut sequence, Cursor::expression_text)?
        || cursor.once("COLUMNS", &mut columns, choice)?
        || cursor.once("STORED AS SCD TYPE", &mut kind, |cursor| cursor.number::<u8>("1 or 2"))?
        || cursor.once("TRACK HISTORY ON", &mut tracked, choice)?
    {}
    let Some(sequence) = sequence else { return cursor.expected("SEQUENCE BY") };
    let all = || ColumnChoice { is_except: true, names: Vec::new() };
    let history = match (kind.unwrap_or(1), tracked) {
        (1, None) => None,
        (2, tracked) if truncate_when.is_none() => Some(tracked.unwrap_or_else(all)),
        _ => {
            return Err(Error::unsupported(
                "AUTO CDC other than SCD TYPE 1, which may truncate, or SCD TYPE 2, which may track history,",
            )
            .into());
        }
    };
    Ok(Cdc {
        keys,
        ignores_nulls: nulls.is_some(),
        delete_when,
        truncate_when,
        sequence,
        columns: columns.unwrap_or_else(all),
        history,
    })
}

fn choice(cursor: &mut Cursor) -> Parsed<ColumnChoice> {
    let is_except = cursor.parser.consume_token(&Token::Mul);
    Ok(ColumnChoice {
        is_except,
        names: if !is_except || cursor.take("EXCEPT") { cursor.list(Cursor::identifier)? } else { Vec::new() },
    })
}
