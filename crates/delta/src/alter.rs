//! The state that `ALTER TABLE` or `RESTORE` leaves.

use std::collections::BTreeSet;

use delta_kernel::schema::StructField;
use inlet_error::{Error, Result};
use inlet_table::{Column, Definition};

use crate::commit::{COMMIT_TIMES_SINCE, HAS_COMMIT_TIMES};
use crate::properties::read_properties;
use crate::schema::{self, COLUMN_ID, DEFAULT, LAST_IDENTITY, Names, PHYSICAL_NAME};
use crate::state::{CONSTRAINT, INVARIANT_NAME, MAPPING_MODE, MAX_COLUMN_ID, State, features_of, is_lasting};
use crate::{row_tracking, uniform};

impl State {
    pub fn altered(&self, definition: &Definition, origins: &[Option<usize>]) -> Result<Self> {
        let (mut state, mut features) = self.with_properties(definition)?;
        let columns = definition.columns.iter().zip(origins);
        let kept =
            columns.filter_map(|(column, origin)| Some((self.fields[(*origin)?].name.as_str(), column.name.as_str())));
        state.check_may_rename(kept.collect(), self.fields.len())?;
        let field = |(column, origin): (&Column, &Option<usize>)| match origin {
            Some(at) => state.changed_field(&state.fields[*at], column),
            None => schema::from_column(column),
        };
        state.fields = definition.columns.iter().zip(origins).map(field).collect::<Result<_>>()?;
        state.rename_indexed(self);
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
            let is_own =
                is_lasting(key) && *key != HAS_COMMIT_TIMES || row_tracking::COLUMN_NAMES.contains(&key.as_str());
            is_own && !(starts_mapping && *key == MAPPING_MODE)
        };
        let mut keys = self.configuration.keys().chain(state.configuration.keys()).filter(is_fixed);
        if let Some(key) = keys.find(|key| self.configuration.get(*key) != state.configuration.get(*key)) {
            return Err(Error::unsupported(format!("Changing {key} for a table that exists")));
        } else if [uniform::VERSION_2, uniform::VERSION_3].iter().any(|key| state.is_on(key) && !self.is_on(key)) {
            let message = "The table's files may not be such as Iceberg reads. Make a DEEP CLONE with the property.";
            return Err(Error::request("DELTA_ICEBERG_COMPAT_VIOLATION", message));
        }
        if !state.is_on(HAS_COMMIT_TIMES) {
            state.configuration.retain(|key, _| !COMMIT_TIMES_SINCE.contains(&key.as_str()));
        }
        if features.contains(row_tracking::FEATURE) {
            row_tracking::name_columns(&mut state.configuration);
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
        self.change_type(&mut field, &column.data_type)?;
        schema::with_notes(field, column)
    }

    /// An earlier state, but for what must never go back.
    pub fn restored(&self, earlier: &Self) -> Result<Self> {
        if self.names() != earlier.names() {
            return Err(Error::unsupported("RESTORE to before column mapping was turned on, or its mode changed,"));
        }
        let mut state = Self { protocol: self.protocol.clone(), id: self.id.clone(), ..earlier.clone() };
        state.configuration.retain(|key, _| !is_lasting(key));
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
