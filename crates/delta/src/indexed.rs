//! The columns and struct fields that a table wants statistics for.

use delta_kernel::expressions::ColumnName;
use delta_kernel::schema::{DataType, StructField};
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

    /// Has the chosen columns follow a change of one's name. One without a `new` name is dropped.
    pub fn rename_indexed(&mut self, old: &str, new: Option<&str>) {
        let Some(chosen) = self.chosen().filter(|chosen| chosen.iter().any(|path| is_within(path, &[old.to_owned()])))
        else {
            return;
        };
        let renamed = chosen.iter().filter_map(|path| match &path[..] {
            [column, fields @ ..] if same_name(column, old) => {
                Some(ColumnName::new([new?].into_iter().chain(fields.iter().map(String::as_str))))
            }
            _ => Some(path.clone()),
        });
        let names: Vec<_> = renamed.map(|path| path.to_string()).collect();
        self.configuration.insert(CHOSEN.to_owned(), names.join(","));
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
