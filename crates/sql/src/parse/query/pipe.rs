//! The operators that follow `|>`.

use std::sync::Arc;

use inlet_error::Error;
use inlet_plan::{ExprKind, GroupBy, Grouping, Literal, Relation, Select, SelectItem, Step};
use sqlparser::tokenizer::Token;

use super::{INTERSECT, UNION_OR_EXCEPT};
use crate::parse::cursor::{Cursor, Parsed};

impl Cursor {
    pub(super) fn pipe_operator(&mut self, rows: Relation) -> Parsed<Relation> {
        if self.take("SELECT") {
            self.select(Some(rows))
        } else if self.take("EXTEND") {
            Ok(rows.then(Step::Extend(self.separated(Self::select_item)?)))
        } else if self.take("SET") {
            Ok(self.separated(Self::assignment)?.into_iter().fold(rows, Relation::then))
        } else if self.take("DROP") {
            Ok(rows.then(Step::Remove(self.separated(Self::name)?)))
        } else if self.sees_words("AS") {
            self.aliased(rows)
        } else if self.take("WHERE") {
            Ok(rows.filter(self.expression()?))
        } else if self.take("AGGREGATE") {
            self.aggregate(rows)
        } else if let Some(operator) = self.one_of(&UNION_OR_EXCEPT).or_else(|| self.one_of(&INTERSECT)) {
            self.set_operation(rows, operator, Self::simple_query)
        } else if self.sees_join() {
            self.join(rows)
        } else if self.sees_words("PIVOT") || self.sees_words("UNPIVOT") {
            self.reshaped(rows)
        } else if self.sees_words("TABLESAMPLE") {
            self.sampled(rows)
        } else {
            self.sort_or_limit(rows)
        }
    }

    fn assignment(&mut self) -> Parsed<Step> {
        let column = self.identifier()?;
        self.parser.expect_token(&Token::Eq)?;
        Ok(Step::Assign(column, self.expression()?))
    }

    /// The keys come first in the result.
    fn aggregate(&mut self, rows: Relation) -> Parsed<Relation> {
        let aggregates = if self.sees_words("GROUP BY") { Vec::new() } else { self.separated(Self::select_item)? };
        let keys = if self.take("GROUP BY") { self.separated(Self::select_item)? } else { Vec::new() };
        let is_position = |key: &SelectItem| {
            let kind = key.expr().map(|key| &key.kind);
            matches!(kind, None | Some(ExprKind::Literal(Literal::Number(_))))
        };
        if keys.iter().any(is_position) {
            return Err(Error::unsupported("After AGGREGATE, GROUP BY a number or *, rather than a name,").into());
        }
        let positions = (1..=keys.len()).map(|position| Grouping::Key(ExprKind::Ordinal(position).into()));
        let group_by = Some(GroupBy::Items(positions.collect()));
        Ok(Relation::Select(Box::new(Select { group_by, ..Select::new(rows, [keys, aggregates].concat()) })))
    }

    fn sort_or_limit(&mut self, rows: Relation) -> Parsed<Relation> {
        let start = self.parser.index();
        let keys = self.order()?;
        let rows = self.limited(if keys.is_empty() { rows } else { Relation::Sort(Arc::new(rows), keys) })?;
        if self.parser.index() == start { self.expected("an operator such as SELECT or WHERE") } else { Ok(rows) }
    }
}
