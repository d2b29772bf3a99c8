//! A table's schema, partitioning and properties, and the changes that we make to them.

use std::collections::BTreeMap;

use arrow::datatypes::Field;
use inlet_error::{Error, Result};
use inlet_table::{Codec, Column, Definition, FieldNote, Identity, Partitioning};
use inlet_values::same_name;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::metadata::{BEFORE_PARTITION_IDS, Metadata, Spec, SpecField};
use crate::old_metadata::CUTS_DOWN;
use crate::schema::{self, Member, Schema, Type};
use crate::transform::Transform;

pub(crate) const FORMAT_VERSION: &str = "format-version";
pub(crate) const POINTER: &str = "inlet.pointer.";
pub(crate) const CODEC: &str = "write.parquet.compression-codec";
const COMMENT: &str = "comment";
const CONSTRAINTS: &str = "inlet.rules";

/// Whether a property is our own bookkeeping, which no statement shows or changes.
fn is_hidden(key: &str) -> bool {
    key.starts_with(POINTER) || key == CUTS_DOWN
}

/// The ids of the schema and the spec are settled when it is committed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Structure {
    pub format_version: u8,
    pub schema: Schema,
    pub last_column_id: i32,
    pub spec: Spec,
    pub last_partition_id: i32,
    /// Without the pointers.
    pub properties: BTreeMap<String, String>,
}

/// What Iceberg has no place for, kept as JSON in a property. Other engines do not enforce it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Constraints {
    /// By id.
    columns: BTreeMap<i32, ColumnConstraints>,
    checks: Vec<(String, String)>,
    clustered_by: Vec<String>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct ColumnConstraints {
    bounded_type: Option<String>,
    default: Option<String>,
    generated: Option<String>,
    identity: Option<Identity>,
}

impl Default for Structure {
    fn default() -> Self {
        let (schema, spec, properties) = Default::default();
        Self { format_version: 2, schema, last_column_id: 0, spec, last_partition_id: BEFORE_PARTITION_IDS, properties }
    }
}

impl Structure {
    /// Whether an operation leaves the files that lose rows where they are.
    pub fn merges_on_read(&self, operation: &str) -> bool {
        let key = match operation {
            "UPDATE" => "write.update.mode",
            "MERGE" => "write.merge.mode",
            _ => "write.delete.mode",
        };
        self.properties.get(key).is_some_and(|mode| mode.eq_ignore_ascii_case("merge-on-read"))
    }

    pub fn of(metadata: &Metadata, schema_id: i32) -> Self {
        let ids = metadata.partition_specs.iter().flat_map(|spec| &spec.fields).map(|field| field.field_id);
        Self {
            format_version: metadata.format_version,
            schema: metadata.schema(schema_id).cloned().unwrap_or_default(),
            last_column_id: metadata.last_column_id,
            spec: metadata.spec(metadata.default_spec_id).cloned().unwrap_or_default(),
            last_partition_id: ids.chain(metadata.last_partition_id).fold(BEFORE_PARTITION_IDS, i32::max),
            properties: metadata.properties.clone().into_iter().filter(|(key, _)| !is_hidden(key)).collect(),
        }
    }

    pub fn definition(&self) -> Result<Definition> {
        let mut properties = self.properties.clone();
        let constraints =
            properties.remove(CONSTRAINTS).map(|constraints| serde_json::from_str(&constraints)).transpose();
        let mut constraints: Constraints = constraints
            .map_err(|error| crate::unreadable(format!("the table property {CONSTRAINTS}"), error))?
            .unwrap_or_default();
        let column = |member: &Member| {
            let ColumnConstraints { bounded_type, default, generated, identity } =
                constraints.columns.remove(&member.id).unwrap_or_default();
            let default = default.or(member.write_default.as_ref().map(|value| literal(value, &member.kind)));
            let name = member.name.clone();
            let comment = member.doc.clone();
            Ok(Column {
                field_notes: notes_within(member),
                name,
                data_type: member.data_type()?,
                nullable: !member.required,
                comment,
                bounded_type,
                default,
                generated,
                identity,
            })
        };
        let columns = self.schema.fields.iter().map(column).collect::<Result<_>>()?;
        let partitioning = |field: &SpecField| {
            let source =
                schema::find(&self.schema.fields, field.source_id).filter(|_| field.transform != Transform::Void)?;
            Some(Partitioning { column: source.name.clone(), transform: field.transform.in_sql() })
        };
        Ok(Definition {
            columns,
            partitioned_by: self.spec.fields.iter().filter_map(partitioning).collect(),
            clustered_by: constraints.clustered_by,
            checks: constraints.checks,
            comment: properties.remove(COMMENT),
            properties,
        })
    }

