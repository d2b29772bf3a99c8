//! `DESCRIBE`.

mod json;

use datafusion::logical_expr::LogicalPlan;
use inlet_binder::assign::listed;
use inlet_binder::{BoundRelation, rows};
use inlet_catalog::{Namespace, Securable, attribute};
use inlet_error::Result;
use inlet_plan::{Describe, Name, ObjectKind};
use inlet_session::Session;
use inlet_table::Column;
use inlet_values::type_name;
use serde_json::json;

pub(crate) use self::json::as_json;
use crate::informational::{key_sql, keys_of, remarks_of, title};
use crate::subject::{Subject, shown_type};

const COLUMNS: [&str; 3] = ["col_name", "data_type", "comment"];

pub(super) async fn object(session: &Session, describe: &Describe) -> Result<LogicalPlan> {
    match describe.kind {
        ObjectKind::Catalog | ObjectKind::Schema => {
            namespace(session, session.namespace(describe.kind, &describe.name)?).await
        }
        ObjectKind::Volume => {
            let name = session.table_name(&describe.name)?;
            let volume = session.volume(&name).await?;
            let row = json!([
                name.table,
                name.catalog,
                name.schema,
                volume.location,
                if volume.managed { "MANAGED" } else { "EXTERNAL" },
                volume.comment
            ]);
            rows::strings(&["name", "catalog", "database", "storage_location", "volume_type", "comment"], vec![row])
        }
        ObjectKind::Table | ObjectKind::View => {
            table(&Subject::named(session, &describe.name).await?, describe.extended)
        }
    }
}

pub(super) fn columns(relation: &BoundRelation) -> Result<LogicalPlan> {
    rows::strings(
        &COLUMNS,
        relation.shown().map(|column| json!([column.name, type_name(&column.value.data_type)])).collect(),
    )
}

async fn namespace(session: &Session, namespace: Namespace) -> Result<LogicalPlan> {
    let catalog = session.catalog(namespace.catalog())?;
    let entry = catalog.namespace(&namespace).await?.ok_or_else(|| namespace.not_found())?;
    let attributes = catalog.attributes(&Securable::Namespace(namespace.clone())).await?;
    let mut listed = vec![json!(["Catalog Name", namespace.catalog()])];
    let columns = match &namespace {
        Namespace::Catalog(_) => ["info_name", "info_value"],
        Namespace::Schema(_, schema) => {
            listed.push(json!(["Namespace Name", schema]));
            ["database_description_item", "database_description_value"]
        }
    };
    listed.push(json!(["Comment", entry.comment.unwrap_or_default()]));
    listed.extend(
        [attribute::LOCATION, attribute::OWNER].iter().filter_map(|key| Some(json!([key, attributes.get(*key)?]))),
    );
    let property =
        |(key, value): (&String, &String)| Some(format!("({},{value})", key.strip_prefix(attribute::PROPERTY)?));
    let properties: Vec<_> = attributes.iter().filter_map(property).collect();
    listed.extend((!properties.is_empty()).then(|| json!(["Properties", format!("({})", properties.join(", "))])));
    listed.extend(remarks_of(&attributes).iter().map(|(remark, text)| json!([title(remark), text])));
    rows::strings(&columns, listed)
}

fn table(subject: &Subject, extended: bool) -> Result<LogicalPlan> {
    let definition = &subject.definition;
    let row = |column: &Column| json!([column.name, shown_type(column), column.comment]);
    let heading = |title: &str| json!([title, "", ""]);
    let mut listed: Vec<_> = definition.columns.iter().map(row).collect();
    let layouts = [
        ("# Partition Information", &definition.partition_names()),
        ("# Clustering Information", &definition.clustered_by),
    ];
    for (title, names) in layouts.into_iter().filter(|(_, names)| !names.is_empty()) {
        listed.extend([heading(title), json!(["# col_name", "data_type", "comment"])]);
        listed.extend(
            names.iter().map(|name| definition.position(name).map_or(heading(name), |at| row(&definition.columns[at]))),
        );
    }
    if extended && (subject.name.is_some() || subject.storage.is_some()) {
        listed.extend([heading(""), heading("# Detailed Table Information")]);
        listed.extend(subject.facts().iter().map(|(name, value)| json!([name, value, ""])));
        let keys = keys_of(definition)?;
        if !keys.is_empty() {
            listed.extend([heading(""), heading("# Constraints")]);
            listed.extend(keys.iter().map(|key| json!([key.name, key_sql(key), ""])));
        }
    }
    rows::strings(&COLUMNS, listed)
}

pub(super) async fn column(session: &Session, table: &Name, name: &str) -> Result<LogicalPlan> {
    let definition = Subject::named(session, table).await?.definition;
    let facts = |at: usize| {
        let column = &definition.columns[at];
        let comment = column.comment.as_deref().unwrap_or("NULL");
        [json!(["col_name", column.name]), json!(["data_type", shown_type(column)]), json!(["comment", comment])]
    };
    rows::strings(
        &["info_name", "info_value"],
        listed(&[name.to_owned()], &definition)?.into_iter().flat_map(facts).collect(),
    )
}
