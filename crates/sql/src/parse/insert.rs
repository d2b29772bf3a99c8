//! `INSERT`.

use inlet_error::Error;
use inlet_plan::{
    Cte, Insert, Matching, Relation, ReplaceMatched, Save, SaveMode, SaveTarget, Statement, WriterOptions,
};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::table::one_path;
use crate::subqueries::opens_query;

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Statement> {
    let merge_schema = cursor.take("WITH SCHEMA EVOLUTION");
    let overwrite = cursor.take("OVERWRITE");
    if !overwrite {
        cursor.expect("INTO")?;
    }
    if overwrite && (cursor.take("DIRECTORY") || cursor.take("LOCAL DIRECTORY")) {
        return directory(cursor);
    }
    cursor.take("TABLE");
    let table = cursor.name()?;
    let alias = cursor.take("AS").then(|| cursor.identifier()).transpose()?;
    let has_options = cursor.parser.peek_nth_token_ref(1).token == Token::LParen && cursor.take("WITH");
    let mut options = if has_options { cursor.pairs()? } else { Vec::new() };
    options.extend(merge_schema.then(|| ("mergeSchema".to_owned(), "true".to_owned())));
    let partition_value = |cursor: &mut Cursor| {
        Ok((cursor.identifier()?, cursor.parser.consume_token(&Token::Eq).then(|| cursor.expression()).transpose()?))
    };
    let partition = if cursor.take("PARTITION") { cursor.bracketed(partition_value)? } else { Vec::new() };
    let is_column_list = cursor.sees(&Token::LParen)
        && matches!(cursor.parser.peek_nth_token_ref(1).token, Token::Word(_))
        && matches!(cursor.parser.peek_nth_token_ref(2).token, Token::Comma | Token::RParen);
    let matching = if is_column_list {
        Matching::List(cursor.bracketed(Cursor::identifier)?)
    } else if cursor.take("BY NAME") {
        Matching::Name
    } else {
        Matching::Position
    };
    cursor.decline(&["IF NOT EXISTS"], "Filter the query with NOT EXISTS.")?;
    let replace_where = cursor.take("REPLACE WHERE").then(|| text_before_query(cursor)).transpose()?;
    let replace_matched = if replace_where.is_none() { replace_matched(cursor, alias)? } else { None };
    if (replace_where.is_some() || replace_matched.is_some()) && (overwrite || !partition.is_empty()) {
        return Err(Error::unsupported("REPLACE together with OVERWRITE or PARTITION").into());
    }
    let has_alias = matches!(replace_matched, Some(ReplaceMatched::On { .. })) && cursor.sees(&Token::LParen);
    let query = if has_alias { cursor.source()? } else { cursor.query()? };
    Ok(Statement::Insert(Box::new(Insert {
        table,
        overwrite,
        options,
        partition,
        matching,
        replace_matched,
        replace_where,
        query,
    })))
}

/// The statement, with the CTEs that came before it in its query's sight.
pub(super) fn with_ctes(mut statement: Statement, ctes: Vec<Cte>) -> Statement {
    let rows = match &mut statement {
        Statement::Insert(insert) => &mut insert.query,
        Statement::Save(save) => &mut save.rows,
        _ => return statement,
    };
    *rows = std::mem::replace(rows, Relation::OneRow).with(ctes);
    statement
}

fn replace_matched(cursor: &mut Cursor, alias: Option<String>) -> Parsed<Option<ReplaceMatched>> {
    Ok(if cursor.take("REPLACE USING") {
        Some(ReplaceMatched::Using(cursor.bracketed(Cursor::identifier)?))
    } else if cursor.take("REPLACE ON") {
        Some(ReplaceMatched::On { alias, condition: text_before_query(cursor)? })
    } else {
        None
    })
}

/// The SQL of a condition that a query follows. Read as an expression, its last name and a query in brackets would be a
/// call.
fn text_before_query(cursor: &mut Cursor) -> Parsed<String> {
    let start = cursor.parser.index();
    let mut end = None;
    let mut depth = 0_usize;
    while !cursor.sees(&Token::EOF) {
        if depth == 0 && cursor.sees(&Token::LParen) && opens_query(&cursor.parser, cursor.parser.index()) {
            end = Some(cursor.parser.index());
        } else if depth == 0 && ["UNION", "EXCEPT", "INTERSECT"].iter().any(|word| cursor.sees_words(word)) {
            break;
        } else if depth == 0 && ["SELECT", "WITH", "VALUES", "TABLE"].iter().any(|word| cursor.sees_words(word)) {
            end = Some(cursor.parser.index());
            break;
        }
        depth = (depth + usize::from(cursor.sees(&Token::LParen))).saturating_sub(cursor.sees(&Token::RParen).into());
        cursor.parser.advance_token();
    }
    cursor.seek(start);
    let Some(end) = end.filter(|end| *end > start) else { return cursor.expression_text() };
    let skip = |cursor: &mut Cursor| {
        cursor.seek(end);
        Ok(())
    };
    Ok(cursor.with_text(skip)?.1)
}

/// What follows `INSERT OVERWRITE DIRECTORY`.
fn directory(cursor: &mut Cursor) -> Parsed<Statement> {
    let path = cursor.string().ok();
    let format = if cursor.take("STORED AS PARQUET") {
        "parquet".to_owned()
    } else if cursor.take("USING") {
        cursor.decline_as(
            &["DELTA", "ICEBERG"],
            "A directory in a table's format",
            "Use CREATE OR REPLACE TABLE ... AS SELECT.",
        )?;
        cursor.key()?
    } else {
        return Err(cursor.refusal("A directory in one of Hive's formats", "Say USING CSV, JSON, PARQUET or TEXT."));
    };
    let mut options = cursor.take("OPTIONS").then(|| cursor.pairs()).transpose()?.unwrap_or_default();
    let Some(path) = one_path(cursor, path, &mut options)? else { return cursor.expected("OPTIONS with a `path`") };
    let writer = WriterOptions { format: Some(format), options, ..WriterOptions::default() };
    let rows = cursor.query()?;
    Ok(Statement::Save(Box::new(Save { rows, target: SaveTarget::Path(path), mode: SaveMode::Overwrite, writer })))
}