    /// A column that keeps its name and type keeps its id.
    pub fn replaced(&self, definition: &Definition) -> Result<Self> {
        let is_same = |member: &Member, column: &Column| {
            same_name(&member.name, &column.name) && member.data_type().is_ok_and(|own| own == column.data_type)
        };
        let origins = definition
            .columns
            .iter()
            .map(|column| self.schema.fields.iter().position(|member| is_same(member, column)));
        let mut structure = Self {
            schema: Schema { identifier_field_ids: Vec::new(), ..self.schema.clone() },
            spec: Spec::default(),
            ..self.clone()
        };
        structure = structure.altered(definition, &origins.collect::<Vec<_>>())?;
        for partitioning in &definition.partitioned_by {
            let transform = Transform::of_sql(partitioning)?;
            let source = definition
                .position(&partitioning.column)
                .map(|at| &structure.schema.fields[at])
                .ok_or_else(|| Error::internal("no such column"))?;
            transform.result_type(&source.data_type()?).ok_or_else(|| {
                Error::request(
                    "INVALID_PARTITION_COLUMN_DATA_TYPE",
                    format!("The type of `{}` does not suit {}.", source.name, partitioning.sql(&source.name)),
                )
            })?;
            let known =
                self.spec.fields.iter().find(|field| (field.source_id, &field.transform) == (source.id, &transform));
            structure.last_partition_id += i32::from(known.is_none());
            let new = SpecField {
                source_id: source.id,
                field_id: structure.last_partition_id,
                name: transform.field_name(&source.name),
                transform,
            };
            structure.spec.fields.push(known.cloned().unwrap_or(new));
        }
        Ok(structure)
    }

    pub fn altered(&self, definition: &Definition, origins: &[Option<usize>]) -> Result<Self> {
        let mut structure = self.clone();
        let mut constraints = Constraints {
            checks: definition.checks.clone(),
            clustered_by: definition.clustered_by.clone(),
            ..Constraints::default()
        };
        structure.schema.fields.clear();
        for (column, origin) in definition.columns.iter().zip(origins) {
            let mut member = match origin {
                Some(at) => {
                    let mut member = self.schema.fields[*at].clone();
                    member.kind.change_to(&column.data_type, &column.name, &mut structure.last_column_id)?;
                    member
                }
                None => Member::new(&column.name, &column.data_type, &mut structure.last_column_id)?,
            };
            member.kind.walk(&[], &mut |path, inner| {
                let note = column.field_note(path);
                inner.required = note.is_required;
                inner.doc = note.comment;
            });
            let Column { name, nullable, comment, bounded_type, default, generated, identity, .. } = column.clone();
            (member.name, member.required, member.doc) = (name, !nullable, comment);
            member.write_default =
                member.write_default.take().filter(|value| Some(literal(value, &member.kind)) == default);
            let own = ColumnConstraints {
                bounded_type,
                default: default.filter(|_| member.write_default.is_none()),
                generated,
                identity,
            };
            constraints.columns.extend((own != ColumnConstraints::default()).then_some((member.id, own)));
            structure.schema.fields.push(member);
        }
        let is_gone = |id: &i32| *id != 0 && schema::find(&structure.schema.fields, *id).is_none();
        if structure
            .schema
            .identifier_field_ids
            .iter()
            .chain(structure.spec.fields.iter().map(|field| &field.source_id))
            .any(is_gone)
        {
            return Err(Error::unsupported("Dropping a column that identifies or partitions an Iceberg table's rows"));
        }
        let is_optional = |id: &i32| schema::find(&structure.schema.fields, *id).is_some_and(|member| !member.required);
        if structure.schema.identifier_field_ids.iter().any(is_optional) {
            return Err(Error::unsupported("DROP NOT NULL of a column that identifies an Iceberg table's rows"));
        }
        structure.set_properties(definition)?;
        if constraints != Constraints::default() {
            structure
                .properties
                .insert(CONSTRAINTS.to_owned(), serde_json::to_string(&constraints).map_err(Error::internal)?);
        }
        Ok(structure.with_enough_version())
    }

