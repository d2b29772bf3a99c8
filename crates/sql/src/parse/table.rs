//! A table's definition: its columns, constraints and clauses.

use inlet_plan::{
    CloneSource, Column, CreateTable, Expectation, Filling, IfExists, Name, Pairs, PartitionItem, Remark, Statement,
};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::refusals::{LEAVE_IT_OUT, NO_ACCESS_CONTROL};
use super::{column_type, flows, keys, upkeep};
use crate::subqueries::opens_query;
use crate::tokens::is_word;

/// What follows `CREATE TABLE [IF NOT EXISTS]`.
pub(super) fn create(cursor: &mut Cursor, if_exists: IfExists, is_external: bool) -> Parsed<Statement> {
    let mut table = definition(cursor, if_exists, None)?;
    if is_external && table.location.is_none() {
        return cursor.expected("LOCATION for an EXTERNAL table");
    }
    let has_query = table.like.is_none()
        && table.clone_of.is_none()
        && (cursor.take("AS") || cursor.sees_query() || cursor.sees(&Token::LParen));
    table.query = has_query.then(|| cursor.query()).transpose()?;
    Ok(Statement::CreateTable(Box::new(table)))
}

/// A table up to its query. It may have `expectations` if there is a place for them.
pub(super) fn definition(
    cursor: &mut Cursor,
    if_exists: IfExists,
    mut expectations: Option<&mut Vec<Expectation>>,
) -> Parsed<CreateTable> {
    let mut table = CreateTable::new(cursor.name()?, if_exists);
    if cursor.sees(&Token::LParen) && !opens_query(&cursor.parser, cursor.parser.index()) {
        cursor.bracketed(|cursor| element(cursor, &mut table, expectations.as_deref_mut()))?;
    } else if expectations.is_none() && cursor.take("LIKE") {
        table.like = Some(cursor.name()?);
    } else if expectations.is_none() {
        table.clone_of = clone_source(cursor)?;
    }
    clauses(cursor, &mut table)?;
    cursor.decline_as(
        &["CLONE", "DEEP CLONE", "SHALLOW CLONE"],
        "CLONE in this place",
        "Put it right after the table's name.",
    )?;
    cursor.decline(&["CLUSTERED BY"], "Use CLUSTER BY.")?;
    cursor.decline(&["WITH ROW FILTER"], NO_ACCESS_CONTROL)?;
    cursor.decline(&["ROW FORMAT", "STORED AS", "STORED BY"], "Say USING, with OPTIONS for the format.")?;
    cursor.decline(&["WITH CREDENTIAL", "REFRESH POLICY"], LEAVE_IT_OUT)?;
    Ok(table)
}

fn clone_source(cursor: &mut Cursor) -> Parsed<Option<CloneSource>> {
    let Some(is_shallow) = cursor.one_of(&[("SHALLOW CLONE", true), ("DEEP CLONE", false), ("CLONE", false)]) else {
        return Ok(None);
    };
    Ok(Some(CloneSource { table: cursor.name()?, as_of: cursor.time_travel()?, is_shallow }))
}

pub(super) fn default_collation(cursor: &mut Cursor) -> Parsed<bool> {
    binary_collation(cursor, "DEFAULT COLLATION")
}

/// Takes a clause that starts with these `words`, if one comes next. Only the collation that every string has is known.
pub(super) fn binary_collation(cursor: &mut Cursor, words: &str) -> Parsed<bool> {
    let is_binary = cursor.take(&format!("{words} UTF8_BINARY"));
    cursor.decline_as(
        &[words],
        &format!("{words} other than UTF8_BINARY"),
        "Compare lower() of the strings instead.",
    )?;
    Ok(is_binary)
}

/// A column or constraint in the brackets.
fn element(cursor: &mut Cursor, table: &mut CreateTable, expectations: Option<&mut Vec<Expectation>>) -> Parsed<()> {
    if cursor.sees_words("CONSTRAINT") && is_word(cursor.token(2), "EXPECT") {
        let Some(expectations) = expectations else {
            return Err(cursor.refusal("EXPECT on an ordinary table", "Use CHECK, or a streaming table."));
        };
        cursor.expect("CONSTRAINT")?;
        expectations.push(flows::expectation(cursor)?);
    } else if ["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY"].iter().any(|words| cursor.sees_words(words)) {
        constraint(cursor, table, None)?;
    } else {
        let mut column = name_and_type(cursor)?;
        while column_clause(cursor, &mut column)? || constraint(cursor, table, Some(&column.name))? {}
        table.columns.push(column);
    }
    Ok(())
}

/// Adds a constraint of the table or of a `column`, if one comes next.
fn constraint(cursor: &mut Cursor, table: &mut CreateTable, column: Option<&str>) -> Parsed<bool> {
    let name = cursor.take("CONSTRAINT").then(|| cursor.identifier()).transpose()?;
    let own_name = own_name(&table.name);
    cursor.decline(&["UNIQUE"], "Declare a PRIMARY KEY, or leave it out.")?;
    match column {
        _ if cursor.take("CHECK") => {
            let name = name.unwrap_or_else(|| format!("{own_name}_check{}", table.checks.len() + 1));
            table.checks.push((name, cursor.bracketed_expression_text()?));
        }
        None => table.keys.push(keys::of_table(cursor, name, own_name)?),
        Some(column) if name.is_some() || keys::comes_next(cursor) => {
            table.keys.push(keys::of_column(cursor, name, own_name, column)?);
        }
        Some(_) => return Ok(false),
    }
    Ok(true)
}

