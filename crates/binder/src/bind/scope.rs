//! Attributes, and what a name means among them.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::TableReference;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection};
use inlet_error::{Error, Result, few, suggestion};
use inlet_functions::Typed;
use inlet_plan::{Call, Expr as Unresolved, ExprKind, FrameId, GroupBy, Name, WindowSpec};
use inlet_values::same_name;

use super::lineage::find_in_frame;
use super::{Binder, Lineage};
use crate::row_order::in_order;

/// Which names reach a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    /// Its own, and `*`.
    Shown,
    /// One side's copy of a `USING` column, which only `side.name` and `side.*` reach.
    Qualified,
    /// Absent from `*`, and used only when nothing else has its name.
    Hidden,
    /// Left out by a step of a DataFrame. It is carried along like a hidden one, for a later filter or sort that names it.
    LeftOut,
}

/// A column as the user knows it.
#[derive(Debug, Clone)]
pub struct Attribute {
    /// Its name, as spelt.
    pub name: String,
    /// The name of its table, of which a reference may give any ending.
    pub qualifier: Arc<[String]>,
    /// What it is in the plan.
    pub value: Typed,
    /// Which names reach it.
    pub visibility: Visibility,
    /// The DataFrames that it is a column of.
    pub lineage: Lineage,
}

impl Attribute {
    /// A shown column of no table.
    pub fn new(name: impl Into<String>, value: Typed) -> Self {
        Self {
            name: name.into(),
            qualifier: Arc::default(),
            value,
            visibility: Visibility::Shown,
            lineage: Lineage::default(),
        }
    }

    /// The same column, shown and of no table.
    #[must_use]
    pub(super) fn unqualified(self) -> Self {
        Self { lineage: self.lineage, ..Self::new(self.name, self.value) }
    }

    /// Whether `*` includes it.
    pub fn is_shown(&self) -> bool {
        self.visibility == Visibility::Shown
    }

    /// Whether no `*` includes it, not even one after a table's name.
    pub fn is_concealed(&self) -> bool {
        matches!(self.visibility, Visibility::Hidden | Visibility::LeftOut)
    }

    /// Whether a name of a table means its table.
    pub fn is_in(&self, table: &[String]) -> bool {
        table.len() <= self.qualifier.len()
            && table.iter().rev().zip(self.qualifier.iter().rev()).all(|(given, own)| same_name(given, own))
    }

    /// Its value within a subquery, if it is a column of the plan.
    pub(super) fn outer_reference(&self) -> Option<Typed> {
        let column = self.value.expr.try_as_col()?;
        let reference = Expr::OuterReferenceColumn(Arc::new(self.field().with_name(&column.name)), column.clone());
        Some(Typed::new(reference, self.value.data_type.clone()))
    }

    /// Its name and type.
    pub fn field(&self) -> Field {
        Field::new(&self.name, self.value.data_type.clone(), true)
    }
}

/// A plan, and its attributes. The plan may have more columns.
#[derive(Debug, Clone)]
pub struct BoundRelation {
    /// The plan.
    pub plan: LogicalPlan,
    /// Its columns, as the user knows them.
    pub attributes: Vec<Attribute>,
}

impl BoundRelation {
    /// The attributes that `*` includes.
    pub fn shown(&self) -> impl Iterator<Item = &Attribute> {
        self.attributes.iter().filter(|attribute| attribute.is_shown())
    }

    /// What an expression over these rows can name.
    pub fn scope(&self) -> Scope<'_> {
        Scope::of(&self.attributes)
    }

    /// The plan of the shown attributes, under the user's names.
    pub fn into_plan(self) -> Result<LogicalPlan> {
        let shown: Vec<_> = self.shown().collect();
        let output = |(position, attribute): (usize, &&Attribute)| {
            // DataFusion lets two columns share a name only if they are of different tables.
            let is_repeated = shown.iter().filter(|other| other.name == attribute.name).count() > 1;
            attribute
                .value
                .expr
                .clone()
                .alias_qualified(is_repeated.then(|| TableReference::bare(format!("#{position}"))), &attribute.name)
        };
        let exprs = shown.iter().enumerate().map(output).collect();
        Ok(LogicalPlan::Projection(Projection::try_new(exprs, Arc::new(in_order(self.plan)?))?))
    }
}

