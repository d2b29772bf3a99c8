//! A table's `protocol` and `metaData`, and the changes that we make to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::Field;
use delta_kernel::Snapshot;
use delta_kernel::schema::{DataType, StructField};
use inlet_error::{Error, Result};
use inlet_files::StoredColumn;
use inlet_table::{Definition, Partitioning};
use inlet_values::same_name;
use serde::Serialize;
use serde_json::{Value, json};

use crate::properties::read_properties;
use crate::protocol::Protocol;
use crate::schema::{self, COLUMN_ID, Names, PHYSICAL_NAME};
use crate::{row_tracking, uniform};

pub(crate) const MAPPING_MODE: &str = "delta.columnMapping.mode";
pub(crate) const MAX_COLUMN_ID: &str = "delta.columnMapping.maxColumnId";
pub(crate) const CONSTRAINT: &str = "delta.constraints.";
/// What the names that we give to invariants, as checks, start with.
pub(crate) const INVARIANT_NAME: &str = "on `";
/// What a column's name may hold only with column mapping.
const NEEDS_MAPPING: [char; 10] = [' ', ',', ';', '{', '}', '(', ')', '\n', '\t', '='];

#[derive(Debug, Clone, Serialize)]
pub(crate) struct State {
    pub protocol: Protocol,
    pub id: String,
    pub name: Option<String>,
    pub description: Option<String>,
    pub fields: Vec<StructField>,
    pub partition_columns: Vec<String>,
    pub created_time: Option<i64>,
    pub configuration: BTreeMap<String, String>,
}

/// The kernel takes two structs for equal whatever the order of their fields.
impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        json!(self) == json!(other)
    }
}

