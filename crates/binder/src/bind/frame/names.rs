//! The parts of a column's name that depend on its input.

use inlet_plan::{Expr, ExprKind, Literal, SelectItem};
use inlet_sql::column_name;
use inlet_values::map_parts;

use crate::bind::{Binder, Scope};

impl Binder<'_> {
    /// Spark calls `r["b"]` of a struct `r.b`, and spells out the columns of `hash(*)`.
    pub(super) fn named_by_types(&mut self, item: &SelectItem, scope: Scope<'_>) -> SelectItem {
        match item {
            SelectItem::Unaliased { expr, .. } if let Some(spelt) = self.spelt_out(expr, scope) => {
                SelectItem::Unaliased { expr: expr.clone(), name: column_name(&spelt) }
            }
            _ => item.clone(),
        }
    }

    /// Nothing, if the name is right as it is. A mistake is reported when the item is bound.
    fn spelt_out(&mut self, expr: &Expr, scope: Scope<'_>) -> Option<Expr> {
        match &expr.kind {
            ExprKind::Index(value, index) if let ExprKind::Literal(Literal::String(field)) = &index.kind => {
                let is_map = map_parts(&self.expr(value, scope).ok()?.data_type).is_some();
                let value = Box::new(self.spelt_out(value, scope).unwrap_or_else(|| Expr::clone(value)));
                Some(
                    if is_map { ExprKind::Index(value, index.clone()) } else { ExprKind::Field(value, field.clone()) }
                        .into(),
                )
            }
            ExprKind::Call(call) if let [Expr { kind: ExprKind::Star(star), .. }] = &call.arguments[..] => {
                let columns =
                    self.star(star, scope).ok().filter(|_| call.function != "count" && !call.has_clauses())?;
                Some(Expr::call(
                    &call.function,
                    columns.iter().map(|column| Expr::column(column.name.as_str())).collect(),
                ))
            }
            _ => None,
        }
    }
}
