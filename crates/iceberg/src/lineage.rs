//! The ids and sequence numbers of rows, which format version 3 keeps.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use inlet_files::RowLineage;

use crate::manifest::Entry;
use crate::schema::reserved_field;
use crate::structure::Structure;

impl Structure {
    /// The fields under which a file holds those of the rows that have moved to it.
    pub fn lineage_fields(&self) -> Option<[FieldRef; 2]> {
        let fields = [("_row_id", i32::MAX - 107), ("_last_updated_sequence_number", i32::MAX - 108)];
        let field = |(name, id)| Arc::new(reserved_field(name, id, DataType::Int64).with_nullable(true));
        (self.format_version >= 3).then(|| fields.map(field))
    }
}

impl Entry {
    /// What the other rows of its file inherit.
    pub fn lineage(&self) -> Option<RowLineage> {
        Some(RowLineage { first_row_id: self.data_file.first_row_id?, commit_version: self.sequence_number? })
    }
}
