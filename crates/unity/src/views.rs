//! Views, whose queries the client runs itself.

use inlet_catalog::{TableName, ViewEntry};
use inlet_error::{Condition, Error, Result};
use serde_json::Value;

use crate::UnityCatalog;
use crate::api::text;

impl UnityCatalog {
    /// Spark keeps what a view's query needs among its properties.
    pub fn view(&self, name: &TableName, view: &Value) -> Result<ViewEntry> {
        let sql = text(&view["view_definition"]).ok_or_else(|| {
            Error::request(
                Condition::PermissionDenied,
                format!("The catalog does not show the query of the view {name}."),
            )
        })?;
        let property = |key: &str| text(&view["properties"][format!("view.{key}")]);
        let catalog = property("catalogAndNamespace.part.0").filter(|catalog| *catalog != self.api.catalog);
        let mut columns: Vec<_> = view["columns"].as_array().into_iter().flatten().collect();
        columns.sort_by_key(|column| column["position"].as_u64());
        let in_query: Option<Vec<_>> = (0..columns.len()).map(|at| property(&format!("query.out.col.{at}"))).collect();
        let sql = if columns.is_empty() { sql } else { with_declared_columns(&sql, &columns, in_query) };
        Ok(ViewEntry {
            sql,
            catalog: catalog.map_or(name.catalog.clone(), |catalog| catalog.to_lowercase()),
            schema: property("catalogAndNamespace.part.1").map_or(name.schema.clone(), |schema| schema.to_lowercase()),
            comment: text(&view["comment"]),
            time_zone: property("sqlConfig.spark.sql.session.timeZone"),
            ..ViewEntry::default()
        })
    }
}

/// The query, with the view's names and types. The columns are found by their names `in_query`, or else by their
/// positions.
fn with_declared_columns(query: &str, columns: &[&Value], in_query: Option<Vec<String>>) -> String {
    let quoted = |name: &str| format!("`{}`", name.replace('`', "``"));
    let names: Vec<_> = columns.iter().map(|column| quoted(column["name"].as_str().unwrap_or_default())).collect();
    let (sources, alias) = match in_query {
        Some(in_query) => (in_query.iter().map(|name| quoted(name)).collect(), "view_query".to_owned()),
        None => (names.clone(), format!("view_query ({})", names.join(", "))),
    };
    let item = |((column, name), source): ((&&Value, &String), &String)| match plain_type(column) {
        Some(declared) => format!("CAST({source} AS {declared}) AS {name}"),
        None => format!("{source} AS {name}"),
    };
    let items: Vec<_> = columns.iter().zip(&names).zip(&sources).map(item).collect();
    format!("SELECT {} FROM (\n{}\n) AS {alias}", items.join(", "), query.trim_end().trim_end_matches(';'))
}

/// A column's type, if it is one word or a decimal. The catalog does not quote the names within a nested type.
fn plain_type(column: &Value) -> Option<&str> {
    let text = column["type_text"].as_str()?;
    let digits = text.strip_prefix("decimal(").and_then(|rest| rest.strip_suffix(')'));
    let is_decimal = digits.is_some_and(|digits| digits.chars().all(|character| matches!(character, '0'..='9' | ',')));
    let is_word = !["", "void"].contains(&text) && text.chars().all(|character| matches!(character, 'a'..='z' | '_'));
    (is_decimal || is_word).then_some(text)
}
