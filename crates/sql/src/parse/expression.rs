//! Expressions, which `sqlparser` reads but for [their subqueries](crate::subqueries).

use std::ops::Range;
use std::sync::Arc;

use inlet_error::Result;
use inlet_plan::{Expr, Predicate};
use sqlparser::ast::Expr as Sql;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::cursor::{Cursor, Parsed};
use crate::dialect::InletDialect;
use crate::subqueries::opens_query;
use crate::translate::{Subqueries, Translator};

impl Cursor {
    pub fn expression(&mut self) -> Parsed<Expr> {
        self.translated(Parser::parse_expr, |translator, sql| translator.expr(sql))
    }

    pub(super) fn expression_and_tree(&mut self) -> Parsed<(Expr, Sql)> {
        let start = self.parser.index();
        let sql = self.parser.parse_expr()?;
        let subqueries = &self.subqueries_since(start)?;
        Ok((Translator { subqueries, ..self.translator }.expr(&sql)?, sql))
    }

    /// A condition, with its SQL as it was written.
    pub fn predicate(&mut self) -> Parsed<Predicate> {
        self.with_text(Self::expression).map(|(expr, sql)| Predicate { expr, sql })
    }

    /// A condition, with SQL that does not depend on how it was laid out.
    pub fn normalized_predicate(&mut self) -> Parsed<Predicate> {
        let start = self.parser.index();
        let (expr, sql) = self.expression_and_tree()?;
        Ok(Predicate { expr, sql: self.with_subqueries(sql, start..self.parser.index()).to_string() })
    }

    /// Applies a rule of `sqlparser`'s, and translates its tree.
    pub(super) fn translated<S, T>(
        &mut self,
        parse: impl FnOnce(&mut Parser<'static>) -> Result<S, ParserError>,
        translate: impl FnOnce(Translator<'_>, &S) -> Result<T>,
    ) -> Parsed<T> {
        let start = self.parser.index();
        let sql = parse(&mut self.parser)?;
        let subqueries = &self.subqueries_since(start)?;
        Ok(translate(Translator { subqueries, ..self.translator }, &sql)?)
    }

    /// The outermost queries in brackets, from the token at `start` up to the next one.
    fn subqueries_since(&mut self, start: usize) -> Parsed<Subqueries> {
        let end = self.parser.index();
        let mut subqueries = Vec::new();
        let mut at = start;
        while let Some(opening) = (at..end).find(|index| opens_query(&self.parser, *index)) {
            self.seek(opening);
            let query = Arc::new(self.bracketed_query()?);
            // In `abs((SELECT 1))` the first bracket is the call's, and the marker has the place of the second.
            let tokens = (opening..).map(|index| self.parser.token_at(index));
            let brackets = tokens.take_while(|token| token.token == Token::LParen);
            subqueries.extend(brackets.map(|bracket| (bracket.span, Arc::clone(&query))));
            at = self.parser.index();
        }
        self.seek(end);
        Ok(subqueries)
    }

    /// The same tree, for printing. It has its subqueries in place of their markers, if `sqlparser` can read them.
    pub(super) fn with_subqueries(&self, sql: Sql, tokens: Range<usize>) -> Sql {
        if !tokens.clone().any(|index| opens_query(&self.parser, index)) {
            return sql;
        }
        let tokens = tokens.map(|index| self.parser.token_at(index).clone()).collect();
        Parser::new(&InletDialect { skips_queries: false })
            .with_tokens_with_locations(tokens)
            .parse_expr()
            .unwrap_or(sql)
    }
}
