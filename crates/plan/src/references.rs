//! Finds the names that a tree reads.

use std::collections::HashSet;

use crate::{Expr, ExprKind, FrameId, GroupBy, JoinCondition, Name, Relation, Select, SelectItem, Step};

impl Expr {
    /// It, and every expression within it but for those of a subquery.
    pub fn descendants(&self) -> impl Iterator<Item = &Expr> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.children().into_iter().rev());
            Some(next)
        })
    }

    /// The first part of each name in it.
    pub fn columns_read(&self) -> impl Iterator<Item = &str> {
        self.descendants().filter_map(|expr| match &expr.kind {
            ExprKind::Column { name, .. } | ExprKind::FrameColumn { name, .. } => name.0.first().map(String::as_str),
            ExprKind::ColumnOrCall(name) => Some(name),
            _ => None,
        })
    }

    /// Its query, if it is a subquery of any kind.
    pub fn subquery(&self) -> Option<&Relation> {
        match &self.kind {
            ExprKind::Subquery(query) | ExprKind::Exists(query) | ExprKind::InSubquery(_, query) => Some(query),
            _ => None,
        }
    }
}

impl Relation {
    /// The tables, views and paths that it reads, but not its own CTEs.
    pub fn tables_read(&self) -> Vec<Name> {
        let mut found = Vec::new();
        self.find_tables(&mut Vec::new(), &mut found);
        found
    }

    /// `ctes` are the names that a `WITH` around it defines, in lower case.
    #[recursive::recursive]
    fn find_tables(&self, ctes: &mut Vec<String>, found: &mut Vec<Name>) {
        let outer_ctes = ctes.len();
        match self {
            Self::Table(read) if !matches!(&read.name.0[..], [only] if ctes.contains(&only.to_lowercase())) => {
                found.push(read.name.clone());
            }
            Self::With(definitions, _) => {
                for cte in definitions {
                    ctes.extend(cte.max_levels.map(|_| cte.alias.name.to_lowercase()));
                    cte.query.find_tables(ctes, found);
                    ctes.push(cte.alias.name.to_lowercase());
                }
            }
            _ => {}
        }
        for relation in self.inputs().into_iter().chain(self.subqueries()) {
            relation.find_tables(ctes, found);
        }
        ctes.truncate(outer_ctes);
    }

    /// The DataFrames that it reads more than once, but not those that they are made from.
    pub fn repeated_frames(&self) -> HashSet<FrameId> {
        let mut seen = HashSet::new();
        let mut repeated = HashSet::new();
        let mut pending = vec![self];
        while let Some(next) = pending.pop() {
            match next {
                Self::Step(_, step)
                    if let Step::Identify(frame) = **step
                        && !seen.insert(frame) =>
                {
                    repeated.extend([frame])
                }
                _ => pending.extend(next.inputs().into_iter().chain(next.subqueries())),
            }
        }
        repeated
    }

    fn subqueries(&self) -> impl Iterator<Item = &Self> {
        self.expressions().into_iter().flat_map(Expr::descendants).filter_map(Expr::subquery)
    }

    /// Whether it reads a stream itself, rather than through a view.
    #[recursive::recursive]
    pub fn has_stream(&self) -> bool {
        matches!(self, Self::Stream(_)) || self.inputs().into_iter().any(Self::has_stream)
    }

    fn inputs(&self) -> Vec<&Self> {
        use Relation::*;
        match self {
            OneRow | Table(_) | Load(_) | TableFunction(..) | Values(_) | Extension(_) => Vec::new(),
            Stream(input) | Subquery(input) | Alias(input, _) | Filter(input, _) | Sort(input, _) => vec![input],
            With(_, input) | Step(input, _) => vec![input],
            Join(join) => vec![&join.left, &join.right],
            LateralView(view) => vec![&view.input],
            Select(select) => vec![&select.input],
            Limit(limit) => vec![&limit.input],
            SetOperation(operation) => vec![&operation.left, &operation.right],
        }
    }

    /// Those of this step that need not be constants.
    fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::TableFunction(call, _) => call.expressions(),
            Self::Values(rows) => rows.iter().flatten().collect(),
            Self::Join(join) if let JoinCondition::On(condition) = &join.condition => vec![condition],
            Self::LateralView(view) => vec![&view.generator],
            Self::Filter(_, condition) => vec![condition],
            Self::Select(select) => select.expressions(),
            Self::Step(_, step) => step.expressions(),
            Self::Sort(_, keys) => keys.iter().map(|key| &key.expr).collect(),
            _ => Vec::new(),
        }
    }
}

impl Select {
    /// Those of its list and of all its clauses.
    pub fn expressions(&self) -> Vec<&Expr> {
        let mut all: Vec<_> = self.items.iter().filter_map(SelectItem::expr).collect();
        if let Some(GroupBy::Items(items)) = &self.group_by {
            all.extend(items.iter().flat_map(|item| item.lists()).flatten());
        }
        all.extend(&self.having);
        all.extend(self.windows.iter().flat_map(|(_, window)| window.expressions()));
        all.extend(&self.qualify);
        all.extend(self.order_by.iter().map(|key| &key.expr));
        all
    }
}
