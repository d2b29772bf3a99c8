//! `ALTER`, `COMMENT ON`, `SET TAG` and `UNSET TAG`.

use inlet_error::Error;
use inlet_plan::{Alter, Alteration, ColumnChange, Name, ObjectKind, Placement, Statement};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::{create, object_kind};

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Option<Statement>> {
    let (kind, name, change) = if cursor.take("ALTER") {
        let kind = kind(cursor)?;
        let name = cursor.name()?;
        (kind, name, alteration(cursor, kind)?)
    } else if cursor.take("COMMENT ON") {
        let (kind, name, column) = object_or_column(cursor)?;
        cursor.expect("IS")?;
        let comment = if cursor.take("NULL") { None } else { Some(cursor.string()?) };
        match column {
            Some(column) => (kind, name, Alteration::Columns(vec![(column, ColumnChange::Comment(comment))])),
            None => (kind, name, Alteration::Comment(comment)),
        }
    } else if cursor.take("SET TAG ON") {
        let (kind, name, column) = object_or_column(cursor)?;
        let key = cursor.identifier()?;
        let value = if cursor.parser.consume_token(&Token::Eq) { cursor.identifier()? } else { String::new() };
        (kind, name, Alteration::Tags { column, tags: vec![(key, Some(value))], must_be_new: true })
    } else if cursor.take("UNSET TAG ON") {
        let (kind, name, column) = object_or_column(cursor)?;
        (kind, name, Alteration::Tags { column, tags: vec![(cursor.identifier()?, None)], must_be_new: false })
    } else {
        return Ok(None);
    };
    Ok(Some(Statement::Alter(Box::new(Alter { kind, name, change }))))
}

fn kind(cursor: &mut Cursor) -> Parsed<ObjectKind> {
    object_kind(cursor, "").map_or_else(|| cursor.expected("CATALOG, SCHEMA, TABLE, VIEW or VOLUME"), Ok)
}

fn object_or_column(cursor: &mut Cursor) -> Parsed<(ObjectKind, Name, Option<String>)> {
    if !cursor.take("COLUMN") {
        return Ok((kind(cursor)?, cursor.name()?, None));
    }
    let mut name = cursor.name()?;
    let column = name.0.pop();
    if name.0.is_empty() {
        cursor.expected("a table's name, a dot and a column's")
    } else {
        Ok((ObjectKind::Table, name, column))
    }
}

fn tags(cursor: &mut Cursor, column: Option<String>) -> Parsed<Option<Alteration>> {
    let with_value = |cursor: &mut Cursor| {
        let key = cursor.string()?;
        Ok((key, Some(if cursor.parser.consume_token(&Token::Eq) { cursor.string()? } else { String::new() })))
    };
    let tags = if cursor.take("SET TAGS") {
        cursor.bracketed(with_value)?
    } else if cursor.take("UNSET TAGS") {
        cursor.bracketed(|cursor| Ok((cursor.string()?, None)))?
    } else {
        return Ok(None);
    };
    Ok(Some(Alteration::Tags { column, tags, must_be_new: false }))
}

fn alteration(cursor: &mut Cursor, kind: ObjectKind) -> Parsed<Alteration> {
    cursor.refuse(&[
        "SET OWNER",
        "OWNER",
        "SET LOCATION",
        "SET DBPROPERTIES",
        "CLUSTER BY",
        "ADD PARTITION",
        "DROP PARTITION",
        "DROP FEATURE",
        "REPLACE COLUMNS",
    ])?;
    let takes_columns = |cursor: &mut Cursor, verb: &str| {
        cursor.take(&format!("{verb} COLUMNS")) || cursor.take(&format!("{verb} COLUMN"))
    };
    Ok(if let Some(tags) = tags(cursor, None)? {
        tags
    } else if cursor.take("RENAME TO") {
        Alteration::Rename(cursor.name()?)
    } else if kind != ObjectKind::Table {
        return cursor.expected("SET TAGS, UNSET TAGS or RENAME TO");
    } else if takes_columns(cursor, "ADD") {
        Alteration::AddColumns(cursor.list(|cursor| {
            refuse_field(cursor)?;
            Ok((create::column(cursor)?, placement(cursor)?))
        })?)
    } else if takes_columns(cursor, "DROP") {
        Alteration::DropColumns { if_exists: cursor.take("IF EXISTS"), names: cursor.list(column_name)? }
    } else if cursor.take("RENAME COLUMN") {
        let name = column_name(cursor)?;
        cursor.expect("TO")?;
        Alteration::Columns(vec![(name, ColumnChange::Rename(cursor.identifier()?))])
    } else if cursor.take("ALTER") || cursor.take("CHANGE") {
        cursor.take("COLUMN");
        columns(cursor)?
    } else if cursor.take("ADD CONSTRAINT") {
        create::check(cursor).map(|(name, sql)| Alteration::AddCheck(name, sql))?
    } else if cursor.take("DROP CONSTRAINT") {
        Alteration::DropCheck { if_exists: cursor.take("IF EXISTS"), name: cursor.identifier()? }
    } else if cursor.take("SET TBLPROPERTIES") {
        Alteration::SetProperties(cursor.pairs()?)
    } else if cursor.take("UNSET TBLPROPERTIES") {
        cursor.take("IF EXISTS");
        Alteration::UnsetProperties(cursor.bracketed(Cursor::key)?)
    } else {
        return cursor.expected("ADD, DROP, RENAME, ALTER, SET or UNSET");
    })
}

fn refuse_field(cursor: &Cursor) -> Parsed<()> {
    if cursor.parser.peek_nth_token_ref(1).token == Token::Period {
        Err(Error::unsupported("Altering a field within a column").into())
    } else {
        Ok(())
    }
}

fn column_name(cursor: &mut Cursor) -> Parsed<String> {
    refuse_field(cursor).and_then(|()| cursor.identifier())
}

fn placement(cursor: &mut Cursor) -> Parsed<Option<Placement>> {
    if cursor.take("FIRST") {
        Ok(Some(Placement::First))
    } else {
        cursor.take("AFTER").then(|| cursor.identifier().map(Placement::After)).transpose()
    }
}

fn columns(cursor: &mut Cursor) -> Parsed<Alteration> {
    let first = column_name(cursor)?;
    if let Some(tags) = tags(cursor, Some(first.clone()))? {
        return Ok(tags);
    }
    let mut changes = vec![(first, column_change(cursor)?)];
    while cursor.parser.consume_token(&Token::Comma) {
        changes.push((column_name(cursor)?, column_change(cursor)?));
    }
    Ok(Alteration::Columns(changes))
}

fn column_change(cursor: &mut Cursor) -> Parsed<ColumnChange> {
    cursor.refuse(&["SYNC IDENTITY", "SET MASK", "DROP MASK"])?;
    Ok(if cursor.take("COMMENT") {
        ColumnChange::Comment(Some(cursor.string()?))
    } else if cursor.take("SET NOT NULL") {
        ColumnChange::Nullable(false)
    } else if cursor.take("DROP NOT NULL") {
        ColumnChange::Nullable(true)
    } else if cursor.take("SET DEFAULT") {
        ColumnChange::Default(Some(cursor.expression_text()?))
    } else if cursor.take("DROP DEFAULT") {
        ColumnChange::Default(None)
    } else if cursor.take("TYPE") {
        ColumnChange::Type(cursor.data_type()?)
    } else if let Some(placement) = placement(cursor)? {
        ColumnChange::Move(placement)
    } else {
        return cursor.expected("COMMENT, TYPE, FIRST, AFTER, or SET or DROP with NOT NULL or DEFAULT");
    })
}
