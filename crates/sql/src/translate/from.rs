//! `FROM`.

use std::sync::Arc;

use inlet_error::{Error, Result};
use inlet_plan::{
    Expr, ExprKind, Join, JoinCondition, JoinKind, LateralView, Literal, Relation, TableAlias, TableRead, TimeTravel,
};
use sqlparser::ast::{
    self, BinaryOperator, Expr as Sql, JoinConstraint, JoinOperator, ObjectName, Spanned, TableFactor,
    TableFunctionArgs, TableVersion, TableWithJoins,
};

use super::{Translator, function_name, names, object_name, refuse_if};
use crate::streams::without_stream;

impl Translator {
    /// As in Spark, a comma is a cross join that binds like any other, from the left.
    pub(super) fn from(self, tables: &[TableWithJoins]) -> Result<Relation> {
        let mut rows = None;
        for TableWithJoins { relation: first, joins } in tables {
            let mut joined = match rows {
                Some(left) => self.join(left, first, JoinKind::Inner, &JoinConstraint::None)?,
                None => self.table_factor(first)?,
            };
            for join in joins {
                let (kind, constraint) = join_kind(&join.join_operator)?;
                joined = self.join(joined, &join.relation, kind, constraint)?;
            }
            rows = Some(joined);
        }
        Ok(rows.unwrap_or(Relation::OneRow))
    }

    fn join(
        self,
        left: Relation,
        right: &TableFactor,
        kind: JoinKind,
        constraint: &JoinConstraint,
    ) -> Result<Relation> {
        let condition = match constraint {
            JoinConstraint::None => JoinCondition::None,
            JoinConstraint::On(condition) => JoinCondition::On(self.expr(condition)?),
            JoinConstraint::Using(columns) => {
                JoinCondition::Using(columns.iter().filter_map(|column| object_name(column).0.pop()).collect())
            }
            JoinConstraint::Natural => JoinCondition::Natural,
        };
        let is_lateral =
            matches!(right, TableFactor::Function { lateral: true, .. } | TableFactor::Derived { lateral: true, .. });
        let right = Arc::new(self.table_factor(right)?);
        Ok(Relation::Join(Box::new(Join { left: Arc::new(left), right, kind, condition, is_lateral })))
    }

    pub(super) fn lateral_view(self, input: Relation, view: &ast::LateralView) -> Result<Relation> {
        Ok(Relation::LateralView(Box::new(LateralView {
            input: Arc::new(input),
            generator: self.expr(&view.lateral_view)?,
            is_outer: view.outer,
            name: function_name(&view.lateral_view_name),
            columns: names(&view.lateral_col_alias),
        })))
    }

    pub fn table_factor(self, factor: &TableFactor) -> Result<Relation> {
        let (rows, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality: false,
                partitions,
                json_path: None,
                sample,
                index_hints,
            } => {
                let has_other_clause = sample.is_some() || !partitions.is_empty() || !index_hints.is_empty();
                refuse_if(has_other_clause, "TABLESAMPLE, PARTITION or an index hint in FROM")?;
                let rows = match without_stream(name) {
                    Some(_) if version.is_some() => return Err(Error::unsupported("AS OF on a stream")),
                    Some(name) => Relation::Stream(Arc::new(self.source(&name, args.as_ref(), with_hints, None)?)),
                    None => self.source(name, args.as_ref(), with_hints, version.as_ref())?,
                };
                (rows, alias)
            }
            TableFactor::Function { name, args, alias, with_ordinality: false, .. } => {
                (Relation::TableFunction(Box::new(self.call(name, args)?), self.position(name.span())), alias)
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => {
                (Relation::Subquery(Arc::new(self.query(subquery)?)), alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.from(std::slice::from_ref(table_with_joins))?, alias)
            }
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                return Err(Error::unsupported("PIVOT or UNPIVOT"));
            }
            _ => return Err(Error::unsupported("This kind of item in FROM")),
        };
        Ok(match alias {
            Some(alias) => Relation::Alias(Arc::new(rows), self.alias(alias)),
            None => rows,
        })
    }

    /// A name, or the call of a table function.
    fn source(
        self,
        name: &ObjectName,
        arguments: Option<&TableFunctionArgs>,
        options: &[Sql],
        version: Option<&TableVersion>,
    ) -> Result<Relation> {
        let position = self.position(name.span());
        if let Some(arguments) = arguments {
            refuse_if(!options.is_empty() || version.is_some(), "WITH or AS OF on a table function")?;
            return Ok(Relation::TableFunction(Box::new(self.call(name, &arguments.args)?), position));
        }
        Ok(Relation::Table(Box::new(TableRead {
            name: object_name(name),
            options: options.iter().map(|option| self.option(option)).collect::<Result<_>>()?,
            as_of: version.map(|version| self.time_travel(version)).transpose()?,
            position,
        })))
    }

    /// `key = value`, or the one option that is a bare word.
    fn option(self, option: &Sql) -> Result<(String, Expr)> {
        const SKIP_CHANGE_COMMITS: &str = "skipChangeCommits";
        match option {
            Sql::Identifier(word) if word.value.eq_ignore_ascii_case(SKIP_CHANGE_COMMITS) => {
                Ok((SKIP_CHANGE_COMMITS.to_owned(), Expr::string("true")))
            }
            Sql::BinaryOp { left, op: BinaryOperator::Eq, right } => match self.expr(left)?.kind {
                ExprKind::Literal(Literal::String(key)) => Ok((key, self.expr(right)?)),
                ExprKind::Column { name, .. } => Ok((name.0.join("."), self.expr(right)?)),
                _ => Err(Error::request("PARSE_SYNTAX_ERROR", "The key of an option is a name or a string.")),
            },
            _ => Err(Error::request("PARSE_SYNTAX_ERROR", "WITH takes options as key = value.")),
        }
    }

    pub fn time_travel(self, version: &TableVersion) -> Result<TimeTravel> {
        match version {
            TableVersion::VersionAsOf(version) => self.expr(version).map(TimeTravel::Version),
            TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => {
                self.expr(time).map(TimeTravel::Timestamp)
            }
            _ => Err(Error::request("INVALID_TIME_TRAVEL_SPEC", "Write VERSION AS OF or TIMESTAMP AS OF.")),
        }
    }

    pub(super) fn alias(self, alias: &ast::TableAlias) -> TableAlias {
        let columns = names(alias.columns.iter().map(|column| &column.name));
        TableAlias { name: alias.name.value.clone(), columns, position: self.position(alias.name.span) }
    }
}

fn join_kind(operator: &JoinOperator) -> Result<(JoinKind, &JoinConstraint)> {
    use JoinOperator::*;
    Ok(match operator {
        Join(on) | Inner(on) | CrossJoin(on) => (JoinKind::Inner, on),
        Left(on) | LeftOuter(on) => (JoinKind::Left, on),
        Right(on) | RightOuter(on) => (JoinKind::Right, on),
        FullOuter(on) => (JoinKind::Full, on),
        Semi(on) | LeftSemi(on) => (JoinKind::Semi, on),
        Anti(on) | LeftAnti(on) => (JoinKind::Anti, on),
        _ => return Err(Error::unsupported("This kind of join")),
    })
}
