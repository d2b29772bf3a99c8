//! `CREATE CATALOG`, `SCHEMA`, `TABLE`, `VIEW` and `VOLUME`.

use inlet_error::Error;
use inlet_plan::{
    Column, CreateNamespace, CreateTable, CreateView, Filling, IfExists, ObjectKind, Statement, ViewBody,
};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::object_kind;

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Statement> {
    let replace = cursor.take("OR REPLACE");
    let refresh = cursor.take("OR REFRESH");
    cursor.refuse(&["GLOBAL"])?;
    let mut temporary = cursor.take("TEMPORARY") || cursor.take("TEMP");
    let is_private = cursor.take("PRIVATE");
    if let Some(dataset) = super::flows::dataset(cursor, replace, refresh, temporary || is_private)? {
        return Ok(dataset);
    }
    cursor.take("STREAMING");
    temporary |= cursor.take("LIVE");
    if is_private || (refresh && !temporary) {
        return cursor.expected("STREAMING TABLE or MATERIALIZED VIEW");
    }
    let external = cursor.take("EXTERNAL");
    let Some(kind) = object_kind(cursor, "") else { return cursor.expected("CATALOG, SCHEMA, TABLE, VIEW or VOLUME") };
    let if_exists = if_exists(cursor, replace)?;
    match kind {
        ObjectKind::View if !external => view(cursor, if_exists, temporary),
        _ if temporary => Err(Error::unsupported("TEMPORARY on anything but a view").into()),
        ObjectKind::Table => {
            let mut table = table(cursor, if_exists, None)?;
            if external && table.location.is_none() {
                return cursor.expected("LOCATION for an EXTERNAL table");
            }
            table.query = cursor.take("AS").then(|| cursor.query()).transpose()?;
            Ok(Statement::CreateTable(Box::new(table)))
        }
        ObjectKind::Volume if !replace => {
            let name = cursor.name()?;
            let location = external.then(|| cursor.expect("LOCATION").and_then(|()| cursor.string())).transpose()?;
            let comment = cursor.take("COMMENT").then(|| cursor.string()).transpose()?;
            Ok(Statement::CreateVolume { name, if_not_exists: if_exists == IfExists::Keep, location, comment })
        }
        _ if replace || external => Err(Error::unsupported("OR REPLACE or EXTERNAL on this kind of object").into()),
        _ => {
            let name = cursor.name()?;
            let comment = cursor.take("COMMENT").then(|| cursor.string()).transpose()?;
            cursor.refuse(&["MANAGED LOCATION", "LOCATION", "WITH DBPROPERTIES", "OPTIONS"])?;
            let if_not_exists = if_exists == IfExists::Keep;
            Ok(Statement::CreateNamespace(CreateNamespace { kind, name, if_not_exists, comment }))
        }
    }
}

/// Takes any `IF NOT EXISTS`.
pub(super) fn if_exists(cursor: &mut Cursor, replace: bool) -> Parsed<IfExists> {
    if replace {
        cursor.decline_as(&["IF NOT EXISTS"], "OR REPLACE together with IF NOT EXISTS", "Choose one of them.")?;
        return Ok(IfExists::Replace);
    }
    Ok(if cursor.take("IF NOT EXISTS") { IfExists::Keep } else { IfExists::Fail })
}

pub(super) fn column(cursor: &mut Cursor) -> Parsed<Column> {
    let name = cursor.identifier()?;
    let _ = cursor.parser.consume_token(&Token::Colon);
    let mut column = Column { name, data_type: cursor.data_type()?, nullable: true, filling: None, comment: None };
    loop {
        cursor.refuse(&["PRIMARY KEY", "REFERENCES", "CONSTRAINT", "MASK", "COLLATE"])?;
        if cursor.take("NOT NULL") {
            column.nullable = false;
        } else if !(cursor.once("COMMENT", &mut column.comment, Cursor::string)?
            || cursor.once("DEFAULT", &mut column.filling, |cursor| cursor.expression_text().map(Filling::Default))?
            || cursor.once("GENERATED", &mut column.filling, generated)?)
        {
            return Ok(column);
        }
    }
}

fn generated(cursor: &mut Cursor) -> Parsed<Filling> {
    let allows_explicit = cursor.take("BY DEFAULT");
    if !allows_explicit {
        cursor.expect("ALWAYS")?;
    }
    cursor.expect("AS")?;
    if !allows_explicit && cursor.sees(&Token::LParen) {
        return cursor.bracketed_expression_text().map(Filling::Generated);
    }
    cursor.expect("IDENTITY")?;
    let mut start = None;
    let mut step = None;
    if cursor.parser.consume_token(&Token::LParen) {
        let number = |cursor: &mut Cursor| {
            cursor.expression_text()?.parse::<i64>().or_else(|_| cursor.expected("a whole number"))
        };
        while cursor.once("START WITH", &mut start, number)? || cursor.once("INCREMENT BY", &mut step, number)? {}
        cursor.parser.expect_token(&Token::RParen)?;
    }
    Ok(Filling::Identity { start: start.unwrap_or(1), step: step.unwrap_or(1), allows_explicit })
}

/// Whether a bare name comes next, rather than a name and a type.
fn sees_bare_name(cursor: &Cursor, ahead: usize) -> bool {
    matches!(cursor.parser.peek_nth_token_ref(ahead + 1).token, Token::Comma | Token::RParen)
}

