//! The rows that one operator keeps in a table's state.

use arrow::datatypes::{DataType, Field};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, cast, lit};
use inlet_error::Result;
use inlet_session::Session;

use super::attachments::EXPIRY;
use super::{Attachments, State};
use crate::rows::Rows;

/// Rows that start with their keys.
pub(crate) struct Slot<'a> {
    session: &'a Session,
    name: String,
    types: Vec<DataType>,
    keys: usize,
    /// The position of the value that says at which watermark a row goes.
    expiry: Option<usize>,
    /// The watermark as of the last step.
    watermark: Option<i64>,
    stored: Attachments,
}

/// Whether state can hold values of a type.
pub(crate) fn is_storable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Null | DataType::Interval(_) | DataType::Duration(_) => false,
        DataType::List(part) | DataType::Map(part, _) => is_storable(part.data_type()),
        DataType::Struct(fields) => !fields.is_empty() && fields.iter().all(|field| is_storable(field.data_type())),
        _ => true,
    }
}

/// An exact sum may have more digits than a table's decimals can.
fn stored_type(data_type: &DataType) -> DataType {
    if matches!(data_type, DataType::Decimal256(..)) { DataType::Utf8 } else { inlet_values::canonical(data_type) }
}

fn converted(rows: &Rows<'_>, types: impl IntoIterator<Item = DataType>) -> Result<Vec<Expr>> {
    let convert = |((value, own), wanted): ((&Expr, DataType), DataType)| match own == wanted {
        true => value.clone(),
        false => cast(value.clone(), wanted),
    };
    Ok(rows.values.iter().zip(rows.types()?).zip(types).map(convert).collect())
}

impl<'a> Slot<'a> {
    /// One for rows `like` these, of which so many values are `keys`.
    pub fn open(state: &State, name: String, like: &Rows<'a>, keys: usize, expiry: Option<usize>) -> Result<Self> {
        let types = like.types()?;
        let field = |(at, data_type)| {
            let name = if expiry == Some(at) { EXPIRY.to_owned() } else { format!("value_{at}") };
            Field::new(name, stored_type(data_type), true)
        };
        let stored = state.files(&name, types.iter().enumerate().map(field));
        Ok(Self { session: like.session, name, types, keys, expiry, watermark: None, stored })
    }

    /// Without the rows that have expired by this watermark.
    pub fn with_watermark(self, watermark: Option<i64>) -> Self {
        Self { watermark, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.stored.files.is_empty()
    }

    /// Whether its rows were stored at once.
    pub fn is_one_file(&self) -> bool {
        self.stored.files.len() <= 1
    }

    /// How many rows its files hold. Some may be out of date.
    pub fn stored_rows(&self) -> u64 {
        self.stored.files.iter().filter_map(|file| file.rows).sum()
    }

    pub fn rows(&self) -> Result<Rows<'a>> {
        self.rows_of(&self.stored)
    }

    fn rows_of(&self, files: &Attachments) -> Result<Rows<'a>> {
        let stored = Rows::of_files(self.session, files.rows(self.session)?)?;
        let rows = stored.select(converted(&stored, self.types.clone())?);
        let Some((at, watermark)) = self.expiry.zip(self.watermark) else { return Ok(rows) };
        let expiry = rows.values[at].clone();
        rows.filter(expiry.clone().gt(lit(watermark)).or(expiry.is_null()))
    }

    /// Adds a file. If files are then merged, `compact` says which of their rows still matter.
    pub async fn add(&mut self, rows: Rows<'a>, compact: impl FnOnce(Rows<'a>) -> Result<Rows<'a>>) -> Result<()> {
        self.store(rows).await?;
        match self.stored.take_files_to_merge() {
            Some(files) => self.store(compact(self.rows_of(&files)?)?).await,
            None => Ok(()),
        }
    }

    async fn store(&mut self, rows: Rows<'_>) -> Result<()> {
        let rows = rows.select(converted(&rows, self.types.iter().map(stored_type))?).computed()?;
        let keys = rows.values.iter().zip(&self.types).take(self.keys);
        let order: Vec<_> =
            keys.filter(|(_, data_type)| !data_type.is_nested()).map(|(key, _)| key.clone().sort(true, true)).collect();
        let plan =
            if order.is_empty() { rows.plan } else { LogicalPlanBuilder::new(rows.plan).sort(order)?.build()? };
        self.stored.add(self.session, plan).await
    }

    /// Leaves in `state` the files that have not expired by the new `watermark`.
    pub fn close(&mut self, state: &mut State, watermark: Option<i64>) {
        self.stored.files.retain(|file| file.expiry.is_none() || file.expiry > watermark);
        state.set_files(&self.name, self.stored.clone());
    }
}
