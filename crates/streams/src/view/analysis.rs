//! Finds the tables and aggregates of a view's query, or the reason why its rows cannot follow them.

use std::collections::HashSet;

use datafusion::common::{Column, JoinType};
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Distinct, LogicalPlan};
use inlet_binder::{BoundRelation, file_scans, is_shared, may_differ};
use inlet_error::Result;
use inlet_files::FileTable;
use inlet_session::Session;

use super::{Input, Reason, ViewQuery};
use crate::groups::Grouping;
use crate::template::{Template, used_columns};

struct Analysis<'a> {
    session: &'a Session,
    used: HashSet<Column>,
    inputs: Vec<Input>,
    /// The first step that cannot follow its input.
    obstacle: Option<&'static str>,
}

impl<'a> ViewQuery<'a> {
    pub fn of(session: &'a Session, rows: &'a BoundRelation, fingerprint: i64) -> Result<Result<Self, Reason>> {
        let used = used_columns(rows, rows.shown().map(|column| column.value.expr.clone()))?;
        let mut analysis = Analysis { session, used, inputs: Vec::new(), obstacle: None };
        let root = analysis.part(&rows.plan)?;
        let Analysis { inputs, obstacle, .. } = analysis;
        let scans = file_scans(&rows.plan)?;
        let tables = scans.iter().filter(|(_, files)| session.lookups.table_of(files).is_some()).count();
        let found = inputs.iter().filter(|input| matches!(input, Input::Table { .. })).count();
        Ok(match obstacle {
            Some(obstacle) => Err(format!("its query has {obstacle}")),
            None if tables == 0 => Err("it reads no Delta or Iceberg table".to_owned()),
            None if found < tables => Err("its query has a subquery within an expression, or a recursion".to_owned()),
            None if may_differ(&rows.plan)? => {
                Err("its query has a random value or an expectation, or depends on the order of rows".to_owned())
            }
            None => Ok(Self { session, rows, fingerprint, inputs, root }),
        })
    }
}

impl Analysis<'_> {
    #[recursive::recursive]
    fn part(&mut self, plan: &LogicalPlan) -> Result<Template> {
        if let LogicalPlan::TableScan(scan) = plan
            && let Some(files) = source_as_provider(&scan.source)?.downcast_ref::<FileTable>()
            && let Some(table) = self.session.lookups.table_of(files)
        {
            let reads_metadata = plan.schema().columns().last().is_some_and(|hidden| self.used.contains(hidden));
            return Ok(self.gap(Input::Table { table, scan: scan.clone(), reads_metadata }));
        }
        let mut inputs = plan.inputs().into_iter().map(|input| self.part(input)).collect::<Result<Vec<_>>>()?;
        if inputs.iter().all(|input| matches!(input, Template::Fixed(_))) {
            return Ok(Template::Fixed(plan.clone()));
        }
        let obstacle = match plan {
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) | LogicalPlan::Union(_) => {
                None
            }
            LogicalPlan::Join(join) => (join.join_type == JoinType::Full).then_some("a FULL JOIN"),
            LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(Distinct::All(_)) => {
                match Grouping::of(self.session, plan)? {
                    Some(grouping) => return Ok(self.gap(Input::Groups(inputs.remove(0), grouping))),
                    None => Some("grouping sets, or groups with an interval or an untyped NULL"),
                }
            }
            _ if is_shared(plan) => return Ok(inputs.remove(0)),
            LogicalPlan::Window(_) => Some("a window function, dropDuplicates, EXCEPT ALL or INTERSECT ALL"),
            LogicalPlan::Sort(_) => Some("ORDER BY"),
            LogicalPlan::Limit(_) => Some("LIMIT"),
            _ => Some("a LATERAL subquery"),
        };
        self.obstacle = self.obstacle.or(obstacle);
        Ok(Template::Step(plan.clone(), inputs))
    }

    fn gap(&mut self, input: Input) -> Template {
        self.inputs.push(input);
        Template::Gap(self.inputs.len() - 1)
    }
}
