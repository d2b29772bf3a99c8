//! The physical side of an effect, and the two ways in which a session comes to plan one.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::datasource::provider_as_source;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType, UserDefinedLogicalNode};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::interrupt::interruptible;
use super::{Action, Effect, Input, joins};
use crate::session::Services;

struct EffectExec {
    action: Arc<Action>,
    input: Option<Arc<dyn ExecutionPlan>>,
    properties: Arc<PlanProperties>,
}

impl EffectExec {
    fn plan(action: &Arc<Action>, input: Option<Arc<dyn ExecutionPlan>>) -> Arc<dyn ExecutionPlan> {
        let equivalences = EquivalenceProperties::new(Arc::clone(&action.schema));
        let properties = PlanProperties::new(
            equivalences,
            Partitioning::UnknownPartitioning(1),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Arc::new(Self { action: Arc::clone(action), input, properties: Arc::new(properties) })
    }
}

impl fmt::Debug for EffectExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.action.description)
    }
}

impl DisplayAs for EffectExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.action.description)
    }
}

impl ExecutionPlan for EffectExec {
    fn name(&self) -> &str {
        "EffectExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.input.iter().collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        self.input.iter().map(|_| false).collect()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::plan(&self.action, children.pop()))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let action = Arc::clone(&self.action);
        let input = self.input.clone().map(|plan| Input { plan, context });
        let result = futures::stream::once(async move { Ok(action.run(input).await?) });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), result)))
    }
}

/// Plans inlet's nodes, for a host that assembles its own `DefaultPhysicalPlanner`.
#[derive(Debug)]
pub struct EffectPlanner;

#[async_trait]
impl ExtensionPlanner for EffectPlanner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        _: &dyn Session,
        _: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        Ok(node
            .as_any()
            .downcast_ref::<Effect>()
            .map(|effect| EffectExec::plan(&effect.action, inputs.first().cloned())))
    }
}

/// Plans inlet's nodes, and leaves all others to the host's own planner, if it has one.
#[derive(Debug, Clone)]
pub struct WrappingPlanner(pub Option<Arc<dyn QueryPlanner + Send + Sync>>);

impl WrappingPlanner {
    async fn effect(&self, effect: &Effect, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let input = match &effect.input {
            Some(input) => Some(self.create_physical_plan(input, session).await?),
            None => None,
        };
        Ok(EffectExec::plan(&effect.action, input))
    }
}

#[async_trait]
impl QueryPlanner for WrappingPlanner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        match (Effect::of(plan), &self.0) {
            (Some(effect), _) => self.effect(effect, session).await,
            (None, None) => {
                let planner = DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(EffectPlanner)]);
                let planned = joins::plan(&planner, plan, session).await?;
                match session.config().get_extension::<Services>() {
                    Some(services) => interruptible(planned, &services.observer),
                    None => Ok(planned),
                }
            }
            (None, Some(host)) if !plan.exists(|node| Ok(Effect::of(node).is_some()))? => {
                host.create_physical_plan(plan, session).await
            }
            // The host's planner does not know the node, but it can scan a table that stands for it.
            (None, Some(host)) => {
                let disguise = |node: LogicalPlan| match Effect::of(&node) {
                    Some(effect) => {
                        let table =
                            provider_as_source(Arc::new(Disguised { effect: effect.clone(), planner: self.clone() }));
                        Ok(Transformed::yes(LogicalPlanBuilder::scan("effect", table, None)?.build()?))
                    }
                    None => Ok(Transformed::no(node)),
                };
                host.create_physical_plan(&plan.clone().transform_down(disguise)?.data, session).await
            }
        }
    }
}

#[derive(Debug)]
struct Disguised {
    effect: Effect,
    planner: WrappingPlanner,
}

#[async_trait]
impl TableProvider for Disguised {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.effect.action.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.planner.effect(&self.effect, session).await
    }
}
