//! The two ways in which a session comes to plan a command.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{self, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType, UserDefinedLogicalNode};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use inlet_binder::BindExt;
use inlet_session::observer_of;

use super::exec::CommandExec;
use super::interrupt::interruptible;
use super::{CommandNode, memory};

type PhysicalPlan = Result<Arc<dyn ExecutionPlan>>;

/// Plans inlet's nodes, for a host that assembles its own `DefaultPhysicalPlanner`.
#[derive(Debug)]
pub struct CommandPlanner;

#[async_trait]
impl ExtensionPlanner for CommandPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn catalog::Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let node = node.as_any().downcast_ref::<CommandNode>();
        Ok(node.map(|node| CommandExec::plan(&node.planned, inputs.first().cloned())))
    }
}

/// Plans inlet's nodes, and leaves all others to the host's own planner, if it has one.
#[derive(Debug, Clone)]
pub struct WrappingPlanner(pub Option<Arc<dyn QueryPlanner + Send + Sync>>);

#[async_trait]
impl QueryPlanner for WrappingPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, state: &dyn catalog::Session) -> PhysicalPlan {
        match (CommandNode::at(plan), &self.0) {
            (Some(node), _) => self.command(node, state).await,
            (None, Some(host)) => host.create_physical_plan(&self.with_commands_as_tables(plan)?, state).await,
            (None, None) => {
                let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(CommandPlanner)]);
                match observer_of(state.config()) {
                    Some(observer) => interruptible(memory::plan(&planner, plan, state).await?, &observer),
                    None => planner.create_physical_plan(plan, state).await,
                }
            }
        }
    }
}

impl WrappingPlanner {
    async fn command(&self, node: &CommandNode, state: &dyn catalog::Session) -> PhysicalPlan {
        let input = match node.input.as_ref().zip(node.planned.bound_input.as_ref()) {
            Some((input, _)) if observer_of(state.config()).is_some() => {
                Some(self.create_physical_plan(input, state).await?)
            }
            // A host's own state has optimized the input without inlet's guards, and so may have changed its rows.
            Some((_, bound)) => Some(node.planned.session.frame(bound.clone())?.create_physical_plan().await?),
            None => None,
        };
        Ok(CommandExec::plan(&node.planned, input))
    }

    /// The host's planner does not know the node, but it can scan a table that stands for it.
    fn with_commands_as_tables(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        let as_table = |step: LogicalPlan| {
            let Some(node) = CommandNode::at(&step) else { return Ok(Transformed::no(step)) };
            let table = provider_as_source(Arc::new(CommandTable { node: node.clone(), planner: self.clone() }));
            Ok(Transformed::yes(LogicalPlanBuilder::scan("command", table, None)?.build()?))
        };
        Ok(plan.clone().transform_down(as_table)?.data)
    }
}

#[derive(Debug)]
struct CommandTable {
    node: CommandNode,
    planner: WrappingPlanner,
}

#[async_trait]
impl TableProvider for CommandTable {
    fn schema(&self) -> SchemaRef {
        self.node.planned.command.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn catalog::Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> PhysicalPlan {
        self.planner.command(&self.node, state).await
    }
}
