//! `CREATE VIEW`.

use inlet_plan::{CreateView, GLOBAL_TEMP, IfExists, Name, Pairs, Statement, ViewBody, ViewSchema};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::flows;
use super::table::{column, default_collation};
use crate::tokens::is_word;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lifetime {
    Stored,
    Session,
    Global,
}

pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists, lifetime: Lifetime) -> Parsed<Statement> {
    let name = match lifetime {
        Lifetime::Stored => cursor.name()?,
        Lifetime::Session => Name(vec![cursor.identifier()?]),
        Lifetime::Global => Name(vec![GLOBAL_TEMP.to_owned(), cursor.identifier()?]),
    };
    let temporary = lifetime != Lifetime::Stored;
    let has_expectations = cursor.sees(&Token::LParen) && is_word(cursor.token(1), "CONSTRAINT");
    if has_expectations && !temporary {
        return Err(cursor.refusal("An expectation on a stored view", "Put it on a TEMPORARY view or a table."));
    }
    let expectation = |cursor: &mut Cursor| cursor.expect("CONSTRAINT").and_then(|()| flows::expectation(cursor));
    let expectations = has_expectations.then(|| cursor.bracketed(expectation)).transpose()?.unwrap_or_default();
    let has_list = cursor.sees(&Token::LParen);
    let has_no_types =
        matches!(cursor.token(2).token, Token::Comma | Token::RParen) || is_word(cursor.token(2), "COMMENT");
    let mut column_comments = Vec::new();
    let names = (has_list && has_no_types).then(|| cursor.bracketed(|cursor| commented(cursor, &mut column_comments)));
    let names = names.transpose()?.unwrap_or_default();
    let columns = (has_list && !has_no_types).then(|| cursor.bracketed(column)).transpose()?.unwrap_or_default();

    let mut comment = None;
    let mut properties = None;
    let mut schema = None;
    while cursor.once("COMMENT", &mut comment, Cursor::string)?
        || cursor.once("TBLPROPERTIES", &mut properties, Cursor::pairs)?
        || cursor.once("WITH SCHEMA", &mut schema, view_schema)?
        || default_collation(cursor)?
    {}
    cursor.decline(&["WITH METRICS", "LANGUAGE YAML"], "Write the view as a query.")?;

    let body = if temporary && names.is_empty() && cursor.take("USING") {
        let format = cursor.key()?;
        cursor.expect("OPTIONS")?;
        ViewBody::Files { columns, format, options: cursor.pairs()? }
    } else if columns.is_empty() {
        cursor.expect("AS")?;
        ViewBody::Query { columns: names, sql: cursor.query_text()? }
    } else {
        return cursor.expected("USING");
    };
    Ok(Statement::CreateView(Box::new(CreateView {
        comment,
        column_comments,
        expectations,
        properties: properties.unwrap_or_default(),
        schema: schema.unwrap_or_default(),
        ..CreateView::new(name, temporary, if_exists, body)
    })))
}

/// A column's name. Any comment is added to `comments`.
fn commented(cursor: &mut Cursor, comments: &mut Pairs) -> Parsed<String> {
    let name = cursor.identifier()?;
    if cursor.take("COMMENT") {
        comments.push((name.clone(), cursor.string()?));
    }
    Ok(name)
}

fn view_schema(cursor: &mut Cursor) -> Parsed<ViewSchema> {
    use ViewSchema::{Names, NamesAndTypes, Nothing};
    let modes = [
        ("EVOLUTION", Nothing),
        ("TYPE EVOLUTION", Names),
        ("COMPENSATION", NamesAndTypes),
        ("BINDING", NamesAndTypes),
    ];
    cursor.one_of(&modes).map_or_else(|| cursor.expected("BINDING, COMPENSATION, TYPE EVOLUTION or EVOLUTION"), Ok)
}
