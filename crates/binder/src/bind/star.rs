//! `*`, `table.*` and `struct.*`.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_plan::{Name, Star};
use inlet_values::same_name;
use inlet_variant::is_variant;

use super::scope::find;
use super::{Attribute, Binder, Scope, Visibility};

impl Binder<'_> {
    pub(super) fn star(&mut self, star: &Star, scope: Scope<'_>) -> Result<Vec<Attribute>> {
        let mut columns = self.all_of(&star.qualifier, scope)?;
        for name in &star.except {
            self.resolve(std::slice::from_ref(name), Scope::of(&columns))?;
            columns.retain(|column| !same_name(&column.name, name));
        }
        Ok(columns)
    }

    fn all_of(&mut self, qualifier: &Name, scope: Scope<'_>) -> Result<Vec<Attribute>> {
        let parts = &qualifier.0[..];
        let is_included = |attribute: &&Attribute| match parts {
            [] => attribute.is_shown(),
            _ => attribute.visibility != Visibility::Hidden && attribute.is_in(parts),
        };
        let shown = |attribute: &Attribute| Attribute { visibility: Visibility::Shown, ..attribute.clone() };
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

fn cannot_expand(message: String) -> Error {
    Error::request("CANNOT_RESOLVE_STAR_EXPAND", message)
}
