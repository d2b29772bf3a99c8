//! DataFusion's simplifier merges the `IN` lists on one value as sets, and first makes such lists of `x = 1 OR x = 2`.
//! That is wrong where the value or an item is NULL, or an item is no constant. So while it runs, each tested value
//! wears a label that makes it look like no other.

use std::collections::{BTreeMap, HashMap};

use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

const LABEL: &str = "inlet.tested";

/// A label hides a value from the simplifier's other rules too, so only what could end up in two lists gets one.
pub(super) fn with_labels(expr: Expr) -> Result<Transformed<Expr>> {
    if let Expr::GroupingSet(_) = expr {
        return expr.map_children(with_labels);
    }
    // It takes two mentions to make a list, and one more for it to meet another.
    let often = expr.column_refs_counts().into_iter().filter(|(_, mentions)| *mentions > 2);
    let chains: HashMap<_, _> = often.map(|(column, _)| (column.clone(), None)).collect();
    let mut lists = 0;
    expr.apply(|part| {
        lists += usize::from(matches!(part, Expr::InList(_)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if lists < 2 && chains.is_empty() {
        return Ok(Transformed::no(expr));
    }
    Labeller { chains, last_number: 0 }.label(expr, None)
}

struct Labeller {
    /// Each column to label, and the one chain of `OR` whose comparisons of it may still become a list, which is
    /// quicker.
    chains: HashMap<Column, Option<usize>>,
    last_number: usize,
}

impl Labeller {
    fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    /// `chain` is the chain of `OR` that `expr` is a link of.
    #[recursive::recursive]
    fn label(&mut self, expr: Expr, chain: Option<usize>) -> Result<Transformed<Expr>> {
        match expr {
            Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. }) => {
                let chain = chain.unwrap_or_else(|| self.next_number());
                expr.map_children(|link| self.label(link, Some(chain)))
            }
            _ if chain.is_some_and(|chain| self.spares(&expr, chain)) => Ok(Transformed::no(expr)),
            // Only a bare column's comparisons become a list, so one label serves all, and equal conditions stay equal.
            Expr::Column(ref column) if self.chains.contains_key(column) => Ok(Transformed::yes(labelled(expr, 0))),
            _ => expr.map_children(|child| self.label(child, None))?.transform_data(|expr| match expr {
                Expr::InList(mut list) => {
                    *list.expr = labelled(*list.expr, self.next_number());
                    Ok(Transformed::yes(Expr::InList(list)))
                }
                other => Ok(Transformed::no(other)),
            }),
        }
    }

    fn spares(&mut self, link: &Expr, chain: usize) -> bool {
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = link else { return false };
        let column = left.try_as_col().filter(|_| !right.any_column_refs());
        column
            .and_then(|column| self.chains.get_mut(column))
            .is_some_and(|spared| *spared.get_or_insert(chain) == chain)
    }
}

/// It keeps its name, and so do the expressions around it.
fn labelled(value: Expr, number: usize) -> Expr {
    let name = value.schema_name().to_string();
    let label = BTreeMap::from([(LABEL.to_owned(), number.to_string())]);
    value.alias_with_metadata(name, Some(FieldMetadata::from(label)))
}

pub(super) fn without_labels(expr: Expr) -> Result<Transformed<Expr>> {
    expr.transform_up(|part| match part {
        Expr::Alias(alias) if alias.metadata.as_ref().is_some_and(|metadata| metadata.inner().contains_key(LABEL)) => {
            Ok(Transformed::yes(*alias.expr))
        }
        other => Ok(Transformed::no(other)),
    })
}
