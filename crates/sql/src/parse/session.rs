//! `SET`, `RESET`, `USE` and session variables.

use inlet_plan::{Declare, Statement, Substitution};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};

/// Nothing, if the statement is of another kind. `SET key = value` never comes here, as its value is not made of
/// tokens.
pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Option<Statement>> {
    Ok(Some(if cursor.take("USE CATALOG") || cursor.take("SET CATALOG") {
        Statement::UseCatalog(cursor.name_or_string()?)
    } else if cursor.take("USE SCHEMA") || cursor.take("USE DATABASE") || cursor.take("USE") {
        Statement::UseSchema(cursor.name_or_string()?)
    } else if cursor.take("SET TIME ZONE") {
        Statement::Set { key: "spark.sql.session.timeZone".to_owned(), value: Substitution::text(cursor.string()?) }
    } else if cursor.take("SET VAR") || cursor.take("SET VARIABLE") {
        let assignment = |cursor: &mut Cursor| {
            let name = variable(cursor)?;
            cursor.parser.expect_token(&Token::Eq)?;
            Ok((name, cursor.expression()?))
        };
        Statement::SetVariables(cursor.separated(assignment)?)
    } else if cursor.take("SET") {
        if cursor.parser.consume_token(&Token::Minus) {
            cursor.expect("v")?;
        }
        Statement::ShowSettings(optional_key(cursor)?)
    } else if cursor.take("RESET") {
        Statement::Reset(optional_key(cursor)?)
    } else if cursor.take("DECLARE") {
        declare(cursor)?
    } else if cursor.take("DROP TEMPORARY") {
        if !cursor.take("VAR") {
            cursor.expect("VARIABLE")?;
        }
        Statement::DropVariable { if_exists: cursor.take("IF EXISTS"), name: variable(cursor)? }
    } else {
        return Ok(None);
    }))
}

fn optional_key(cursor: &mut Cursor) -> Parsed<Option<String>> {
    if cursor.sees(&Token::EOF) { Ok(None) } else { cursor.key().map(Some) }
}

fn variable(cursor: &mut Cursor) -> Parsed<String> {
    let mut name = cursor.name()?.0;
    let own = name.pop().unwrap_or_default();
    let qualifier = name.join(".").to_lowercase();
    if matches!(qualifier.as_str(), "" | "session" | "system.session") {
        Ok(own)
    } else {
        cursor.expected("a variable in `system.session`")
    }
}

fn declare(cursor: &mut Cursor) -> Parsed<Statement> {
    let replace = cursor.take("OR REPLACE");
    let _ = cursor.take("VARIABLE") || cursor.take("VAR");
    let name = variable(cursor)?;
    let takes_default = |cursor: &mut Cursor| cursor.take("DEFAULT") || cursor.parser.consume_token(&Token::Eq);
    let data_type = if takes_default(cursor) { None } else { Some(cursor.data_type()?) };
    let default = (data_type.is_none() || takes_default(cursor)).then(|| cursor.expression()).transpose()?;
    Ok(Statement::Declare(Box::new(Declare { name, replace, data_type, default })))
}
