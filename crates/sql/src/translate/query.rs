//! Queries and their select lists.

use std::sync::Arc;

use inlet_error::{Error, Result};
use inlet_plan::{
    Cte, Expr, ExprKind, GroupBy, Grouping, Limit, Name, Pairing, Relation, Select, SelectItem, SetOperation,
    SetOperator, SortKey, Star, WindowSpec,
};
use sqlparser::ast::{
    self, Distinct, Expr as Sql, GroupByExpr, GroupByWithModifier, LimitClause, NamedWindowDefinition, NamedWindowExpr,
    OrderByKind, Query, SelectItemQualifiedWildcardKind, SetExpr, SetQuantifier, Value, WildcardAdditionalOptions,
    With,
};

use super::column_name::output_name;
use super::{Translator, names, object_name, refuse_if};

impl Translator {
    pub fn query(self, query: &Query) -> Result<Relation> {
        let has_other_clause = query.fetch.is_some()
            || !query.locks.is_empty()
            || query.for_clause.is_some()
            || query.settings.is_some()
            || query.format_clause.is_some()
            || !query.pipe_operators.is_empty();
        refuse_if(has_other_clause, "FETCH, FOR, SETTINGS, FORMAT or |> in a query")?;
        let order_by = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(OrderByKind::Expressions(keys)) => self.sort_keys(keys, Self::ordinal_or_expr)?,
            Some(OrderByKind::All(_)) => return Err(Error::unsupported("This form of ORDER BY ALL")),
            None => Vec::new(),
        };
        let rows = self.body(&query.body, order_by)?;
        let rows = self.limited(rows, query.limit_clause.as_ref())?;
        match &query.with {
            Some(with) => Ok(Relation::With(self.ctes(with)?, Arc::new(rows))),
            None => Ok(rows),
        }
    }

    fn ctes(self, with: &With) -> Result<Vec<Cte>> {
        refuse_if(with.recursive, "WITH RECURSIVE")?;
        let cte = |cte: &ast::Cte| Ok(Cte { alias: self.alias(&cte.alias), query: Arc::new(self.query(&cte.query)?) });
        with.cte_tables.iter().map(cte).collect()
    }

    #[recursive::recursive]
    fn body(self, body: &SetExpr, order_by: Vec<SortKey>) -> Result<Relation> {
        let rows = match body {
            SetExpr::Select(select) => return self.select(select, order_by),
            SetExpr::Query(query) => self.query(query)?,
            SetExpr::Values(values) => {
                Relation::Values(values.rows.iter().map(|row| self.exprs(row.iter())).collect::<Result<_>>()?)
            }
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let is_all = match set_quantifier {
                    SetQuantifier::All => true,
                    SetQuantifier::Distinct | SetQuantifier::None => false,
                    _ => return Err(Error::unsupported(format!("{op} BY NAME"))),
                };
                let operator = match op {
                    ast::SetOperator::Union => SetOperator::Union,
                    ast::SetOperator::Intersect => SetOperator::Intersect,
                    ast::SetOperator::Except | ast::SetOperator::Minus => SetOperator::Except,
                };
                let side = |side| self.body(side, Vec::new()).map(Arc::new);
                let pairing = Pairing::Position;
                Relation::SetOperation(SetOperation {
                    left: side(left)?,
                    right: side(right)?,
                    operator,
                    is_all,
                    pairing,
                })
            }
            _ => return Err(Error::unsupported("This kind of statement in the place of a query")),
        };
        Ok(if order_by.is_empty() { rows } else { Relation::Sort(Arc::new(rows), order_by) })
    }

    fn limited(self, rows: Relation, clause: Option<&LimitClause>) -> Result<Relation> {
        match clause {
            None => Ok(rows),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                Ok(Relation::Limit(Box::new(Limit {
                    input: Arc::new(rows),
                    limit: self.optional(limit.as_ref())?,
                    offset: self.optional(offset.as_ref().map(|offset| &offset.value))?,
                })))
            }
            Some(_) => Err(Error::unsupported("This form of LIMIT")),
        }
    }

    fn select(self, select: &ast::Select, order_by: Vec<SortKey>) -> Result<Relation> {
        refuse_other_clauses(select)?;
        let mut input = self.from(&select.from)?;
        for view in &select.lateral_views {
            input = self.lateral_view(input, view)?;
        }
        if let Some(condition) = &select.selection {
            input = input.filter(self.expr(condition)?);
        }
        Ok(Relation::Select(Box::new(Select {
            input: Arc::new(input),
            items: self.select_items(&select.projection)?,
            group_by: self.group_by(&select.group_by)?,
            having: self.optional(select.having.as_ref())?,
            windows: select.named_window.iter().map(|window| self.named_window(window)).collect::<Result<_>>()?,
            qualify: self.optional(select.qualify.as_ref())?,
            is_distinct: select.distinct == Some(Distinct::Distinct),
            order_by,
        })))
    }

    pub fn select_items(self, items: &[ast::SelectItem]) -> Result<Vec<SelectItem>> {
        items.iter().map(|item| self.select_item(item)).collect()
    }

    pub fn select_item(self, item: &ast::SelectItem) -> Result<SelectItem> {
        use ast::SelectItem::*;
        Ok(match item {
            Wildcard(options) => SelectItem::Star(star(Name::default(), options)?),
            QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                SelectItem::Star(star(object_name(name), options)?)
            }
            QualifiedWildcard(..) => return Err(Error::unsupported("`.*` on anything but a name")),
            UnnamedExpr(expr) => SelectItem::Unaliased { expr: self.expr(expr)?, name: output_name(expr) },
            ExprWithAlias { expr, alias } => SelectItem::Aliased { expr: self.expr(expr)?, aliases: names([alias]) },
            ExprWithAliases { expr, aliases } => {
                SelectItem::Aliased { expr: self.expr(expr)?, aliases: names(aliases) }
            }
        })
    }

    fn named_window(self, NamedWindowDefinition(name, window): &NamedWindowDefinition) -> Result<(String, WindowSpec)> {
        match window {
            NamedWindowExpr::WindowSpec(spec) => Ok((name.value.clone(), self.window_spec(spec)?)),
            NamedWindowExpr::NamedWindow(_) => Err(Error::unsupported("A window that is another's second name")),
        }
    }

    fn group_by(self, sql: &GroupByExpr) -> Result<Option<GroupBy>> {
        let (items, modifiers) = match sql {
            GroupByExpr::All(modifiers) if modifiers.is_empty() => return Ok(Some(GroupBy::All)),
            GroupByExpr::All(_) => return Err(Error::unsupported("A modifier of GROUP BY ALL")),
            GroupByExpr::Expressions(items, modifiers) => (items, modifiers),
        };
        let singly = || items.iter().map(|item| Ok(vec![self.ordinal_or_expr(item)?])).collect::<Result<_>>();
        let items = match &modifiers[..] {
            [] if items.is_empty() => return Ok(None),
            [] => items.iter().map(|item| self.grouping(item)).collect::<Result<_>>()?,
            [GroupByWithModifier::Rollup] => vec![Grouping::Rollup(singly()?)],
            [GroupByWithModifier::Cube] => vec![Grouping::Cube(singly()?)],
            [GroupByWithModifier::GroupingSets(sets)] if items.is_empty() => vec![self.grouping(sets)?],
            _ => return Err(Error::unsupported("This modifier of GROUP BY")),
        };
        Ok(Some(GroupBy::Items(items)))
    }

    fn grouping(self, item: &Sql) -> Result<Grouping> {
        let keys = |list: &Vec<Sql>| list.iter().map(|key| self.ordinal_or_expr(key)).collect();
        let lists = |lists: &[Vec<Sql>]| lists.iter().map(keys).collect::<Result<_>>();
        match item {
            Sql::Rollup(sql) => lists(sql).map(Grouping::Rollup),
            Sql::Cube(sql) => lists(sql).map(Grouping::Cube),
            Sql::GroupingSets(sql) => lists(sql).map(Grouping::Sets),
            key => self.ordinal_or_expr(key).map(Grouping::Key),
        }
    }

    fn ordinal_or_expr(self, sql: &Sql) -> Result<Expr> {
        if let Sql::Value(value) = sql
            && let Value::Number(digits, false) = &value.value
            && let Ok(ordinal) = digits.parse()
        {
            return Ok(Expr { kind: ExprKind::Ordinal(ordinal), position: self.position(value.span) });
        }
        self.expr(sql)
    }
}

