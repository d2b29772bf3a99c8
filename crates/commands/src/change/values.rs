//! The values of a row that is updated or merged in.

use arrow::datatypes::DataType;
use inlet_binder::assign::listed;
use inlet_binder::{Binder, BoundRelation, Scope, has_aggregate, has_window};
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, Typed};
use inlet_plan::{Expr, Name};
use inlet_table::{Column, Definition};
use inlet_values::same_name;

pub(super) struct Values<'a> {
    pub definition: &'a Definition,
    /// The table's rows. It lacks the columns that the statement adds.
    pub target: &'a BoundRelation,
    /// What the values can name.
    pub scope: Scope<'a>,
    pub is_update: bool,
}

impl Values<'_> {
    /// For each column its new value, unless the table is to compute that.
    pub fn listed(&self, binder: &mut Binder<'_>, assignments: &[(Name, Expr)]) -> Result<Vec<Option<Typed>>> {
        let mut values = self.unassigned(binder)?;
        let mut assigned = Vec::<(usize, Vec<String>)>::new();
        for (name, expr) in assignments {
            let (at, path) = self.position(name)?;
            let column = &self.definition.columns[at];
            let lowered = path.iter().map(|field| field.to_lowercase()).collect::<Vec<_>>();
            if assigned
                .iter()
                .any(|(earlier, known)| *earlier == at && (known.starts_with(&lowered) || lowered.starts_with(known)))
            {
                return Err(Error::request(
                    "DELTA_CONFLICT_SET_COLUMN",
                    format!("{name} is given more than one value."),
                ));
            }
            assigned.push((at, lowered));
            if expr.is_keyword("default") && path.is_empty() {
                if column.generated.is_none() && column.identity.is_none() {
                    values[at] = Some(binder.default_of(column)?);
                }
                continue;
            }
            self.check_assignable(column)?;
            let value = binder.expr(expr, self.scope)?;
            if has_aggregate(&value) || has_window(&value) {
                return Err(Error::unsupported(format!("An aggregate or window function in the value of {name}")));
            }
            let whole = with_field(binder, values[at].take().map_or(Typed::null(&column.data_type), Ok)?, path, value)?;
            values[at] = Some(binder.stored_as(whole, column, CastMode::StoreByName)?);
        }
        Ok(values)
    }

    /// Likewise, for `*`. With `may_lack`, the source need not have every column.
    pub fn all(
        &self,
        binder: &mut Binder<'_>,
        source: &BoundRelation,
        except: &[String],
        may_lack: bool,
    ) -> Result<Vec<Option<Typed>>> {
        let mut values = self.unassigned(binder)?;
        let excepted = listed(except, self.definition)?;
        for (at, column) in self.definition.columns.iter().enumerate().filter(|(at, _)| !excepted.contains(at)) {
            match source.shown().filter(|given| same_name(&given.name, &column.name)).collect::<Vec<_>>()[..] {
                [given] => {
                    self.check_assignable(column)?;
                    values[at] = Some(binder.stored_as(given.value.clone(), column, CastMode::StoreByName)?);
                }
                [] if may_lack || column.generated.is_some() || column.identity.is_some() => {}
                [] => {
                    let message = format!(
                        "The source has no `{0}` for *. List the columns, or write * EXCEPT (`{0}`).",
                        column.name
                    );
                    return Err(Error::request("DELTA_MERGE_UNRESOLVED_EXPRESSION", message));
                }
                _ => {
                    return Err(Error::request(
                        "AMBIGUOUS_REFERENCE",
                        format!("The source has several columns called `{}`.", column.name),
                    ));
                }
            }
        }
        Ok(values)
    }

    fn unassigned(&self, binder: &mut Binder<'_>) -> Result<Vec<Option<Typed>>> {
        let mut old = self.target.shown();
        let value = |column: &Column| match old.next().filter(|_| self.is_update) {
            _ if column.generated.is_some() => Ok(None),
            Some(old) => binder.rules.cast(old.value.clone(), &column.data_type, CastMode::StoreByName).map(Some),
            None => binder.default_of(column).map(Some),
        };
        self.definition.columns.iter().map(value).collect()
    }

    fn check_assignable(&self, column: &Column) -> Result<()> {
        let class = match column.identity {
            Some(_) if self.is_update => "DELTA_IDENTITY_COLUMNS_UPDATE_NOT_SUPPORTED",
            Some(identity) if !identity.allows_explicit => "DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED",
            _ => return Ok(()),
        };
        Err(Error::request(
            class,
            format!("`{}` is an identity column, so it cannot be given a value here.", column.name),
        ))
    }

    /// The column that a name starts with, after any name of the table, and the fields within it.
    fn position<'n>(&self, name: &'n Name) -> Result<(usize, &'n [String])> {
        let is_table = |length: usize| self.target.attributes.iter().any(|column| column.is_in(&name.0[..length]));
        let found = (0..name.0.len())
            .rev()
            .filter(|length| is_table(*length))
            .find_map(|length| Some((self.definition.position(&name.0[length])?, &name.0[length + 1..])));
        found.map_or_else(|| listed(&[name.0.join(".")], self.definition).map(|at| (at[0], &[][..])), Ok)
    }
}

/// `whole`, with the field at `path` replaced.
fn with_field(binder: &Binder<'_>, whole: Typed, path: &[String], value: Typed) -> Result<Typed> {
    let [name, rest @ ..] = path else { return Ok(value) };
    let changed = with_field(binder, whole.clone().field(name, binder.rules)?, rest, value)?;
    let DataType::Struct(fields) = &whole.data_type else {
        return Err(Error::unsupported(format!("Setting `{name}` in anything but a struct")));
    };
    let mut arguments = Vec::new();
    for field in fields {
        let value = if same_name(field.name(), name) {
            changed.clone()
        } else {
            whole.clone().field(field.name(), binder.rules)?
        };
        arguments.extend([datafusion::common::ScalarValue::from(field.name().as_str()).into(), value]);
    }
    binder.rules.call("named_struct", arguments)
}
