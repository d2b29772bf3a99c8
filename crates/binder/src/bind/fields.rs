//! `withField` and `dropFields`.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use inlet_values::{same_name, type_name};
use inlet_variant::is_variant;

use super::Binder;

impl Binder<'_> {
    /// A struct in which the field at `path` is `new`, or without that is left out. A NULL struct stays NULL.
    pub(super) fn with_field(&self, value: Typed, path: &[String], new: Option<Typed>) -> Result<Typed> {
        let (DataType::Struct(fields), false, [name, rest @ ..]) =
            (&value.data_type, is_variant(&value.data_type), path)
        else {
            let message = format!("withField and dropFields need a struct, not {}.", type_name(&value.data_type));
            return Err(Error::request("DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE", message));
        };
        let mut new = match rest {
            [] => new,
            _ => Some(self.with_field(value.clone().field(name, self.rules)?, rest, new)?),
        };
        let mut arguments = Vec::new();
        for field in fields {
            if !same_name(field.name(), name) {
                arguments.extend([field.name().as_str().into(), value.clone().field(field.name(), self.rules)?]);
            } else if let Some(new) = new.take() {
                arguments.extend([name.as_str().into(), new]);
            }
        }
        arguments.extend(new.into_iter().flat_map(|new| [name.as_str().into(), new]));
        if arguments.is_empty() {
            return Err(Error::request("DATATYPE_MISMATCH.CANNOT_DROP_ALL_FIELDS", "A struct must keep a field."));
        }
        let is_present = self.rules.call("isnotnull", vec![value])?;
        self.rules.searched_case(vec![is_present], vec![self.rules.call("named_struct", arguments)?])
    }
}