/// What an expression can name.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// Aliases of the select list that beat the input's columns, as in `ORDER BY`.
    pub preferred: &'a [Attribute],
    /// The input's columns.
    pub attributes: &'a [Attribute],
    /// Aliases of the select list that yield to them.
    pub aliases: &'a [Attribute],
    /// The definitions of a `WINDOW` clause.
    pub windows: &'a [(String, WindowSpec)],
    /// The `GROUP BY` that the expression is computed after.
    pub group_by: Option<&'a GroupBy>,
}

impl<'a> Scope<'a> {
    /// Just these columns.
    pub fn of(attributes: &'a [Attribute]) -> Self {
        Self { attributes, ..Self::default() }
    }

    /// Whether a word that is also a keyword names a column, which then wins.
    pub(super) fn has_column(&self, name: &str) -> bool {
        self.attributes.iter().chain(self.preferred).any(|column| column.is_shown() && same_name(&column.name, name))
    }
}

/// The attribute that the first parts of a name mean, and how many parts that took. The longest table name wins.
pub(super) fn find<'a>(attributes: &'a [Attribute], parts: &[String]) -> Result<Option<(&'a Attribute, usize)>> {
    for is_hidden in [false, true] {
        for table_parts in (0..parts.len().min(4)).rev() {
            let mut matches = attributes.iter().filter(|attribute| {
                let is_reachable = attribute.is_concealed() == is_hidden
                    && (attribute.visibility != Visibility::Qualified || table_parts > 0);
                is_reachable
                    && same_name(&attribute.name, &parts[table_parts])
                    && attribute.is_in(&parts[..table_parts])
            });
            let Some(first) = matches.next() else { continue };
            if let Some(second) = matches.find(|other| other.value != first.value) {
                let spelt = |attribute: &Attribute| {
                    Name(attribute.qualifier.last().into_iter().chain([&attribute.name]).cloned().collect())
                };
                return Err(Error::request(
                    "AMBIGUOUS_REFERENCE",
                    format!("{} could mean {} or {}.", Name(parts.to_vec()), spelt(first), spelt(second)),
                ));
            }
            return Ok(Some((first, table_parts + 1)));
        }
    }
    Ok(None)
}

/// The attribute that an expression is, if it only names one.
pub(super) fn named_by<'a>(expr: &Unresolved, attributes: &'a [Attribute]) -> Result<Option<&'a Attribute>> {
    let (found, name) = match &expr.kind {
        ExprKind::Column { name, .. } => (find(attributes, &name.0)?, name),
        ExprKind::FrameColumn { frame, name, is_hidden } => {
            (find_in_frame(attributes, *frame, name, *is_hidden)?, name)
        }
        _ => return Ok(None),
    };
    Ok(found.filter(|(_, used)| *used == name.0.len()).map(|(attribute, _)| attribute))
}

/// A reference to the column that `find` finds in the nearest enclosing query.
fn find_outer<'a>(
    enclosing: &'a [Vec<Attribute>],
    find: impl Fn(&'a [Attribute]) -> Result<Option<(&'a Attribute, usize)>>,
) -> Result<Option<(Typed, usize)>> {
    for attributes in enclosing.iter().rev() {
        if let Some((attribute, used)) = find(attributes)?
            && let Some(reference) = attribute.outer_reference()
        {
            return Ok(Some((reference, used)));
        }
    }
    Ok(None)
}