impl State {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        let metadata = snapshot.table_configuration().metadata();
        let protocol = snapshot.table_configuration().protocol();
        Ok(Self {
            protocol: serde_json::to_value(protocol).and_then(serde_json::from_value).map_err(Error::internal)?,
            id: metadata.id().to_owned(),
            name: metadata.name().map(str::to_owned),
            description: metadata.description().map(str::to_owned),
            fields: snapshot.schema().fields().cloned().collect(),
            partition_columns: metadata.partition_columns().to_vec(),
            created_time: metadata.created_time(),
            configuration: metadata.configuration().clone().into_iter().collect(),
        })
    }

    /// The state of a new table, or of one that replaces `old`.
    pub fn define(definition: &Definition, old: Option<&State>) -> Result<Self> {
        let mut properties = definition.properties.clone();
        uniform::add_requirements(&mut properties);
        let (mut configuration, mut features) = read_properties(&properties)?;
        configuration.extend(
            definition.checks.iter().map(|(name, sql)| (format!("{CONSTRAINT}{}", name.to_lowercase()), sql.clone())),
        );
        for (key, value) in old.iter().flat_map(|old| &old.configuration).filter(|(key, _)| is_lasting(key)) {
            configuration.entry(key.clone()).or_insert(value.clone());
        }
        if features.contains(row_tracking::FEATURE) {
            row_tracking::name_columns(&mut configuration);
        }
        features.extend(features_of(definition, &configuration));
        if let Some(computed) = definition.partitioned_by.iter().find(|partitioning| partitioning.transform.is_some()) {
            return Err(Error::unsupported(format!(
                "Partitioning a Delta table by {}",
                computed.sql(&computed.column)
            )));
        }
        let state = Self {
            protocol: old.map(|old| old.protocol.clone()).unwrap_or_default(),
            id: old.map_or_else(|| uuid::Uuid::new_v4().to_string(), |old| old.id.clone()),
            name: None,
            description: definition.comment.clone(),
            fields: definition.columns.iter().map(schema::from_column).collect::<Result<_>>()?,
            partition_columns: definition.partition_names(),
            created_time: Some(chrono::Utc::now().timestamp_millis()),
            configuration,
        };
        state.settled(features, true)
    }

    /// The state with whichever of these columns and struct fields it lacks.
    pub fn widened(&self, wanted: &[Field]) -> Result<Self> {
        let fields = schema::merge(self.fields.clone(), &wanted.to_vec().into(), "")?;
        if fields == self.fields {
            return Ok(self.clone());
        }
        Self { fields, ..self.clone() }.settled(BTreeSet::new(), self.fields.is_empty())
    }

    /// Gives new fields their ids, and raises the protocol to what the fields and `features` need.
    pub fn settled(mut self, mut features: BTreeSet<String>, has_first_columns: bool) -> Result<Self> {
        let mut odd_name = None;
        let mut note_name = |field: &mut StructField| {
            odd_name = odd_name.take().or(field.name.contains(NEEDS_MAPPING).then(|| field.name.clone()))
        };
        let mut note_type = |data_type: &DataType| match data_type {
            DataType::Variant(_) if !self.protocol.has("variantType-preview") => {
                features.extend(["variantType".to_owned()])
            }
            ntz if *ntz == DataType::TIMESTAMP_NTZ => features.extend(["timestampNtz".to_owned()]),
            _ => {}
        };
        self.fields.iter_mut().try_for_each(|field| schema::walk(field, &mut note_name, &mut note_type))?;
        if let Some(name) = odd_name.filter(|_| self.names() == Names::Logical) {
            if !has_first_columns {
                let message = format!(
                    "The name `{name}` needs column mapping, which this table lacks. Choose another, or first SET TBLPROPERTIES ('{MAPPING_MODE}' = 'name')."
                );
                return Err(Error::request("DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES", message));
            }
            self.configuration.insert(MAPPING_MODE.to_owned(), "name".to_owned());
        }
        if self.names() != Names::Logical {
            features.insert("columnMapping".to_owned());
            let mut last_id: i64 = self.configuration.get(MAX_COLUMN_ID).and_then(|id| id.parse().ok()).unwrap_or(0);
            let needs_nested_ids = self.is_iceberg_compatible();
            let mut assign = |field: &mut StructField| {
                if !field.metadata.contains_key(COLUMN_ID) {
                    last_id += 1;
                    field.metadata.insert(COLUMN_ID.to_owned(), last_id.into());
                    field.metadata.insert(PHYSICAL_NAME.to_owned(), format!("col-{}", uuid::Uuid::new_v4()).into());
                }
                if needs_nested_ids {
                    uniform::assign_nested_ids(field, &mut last_id);
                }
            };
            self.fields.iter_mut().try_for_each(|field| schema::walk(field, &mut assign, &mut |_| {}))?;
            self.configuration.insert(MAX_COLUMN_ID.to_owned(), last_id.to_string());
        }
        schema::structure(self.fields.clone())?;
        self.protocol = self.protocol.with(&features);
        Ok(self)
    }

    pub fn is_on(&self, property: &str) -> bool {
        self.configuration.get(property).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// How columns are found in files.
    pub fn names(&self) -> Names {
        match self.configuration.get(MAPPING_MODE).map(|mode| mode.to_ascii_lowercase()).as_deref() {
            Some("name") => Names::Physical,
            Some("id") => Names::PhysicalWithIds,
            _ => Names::Logical,
        }
    }

    /// The name that files and the log use for a column.
    pub fn stored_name(&self, name: &str) -> String {
        let field = self.fields.iter().find(|field| same_name(&field.name, name));
        let physical =
            field.and_then(|field| schema::text(field, PHYSICAL_NAME)).filter(|_| self.names() != Names::Logical);
        physical.unwrap_or_else(|| field.map_or(name, |field| &field.name).to_owned())
    }

    /// The names that files and the log use for the partition columns.
    pub fn stored_partition_names(&self) -> Vec<String> {
        self.partition_columns.iter().map(|name| self.stored_name(name)).collect()
    }

    /// Where each column's values are.
    pub fn stored_columns(&self) -> Result<Vec<StoredColumn>> {
        let column =
            |field: &StructField| match self.partition_columns.iter().position(|name| same_name(name, &field.name)) {
                Some(position) => Ok(StoredColumn::Partition(position)),
                None => Ok(StoredColumn::InFiles(Arc::new(schema::arrow_field(field, self.names(), false)?))),
            };
        self.fields.iter().map(column).collect()
    }

    pub fn definition(&self) -> Result<Definition> {
        let is_constraint =
            |key: &String| key.get(..CONSTRAINT.len()).is_some_and(|start| start.eq_ignore_ascii_case(CONSTRAINT));
        let constraints = self.configuration.iter().filter(|(key, _)| is_constraint(key));
        let mut checks: Vec<_> =
            constraints.map(|(key, sql)| (key[CONSTRAINT.len()..].to_owned(), sql.clone())).collect();
        let mut add_invariant = |field: &mut StructField| {
            if let Some(invariant) = schema::text(field, "delta.invariants") {
                // One that cannot be read is kept as it is, so that writing fails rather than passes it by.
                let sql = serde_json::from_str::<Value>(&invariant)
                    .ok()
                    .and_then(|json| Some(json["expression"]["expression"].as_str()?.to_owned()));
                checks.push((format!("{INVARIANT_NAME}{}`", field.name), sql.unwrap_or(invariant)));
            }
        };
        self.fields.clone().iter_mut().try_for_each(|field| schema::walk(field, &mut add_invariant, &mut |_| {}))?;
        Ok(Definition {
            columns: self.fields.iter().map(schema::to_column).collect::<Result<_>>()?,
            partitioned_by: self.partition_columns.iter().map(Partitioning::by).collect(),
            clustered_by: Vec::new(),
            checks,
            comment: self.description.clone(),
            properties: self.configuration.clone(),
        })
    }

    /// The body of the `metaData` action.
    pub fn metadata(&self) -> Result<Value> {
        Ok(json!({
            "id": self.id,
            "name": self.name,
            "description": self.description,
            "format": { "provider": "parquet", "options": {} },
            "schemaString": serde_json::to_string(&schema::structure(self.fields.clone())?).map_err(Error::internal)?,
            "partitionColumns": self.partition_columns,
            "createdTime": self.created_time,
            "configuration": self.configuration,
        }))
    }
}

/// Ids must not be used twice, and commit times must not stop, within one log.
pub(crate) fn is_lasting(property: &str) -> bool {
    property.starts_with("delta.columnMapping.") || property.to_lowercase().contains("incommittimestamp")
}

/// The features that a table's columns and checks need.
pub(crate) fn features_of(definition: &Definition, configuration: &BTreeMap<String, String>) -> Vec<String> {
    let uses = [
        ("checkConstraints", configuration.keys().any(|key| key.starts_with(CONSTRAINT))),
        ("clustering", !definition.clustered_by.is_empty()),
        ("generatedColumns", definition.columns.iter().any(|column| column.generated.is_some())),
        ("identityColumns", definition.columns.iter().any(|column| column.identity.is_some())),
        ("allowColumnDefaults", definition.columns.iter().any(|column| column.default.is_some())),
    ];
    uses.into_iter().filter(|(_, is_used)| *is_used).map(|(feature, _)| feature.to_owned()).collect()
}