/// Such as `bucket(16, id)` or `days(placed)`.
fn transform(cursor: &mut Cursor) -> Parsed<inlet_plan::PartitionItem> {
    let name = cursor.identifier()?.to_lowercase();
    cursor.parser.expect_token(&Token::LParen)?;
    let mut number = cursor.number("a number").ok();
    if number.is_some() {
        cursor.parser.expect_token(&Token::Comma)?;
    }
    let column = cursor.identifier()?;
    if number.is_none() && cursor.parser.consume_token(&Token::Comma) {
        number = Some(cursor.number("a number")?);
    }
    cursor.parser.expect_token(&Token::RParen)?;
    let name = match name.as_str() {
        "identity" if number.is_none() => return Ok((column, None)),
        "date" => "day",
        "date_hour" => "hour",
        plural @ ("years" | "months" | "days" | "hours") => plural.trim_end_matches('s'),
        other => other,
    };
    Ok((column, Some((name.to_owned(), number))))
}

pub(super) fn check(cursor: &mut Cursor) -> Parsed<(String, String)> {
    let name = cursor.identifier()?;
    cursor.refuse(&["PRIMARY KEY", "FOREIGN KEY", "EXPECT"])?;
    cursor.expect("CHECK")?;
    Ok((name, cursor.bracketed_expression_text()?))
}

/// A table up to its query. It may have `expectations` if there is a place for them.
pub(super) fn table(
    cursor: &mut Cursor,
    if_exists: IfExists,
    mut expectations: Option<&mut Vec<inlet_plan::Expectation>>,
) -> Parsed<CreateTable> {
    let name = cursor.name()?;
    let mut columns = Vec::new();
    let mut checks = Vec::new();
    if cursor.sees(&Token::LParen) {
        cursor.bracketed(|cursor| {
            cursor.refuse(&["PRIMARY KEY", "FOREIGN KEY"])?;
            if cursor.take("CONSTRAINT") {
                match expectations
                    .as_mut()
                    .filter(|_| crate::tokens::is_word(cursor.parser.peek_nth_token_ref(1), "EXPECT"))
                {
                    Some(expectations) => expectations.push(super::flows::expectation(cursor)?),
                    None => checks.push(check(cursor)?),
                }
            } else {
                columns.push(column(cursor)?);
            }
            Ok(())
        })?;
    }
    let mut partition_column = |cursor: &mut Cursor| {
        if sees_bare_name(cursor, 0) {
            return Ok((cursor.identifier()?, None));
        } else if cursor.parser.peek_nth_token_ref(1).token == Token::LParen {
            return transform(cursor);
        }
        let declared = column(cursor)?;
        columns.push(declared.clone());
        Ok((declared.name, None))
    };
    let mut format = None;
    let mut partitioned_by = None;
    let mut location = None;
    let mut comment = None;
    let mut properties = None;
    let mut clustered_by = None;
    let cluster_columns = |cursor: &mut Cursor| {
        if cursor.take("NONE") {
            Ok(Vec::new())
        } else {
            cursor.refuse(&["AUTO"]).and_then(|()| cursor.bracketed(Cursor::identifier))
        }
    };
    while cursor.once("USING", &mut format, Cursor::identifier)?
        || cursor.once("CLUSTER BY", &mut clustered_by, cluster_columns)?
        || cursor.once("PARTITIONED BY", &mut partitioned_by, |cursor| cursor.bracketed(&mut partition_column))?
        || cursor.once("LOCATION", &mut location, Cursor::string)?
        || cursor.once("COMMENT", &mut comment, Cursor::string)?
        || cursor.once("TBLPROPERTIES", &mut properties, Cursor::pairs)?
    {}
    cursor.refuse(&[
        "CLUSTERED BY",
        "OPTIONS",
        "LIKE",
        "CLONE",
        "DEEP CLONE",
        "SHALLOW CLONE",
        "WITH",
        "SCHEDULE",
        "TRIGGER",
    ])?;
    Ok(CreateTable {
        name,
        if_exists,
        columns,
        checks,
        clustered_by: clustered_by.unwrap_or_default(),
        format,
        partitioned_by: partitioned_by.unwrap_or_default(),
        location,
        comment,
        properties: properties.unwrap_or_default(),
        query: None,
        writer_options: Vec::new(),
    })
}

fn view(cursor: &mut Cursor, if_exists: IfExists, temporary: bool) -> Parsed<Statement> {
    let name = if temporary { inlet_plan::Name(vec![cursor.identifier()?]) } else { cursor.name()? };
    let mut names = Vec::new();
    let mut columns = Vec::new();
    if cursor.sees(&Token::LParen) && crate::tokens::is_word(cursor.parser.peek_nth_token_ref(1), "CONSTRAINT") {
        return Err(Error::unsupported("An expectation on a view, rather than on the table that reads it,").into());
    } else if cursor.sees(&Token::LParen) && sees_bare_name(cursor, 1) {
        names = cursor.bracketed(Cursor::identifier)?;
    } else if cursor.sees(&Token::LParen) {
        columns = cursor.bracketed(column)?;
    }
    let comment = cursor.take("COMMENT").then(|| cursor.string()).transpose()?;
    cursor.refuse(&["TBLPROPERTIES", "WITH"])?;
    let body = if temporary && names.is_empty() && cursor.take("USING") {
        let format = cursor.identifier()?;
        cursor.expect("OPTIONS")?;
        ViewBody::Files { columns, format, options: cursor.pairs()? }
    } else if columns.is_empty() {
        cursor.expect("AS")?;
        ViewBody::Query { columns: names, sql: cursor.query_text()? }
    } else {
        return cursor.expected("USING");
    };
    Ok(Statement::CreateView(Box::new(CreateView { name, temporary, comment, if_exists, body })))
}
