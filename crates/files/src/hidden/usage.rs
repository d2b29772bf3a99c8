//! Finds out which fields of the hidden columns a plan uses. DataFusion tells a scan only which whole columns it wants.

use std::ops::BitOr;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};

use crate::FileTable;

/// Some of the fields of the two hidden columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct FieldSet(u16);

impl FieldSet {
    const NAMES: [&str; 14] = [
        "mime_type",
        "user_metadata",
        "system_metadata",
        "tags",
        "etag",
        "row_index",
        "row_id",
        "row_commit_version",
        "file_path",
        "file_name",
        "file_size",
        "file_block_start",
        "file_block_length",
        "file_modification_time",
    ];
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u16::MAX);
    /// The fields that come with a reply for the object.
    pub const HEADERS: Self = Self(0b111);
    pub const TAGS: Self = Self(0b1000);
    pub const LINEAGE: Self = Self(0b1100_0000);
    /// The fields that differ between the rows of one file.
    pub const OF_ROW: Self = Self(0b1110_0000);
    const OBJECT_METADATA: Self = Self(0b1_1111);

    pub fn of_field(name: &str) -> Self {
        Self::NAMES.iter().position(|known| *known == name).map_or(Self::NONE, |position| Self(1 << position))
    }

    /// All the fields of the hidden column that could have this name.
    pub fn of_column(name: &str) -> Self {
        match name.strip_prefix('_').map(|rest| rest.trim_start_matches('_').to_ascii_lowercase()).as_deref() {
            Some("metadata") => Self(!Self::OBJECT_METADATA.0),
            Some("object_metadata") => Self::OBJECT_METADATA,
            _ => Self::NONE,
        }
    }

    /// The fields that an expression may read.
    pub fn used_by(expr: &Expr) -> Self {
        let mut used = Self::NONE;
        let _ = expr.apply(|expr| {
            match expr {
                Expr::ScalarFunction(call) if call.name() == "get_field" => {
                    if let [Expr::Column(column), Expr::Literal(field, _), ..] = &call.args[..] {
                        let field = field.try_as_str().flatten().map_or(Self::ALL, Self::of_field);
                        used = used | Self::of_column(&column.name).within(field);
                        return Ok(TreeNodeRecursion::Jump);
                    }
                }
                Expr::Column(column) => used = used | Self::of_column(&column.name),
                Expr::Exists(_) | Expr::InSubquery(_) | Expr::ScalarSubquery(_) | Expr::SetComparison(_) => {
                    used = Self::ALL
                }
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        });
        used
    }

    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn intersects(self, other: Self) -> bool {
        self.within(other) != Self::NONE
    }
}

impl BitOr for FieldSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Tells each file scan which fields of its hidden columns are used, so that it makes no request for the rest.
#[derive(Debug)]
pub struct PruneHiddenFields;

impl OptimizerRule for PruneHiddenFields {
    fn name(&self) -> &str {
        "prune_hidden_fields"
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        prune(plan, FieldSet::ALL)
    }
}

/// `wanted` is what is used of any hidden columns among the plan's output.
fn prune(plan: LogicalPlan, wanted: FieldSet) -> Result<Transformed<LogicalPlan>> {
    let used_by = |exprs: &[Expr]| exprs.iter().map(FieldSet::used_by).fold(FieldSet::NONE, BitOr::bitor);
    let wanted_of_inputs = match &plan {
        LogicalPlan::TableScan(scan) => {
            let provider = source_as_provider(&scan.source).ok();
            let table = provider.as_ref().and_then(|provider| provider.downcast_ref::<FileTable>());
            let Some(table) = table.filter(|table| table.shows_hidden && table.hidden_fields != wanted) else {
                return Ok(Transformed::no(plan));
            };
            let mut scan = scan.clone();
            scan.source = provider_as_source(Arc::new(FileTable { hidden_fields: wanted, ..table.clone() }));
            return Ok(Transformed::yes(LogicalPlan::TableScan(scan)));
        }
        LogicalPlan::Projection(projection) => {
            let needs = projection.expr.iter().map(|expr| match expr {
                Expr::Column(_) => FieldSet::used_by(expr).within(wanted),
                computed => FieldSet::used_by(computed),
            });
            needs.fold(FieldSet::NONE, BitOr::bitor)
        }
        LogicalPlan::Aggregate(_) => used_by(&plan.expressions()),
        LogicalPlan::Filter(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Window(_) => wanted | used_by(&plan.expressions()),
        _ => FieldSet::ALL,
    };
    plan.map_subqueries(|subquery| prune(subquery, FieldSet::ALL))?
        .transform_sibling(|plan| plan.map_children(|input| prune(input, wanted_of_inputs)))
}