    fn set_properties(&mut self, definition: &Definition) -> Result<()> {
        let is_new = |key: &&String| !self.properties.contains_key(*key);
        // These ask for what every Iceberg table has.
        let is_delta_only = |key: &str| {
            key.starts_with("delta.") && !["delta.columnMapping.mode", "delta.enableTypeWidening"].contains(&key)
        };
        if let Some(key) = definition
            .properties
            .keys()
            .filter(is_new)
            .find(|key| is_delta_only(key) || key.starts_with(POINTER) || *key == CONSTRAINTS)
        {
            return Err(Error::unsupported(format!("The property `{key}` on an Iceberg table")));
        }
        definition
            .properties
            .iter()
            .filter(|(key, value)| self.properties.get(*key) != Some(value))
            .try_for_each(check_value)?;
        self.properties.clone_from(&definition.properties);
        self.properties.extend(definition.comment.clone().map(|comment| (COMMENT.to_owned(), comment)));
        match self.properties.remove(FORMAT_VERSION).map(|version| version.parse()) {
            None => {}
            Some(Ok(version @ 2..=3)) if version >= self.format_version => self.format_version = version,
            Some(_) => {
                return Err(Error::unsupported("A format-version other than 2 or 3, or lower than the table's,"));
            }
        }
        Ok(())
    }

    /// With whichever of these columns and struct fields it lacks.
    pub fn widened(&self, wanted: &[Field]) -> Result<Self> {
        let mut structure = self.clone();
        schema::merge(&mut structure.schema.fields, &wanted.to_vec().into(), &mut structure.last_column_id)?;
        Ok(structure.with_enough_version())
    }

    /// Iceberg's Java library cannot load a table in which a partition field has a column's name and other values.
    pub fn with_free_partition_names(mut self) -> Self {
        for field in &mut self.spec.fields {
            let holds_source = matches!(field.transform, Transform::Identity | Transform::Void);
            let source_id = field.source_id;
            let is_another = |member: &Member| !(holds_source && member.id == source_id);
            while self.schema.fields.iter().any(|member| member.name == field.name && is_another(member)) {
                field.name = format!("{}_{}", field.name, field.field_id);
            }
        }
        self
    }

    fn with_enough_version(self) -> Self {
        let needed = if self.schema.fields.iter().any(|member| member.kind.holds_variant()) { 3 } else { 1 };
        Self { format_version: self.format_version.max(needed), ..self }
    }

    /// With these last values of its identity columns.
    pub fn counted(&self, last_values: &BTreeMap<String, i64>) -> Result<Self> {
        if last_values.is_empty() {
            return Ok(self.clone());
        }
        let mut definition = self.definition()?;
        for Column { name, identity, .. } in &mut definition.columns {
            identity.iter_mut().for_each(|identity| identity.last = last_values.get(name).copied().or(identity.last));
        }
        self.altered(&definition, &(0..definition.columns.len()).map(Some).collect::<Vec<_>>())
    }
}

fn notes_within(column: &Member) -> Vec<FieldNote> {
    let mut notes = Vec::new();
    column.kind.clone().walk(&[], &mut |path, member| {
        notes.push(FieldNote { path: path.to_vec(), is_required: member.required, comment: member.doc.clone() });
    });
    notes.retain(|note| !note.is_blank());
    notes
}

/// Refuses a value that we could not honour, for a property that directs our writes.
fn check_value((key, value): (&String, &String)) -> Result<()> {
    let choices: &[&str] = match key.as_str() {
        CODEC => &Codec::NAMES,
        "write.delete.mode" | "write.update.mode" | "write.merge.mode" => &["copy-on-write", "merge-on-read"],
        _ => return Ok(()),
    };
    if choices.iter().any(|choice| choice.eq_ignore_ascii_case(value)) {
        return Ok(());
    }
    Err(Error::request(
        "DELTA_INVALID_PROPERTY",
        format!("The table property `{key}` must be {}.", choices.join(" or ")),
    ))
}

/// The SQL of a default value that Iceberg holds as JSON.
fn literal(value: &Value, kind: &Type) -> String {
    let is_binary = matches!(kind, Type::Primitive(primitive) if primitive == "binary");
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    format!("{}'{}'", if is_binary { "X" } else { "" }, text.replace('\\', "\\\\").replace('\'', "\\'"))
}
