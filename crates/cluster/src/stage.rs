//! The plan node for what workers do, and the two ways in which a session comes to use one.

use std::fmt;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PlanProperties,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use inlet_table::{DataFile, Delegate, Layout, WriteConstraints, WriteDefinition};

use crate::Cluster;
use crate::dispatch::{Output, Stage, Target};
use crate::scan::Scan;
use crate::steps::{Steps, is_round_robin, scan_beneath};

type Plan = Arc<dyn ExecutionPlan>;

/// Gives the rows of its input, which workers run.
struct StageExec {
    number: usize,
    input: Plan,
    stage: Arc<Stage>,
    properties: Arc<PlanProperties>,
}

impl StageExec {
    /// Nothing, if workers cannot run `input`, or it reads no file.
    fn over(input: &Plan, cluster: &Cluster, number: usize) -> Option<Plan> {
        let exec = scan_beneath(input).filter(|scan| !scan.files().is_empty())?;
        let scan = Scan::of(&exec).ok()?;
        let steps = Steps::of(input).ok()?;
        let stage = Arc::new(Stage { cluster: cluster.clone(), exec, scan, steps, schema: input.schema() });
        let properties = input.properties().as_ref().clone().with_partitioning(Partitioning::UnknownPartitioning(1));
        Some(Arc::new(Self { number, input: Arc::clone(input), stage, properties: Arc::new(properties) }))
    }
}

impl fmt::Debug for StageExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for StageExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "StageExec: stage={}, workers=[{}]", self.number, self.stage.cluster.names().join(", "))
    }
}

impl ExecutionPlan for StageExec {
    fn name(&self) -> &str {
        "StageExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.input]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        let input = children.pop().unwrap_or_else(|| Arc::clone(&self.input));
        let stage = Self::over(&input, &self.stage.cluster, self.number);
        Ok(stage.unwrap_or_else(|| Arc::new(CoalescePartitionsExec::new(input))))
    }

    fn execute(&self, _: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = Arc::clone(&self.stage).run(None, context).try_filter_map(async |output| match output {
            Output::Rows(batch) => Ok(Some(batch)),
            Output::Files(_) => Ok(None),
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(Into::into))))
    }
}

/// Makes each stage as large as it can be.
#[derive(Debug)]
pub(crate) struct FormStages(pub Cluster);

impl PhysicalOptimizerRule for FormStages {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let mut stages = 0;
        let form = |node: Plan| {
            if node.is::<StageExec>() {
                return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
            }
            let Some(stage) = StageExec::over(&node, &self.0, stages + 1) else { return Ok(Transformed::no(node)) };
            stages += 1;
            // The rest of the plan counts on as many partitions as there were.
            let stage = match node.output_partitioning().partition_count() {
                1 => stage,
                count => Arc::new(RepartitionExec::try_new(stage, Partitioning::RoundRobinBatch(count))?),
            };
            Ok(Transformed::new(stage, true, TreeNodeRecursion::Jump))
        };
        Ok(plan.transform_down(form)?.data)
    }

    fn name(&self) -> &str {
        "form_stages"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

/// Has workers store the rows of a plan that is all one stage.
pub(crate) struct WriteOnWorkers;

impl Delegate for WriteOnWorkers {
    fn write(
        &self,
        layout: &Layout,
        rules: &WriteConstraints,
        mut input: &Plan,
        context: &Arc<TaskContext>,
    ) -> Option<BoxStream<'static, inlet_error::Result<Vec<DataFile>>>> {
        while is_round_robin(input) {
            input = input.children().pop()?;
        }
        let stage = Arc::clone(&input.downcast_ref::<StageExec>()?.stage);
        let write = (WriteDefinition::new(layout, rules)?, layout.store.address()?);
        let outputs = stage.run(Some(Target { layout: layout.clone(), write }), Arc::clone(context));
        let files = outputs.try_filter_map(async |output| match output {
            Output::Files(files) => Ok(Some(files)),
            Output::Rows(_) => Ok(None),
        });
        Some(files.boxed())
    }
}
