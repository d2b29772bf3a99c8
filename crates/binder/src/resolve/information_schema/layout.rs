//! The views' columns, as Databricks has them. What no catalog here records is NULL.

use arrow::datatypes::{DataType, SchemaRef};
use inlet_catalog::{Relation, TableName};
use inlet_table::Definition;
use inlet_values::{timestamp_type, type_name};
use serde_json::{Value, json};

use crate::rows;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum View {
    Catalogs,
    Schemata,
    Tables,
    Columns,
    Views,
    CatalogTags,
    SchemaTags,
    TableTags,
    ColumnTags,
    VolumeTags,
}

pub(super) const VIEWS: [(&str, View); 10] = [
    ("catalogs", View::Catalogs),
    ("schemata", View::Schemata),
    ("tables", View::Tables),
    ("columns", View::Columns),
    ("views", View::Views),
    ("catalog_tags", View::CatalogTags),
    ("schema_tags", View::SchemaTags),
    ("table_tags", View::TableTags),
    ("column_tags", View::ColumnTags),
    ("volume_tags", View::VolumeTags),
];

impl View {
    pub fn schema(self) -> SchemaRef {
        const TABLE: &str = "table_catalog table_schema table_name";
        const AUDIT: &str = "comment created created_by last_altered last_altered_by";
        const TAG: &str = "tag_name tag_value";
        let names: &[&str] = match self {
            Self::Catalogs => &["catalog_name catalog_owner", AUDIT],
            Self::Schemata => &["catalog_name schema_name schema_owner", AUDIT],
            Self::Tables => &[
                TABLE,
                "table_type is_insertable_into commit_action table_owner",
                AUDIT,
                "data_source_format storage_sub_directory storage_path",
            ],
            Self::Columns => &[
                TABLE,
                "column_name ordinal_position column_default is_nullable full_data_type data_type character_maximum_length numeric_precision numeric_scale",
                "is_identity identity_generation identity_start identity_increment is_generated generation_expression partition_index comment",
            ],
            Self::Views => {
                &[TABLE, "view_definition check_option is_updatable is_insertable_into sql_path is_materialized"]
            }
            Self::CatalogTags => &["catalog_name", TAG],
            Self::SchemaTags => &["catalog_name schema_name", TAG],
            Self::TableTags => &["catalog_name schema_name table_name", TAG],
            Self::ColumnTags => &["catalog_name schema_name table_name column_name", TAG],
            Self::VolumeTags => &["catalog_name schema_name volume_name", TAG],
        };
        let data_type = |name| match name {
            "created" | "last_altered" => timestamp_type(),
            "ordinal_position" | "numeric_precision" | "numeric_scale" | "partition_index" => DataType::Int32,
            "character_maximum_length" => DataType::Int64,
            _ => DataType::Utf8,
        };
        rows::schema(names.iter().flat_map(|names| names.split(' ')).map(|name| (name, data_type(name))))
    }
}

fn yes_if(holds: bool) -> &'static str {
    if holds { "YES" } else { "NO" }
}

/// A row of `tables` or `views`.
pub(super) fn table(name: &TableName, relation: &Relation, definition: &Definition) -> Value {
    let (entry, view) = match relation {
        Relation::Table(entry) => (Some(entry), None),
        Relation::View(view) => (None, Some(view)),
    };
    json!({
        "table_catalog": name.catalog,
        "table_schema": name.schema,
        "table_name": name.table,
        "table_type": match (inlet_session::DatasetInfo::of(definition), entry) {
            (Some(dataset), _) => json!(dataset.kind),
            (None, entry) => json!(entry.map_or("VIEW", |entry| if entry.managed { "MANAGED" } else { "EXTERNAL" })),
        },
        "is_insertable_into": yes_if(entry.is_some_and(|entry| entry.read_only.is_none())),
        "commit_action": "PRESERVE",
        "comment": definition.comment,
        "data_source_format": entry.map(|entry| entry.format.to_uppercase()),
        "storage_path": entry.map(|entry| &entry.location),
        "view_definition": view.map(|view| &view.sql),
        "check_option": "NONE",
        "is_updatable": "NO",
        "is_materialized": "NO",
    })
}

pub(super) fn column(name: &TableName, definition: &Definition, at: usize) -> Value {
    let column = &definition.columns[at];
    let full_type = column.bounded_type.clone().unwrap_or_else(|| type_name(&column.data_type));
    let kind = match full_type.split(['(', '<']).next().unwrap_or_default() {
        "tinyint" => "byte",
        "smallint" => "short",
        "bigint" => "long",
        "varchar" => "string",
        other => other,
    };
    let length = full_type
        .trim_start_matches("var")
        .strip_prefix("char(")
        .and_then(|rest| rest.trim_end_matches(')').parse::<u64>().ok());
    let (precision, scale) =
        if let DataType::Decimal128(precision, scale) = column.data_type { Some((precision, scale)) } else { None }
            .unzip();
    json!({
        "table_catalog": name.catalog,
        "table_schema": name.schema,
        "table_name": name.table,
        "column_name": column.name,
        "ordinal_position": at,
        "column_default": column.default,
        "is_nullable": yes_if(column.nullable),
        "full_data_type": full_type,
        "data_type": kind.to_uppercase(),
        "character_maximum_length": length,
        "numeric_precision": precision,
        "numeric_scale": scale,
        "is_identity": yes_if(column.identity.is_some()),
        "identity_generation": column.identity.map(|identity| if identity.allows_explicit { "BY DEFAULT" } else { "ALWAYS" }),
        "identity_start": column.identity.map(|identity| identity.start.to_string()),
        "identity_increment": column.identity.map(|identity| identity.step.to_string()),
        "is_generated": yes_if(column.generated.is_some()),
        "generation_expression": column.generated,
        "partition_index": definition.partitioned_by.iter().position(|partitioning| partitioning.column == column.name),
        "comment": column.comment,
    })
}
