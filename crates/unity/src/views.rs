//! Views, whose queries the client runs itself.

use inlet_catalog::{TableName, ViewEntry};
use inlet_error::{Error, Result};
use serde_json::Value;

use crate::UnityCatalog;
use crate::api::text;

impl UnityCatalog {
    /// Spark keeps what a view's query needs among its properties.
    pub fn view(&self, name: &TableName, view: &Value) -> Result<ViewEntry> {
        let sql = text(&view["view_definition"]).ok_or_else(|| {
            Error::request("PERMISSION_DENIED", format!("The catalog does not show the query of the view {name}."))
        })?;
        let property = |key: &str| text(&view["properties"][format!("view.{key}")]);
        let catalog = property("catalogAndNamespace.part.0").filter(|catalog| *catalog != self.api.catalog);
        let mut columns: Vec<_> = view["columns"].as_array().into_iter().flatten().collect();
        columns.sort_by_key(|column| column["position"].as_u64());
        let names: Vec<_> = columns.into_iter().filter_map(|column| text(&column["name"])).collect();
        let in_query: Option<Vec<_>> = (0..names.len()).map(|at| property(&format!("query.out.col.{at}"))).collect();
        let (sql, in_query) = match in_query {
            Some(in_query) => (sql, in_query),
            None => (with_column_names(&sql, &names), names.clone()),
        };
        Ok(ViewEntry {
            sql,
            catalog: catalog.map_or(name.catalog.clone(), |catalog| catalog.to_lowercase()),
            schema: property("catalogAndNamespace.part.1").map_or(name.schema.clone(), |schema| schema.to_lowercase()),
            columns: names.into_iter().zip(in_query).collect(),
            comment: text(&view["comment"]),
            pipeline: None,
            time_zone: property("sqlConfig.spark.sql.session.timeZone"),
        })
    }
}

/// The query, with its columns named by their positions.
fn with_column_names(query: &str, names: &[String]) -> String {
    let names: Vec<_> = names.iter().map(|name| format!("`{}`", name.replace('`', "``"))).collect();
    format!("SELECT * FROM (\n{}\n) AS view_query ({})", query.trim_end().trim_end_matches(';'), names.join(", "))
}
