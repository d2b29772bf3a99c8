//! `CREATE`, `DROP`, `DESCRIBE` and `SHOW` of functions.

use inlet_error::Error;
use inlet_plan::{CreateFunction, FunctionField, FunctionStatement, Name, Returns, ShowFunctions, Statement};
use sqlparser::tokenizer::Token;

use super::create::if_exists;
use super::cursor::{Cursor, Parsed};
use super::refusals::LEAVE_IT_OUT;

const ONLY_SQL: &str = "Write its body in SQL, after RETURN.";

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Option<Statement>> {
    let statement = if let Some(temporary) = opening(cursor, "CREATE") {
        FunctionStatement::Create(Box::new(create(cursor, temporary, false)?))
    } else if let Some(temporary) = opening(cursor, "CREATE OR REPLACE") {
        FunctionStatement::Create(Box::new(create(cursor, temporary, true)?))
    } else if let Some(temporary) = opening(cursor, "DROP") {
        FunctionStatement::Drop { if_exists: cursor.take("IF EXISTS"), name: name(cursor, temporary)?, temporary }
    } else if is_followed(cursor, 2) && (cursor.take("DESCRIBE FUNCTION") || cursor.take("DESC FUNCTION")) {
        let extended = is_followed(cursor, 1) && cursor.take("EXTENDED");
        FunctionStatement::Describe { name: cursor.name_or_string()?, extended }
    } else if cursor.take("SHOW FUNCTIONS") || cursor.take("SHOW ALL FUNCTIONS") {
        FunctionStatement::Show(show(cursor)?)
    } else if cursor.take("SHOW USER FUNCTIONS") {
        FunctionStatement::Show(ShowFunctions { lists_built_in: false, ..show(cursor)? })
    } else if cursor.take("SHOW SYSTEM FUNCTIONS") {
        FunctionStatement::Show(ShowFunctions { lists_user_defined: false, ..show(cursor)? })
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Function(statement)))
}

/// Whether the statement goes on after so many tokens.
fn is_followed(cursor: &Cursor, tokens: usize) -> bool {
    cursor.parser.peek_nth_token_ref(tokens).token != Token::EOF
}

/// Takes `verb [TEMPORARY] FUNCTION`, and says whether it is temporary.
fn opening(cursor: &mut Cursor, verb: &str) -> Option<bool> {
    [("FUNCTION", false), ("TEMPORARY FUNCTION", true), ("TEMP FUNCTION", true)]
        .into_iter()
        .find_map(|(words, temporary)| cursor.take(&format!("{verb} {words}")).then_some(temporary))
}

fn name(cursor: &mut Cursor, temporary: bool) -> Parsed<Name> {
    let name = cursor.name()?;
    if name.0.iter().any(|part| part.contains('.')) {
        return Err(invalid(format!("The name of the function {name} cannot have a dot within backticks.")).into());
    } else if temporary && name.0.len() > 1 {
        return Err(invalid(format!("A temporary function is in no schema, so it cannot be called {name}.")).into());
    }
    Ok(name)
}

fn invalid(message: impl Into<String>) -> Error {
    Error::request("INVALID_SQL_SYNTAX", message)
}

fn show(cursor: &mut Cursor) -> Parsed<ShowFunctions> {
    let within = (cursor.take("IN") || cursor.take("FROM")).then(|| cursor.name()).transpose()?;
    let like = (cursor.take("LIKE") || !cursor.sees(&Token::EOF)).then(|| cursor.key()).transpose()?;
    Ok(ShowFunctions { lists_built_in: true, lists_user_defined: true, within, like })
}

