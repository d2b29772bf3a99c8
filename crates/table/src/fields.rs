//! What a definition says of the fields within a column, besides their types.

use arrow::datatypes::Field;

const ORIGIN: &str = "inlet.origin";
const NEW: &str = "inlet.new";

/// The comment and `NOT NULL` of one field.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct FieldNote {
    /// The way to it from its column: fields' names, and `element`, `key` or `value`.
    pub path: Vec<String>,
    /// `NOT NULL`.
    pub is_required: bool,
    /// The comment.
    pub comment: Option<String>,
}

impl FieldNote {
    /// Whether it says what holds for any field.
    pub fn is_blank(&self) -> bool {
        !self.is_required && self.comment.is_none()
    }
}

/// The name that a field of an [altered](crate::Change::Alter) column had, unless it is new.
pub fn origin_of(field: &Field) -> Option<&String> {
    Some(field.metadata().get(ORIGIN).unwrap_or(field.name())).filter(|_| !field.metadata().contains_key(NEW))
}

/// The field, as one that `ALTER TABLE` adds.
pub fn added_field(field: Field) -> Field {
    field.with_metadata([(NEW.to_owned(), String::new())].into())
}

/// Renames a field, and has it remember its [origin](origin_of).
pub fn rename_field(field: &mut Field, name: &str) {
    let old = field.name().clone();
    field.metadata_mut().entry(ORIGIN.to_owned()).or_insert(old);
    field.set_name(name);
}
