//! `ALTER`, `COMMENT ON`, `SET TAG` and `UNSET TAG`.

use inlet_plan::{Alter, Alteration, ColumnChange, Name, NewColumn, ObjectKind, Placement, Statement};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::refusals::NO_ACCESS_CONTROL;
use super::{keys, object_kind, table, upkeep};
use crate::tokens::is_word;

pub(super) fn parse(cursor: &mut Cursor) -> Parsed<Option<Statement>> {
    let (kind, name, change) = if cursor.take("ALTER") {
        let kind = kind(cursor)?;
        let name = cursor.name()?;
        if cursor.take("RECOVER PARTITIONS") {
            return Ok(Some(upkeep::needless(Some(name), upkeep::NO_PARTITIONS)));
        }
        let change = alteration(cursor, kind, &name)?;
        (kind, name, change)
    } else if cursor.take("COMMENT ON") {
        let (kind, name, column) = object_or_column(cursor)?;
        cursor.expect("IS")?;
        let comment = if cursor.take("NULL") { None } else { Some(cursor.string()?) };
        match column {
            Some(column) => {
                (kind, name, Alteration::Columns(vec![(Name(vec![column]), ColumnChange::Comment(comment))]))
            }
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

fn alteration(cursor: &mut Cursor, kind: ObjectKind, name: &Name) -> Parsed<Alteration> {
    let takes_properties = |cursor: &mut Cursor, verb: &str| {
        ["TBLPROPERTIES", "DBPROPERTIES", "PROPERTIES"].iter().any(|word| cursor.take(&format!("{verb} {word}")))
    };
    cursor.decline(&["SET LOCATION", "SET MANAGED"], "Create it anew at that location.")?;
    cursor.decline(&["WITH SCHEMA"], "Use CREATE OR REPLACE VIEW.")?;
    Ok(if let Some(tags) = tags(cursor, None)? {
        tags
    } else if table::default_collation(cursor)? {
        Alteration::SetProperties(Vec::new())
    } else if let Some(remark) = upkeep::remark(cursor)? {
        Alteration::Remarks(vec![remark])
    } else if cursor.take("RENAME TO") {
        Alteration::Rename(cursor.name()?)
    } else if cursor.take("OWNER TO") || cursor.take("SET OWNER TO") {
        Alteration::Owner(cursor.label()?)
    } else if takes_properties(cursor, "SET") {
        Alteration::SetProperties(cursor.pairs()?)
    } else if takes_properties(cursor, "UNSET") {
        cursor.take("IF EXISTS");
        Alteration::UnsetProperties(cursor.bracketed(Cursor::key)?)
    } else if kind == ObjectKind::View && (cursor.take("AS") || cursor.sees_query()) {
        Alteration::Query(cursor.query_text()?)
    } else if kind == ObjectKind::Table {
        of_table(cursor, name)?
    } else {
        return cursor.expected("RENAME TO, OWNER TO, or SET or UNSET of tags or properties");
    })
}

fn of_table(cursor: &mut Cursor, name: &Name) -> Parsed<Alteration> {
    cursor.decline(&["SET ROW FILTER", "DROP ROW FILTER"], NO_ACCESS_CONTROL)?;
    cursor.decline(&["REPLACE COLUMNS"], "Use CREATE OR REPLACE TABLE ... AS SELECT.")?;
    cursor.decline(&["DROP FEATURE"], "Make a DEEP CLONE under another name, with the feature's property off.")?;
    let references = [
        "CREATE TAG",
        "CREATE BRANCH",
        "CREATE OR REPLACE",
        "REPLACE TAG",
        "REPLACE BRANCH",
        "DROP TAG",
        "DROP BRANCH",
    ];
    cursor.decline_as(
        &references,
        "Changing a tag or branch",
        "Use Spark or PyIceberg. inlet reads them with VERSION AS OF.",
    )?;
    let partitions =
        ["ADD PARTITION", "ADD IF NOT EXISTS PARTITION", "DROP PARTITION", "DROP IF EXISTS PARTITION", "PARTITION"];
    cursor.decline_as(
        &partitions,
        "ALTER of a partition",
        "Partitions follow from the rows: use INSERT OVERWRITE, or DELETE on a Delta or Iceberg table.",
    )?;
    let takes_columns = |cursor: &mut Cursor, verb: &str| {
        cursor.take(&format!("{verb} COLUMNS")) || cursor.take(&format!("{verb} COLUMN"))
    };
    Ok(if takes_columns(cursor, "ADD") {
        Alteration::AddColumns(cursor.list(new_column)?)
    } else if cursor.take("CLUSTER BY") {
        Alteration::ClusterBy(table::cluster_columns(cursor)?)
    } else if takes_columns(cursor, "DROP") {
        Alteration::DropColumns { if_exists: cursor.take("IF EXISTS"), names: cursor.list(Cursor::name)? }
    } else if cursor.take("RENAME COLUMN") {
        let name = cursor.name()?;
        cursor.expect("TO")?;
        Alteration::Columns(vec![(name, ColumnChange::Rename(cursor.identifier()?))])
    } else if cursor.take("ALTER") || cursor.take("CHANGE") {
        cursor.take("COLUMN");
        if sees_restated_column(cursor) { restated_column(cursor)? } else { columns(cursor)? }
    } else if cursor.take("ADD") {
        added_constraint(cursor, name)?
    } else if cursor.take("DROP") {
        dropped_constraint(cursor)?
    } else {
        return cursor.expected("ADD, DROP, RENAME, ALTER, SET or UNSET");
    })
}

fn added_constraint(cursor: &mut Cursor, table: &Name) -> Parsed<Alteration> {
    match cursor.take("CONSTRAINT").then(|| cursor.identifier()).transpose()? {
        Some(name) if cursor.take("CHECK") => Ok(Alteration::AddCheck(name, cursor.bracketed_expression_text()?)),
        None if !keys::comes_next(cursor) => cursor.expected("COLUMN, CONSTRAINT, PRIMARY KEY or FOREIGN KEY"),
        name => keys::of_table(cursor, name, table::own_name(table)).map(Alteration::AddKey),
    }
}

fn dropped_constraint(cursor: &mut Cursor) -> Parsed<Alteration> {
    let change = if cursor.take("CONSTRAINT") {
        Alteration::DropConstraint { if_exists: cursor.take("IF EXISTS"), name: cursor.identifier()? }
    } else if cursor.take("PRIMARY KEY") {
        Alteration::DropKey { if_exists: cursor.take("IF EXISTS"), columns: Vec::new() }
    } else if cursor.take("FOREIGN KEY") {
        Alteration::DropKey { if_exists: cursor.take("IF EXISTS"), columns: cursor.bracketed(Cursor::identifier)? }
    } else {
        return cursor.expected("COLUMN, CONSTRAINT, PRIMARY KEY or FOREIGN KEY");
    };
    let _ = cursor.take("RESTRICT") || cursor.take("CASCADE");
    Ok(change)
}

fn new_column(cursor: &mut Cursor) -> Parsed<NewColumn> {
    let mut within = Vec::new();
    while cursor.token(1).token == Token::Period {
        within.push(cursor.identifier()?);
        cursor.parser.advance_token();
    }
    Ok(NewColumn { within, column: table::column(cursor)?, placement: placement(cursor)? })
}

fn placement(cursor: &mut Cursor) -> Parsed<Option<Placement>> {
    if cursor.take("FIRST") {
        Ok(Some(Placement::First))
    } else {
        cursor.take("AFTER").then(|| cursor.identifier().map(Placement::After)).transpose()
    }
}

fn columns(cursor: &mut Cursor) -> Parsed<Alteration> {
    let first = cursor.name()?;
    if let [column] = &first.0[..] {
        if let Some(tags) = tags(cursor, Some(column.clone()))? {
            return Ok(tags);
        } else if cursor.take("SYNC IDENTITY") {
            return Ok(Alteration::SyncIdentity(column.clone()));
        }
    }
    let mut changes = vec![(first, column_change(cursor)?)];
    while cursor.parser.consume_token(&Token::Comma) {
        changes.push((cursor.name()?, column_change(cursor)?));
    }
    Ok(Alteration::Columns(changes))
}

/// A column may be called as a clause starts, so the clauses that could follow its name come first.
fn sees_restated_column(cursor: &Cursor) -> bool {
    let is_clause =
        ["COMMENT", "TYPE", "FIRST", "AFTER", "SET", "DROP"].iter().any(|word| is_word(cursor.token(1), word));
    let (Token::Word(old), Token::Word(new)) = (&cursor.token(0).token, &cursor.token(1).token) else { return false };
    !is_clause && old.value.eq_ignore_ascii_case(&new.value)
}

/// Hive's `CHANGE name name type [COMMENT 'text'] [FIRST | AFTER column]`.
fn restated_column(cursor: &mut Cursor) -> Parsed<Alteration> {
    let name = Name(vec![cursor.identifier()?]);
    cursor.identifier()?;
    let mut changes = vec![ColumnChange::Type(cursor.data_type()?)];
    while !cursor.sees(&Token::EOF) {
        changes.push(column_change(cursor)?);
    }
    Ok(Alteration::Columns(changes.into_iter().map(|change| (name.clone(), change)).collect()))
}

fn column_change(cursor: &mut Cursor) -> Parsed<ColumnChange> {
    cursor.decline(&["SET MASK", "DROP MASK"], NO_ACCESS_CONTROL)?;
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