fn refuse_other_clauses(select: &ast::Select) -> Result<()> {
    let has_modifier = select.top.is_some() || select.select_modifiers.is_some() || select.value_table_mode.is_some();
    refuse_if(has_modifier, "This modifier of SELECT")?;
    refuse_if(matches!(select.distinct, Some(Distinct::On(_))), "DISTINCT ON")?;
    refuse_if(select.into.is_some() || select.exclude.is_some(), "SELECT INTO or EXCLUDE")?;
    refuse_if(select.prewhere.is_some() || !select.connect_by.is_empty(), "PREWHERE or CONNECT BY")?;
    let distributes = !(select.cluster_by.is_empty() && select.distribute_by.is_empty() && select.sort_by.is_empty());
    refuse_if(distributes, "CLUSTER BY, DISTRIBUTE BY or SORT BY in a query")
}

pub(super) fn star(qualifier: Name, options: &WildcardAdditionalOptions) -> Result<Star> {
    let has_other_clause = options.opt_ilike.is_some()
        || options.opt_exclude.is_some()
        || options.opt_replace.is_some()
        || options.opt_rename.is_some()
        || options.opt_alias.is_some();
    refuse_if(has_other_clause, "A clause of `*` other than EXCEPT")?;
    let except = options.opt_except.iter();
    let except = except.flat_map(|list| [&list.first_element].into_iter().chain(&list.additional_elements));
    Ok(Star { qualifier, except: names(except), ..Star::default() })
}
