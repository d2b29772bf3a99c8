//! Views. Each keeps its text, and is bound anew for each use, unless its plan is too large to repeat.

use inlet_catalog::ViewEntry;
use inlet_error::{Error, Result};
use inlet_functions::{CastMode, data_type};
use inlet_plan::Relation;
use inlet_session::{CurrentSchema, FrameView, zone_named};
use inlet_values::{may_round, same_name};

use super::{Attribute, Binder, BoundRelation, Frame};
use crate::lower::{SharedId, is_large, is_random};

impl Binder<'_> {
    /// Binds the query of a view that is being made. Using a view of its own `name` is an error.
    pub fn new_view(&mut self, query: &Relation, name: String) -> Result<BoundRelation> {
        self.views.push(name);
        self.relation(query)
    }

    pub(super) fn view(&mut self, view: &ViewEntry, name: String, is_temporary: bool) -> Result<BoundRelation> {
        if self.views.contains(&name) {
            return Err(Error::request("RECURSIVE_VIEW", format!("The view {name} reads itself.")));
        }
        let id = self.view_ids.entry((name.clone(), is_temporary)).or_insert_with(|| SharedId::new(&name)).clone();
        if let Some(relation) = self.further_use(&id)? {
            return Ok(relation);
        }
        let relation = self.view_query(view, name, is_temporary)?;
        // Unlike a CTE, a view draws its random values anew for each use. One without a time zone takes its reader's.
        let is_worth_sharing = is_large(&relation.plan) && !is_random(&relation.plan) && view.time_zone.is_some();
        if is_worth_sharing { self.share(id, relation) } else { Ok(relation) }
    }

    pub(super) fn frame_view(&mut self, view: &FrameView) -> Result<BoundRelation> {
        let outer_frame = std::mem::replace(&mut self.frame, Frame::new(view.current.clone(), view.sees_temporary));
        self.frame.sees_temporary_functions = true;
        let relation = self.nested(|binder| binder.relation(&view.rows));
        self.frame = outer_frame;
        let BoundRelation { plan, attributes } = relation?;
        let shown = attributes.into_iter().filter(Attribute::is_shown);
        Ok(BoundRelation { plan, attributes: shown.map(|column| Attribute::new(column.name, column.value)).collect() })
    }

    fn view_query(&mut self, view: &ViewEntry, name: String, is_temporary: bool) -> Result<BoundRelation> {
        let query = inlet_sql::parse_query(&view.sql)?;
        let current = CurrentSchema { catalog: view.catalog.clone(), schema: view.schema.clone() };
        let outer_frame = std::mem::replace(&mut self.frame, Frame::new(current, is_temporary));
        let outer_zone = self.rules.zone;
        self.rules.zone = view.time_zone.as_deref().map_or(outer_zone, zone_named);
        let relation = self.new_view(&query, name.clone());
        self.views.pop();
        self.rules.zone = outer_zone;
        self.frame = outer_frame;
        let mut relation = with_columns_of(view, &name, relation?)?;
        for (column, kept) in relation.attributes.iter_mut().zip(&view.column_types) {
            let kept = data_type(&inlet_sql::parse_type(kept)?);
            if may_round(&column.value.data_type, &kept) {
                let message = format!(
                    "`{}` no longer fits the type that the view {name} keeps. Create the view again.",
                    column.name
                );
                return Err(Error::request("INCOMPATIBLE_VIEW_SCHEMA_CHANGE", message));
            }
            column.value = self.rules.cast(column.value.clone(), &kept, CastMode::Explicit)?;
        }
        Ok(relation)
    }
}

/// A stored view may know the column of `string(x)` by that text. The query calls it `x`.
fn cast_column(mut name: &str) -> &str {
    while let Some((function, argument)) = name.strip_suffix(')').and_then(|call| call.split_once('('))
        && inlet_sql::is_cast_function(function)
    {
        name = argument;
    }
    name
}

/// A view has the columns that it was made with, and none of the hidden ones.
fn with_columns_of(view: &ViewEntry, name: &str, query: BoundRelation) -> Result<BoundRelation> {
    let mut available: Vec<_> = query.shown().cloned().collect();
    if view.columns.is_empty() {
        return Ok(BoundRelation { attributes: available, plan: query.plan });
    }
    let mut attributes = Vec::new();
    for (own, in_query) in &view.columns {
        let find = |name: &str| available.iter().position(|column| same_name(&column.name, name));
        let Some(position) = find(in_query).or_else(|| find(cast_column(in_query))) else {
            let message = format!("The query of the view {name} no longer gives `{in_query}`. Create the view again.");
            return Err(Error::request("INCOMPATIBLE_VIEW_SCHEMA_CHANGE", message));
        };
        attributes.push(Attribute::new(own, available.remove(position).value));
    }
    Ok(BoundRelation { attributes, plan: query.plan })
}
