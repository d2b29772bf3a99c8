//! `*`, `table.*` and `struct.*`.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_plan::{FrameId, Name, Star};
use inlet_values::same_name;
use inlet_variant::is_variant;

use super::lineage::columns_of;
use super::scope::{find, unresolved};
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
        let excepted = star.except.iter().map(|name| excepted(&columns, name, scope)).collect::<Result<Vec<_>>>()?;
        for (position, path) in excepted.iter().filter(|(_, path)| !path.is_empty()) {
            let value = columns[*position].value.clone();
            path.iter().try_fold(value.clone(), |value, field| value.field(field, self.rules))?;
            columns[*position].value = self.with_field(value, path, None)?;
        }
        let gone = excepted.iter().filter(|(_, path)| path.is_empty()).map(|(position, _)| columns[*position].clone());
        let gone: Vec<_> = gone.collect();
        columns.retain(|column| !gone.iter().any(|other| is_same(column, other)));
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
            _ if let Some(columns) = self.of_outer_table(parts) => Ok(columns),
            _ => Err(cannot_expand(format!("There are no columns for {qualifier}.*."))),
        }
    }

    /// The columns of a table in an enclosing query.
    fn of_outer_table(&self, table: &[String]) -> Option<Vec<Attribute>> {
        self.frame.outer.iter().rev().find_map(|attributes| {
            let columns = attributes.iter().filter(|column| !column.is_concealed() && column.is_in(table));
            let references = columns.map(|column| Some(Attribute::new(&column.name, column.outer_reference()?)));
            references.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
        })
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

/// The position of the column that a name of `EXCEPT` starts with, and the struct fields after that. A column of
/// `USING` also goes by the name that it had in its own side.
fn excepted<'n>(columns: &[Attribute], name: &'n Name, scope: Scope<'_>) -> Result<(usize, &'n [String])> {
    let found = match find(columns, &name.0)? {
        None => find(scope.attributes, &name.0)?,
        found => found,
    };
    let position = found
        .and_then(|(named, used)| Some((columns.iter().position(|column| is_same(column, named))?, &name.0[used..])));
    position.ok_or_else(|| unresolved(&name.0, Scope::of(columns)))
}

fn is_same(column: &Attribute, other: &Attribute) -> bool {
    column.value == other.value && same_name(&column.name, &other.name)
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
