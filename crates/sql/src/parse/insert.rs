//! `INSERT`.

use inlet_error::Error;
use inlet_plan::{Insert, Matching, Statement};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Statement> {
    let merge_schema = cursor.take("WITH SCHEMA EVOLUTION");
    let overwrite = cursor.take("OVERWRITE");
    if !overwrite {
        cursor.expect("INTO")?;
    }
    cursor.refuse(&["DIRECTORY", "LOCAL DIRECTORY"])?;
    cursor.take("TABLE");
    let table = cursor.name()?;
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
    cursor.refuse(&["IF NOT EXISTS", "REPLACE USING", "REPLACE ON"])?;
    let replace_where = cursor.take("REPLACE WHERE").then(|| cursor.expression_text()).transpose()?;
    if replace_where.is_some() && (overwrite || !partition.is_empty()) {
        return Err(Error::unsupported("REPLACE WHERE together with OVERWRITE or PARTITION").into());
    }
    let query = cursor.query()?;
    Ok(Statement::Insert(Box::new(Insert { table, overwrite, options, partition, matching, replace_where, query })))
}
