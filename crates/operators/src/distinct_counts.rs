//! The sets in which DataFusion counts distinct values cannot spill, whereas groups can.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprFunctionExt, GroupingSet, LogicalPlan, LogicalPlanBuilder, Projection, ident, lit, when,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;

/// Whether a step has a `count(DISTINCT ...)`.
pub fn counts_distinct(step: &dyn ExecutionPlan) -> bool {
    let calls = step.downcast_ref().map_or(&[][..], AggregateExec::aggr_expr);
    calls.iter().any(|call| call.is_distinct() && call.fun().name() == "count")
}

/// The same plan, which groups by the values whose distinct ones it counts, and then counts the groups.
pub fn with_spilling_distinct_counts(plan: LogicalPlan) -> Result<LogicalPlan> {
    let rewrite = |step: LogicalPlan| match &step {
        LogicalPlan::Aggregate(aggregate) if let Some(calls) = calls_of(aggregate) => {
            in_two_steps(aggregate, &calls).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(step)),
    };
    Ok(plan.transform_up(rewrite)?.data)
}

/// Nothing, unless some are distinct counts and the others are cheap to compute for each of their values too.
fn calls_of(aggregate: &Aggregate) -> Option<Vec<AggregateFunction>> {
    let call = |call: &Expr| match call.clone().unalias_nested().data {
        Expr::AggregateFunction(call) => match (call.func.name(), call.params.distinct) {
            ("count", true) if call.params.args.len() == 1 => Some(call),
            ("count" | "sum" | "avg" | "min" | "max", false) => Some(call),
            _ => None,
        },
        _ => None,
    };
    let has_sets = aggregate.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_)));
    let calls: Vec<_> = aggregate.aggr_expr.iter().map(call).collect::<Option<_>>()?;
    let distinct = calls.iter().filter(|call| call.params.distinct).count();
    (!has_sets && distinct > 0 && distinct + aggregate.group_expr.len() < 60).then_some(calls)
}

/// The first step has a grouping set for each counted value, and one by a constant for the other aggregates.
fn in_two_steps(aggregate: &Aggregate, calls: &[AggregateFunction]) -> Result<LogicalPlan> {
    const WHOLE: &str = "whole group";
    let key_name = |at: usize| format!("group key {at}");
    let call_name = |at: usize| format!("aggregate {at}");
    let keys: Vec<_> = (0..aggregate.group_expr.len()).map(|at| ident(key_name(at))).collect();
    let set_with = |name: &str| keys.iter().cloned().chain([ident(name)]).collect::<Vec<_>>();

    let mut columns: Vec<_> = aggregate.input.schema().columns().into_iter().map(Expr::from).collect();
    columns.extend(aggregate.group_expr.iter().enumerate().map(|(at, key)| key.clone().unalias().alias(key_name(at))));
    columns.push(lit(true).alias(WHOLE));
    let mut sets = vec![set_with(WHOLE)];
    let mut first_calls = Vec::new();
    let mut second_calls = Vec::new();
    let mut results = keys.clone();
    for (at, call) in calls.iter().enumerate() {
        let name = call_name(at);
        let result = ident(format!("{name} result"));
        if call.params.distinct {
            let value = call.params.args[0].clone();
            let counted = call.params.filter.clone().map_or(Ok(value.clone()), |filter| when(*filter, value).end())?;
            columns.push(counted.alias(&name));
            sets.push(set_with(&name));
            second_calls.push(count(ident(&name)).alias(result.to_string()));
        } else {
            first_calls.push(Expr::AggregateFunction(call.clone()).alias(&name));
            let of_whole = first_value(ident(&name), Vec::new()).filter(ident(WHOLE).is_not_null()).build()?;
            second_calls.push(of_whole.alias(result.to_string()));
        }
        let is_count = call.func.name() == "count";
        results.push(if is_count { when(result.clone().is_null(), lit(0_i64)).otherwise(result)? } else { result });
    }
    sets.drain(..usize::from(first_calls.is_empty()));

    let plan = LogicalPlanBuilder::from(Arc::clone(&aggregate.input))
        .project(columns)?
        .aggregate([Expr::GroupingSet(GroupingSet::GroupingSets(sets))], first_calls)?
        .aggregate(keys, second_calls)?;
    let named = results.into_iter().zip(aggregate.schema.columns());
    let results = named.map(|(value, column)| value.alias_qualified(column.relation, column.name)).collect();
    Ok(LogicalPlan::Projection(Projection::try_new(results, Arc::new(plan.build()?))?))
}
