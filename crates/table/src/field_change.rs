//! What `ALTER TABLE` says of a field within a column. It rides in the metadata of that field's Arrow type.

use arrow::datatypes::Field;
use serde::{Deserialize, Serialize};

const KEY: &str = "inlet.change";

/// How a struct's field differs from the table's, besides its name, type and place.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FieldChange {
    /// The name that it had, unless it is new.
    pub origin: Option<String>,
    /// Whether its comment becomes [`Self::comment`].
    pub sets_comment: bool,
    /// Its new comment, or none.
    pub comment: Option<String>,
    /// Whether it loses `NOT NULL`.
    pub becomes_nullable: bool,
}

impl FieldChange {
    /// That of a field. One that says nothing is the table's field of the same name.
    pub fn of(field: &Field) -> Self {
        let told = field.metadata().get(KEY).and_then(|json| serde_json::from_str(json).ok());
        told.unwrap_or_else(|| Self { origin: Some(field.name().clone()), ..Self::default() })
    }

    /// Has a field say it.
    pub fn attach_to(&self, field: &mut Field) {
        field.metadata_mut().insert(KEY.to_owned(), serde_json::json!(self).to_string());
    }
}
