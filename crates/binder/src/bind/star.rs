//! `*`, `table.*` and `struct.*`.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_plan::{FrameId, Name, Star};
use inlet_values::same_name;
use inlet_variant::is_variant;

use super::lineage::columns_of;
use super::scope::find;
use super::{Attribute, Binder, Scope, Visibility};

impl Binder<'_> {
    pub(super) fn star(&mut self, star: &Star, scope: Scope<'_>) -> Result<Vec<Attribute>> {
        let mut columns = match star.frame {
            Some(frame) => of_frame(scope.attributes, frame)?,
            None => self.all_of(&star.qualifier, scope)?,
        };
        if let Some(pattern) = &star.pattern {
            columns = self.matching(columns, pattern)?;
        }
        for name in &star.except {
            self.resolve(std::slice::from_ref(name), Scope::of(&columns))?;
            columns.retain(|column| !same_name(&column.name, name));
        }
        Ok(columns)
    }

    fn matching(&self, columns: Vec<Attribute>, pattern: &str) -> Result<Vec<Attribute>> {
        let whole_name = format!("(?i)^(?:{pattern})$");
        let mut kept = Vec::new();
        for column in columns {
            let matches = self.rules.call("rlike", vec![column.name.as_str().into(), whole_name.as_str().into()])?;
            kept.extend((matches.constant("A pattern")? == true.into()).then_some(column));
        }
        Ok(kept)
    }

    fn all_of(&mut self, qualifier: &Name, scope: Scope<'_>) -> Result<Vec<Attribute>> {
        let parts = &qualifier.0[..];
        let is_included = |attribute: &&Attribute| match parts {
            [] => attribute.is_shown(),
            _ => !attribute.is_concealed() && attribute.is_in(parts),
        };
        let columns: Vec<_> = scope.attributes.iter().filter(is_included).map(shown).collect();
        match parts {
            _ if !columns.is_empty() => Ok(columns),
            [] => Err(cannot_expand("There are no columns for *.".to_owned())),
            _ if find(scope.attributes, parts)?.is_some() => self.fields_of(qualifier, scope),
            _ => Err(cannot_expand(format!("There are no columns for {qualifier}.*."))),
        }
    }

    fn fields_of(&mut self, name: &Name, scope: Scope<'_>) -> Result<Vec<Attribute>> {
        let value = self.resolve(&name.0, scope)?;
        match &value.data_type {
            DataType::Struct(fields) if !is_variant(&value.data_type) => fields
                .iter()
                .map(|field| Ok(Attribute::new(field.name(), value.clone().field(field.name(), self.rules)?)))
                .collect(),
            _ => Err(cannot_expand(format!("{name} is neither a table nor a struct."))),
        }
    }
}

fn shown(attribute: &Attribute) -> Attribute {
    Attribute { visibility: Visibility::Shown, ..attribute.clone() }
}

/// `df["*"]`. After a join on a shared column, that has the place which it had in its own side.
fn of_frame(attributes: &[Attribute], frame: FrameId) -> Result<Vec<Attribute>> {
    let columns = columns_of(attributes.iter().filter(|attribute| !attribute.is_concealed()), frame);
    let is_merged = |column: &Attribute| {
        column.is_shown()
            && columns.iter().any(|own| own.visibility == Visibility::Qualified && own.value == column.value)
    };
    if columns.is_empty() {
        return Err(cannot_expand("* is of a DataFrame that has no columns here.".to_owned()));
    }
    Ok(columns.iter().copied().filter(|column| !is_merged(column)).map(shown).collect())
}

fn cannot_expand(message: String) -> Error {
    Error::request("CANNOT_RESOLVE_STAR_EXPAND", message)
}