/// What a constraint without a name is called after.
pub(super) fn own_name(table: &Name) -> &str {
    table.0.last().and_then(|last| last.trim_end_matches('/').rsplit('/').next()).unwrap_or_default()
}

fn clauses(cursor: &mut Cursor, table: &mut CreateTable) -> Parsed<()> {
    let mut partitioned_by = None;
    let mut clustered_by = None;
    let mut properties = None;
    let mut options = None;
    let columns = &mut table.columns;
    let mut partitions = |cursor: &mut Cursor| cursor.bracketed(|cursor| partition_item(cursor, columns));
    loop {
        if cursor.take("CLUSTER BY AUTO") {
            table.remarks.push((Remark::AutoClustering, "true".to_owned()));
        } else if let Some(schedule) = upkeep::schedule(cursor)? {
            table.remarks.push((Remark::Schedule, schedule));
        } else if !(default_collation(cursor)?
            || cursor.once("USING", &mut table.format, Cursor::key)?
            || cursor.once("STORED AS PARQUET", &mut table.format, |_| Ok("parquet".to_owned()))?
            || cursor.once("OPTIONS", &mut options, Cursor::pairs)?
            || cursor.once("CLUSTER BY", &mut clustered_by, cluster_columns)?
            || cursor.once("PARTITIONED BY", &mut partitioned_by, &mut partitions)?
            || cursor.once("LOCATION", &mut table.location, Cursor::string)?
            || cursor.once("COMMENT", &mut table.comment, Cursor::string)?
            || cursor.once("TBLPROPERTIES", &mut properties, Cursor::pairs)?)
        {
            break;
        }
    }
    table.partitioned_by = partitioned_by.unwrap_or_default();
    table.clustered_by = clustered_by.unwrap_or_default();
    table.properties = properties.unwrap_or_default();
    table.options = options.unwrap_or_default();
    table.location = one_path(cursor, table.location.take(), &mut table.options)?;
    Ok(())
}

/// The path that is `given`, or else the option `path`, which is removed.
pub(super) fn one_path(cursor: &Cursor, given: Option<String>, options: &mut Pairs) -> Parsed<Option<String>> {
    let as_options = options.extract_if(.., |(key, _)| key.eq_ignore_ascii_case("path"));
    let mut paths: Vec<_> = as_options.map(|(_, path)| path).chain(given).collect();
    if paths.len() > 1 {
        return Err(cursor.refusal("The option `path` beside another path", "Give the folder once."));
    }
    Ok(paths.pop())
}

pub(super) fn cluster_columns(cursor: &mut Cursor) -> Parsed<Vec<String>> {
    if cursor.take("NONE") { Ok(Vec::new()) } else { cursor.bracketed(dotted_name) }
}

/// That of a column or field.
pub(super) fn dotted_name(cursor: &mut Cursor) -> Parsed<String> {
    Ok(cursor.name()?.0.join("."))
}

/// A column that has its type here is added to `columns`.
fn partition_item(cursor: &mut Cursor, columns: &mut Vec<Column>) -> Parsed<PartitionItem> {
    match cursor.token(1).token {
        Token::Comma | Token::RParen => Ok((cursor.identifier()?, None)),
        Token::LParen => transform(cursor),
        _ => {
            let declared = column(cursor)?;
            columns.push(declared.clone());
            Ok((declared.name, None))
        }
    }
}

/// Such as `bucket(16, id)` or `days(placed)`.
fn transform(cursor: &mut Cursor) -> Parsed<PartitionItem> {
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

/// A column without constraints.
pub(super) fn column(cursor: &mut Cursor) -> Parsed<Column> {
    let mut column = name_and_type(cursor)?;
    while column_clause(cursor, &mut column)? {}
    let constraints = ["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "REFERENCES", "CHECK"];
    cursor.decline_as(&constraints, "A constraint in this place", "ALTER TABLE ... ADD CONSTRAINT adds one.")?;
    Ok(column)
}

fn name_and_type(cursor: &mut Cursor) -> Parsed<Column> {
    let name = cursor.identifier()?;
    let _ = cursor.parser.consume_token(&Token::Colon);
    let (data_type, fields) = column_type::parse(cursor)?;
    Ok(Column { name, data_type, fields, nullable: true, filling: None, comment: None })
}

/// Takes a clause, if one comes next.
fn column_clause(cursor: &mut Cursor, column: &mut Column) -> Parsed<bool> {
    cursor.decline(&["MASK"], NO_ACCESS_CONTROL)?;
    if cursor.take("NOT NULL") {
        column.nullable = false;
        return Ok(true);
    }
    Ok(binary_collation(cursor, "COLLATE")?
        || cursor.once("COMMENT", &mut column.comment, Cursor::string)?
        || cursor.once("DEFAULT", &mut column.filling, |cursor| cursor.expression_text().map(Filling::Default))?
        || cursor.once("GENERATED", &mut column.filling, generated)?)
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
