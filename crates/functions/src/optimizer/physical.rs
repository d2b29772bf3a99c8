//! The physical rules.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;

use super::opaque::HideFalseProperties;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;
type Plan = Arc<dyn ExecutionPlan>;
type Guard = fn(&Rule, Plan, &ConfigOptions) -> Result<Plan>;

/// DataFusion's rules, each with its guard if it needs one.
const REVIEWED: &[(&str, Option<Guard>)] = &[
    ("OutputRequirements", None),
    ("aggregate_statistics", None),
    ("join_selection", None),
    ("LimitedDistinctAggregation", None),
    ("FilterPushdown", Some(where_names_differ)),
    ("WindowTopN", None),
    ("EnsureRequirements", None),
    ("CombinePartialFinalAggregate", None),
    ("OptimizeAggregateOrder", None),
    ("ProjectionPushdown", None),
    ("LimitAggregation", None),
    ("LimitPushPastWindows", None),
    ("HashJoinBuffering", None),
    ("LimitPushdown", None),
    ("TopKRepartition", None),
    ("PushdownSort", None),
    ("EnsureCooperative", None),
    ("FilterPushdown(Post)", Some(where_names_differ)),
    ("SanityCheckPlan", None),
];

/// A session's rules, with DataFusion's own guarded or left out. A host's stay as they are.
pub fn physical_rules(rules: Vec<Rule>) -> Vec<Rule> {
    let built_in = PhysicalOptimizer::new().rules;
    let review = |rule: Rule| match REVIEWED.iter().find(|(name, _)| *name == rule.name()) {
        Some(&(_, Some(guard))) => Some(Arc::new(Guarded { rule, guard }) as Rule),
        None if built_in.iter().any(|known| known.name() == rule.name()) => None,
        _ => Some(rule),
    };
    [Arc::new(HideFalseProperties) as Rule].into_iter().chain(rules.into_iter().filter_map(review)).collect()
}

#[derive(Debug)]
struct Guarded {
    rule: Rule,
    guard: Guard,
}

impl PhysicalOptimizerRule for Guarded {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        (self.guard)(&self.rule, plan, config)
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }
}

/// The rule follows a column downwards by its name alone, so it gets only the parts of a plan in which that is enough.
fn where_names_differ(rule: &Rule, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let repeats_a_name = |node: &Plan| {
        let schema = node.schema();
        let mut names = HashSet::new();
        Ok(!schema.fields().iter().all(|field| names.insert(field.name())))
    };
    let apply = |node: Plan| match node.exists(repeats_a_name)? {
        true => Ok(Transformed::no(node)),
        false => Ok(Transformed::new(rule.optimize(node, config)?, true, TreeNodeRecursion::Jump)),
    };
    Ok(plan.transform_down(apply)?.data)
}
