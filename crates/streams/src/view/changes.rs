//! The rows that each step of a query gains and loses, given those of its inputs.

use datafusion::common::JoinType;
use datafusion::logical_expr::{Join, LogicalPlan};
use inlet_error::{Error, Result};
use inlet_session::Session;

use crate::rows::{Rows, union_of};
use crate::template::{Template, with_inputs};

/// Both have the columns of the rows that change. A row may be in both, even if it never was among those.
#[derive(Clone, Default)]
pub(super) struct Changes {
    pub added: Option<LogicalPlan>,
    pub removed: Option<LogicalPlan>,
}

/// What fills one gap.
pub(super) struct Versions {
    pub before: LogicalPlan,
    pub after: LogicalPlan,
    pub changes: Changes,
}

/// How the gaps of a query have changed.
pub(super) struct Evolution<'a> {
    session: &'a Session,
    before: Vec<LogicalPlan>,
    after: Vec<LogicalPlan>,
    changes: Vec<Changes>,
}

impl Changes {
    fn map(self, step: impl Fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<Self> {
        Ok(Self { added: self.added.map(&step).transpose()?, removed: self.removed.map(&step).transpose()? })
    }
}

impl<'a> Evolution<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, before: Vec::new(), after: Vec::new(), changes: Vec::new() }
    }

    /// Says how the next gap has.
    pub fn push(&mut self, gap: Versions) {
        self.before.push(gap.before);
        self.after.push(gap.after);
        self.changes.push(gap.changes);
    }

    /// The rows that a part has now.
    pub fn after(&self, part: &Template) -> Result<LogicalPlan> {
        part.fill(&self.after)
    }

    #[recursive::recursive]
    pub fn changes(&self, part: &Template) -> Result<Changes> {
        match part {
            Template::Fixed(_) => Ok(Changes::default()),
            Template::Gap(number) => Ok(self.changes[*number].clone()),
            Template::Step(LogicalPlan::Join(join), sides) => self.of_join(join, sides),
            Template::Step(union @ LogicalPlan::Union(_), sides) => {
                let columns = union.schema().columns();
                let renamed = |plan| Rows::of(self.session, plan).named(&columns);
                self.together(sides.iter().map(|side| self.changes(side)?.map(renamed)).collect::<Result<_>>()?)
            }
            Template::Step(step, inputs) => self.changes(&inputs[0])?.map(|rows| with_inputs(step, vec![rows])),
        }
    }

    fn together(&self, all: Vec<Changes>) -> Result<Changes> {
        let added = union_of(self.session, all.iter().filter_map(|changes| changes.added.clone()))?;
        Ok(Changes { added, removed: union_of(self.session, all.into_iter().filter_map(|changes| changes.removed))? })
    }

    /// The changes of the side whose rows it keeps meet the other as that is now. That other's meet the first as it was.
    fn of_join(&self, join: &Join, sides: &[Template]) -> Result<Changes> {
        let (kept, other, semi_join) = match (join.join_type, sides) {
            (JoinType::Right, [left, right]) => (right, left, JoinType::RightSemi),
            (_, [left, right]) => (left, right, JoinType::LeftSemi),
            _ => return Err(Error::internal("a join without two sides")),
        };
        let joined = |kept: LogicalPlan, other: LogicalPlan, join_type: JoinType| {
            let [left, right] = if join.join_type == JoinType::Right { [other, kept] } else { [kept, other] };
            let Join { on, filter, join_constraint, null_equality, null_aware, .. } = join.clone();
            let join = Join::try_new(
                left.into(),
                right.into(),
                on,
                filter,
                join_type,
                join_constraint,
                null_equality,
                null_aware,
            )?;
            Ok::<_, Error>(LogicalPlan::Join(join))
        };
        let of_kept = self.changes(kept)?.map(|rows| joined(rows, self.after(other)?, join.join_type))?;
        let Changes { added, removed } = self.changes(other)?;
        let of_other = if join.join_type == JoinType::Inner {
            Changes { added, removed }.map(|rows| joined(kept.fill(&self.before)?, rows, JoinType::Inner))?
        } else if let Some(changed) = union_of(self.session, added.into_iter().chain(removed))? {
            // A row that any change matches may have gained its first match, or lost its last. So it is joined anew.
            let matched = joined(kept.fill(&self.before)?, changed, semi_join)?;
            Changes {
                added: Some(joined(matched.clone(), self.after(other)?, join.join_type)?),
                removed: Some(joined(matched, other.fill(&self.before)?, join.join_type)?),
            }
        } else {
            Changes::default()
        };
        self.together(vec![of_kept, of_other])
    }
}
