//! The state that `ALTER TABLE` or `RESTORE` leaves.

use std::collections::BTreeSet;

use arrow::datatypes::DataType;
use delta_kernel::schema::{MetadataValue, StructField};
use inlet_error::{Error, Result};
use inlet_table::{Column, Definition};
use serde_json::json;

use crate::layout::ICEBERG_COMPATIBLE;
use crate::properties::read_properties;
use crate::schema::{self, COLUMN_ID, DEFAULT, LAST_IDENTITY, Names, PHYSICAL_NAME};
use crate::state::{CONSTRAINT, INVARIANT_NAME, MAPPING_MODE, MAX_COLUMN_ID, State, features_of, is_lasting};

const TYPE_CHANGES: &str = "delta.typeChanges";

impl State {
    pub fn altered(&self, definition: &Definition, origins: &[Option<usize>]) -> Result<Self> {
        let (mut state, mut features) = self.with_properties(definition)?;
        let is_renamed =
            |(column, origin): (&Column, &Option<usize>)| origin.is_some_and(|at| self.fields[at].name != column.name);
        if state.names() == Names::Logical
            && (origins.iter().flatten().count() < self.fields.len()
                || definition.columns.iter().zip(origins).any(is_renamed))
        {
            let message = format!(
                "Renaming or dropping a column needs column mapping. First SET TBLPROPERTIES ('{MAPPING_MODE}' = 'name')."
            );
            return Err(Error::request("DELTA_UNSUPPORTED_RENAME_COLUMN", message));
        }
        let field = |(column, origin): (&Column, &Option<usize>)| match origin {
            Some(at) => state.changed_field(&state.fields[*at], column),
            None => schema::from_column(column),
        };
        state.fields = definition.columns.iter().zip(origins).map(field).collect::<Result<_>>()?;
        for (at, old) in self.fields.iter().enumerate() {
            let new =
                origins.iter().position(|origin| *origin == Some(at)).map(|at| definition.columns[at].name.as_str());
            if new != Some(&old.name) {
                state.rename_indexed(&old.name, new);
            }
        }
        state.partition_columns =
            definition.partitioned_by.iter().map(|partitioning| partitioning.column.clone()).collect();
        state.description.clone_from(&definition.comment);
        features.extend(features_of(definition, &state.configuration));
        state.settled(features, self.fields.is_empty())
    }

    /// With the definition's properties and checks, and the features that the new ones ask for.
    fn with_properties(&self, definition: &Definition) -> Result<(Self, BTreeSet<String>)> {
        let mut changed = definition.properties.clone();
        changed.retain(|key, value| self.configuration.get(key) != Some(value));
        let (changed, features) = read_properties(&changed)?;
        let mut state = self.clone();
        state.configuration.retain(|key, _| definition.properties.contains_key(key) && !key.starts_with(CONSTRAINT));
        state.configuration.extend(changed);
        let checks = definition.checks.iter().filter(|(name, _)| !name.starts_with(INVARIANT_NAME));
        state
            .configuration
            .extend(checks.map(|(name, sql)| (format!("{CONSTRAINT}{}", name.to_lowercase()), sql.clone())));

        let starts_mapping = self.names() == Names::Logical && state.names() == Names::Physical;
        let is_fixed = |key: &&String| {
            (is_lasting(key) || key.to_lowercase().contains("rowtracking")) && !(starts_mapping && *key == MAPPING_MODE)
        };
        let mut keys = self.configuration.keys().chain(state.configuration.keys()).filter(is_fixed);
        if let Some(key) = keys.find(|key| self.configuration.get(*key) != state.configuration.get(*key)) {
            return Err(Error::unsupported(format!("Changing {key} for a table that exists")));
        } else if features.contains("rowTracking") && !self.protocol.has("rowTracking") {
            return Err(Error::unsupported("Turning on row tracking for a table that exists"));
        }
        if starts_mapping {
            // The files that there are have the columns under their present names.
            let mut last_id = 0_i64;
            let mut assign = |field: &mut StructField| {
                last_id += 1;
                field.metadata.extend([
                    (COLUMN_ID.to_owned(), last_id.into()),
                    (PHYSICAL_NAME.to_owned(), field.name.clone().into()),
                ]);
            };
            state.fields.iter_mut().try_for_each(|field| schema::walk(field, &mut assign, &mut |_| {}))?;
            state.configuration.insert(MAX_COLUMN_ID.to_owned(), last_id.to_string());
        }
        Ok((state, features))
    }

    fn changed_field(&self, old: &StructField, column: &Column) -> Result<StructField> {
        let mut field = StructField { name: column.name.clone(), nullable: column.nullable, ..old.clone() };
        for (key, text) in [
            (schema::COMMENT, &column.comment),
            (DEFAULT, &column.default),
            (schema::BOUNDED_TYPE, &column.bounded_type),
        ] {
            field.metadata.remove(key);
            field.metadata.extend(text.clone().map(|text| (key.to_owned(), text.into())));
        }
        let old_type = schema::to_column(old)?.data_type;
        if column.data_type != old_type {
            if self.is_on(ICEBERG_COMPATIBLE) && !is_promotion_in_iceberg(&old_type, &column.data_type) {
                let message = format!(
                    "Iceberg cannot make this change to the type of `{}`, so a UniForm table cannot.",
                    column.name
                );
                return Err(Error::request("DELTA_ICEBERG_COMPAT_VIOLATION", message));
            }
            if !self.is_on("delta.enableTypeWidening") {
                let message = format!(
                    "Changing the type of `{}` needs the table property 'delta.enableTypeWidening' = 'true'.",
                    column.name
                );
                return Err(Error::request("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", message));
            }
            field.data_type = schema::from_column(column)?.data_type;
            let mut changes = old
                .metadata
                .get(TYPE_CHANGES)
                .and_then(|changes| json!(changes).as_array().cloned())
                .unwrap_or_default();
            changes.push(json!({ "fromType": old.data_type, "toType": field.data_type }));
            field.metadata.insert(TYPE_CHANGES.to_owned(), MetadataValue::Other(changes.into()));
        }
        Ok(field)
    }

    /// An earlier state, but for what must never go back.
    pub fn restored(&self, earlier: &Self) -> Result<Self> {
        if self.names() != earlier.names() {
            return Err(Error::unsupported("RESTORE to before column mapping was turned on, or its mode changed,"));
        }
        let mut state = Self { protocol: self.protocol.clone(), id: self.id.clone(), ..earlier.clone() };
        state.configuration.extend(self.configuration.clone().into_iter().filter(|(key, _)| is_lasting(key)));
        for field in state.fields.iter_mut().filter(|field| field.metadata.contains_key(schema::IDENTITY_START)) {
            let last = self
                .fields
                .iter()
                .find(|current| current.name == field.name)
                .and_then(|current| current.metadata.get(LAST_IDENTITY));
            field.metadata.extend(last.map(|last| (LAST_IDENTITY.to_owned(), last.clone())));
        }
        Ok(state)
    }
}

/// The new type is known to hold every value of the old.
fn is_promotion_in_iceberg(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        (DataType::Decimal128(_, old_scale), DataType::Decimal128(_, scale)) => old_scale == scale,
        _ => from.is_integer() == to.is_integer() && from.is_floating() == to.is_floating(),
    }
}
