//! The columns and struct fields that a table wants statistics for.

use delta_kernel::expressions::ColumnName;
use delta_kernel::schema::{DataType, StructField};
use inlet_table::Definition;
use inlet_values::same_name;

use crate::schema::{self, Names, PHYSICAL_NAME};
use crate::state::State;

pub(crate) const CHOSEN: &str = "delta.dataSkippingStatsColumns";
pub(crate) const COUNT: &str = "delta.dataSkippingNumIndexedCols";
const USUAL_COUNT: i64 = 32;

/// A field's path, in the user's names and in the files'.
#[derive(Default)]
struct Leaf {
    logical: Vec<String>,
    stored: Vec<String>,
}

impl State {
    /// Their paths in files.
    pub fn indexed_paths(&self) -> Vec<Vec<String>> {
        let in_files = self.fields.iter().filter(|field| !self.partition_columns.contains(&field.name));
        let mut leaves: Vec<_> = in_files.flat_map(|field| self.leaves(field, &Leaf::default())).collect();
        match self.chosen() {
            Some(chosen) => leaves.retain(|leaf| chosen.iter().any(|path| is_within(&leaf.logical, path))),
            None => {
                let count = self.configuration.get(COUNT).and_then(|count| count.parse().ok()).unwrap_or(USUAL_COUNT);
                leaves.truncate(usize::try_from(count).unwrap_or(usize::MAX));
            }
        }
        leaves.into_iter().map(|leaf| leaf.stored).collect()
    }

    /// The paths in files of the columns and fields that a definition is clustered by.
    pub fn clustering_paths(&self, definition: &Definition) -> Vec<Vec<String>> {
        let stored = |name: &String| {
            let (path, _) = definition.field_path(name)?;
            self.all_leaves().find(|leaf| leaf.logical == path).map(|leaf| leaf.stored)
        };
        definition.clustered_by.iter().filter_map(stored).collect()
    }

    /// What the user calls the column or field that has this path in files.
    pub fn logical_name(&self, stored: &[String]) -> String {
        self.all_leaves()
            .find(|leaf| leaf.stored == stored)
            .map_or_else(|| stored.join("."), |leaf| leaf.logical.join("."))
    }

    /// Has the chosen columns and fields follow them to the names that they have now, or go with them.
    pub fn rename_indexed(&mut self, old: &Self) {
        let Some(chosen) = self.chosen() else { return };
        let renamed = |path: &ColumnName| {
            let Some(leaf) = old.all_leaves().find(|leaf| is_within(&leaf.logical, path)) else {
                return Some(path.clone());
            };
            let stored = &leaf.stored[..path.len()];
            let now = self.all_leaves().find(|leaf| leaf.stored.starts_with(stored))?;
            Some(if is_within(&now.logical, path) { path.clone() } else { ColumnName::new(&now.logical[..path.len()]) })
        };
        let now: Vec<_> = chosen.iter().filter_map(renamed).collect();
        if now != chosen {
            let names: Vec<_> = now.iter().map(ColumnName::to_string).collect();
            self.configuration.insert(CHOSEN.to_owned(), names.join(","));
        }
    }

    fn all_leaves(&self) -> impl Iterator<Item = Leaf> {
        self.fields.iter().flat_map(|field| self.leaves(field, &Leaf::default()))
    }

    fn chosen(&self) -> Option<Vec<ColumnName>> {
        ColumnName::parse_column_name_list(self.configuration.get(CHOSEN)?).ok()
    }

    fn leaves(&self, field: &StructField, parent: &Leaf) -> Vec<Leaf> {
        let physical = schema::text(field, PHYSICAL_NAME).filter(|_| self.names() != Names::Logical);
        let own = Leaf {
            logical: [parent.logical.clone(), vec![field.name.clone()]].concat(),
            stored: [parent.stored.clone(), vec![physical.unwrap_or_else(|| field.name.clone())]].concat(),
        };
        match &field.data_type {
            DataType::Struct(inner) => inner.fields().flat_map(|field| self.leaves(field, &own)).collect(),
            _ => vec![own],
        }
    }
}

fn is_within(path: &[String], outer: &[String]) -> bool {
    path.len() >= outer.len() && path.iter().zip(outer).all(|(name, other)| same_name(name, other))
}
