//! Primary and foreign keys. One without a name is called after its `table`, as on Databricks.

use inlet_plan::Key;
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use super::table::own_name;

const OPTIONS: [&str; 9] = [
    "NOT ENFORCED",
    "DEFERRABLE",
    "INITIALLY DEFERRED",
    "NORELY",
    "RELY",
    "ENABLE NOVALIDATE",
    "MATCH FULL",
    "ON UPDATE NO ACTION",
    "ON DELETE NO ACTION",
];

pub(super) fn comes_next(cursor: &Cursor) -> bool {
    ["PRIMARY KEY", "FOREIGN KEY", "REFERENCES"].iter().any(|words| cursor.sees_words(words))
}

pub(super) fn of_table(cursor: &mut Cursor, name: Option<String>, table: &str) -> Parsed<Key> {
    let Some(is_primary) = cursor.one_of(&[("PRIMARY KEY", true), ("FOREIGN KEY", false)]) else {
        return cursor.expected("CHECK, PRIMARY KEY or FOREIGN KEY");
    };
    let columns = cursor.bracketed(|cursor| {
        let column = cursor.identifier()?;
        cursor.decline(&["TIMESERIES"], "Only the feature store reads it, so leave it out.").map(|()| column)
    })?;
    rest(cursor, name, table, columns, is_primary)
}

pub(super) fn of_column(cursor: &mut Cursor, name: Option<String>, table: &str, column: &str) -> Parsed<Key> {
    let is_primary = !cursor.take("FOREIGN KEY") && cursor.take("PRIMARY KEY");
    rest(cursor, name, table, vec![column.to_owned()], is_primary)
}

fn rest(cursor: &mut Cursor, name: Option<String>, table: &str, columns: Vec<String>, is_primary: bool) -> Parsed<Key> {
    let mut key = Key { name: format!("{table}_pk"), columns, parent: None, options: Vec::new() };
    if !is_primary {
        cursor.expect("REFERENCES")?;
        let parent = cursor.name()?;
        let columns = cursor.sees(&Token::LParen).then(|| cursor.bracketed(Cursor::identifier)).transpose()?;
        key.name = format!("{table}_{}_{}_fk", own_name(&parent), key.columns.join("_"));
        key.parent = Some((parent, columns.unwrap_or_default()));
    }
    while let Some(option) = OPTIONS.into_iter().find(|option| cursor.take(option)) {
        key.options.push(option);
    }
    cursor.decline(&["ENFORCED", "ON DELETE", "ON UPDATE"], "A key only informs: no row is checked against it.")?;
    Ok(Key { name: name.unwrap_or(key.name), ..key })
}
