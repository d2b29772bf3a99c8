//! DataFusion's simplifier merges the `IN` lists on one value as sets, and first makes such lists of `x = 1 OR x = 2`. That
//! is wrong where the value or an item is NULL, or an item is no constant. So while it runs, each tested value wears a label
//! that makes it look like no other.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyExpressions};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

const LABEL: &str = "inlet.tested";

/// DataFusion's rule `simplify_expressions`, without its merging of `IN` lists.
#[derive(Debug)]
pub struct SimplifyWithListsApart(SimplifyExpressions);

impl SimplifyWithListsApart {
    /// Puts it in the place of DataFusion's rule.
    pub fn install(rules: &mut [Arc<dyn OptimizerRule + Send + Sync>]) {
        let sound = Arc::new(Self(SimplifyExpressions::new()));
        rules.iter_mut().filter(|rule| rule.name() == sound.name()).for_each(|rule| *rule = sound.clone());
    }
}

impl OptimizerRule for SimplifyWithListsApart {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let plan = plan.map_expressions(with_labels)?;
        let simplified = self.0.rewrite(plan.data, config)?;
        if !plan.transformed {
            return Ok(simplified);
        }
        // An aggregate may have become several steps.
        simplified.map_data(|plan| plan.transform_down(|step| step.map_expressions(without_labels)).data())
    }
}

pub(crate) fn simplify(simplifier: &ExprSimplifier, expr: Expr) -> Result<Expr> {
    without_labels(simplifier.simplify(with_labels(expr)?.data)?).data()
}

/// The side of `=` or `<>` that is compared with a constant.
fn compared(expr: &Expr) -> Option<&Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::NotEq, right }) = expr else { return None };
    match (left.any_column_refs(), right.any_column_refs()) {
        (true, false) => Some(left),
        (false, true) => Some(right),
        _ => None,
    }
}

/// Nothing else is labelled, since a label hides a value from the simplifier's other rules too.
fn with_labels(expr: Expr) -> Result<Transformed<Expr>> {
    let (mut lists, mut tests) = (0, HashMap::<_, usize>::new());
    expr.apply(|part| {
        let list = if let Expr::InList(list) = part { Some(&*list.expr) } else { None };
        lists += usize::from(list.is_some());
        for column in list.or_else(|| compared(part)).map(Expr::column_refs).unwrap_or_default() {
            *tests.entry(column.clone()).or_default() += 1;
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    tests.retain(|_, count| *count > 1);
    if lists < 2 && tests.is_empty() {
        return Ok(Transformed::no(expr));
    }
    let mut number = 0;
    expr.transform_up(|part| match part {
        Expr::InList(mut list) => {
            number += 1;
            *list.expr = labelled(*list.expr, number);
            Ok(Transformed::yes(Expr::InList(list)))
        }
        // Only a bare column's comparisons become lists, so one label serves all, and equal conditions stay equal.
        comparison if compared(&comparison).is_some() => comparison.transform_up(|leaf| match &leaf {
            Expr::Column(column) if tests.contains_key(column) => Ok(Transformed::yes(labelled(leaf, 0))),
            _ => Ok(Transformed::no(leaf)),
        }),
        other => Ok(Transformed::no(other)),
    })
}

/// It keeps its name, and so do the expressions around it.
fn labelled(value: Expr, number: usize) -> Expr {
    let (name, label) = (value.schema_name().to_string(), BTreeMap::from([(LABEL.to_owned(), number.to_string())]));
    value.alias_with_metadata(name, Some(FieldMetadata::from(label)))
}

fn without_labels(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| match part {
        Expr::Alias(alias) if alias.metadata.as_ref().is_some_and(|metadata| metadata.inner().contains_key(LABEL)) => {
            Ok(Transformed::yes(*alias.expr))
        }
        other => Ok(Transformed::no(other)),
    })
}
