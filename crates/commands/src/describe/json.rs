//! `DESCRIBE EXTENDED ... AS JSON`.

use arrow::datatypes::{DataType, FieldRef};
use datafusion::logical_expr::LogicalPlan;
use inlet_binder::rows;
use inlet_error::Result;
use inlet_plan::Name;
use inlet_session::Session;
use inlet_table::Column;
use inlet_values::type_name;
use serde_json::{Value, json};

use crate::subject::Subject;

pub(crate) async fn as_json(session: &Session, name: &Name) -> Result<LogicalPlan> {
    let subject = Subject::named(session, name).await?;
    let definition = &subject.definition;
    let name = subject.name.as_ref();
    let storage = subject.storage.as_ref();
    let facts = json!({
        "table_name": name.map_or(&subject.label, |name| &name.table),
        "catalog_name": name.map(|name| &name.catalog),
        "namespace": name.map(|name| [&name.schema]),
        "schema_name": name.map(|name| &name.schema),
        "columns": definition.columns.iter().map(column).collect::<Value>(),
        "owner": subject.owner,
        "type": subject.kind(),
        "provider": storage.map(|entry| &entry.format),
        "comment": definition.comment,
        "location": storage.map(|entry| &entry.location),
        "view_text": subject.view.as_ref().map(|view| &view.sql),
        "table_properties": subject.properties().collect::<Value>(),
        "storage_properties": subject.options.iter().cloned().collect::<Value>(),
        "partition_columns": definition.partition_names(),
        "clustering_columns": definition.clustered_by,
    });
    rows::strings(&["json_metadata"], vec![json!([without_empty(facts).to_string()])])
}

fn without_empty(mut object: Value) -> Value {
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| ![Value::Null, json!([]), json!({})].contains(value));
    }
    object
}

fn column(column: &Column) -> Value {
    let bounded = column.bounded_type.as_deref().and_then(|bounded| bounded.trim_end_matches(')').split_once('('));
    let described = match bounded {
        Some((name, length)) => json!({ "name": name, "length": length.parse::<u64>().ok() }),
        None => data_type(&column.data_type),
    };
    without_empty(
        json!({ "name": column.name, "type": described, "nullable": column.nullable, "comment": column.comment, "default": column.default }),
    )
}

fn data_type(described: &DataType) -> Value {
    let name = type_name(described);
    let field =
        |field: &FieldRef| json!({ "name": field.name(), "type": data_type(field.data_type()), "nullable": true });
    match described {
        DataType::Decimal128(precision, scale) => json!({ "name": "decimal", "precision": precision, "scale": scale }),
        DataType::Timestamp(_, Some(_)) => json!({ "name": "timestamp_ltz" }),
        DataType::List(element) => {
            json!({ "name": "array", "element_type": data_type(element.data_type()), "element_nullable": true })
        }
        DataType::Map(entries, _)
            if let DataType::Struct(pair) = entries.data_type()
                && let [key, value] = &pair[..] =>
        {
            json!({ "name": "map", "key_type": data_type(key.data_type()), "value_type": data_type(value.data_type()), "value_nullable": true })
        }
        DataType::Struct(fields) if name != "variant" => {
            json!({ "name": "struct", "fields": fields.iter().map(field).collect::<Value>() })
        }
        _ => json!({ "name": name }),
    }
}
