//! What `AUTO CDC` does with each of a table's columns.

use arrow::datatypes::{DataType, Field};
use inlet_binder::BoundRelation;
use inlet_binder::assign::listed;
use inlet_error::{Error, Result};
use inlet_plan::Cdc;
use inlet_table::{Column, Definition};
use inlet_values::same_name;

use super::rules::is_chosen;
use super::{ARRIVAL, DELETE, END, GIVEN, SEQUENCE, START, TRUNCATE};

/// Columns go by their positions in the table. Any that is not listed keeps its value when its row is updated.
pub(super) struct Columns {
    pub definition: Definition,
    pub keys: Vec<usize>,
    /// The others that some flow gives.
    pub values: Vec<usize>,
    pub history: Option<History>,
    pub ignores_nulls: bool,
    pub sequence_type: DataType,
}

/// What only a table of type 2 has.
pub(super) struct History {
    pub start: usize,
    pub end: usize,
    /// For each of the values, whether its change opens a new version.
    pub is_tracked: Vec<bool>,
}

impl Columns {
    /// `events` are those of each flow.
    pub fn new(cdc: &Cdc, definition: &Definition, events: &[BoundRelation]) -> Result<Self> {
        let keys = listed(&cdc.keys, definition)?;
        let is_given = |column: &Column| {
            events.iter().flat_map(BoundRelation::shown).any(|given| same_name(&given.name, &column.name))
        };
        let is_always_counted = |column: &&Column| column.identity.is_some_and(|identity| !identity.allows_explicit);
        if let Some(column) = definition.columns.iter().filter(is_always_counted).find(|column| is_given(column)) {
            let message =
                format!("`{}` is GENERATED ALWAYS AS IDENTITY, so no value can be given for it.", column.name);
            return Err(Error::request("DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED", message));
        }
        let values: Vec<_> = (0..definition.columns.len())
            .filter(|at| !keys.contains(at) && is_given(&definition.columns[*at]))
            .collect();
        let mut history = None;
        if let Some(tracked) = &cdc.history {
            let bounds = listed(&[START, END].map(str::to_owned), definition)?;
            let is_tracked = values.iter().map(|at| is_chosen(tracked, &definition.columns[*at].name)).collect();
            history = Some(History { start: bounds[0], end: bounds[1], is_tracked });
        }
        let sequence_type = match &history {
            Some(history) => definition.columns[history.start].field().data_type().clone(),
            None => sequence_type(events)?,
        };
        Ok(Self {
            definition: definition.clone(),
            keys,
            values,
            history,
            ignores_nulls: cdc.ignores_nulls,
            sequence_type,
        })
    }

    pub fn name(&self, at: usize) -> &str {
        &self.definition.columns[at].name
    }

    /// The columns in which a step's changes are stored. One that a flow lacks gets the table's default.
    pub fn of_events(&self) -> Definition {
        let own = self.keys.iter().chain(&self.values).map(|at| &self.definition.columns[*at]);
        let own = own.map(|column| Column {
            default: column.default.clone(),
            bounded_type: column.bounded_type.clone(),
            ..Column::new(&column.name, column.field().data_type().clone())
        });
        let others = self.order_fields().chain([Field::new(ARRIVAL, DataType::Int64, true)]);
        let others = others.map(|field| Column::new(field.name(), field.data_type().clone()));
        Definition { columns: own.chain(others).collect(), ..Definition::default() }
    }

    pub fn event_fields(&self) -> Vec<Field> {
        self.of_events().columns.iter().map(Column::field).collect()
    }

    pub fn mark_fields(&self) -> Vec<Field> {
        let keys = self.keys.iter().map(|at| self.definition.columns[*at].field());
        keys.chain(self.order_fields()).chain([Field::new(GIVEN, DataType::Utf8, true)]).collect()
    }

    fn order_fields(&self) -> impl Iterator<Item = Field> {
        let types =
            [(SEQUENCE, self.sequence_type.clone()), (DELETE, DataType::Boolean), (TRUNCATE, DataType::Boolean)];
        types.into_iter().map(|(name, data_type)| Field::new(name, data_type, true))
    }
}

/// A whole number is kept at its widest, as a later batch may bring a larger one.
fn sequence_type(events: &[BoundRelation]) -> Result<DataType> {
    let sequences = events.iter().flat_map(BoundRelation::shown).filter(|column| column.name == SEQUENCE);
    let widest = |data_type: &DataType| if data_type.is_integer() { DataType::Int64 } else { data_type.clone() };
    let mut types: Vec<_> = sequences.map(|column| widest(column.field().data_type())).collect();
    types.dedup();
    let only = types.pop().filter(|_| types.is_empty());
    only.ok_or_else(|| Error::unsupported("SEQUENCE BY values of different types in the flows of one table"))
}