impl Binder<'_> {
    /// The value of a possibly qualified name, which may go on into struct fields.
    pub(super) fn resolve(&mut self, parts: &[String], scope: Scope<'_>) -> Result<Typed> {
        let (value, used) = self.resolve_start(parts, scope)?;
        self.fields_after(value, &parts[used..])
    }

    /// Likewise, for a column of one DataFrame.
    pub(super) fn resolve_in_frame(
        &mut self,
        frame: FrameId,
        name: &Name,
        is_hidden: bool,
        scope: Scope<'_>,
    ) -> Result<Typed> {
        let find = |attributes| find_in_frame(attributes, frame, name, is_hidden);
        let found = match find(scope.attributes)? {
            Some((attribute, used)) => Some((attribute.value.clone(), used)),
            None => find_outer(&self.frame.outer, find)?,
        };
        let Some((value, used)) = found else {
            let message = format!(
                "{name} is a column of another DataFrame, or has since been replaced, renamed or left out. \
                 col(\"{}\") means whatever has that name here.",
                name.0.join(".")
            );
            return Err(Error::request("CANNOT_RESOLVE_DATAFRAME_COLUMN", message));
        };
        self.fields_after(value, &name.0[used..])
    }

    fn fields_after(&mut self, named: Typed, fields: &[String]) -> Result<Typed> {
        let value = named.not_literal();
        self.frame.lambdas.iter_mut().for_each(|(_, read)| read.push(value.clone()));
        fields.iter().try_fold(value, |value, field| value.field(field, self.rules))
    }

    fn resolve_start(&mut self, parts: &[String], scope: Scope<'_>) -> Result<(Typed, usize)> {
        let parameters = self.frame.lambdas.iter().rev().map(|(parameters, _)| parameters.as_slice());
        for attributes in parameters.chain([scope.preferred, scope.attributes, scope.aliases]) {
            if let Some((attribute, used)) = find(attributes, parts)? {
                return Ok((attribute.value.clone(), used));
            }
        }
        let outer = find_outer(&self.frame.outer, |attributes| find(attributes, parts))?;
        let outer = if outer.is_some() { outer } else { self.parameter(parts)? };
        match (outer.or_else(|| self.variable(parts)), parts) {
            (Some(found), _) => Ok(found),
            (None, [word]) if let Some(function) = function_without_brackets(word) => {
                Ok((self.call(&Call::new(function, Vec::new()), scope)?, 1))
            }
            (None, _) => Err(unresolved(parts, scope)),
        }
    }

    /// The value of the variable that a name starts with, and how many parts that takes.
    fn variable(&mut self, parts: &[String]) -> Option<(Typed, usize)> {
        let (variable, used) = self.session.variable(parts).filter(|_| self.frame.sees_temporary)?;
        self.uses_temporary = true;
        Some((variable.value.into(), used))
    }
}

fn function_without_brackets(word: &str) -> Option<&'static str> {
    match word.to_lowercase().as_str() {
        "current_user" | "session_user" => Some("current_user"),
        "grouping__id" => Some("grouping_id"),
        _ => None,
    }
}

pub(super) fn unresolved(parts: &[String], scope: Scope<'_>) -> Error {
    let known = || scope.attributes.iter().chain(scope.preferred).chain(scope.aliases).map(|attribute| &attribute.name);
    let nearest = parts.iter().rev().map(|part| suggestion(part, known())).find(|nearest| !nearest.is_empty());
    let shown =
        few(scope.attributes.iter().filter(|column| column.is_shown()).map(|column| format!("`{}`", column.name)));
    let (class, help) = match nearest {
        Some(nearest) => ("UNRESOLVED_COLUMN.WITH_SUGGESTION", nearest),
        None if shown.is_empty() => ("UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", String::new()),
        None => ("UNRESOLVED_COLUMN.WITH_SUGGESTION", format!(" There are {shown}.")),
    };
    Error::request(class, format!("There is no column or variable {}.{help}", Name(parts.to_vec())))
}