fn create(cursor: &mut Cursor, temporary: bool, replace: bool) -> Parsed<CreateFunction> {
    let if_exists = if_exists(cursor, replace)?;
    let name = name(cursor, temporary)?;
    cursor.decline_as(&["AS"], "A function of a JVM class", ONLY_SQL)?;
    let has_no_parameters = cursor.parser.consume_tokens(&[Token::LParen, Token::RParen]);
    let parameters = if has_no_parameters { Vec::new() } else { cursor.bracketed(|cursor| field(cursor, true))? };
    let mut create = CreateFunction {
        name,
        temporary,
        if_exists,
        parameters,
        returns: returns(cursor)?,
        comment: None,
        is_deterministic: None,
        reads_data: None,
        body: String::new(),
    };
    characteristics(cursor, &mut create)?;
    cursor.decline_as(&["AS"], "A function whose body follows AS", ONLY_SQL)?;
    cursor.expect("RETURN")?;
    create.body = body(cursor, &create.returns)?;
    Ok(create)
}

fn type_text(cursor: &mut Cursor) -> Parsed<String> {
    Ok(cursor.with_text(Cursor::data_type)?.1)
}

fn field(cursor: &mut Cursor, may_have_default: bool) -> Parsed<FunctionField> {
    let name = cursor.identifier()?;
    let mut field = FunctionField { name, data_type: type_text(cursor)?, default: None, comment: None };
    while cursor.once("COMMENT", &mut field.comment, Cursor::string)?
        || (may_have_default && cursor.once("DEFAULT", &mut field.default, Cursor::expression_text)?)
    {}
    let constraints = ["NOT NULL", "GENERATED", "CHECK", "UNIQUE", "PRIMARY KEY"];
    cursor.decline_as(&constraints, "A constraint on a function's parameter or column", LEAVE_IT_OUT)?;
    Ok(field)
}

fn returns(cursor: &mut Cursor) -> Parsed<Returns> {
    if !cursor.take("RETURNS TABLE") {
        return Ok(Returns::Scalar(cursor.take("RETURNS").then(|| type_text(cursor)).transpose()?));
    }
    let columns = cursor.sees(&Token::LParen).then(|| cursor.bracketed(|cursor| field(cursor, false)));
    Ok(Returns::Table(columns.transpose()?.unwrap_or_default()))
}

fn characteristics(cursor: &mut Cursor, create: &mut CreateFunction) -> Parsed<()> {
    let mut language = None;
    while cursor.once("LANGUAGE", &mut language, only_sql)?
        || cursor.once("COMMENT", &mut create.comment, Cursor::string)?
        || cursor.once("DETERMINISTIC", &mut create.is_deterministic, |_| Ok(true))?
        || cursor.once("NOT DETERMINISTIC", &mut create.is_deterministic, |_| Ok(false))?
        || cursor.once("READS SQL DATA", &mut create.reads_data, |_| Ok(true))?
        || cursor.once("CONTAINS SQL", &mut create.reads_data, |_| Ok(false))?
        || cursor.take("SQL SECURITY DEFINER")
        || cursor.take("CALLED ON NULL INPUT")
    {}
    let others = ["SQL SECURITY INVOKER", "RETURNS NULL ON NULL INPUT", "NO SQL", "SPECIFIC", "DEFAULT COLLATION"];
    cursor.decline(&others, LEAVE_IT_OUT)?;
    cursor.decline(&["ENVIRONMENT", "HANDLER", "PARAMETER STYLE"], ONLY_SQL)
}

fn only_sql(cursor: &mut Cursor) -> Parsed<()> {
    if cursor.take("SQL") {
        return Ok(());
    }
    let what = format!("A function in LANGUAGE {}", cursor.parser.peek_token().token.to_string().to_uppercase());
    Err(cursor.refusal(&what, ONLY_SQL))
}

/// The query of a scalar function is put in brackets, which makes it an expression.
fn body(cursor: &mut Cursor, returns: &Returns) -> Parsed<String> {
    match returns {
        Returns::Table(_) if cursor.sees_query() || cursor.sees(&Token::LParen) => cursor.query_text(),
        Returns::Table(_) => Err(invalid("The body of a function that RETURNS TABLE must be a query.").into()),
        Returns::Scalar(_) if cursor.sees_query() => Ok(format!("({})", cursor.query_text()?)),
        Returns::Scalar(_) => cursor.expression_text(),
    }
}
