//! A Delta schema as the classic API's columns, and back.

use inlet_catalog::DeclaredColumn;
use serde_json::{Value, json};

use crate::api::{number, text};

pub(crate) fn fields(outline: &Value) -> impl Iterator<Item = &Value> {
    outline["schema"]["fields"].as_array().into_iter().flatten()
}

pub(crate) fn of_outline(outline: &Value) -> Vec<Value> {
    let column = |(position, field): (usize, &Value)| {
        let sql = type_text(&field["type"]);
        let name = match sql.split(['(', '<']).next().unwrap_or_default() {
            "tinyint" => "byte",
            "smallint" => "short",
            "bigint" => "long",
            other => other,
        };
        let digits = sql.strip_prefix("decimal(").and_then(|digits| digits.trim_end_matches(')').split_once(','));
        let partitions = outline["partitionColumns"].as_array().into_iter().flatten();
        let mut column = json!({
            "name": field["name"],
            "type_name": name.to_uppercase(),
            "type_text": sql,
            "type_json": field.to_string(),
            "type_precision": digits.and_then(|(precision, _)| precision.parse::<u8>().ok()),
            "type_scale": digits.and_then(|(_, scale)| scale.parse::<u8>().ok()),
            "position": position,
            "nullable": field["nullable"],
            "comment": field["metadata"]["comment"],
            "partition_index": partitions.into_iter().position(|partition| *partition == field["name"]),
        });
        column.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        column
    };
    fields(outline).enumerate().map(column).collect()
}

fn type_text(data_type: &Value) -> String {
    let member = |field: &Value| {
        let name = field["name"].as_str().unwrap_or_default();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        format!(
            "{}:{}",
            if is_plain { name.to_owned() } else { format!("`{}`", name.replace('`', "``")) },
            type_text(&field["type"])
        )
    };
    match data_type.as_str().or(data_type["type"].as_str()).unwrap_or_default() {
        "byte" => "tinyint".to_owned(),
        "short" => "smallint".to_owned(),
        "integer" => "int".to_owned(),
        "long" => "bigint".to_owned(),
        "array" => format!("array<{}>", type_text(&data_type["elementType"])),
        "map" => format!("map<{},{}>", type_text(&data_type["keyType"]), type_text(&data_type["valueType"])),
        "struct" => format!(
            "struct<{}>",
            data_type["fields"].as_array().into_iter().flatten().map(member).collect::<Vec<_>>().join(",")
        ),
        other => other.to_owned(),
    }
}

pub(crate) fn declared(table: &Value) -> Vec<DeclaredColumn> {
    let mut columns: Vec<_> = table["columns"].as_array().into_iter().flatten().collect();
    columns.sort_by_key(|column| number(&column["position"]));
    let declared = |column: &Value| DeclaredColumn {
        name: text(&column["name"]).unwrap_or_default(),
        type_text: text(&column["type_text"]).unwrap_or_default(),
        nullable: column["nullable"] != false,
        partition_index: number(&column["partition_index"]),
    };
    columns.into_iter().map(declared).collect()
}
