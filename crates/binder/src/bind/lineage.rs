//! Which DataFrames a column is a column of. That alone tells `orders["id"]` from `people["id"]` after a join.

use std::sync::Arc;

use inlet_error::{Error, Result};
use inlet_plan::{FrameId, Name};
use inlet_values::same_name;

use super::{Attribute, Visibility};

/// The DataFrames that a column has passed through unchanged, the latest first.
#[derive(Debug, Clone, Default)]
pub struct Lineage(Option<Arc<Link>>);

#[derive(Debug, Clone)]
struct Link {
    frame: FrameId,
    /// Whether that DataFrame is itself a side of a join, not only something that a side was made from.
    is_joined: bool,
    earlier: Lineage,
}

impl Lineage {
    pub(super) fn add(&mut self, frame: FrameId) {
        *self = Self(Some(Arc::new(Link { frame, is_joined: false, earlier: std::mem::take(self) })));
    }

    /// Notes that the latest DataFrame is a side of a join.
    pub(super) fn join(&mut self) {
        self.0.iter_mut().for_each(|latest| Arc::make_mut(latest).is_joined = true);
    }

    fn link(&self, frame: FrameId) -> Option<&Link> {
        std::iter::successors(self.0.as_deref(), |link| link.earlier.0.as_deref()).find(|link| link.frame == frame)
    }
}

/// Those of the attributes that are a DataFrame's. If both sides of a join were made from it, and one side is that very
/// DataFrame, they are that side's.
pub(super) fn columns_of<'a>(attributes: impl Iterator<Item = &'a Attribute>, frame: FrameId) -> Vec<&'a Attribute> {
    let linked = attributes.filter_map(|attribute| Some((attribute, attribute.lineage.link(frame)?.is_joined)));
    let linked: Vec<_> = linked.collect();
    let is_side = linked.iter().any(|(_, is_joined)| *is_joined);
    linked.into_iter().filter(|(_, is_joined)| *is_joined == is_side).map(|(attribute, _)| attribute).collect()
}

/// The attribute that the first parts of a name mean in a DataFrame, and how many parts that took.
pub(super) fn find_in_frame<'a>(
    attributes: &'a [Attribute],
    frame: FrameId,
    name: &Name,
    is_hidden: bool,
) -> Result<Option<(&'a Attribute, usize)>> {
    for (position, part) in name.0.iter().enumerate() {
        let is_named = |attribute: &&Attribute| match is_hidden {
            true => {
                attribute.visibility == Visibility::Hidden
                    && same_name(attribute.name.trim_start_matches('_'), part.trim_start_matches('_'))
            }
            false => same_name(&attribute.name, part) && attribute.is_in(&name.0[..position]),
        };
        let mut matches = columns_of(attributes.iter().filter(is_named), frame);
        if matches.iter().any(|attribute| attribute.is_shown()) {
            matches.retain(|attribute| attribute.visibility != Visibility::LeftOut);
        }
        let Some(first) = matches.first() else { continue };
        if matches.iter().any(|other| other.value != first.value) {
            let message = format!(
                "{name} could mean several columns, as after a join of a DataFrame with itself. Give each side an alias, \
                 and write col(\"alias.{part}\")."
            );
            return Err(Error::request("AMBIGUOUS_COLUMN_REFERENCE", message));
        }
        return Ok(Some((first, position + 1)));
    }
    Ok(None)
}
