//! One item of `FROM`.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunction, TableFunctionArgs, TableProvider};
use datafusion::common::{Column, ScalarValue, TableReference};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{self, LogicalPlan, LogicalPlanBuilder};
use inlet_catalog::ViewEntry;
use inlet_error::{Error, Result};
use inlet_functions::Typed;
use inlet_sql::{Name, Pairs};
use inlet_values::{Printer, same_name, timestamp_type};
use sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, ObjectName, Spanned, TableAlias, TableFactor, TableVersion,
    Value,
};

use super::call::{BUILT_IN, function_name};
use super::scope::name_of;
use super::{
    AsOf, Attribute, Binder, Description, Frame, Relation, Request, Scope, Source, Stream, Visibility, refuse_if,
};
use crate::row_order::passing_on;
use crate::session::Home;
use crate::settings::zone_named;

impl Binder<'_> {
    pub fn table_factor(&mut self, factor: &TableFactor) -> Result<Relation> {
        let (relation, alias) = match factor {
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
                refuse_if(
                    sample.is_some() || !partitions.is_empty() || !index_hints.is_empty(),
                    "TABLESAMPLE, PARTITION or an index hint in FROM",
                )?;
                let relation = match args {
                    _ if let Some(name) = inlet_sql::without_stream(name) => {
                        refuse_if(version.is_some(), "AS OF on a stream")?;
                        self.stream(&name, args.as_ref().map(|call| call.args.as_slice()), with_hints)
                    }
                    Some(call) if with_hints.is_empty() && version.is_none() => self.table_function(name, &call.args),
                    Some(_) => Err(Error::unsupported("WITH or AS OF on a table function")),
                    None => {
                        let options = self.options(with_hints)?;
                        let as_of = version.as_ref().map(|version| self.as_of(version)).transpose()?;
                        self.named(
                            &name_of(&name.0.iter().filter_map(|part| part.as_ident().cloned()).collect::<Vec<_>>()),
                            options,
                            as_of,
                        )
                    }
                };
                (relation.map_err(|error| self.at(name.span(), error))?, alias)
            }
            TableFactor::Function { name, args, alias, with_ordinality: false, .. } => {
                (self.table_function(name, args)?, alias)
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => (unqualified(self.query(subquery)?), alias),
            TableFactor::NestedJoin { table_with_joins, alias } => {
                (self.from(std::slice::from_ref(table_with_joins))?, alias)
            }
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => {
                return Err(Error::unsupported("PIVOT or UNPIVOT"));
            }
            _ => return Err(Error::unsupported("This kind of item in FROM")),
        };
        self.aliased(relation, alias.as_ref())
    }

    pub(super) fn aliased(&self, mut relation: Relation, alias: Option<&TableAlias>) -> Result<Relation> {
        let Some(alias) = alias else { return Ok(relation) };
        relation.attributes.retain(|attribute| attribute.visibility != Visibility::Qualified);
        let qualifier: Arc<[String]> = [alias.name.value.clone()].into();
        let width = relation.shown().count();
        if !alias.columns.is_empty() && alias.columns.len() != width {
            let message =
                format!("`{}` has {width} columns, but {} names are given.", alias.name.value, alias.columns.len());
            return Err(self.at(alias.name.span, Error::request("ASSIGNMENT_ARITY_MISMATCH", message)));
        }
        relation
            .attributes
            .iter_mut()
            .filter(|attribute| attribute.is_shown())
            .zip(&alias.columns)
            .for_each(|(attribute, given)| attribute.name = given.name.value.clone());
        relation.attributes.iter_mut().for_each(|attribute| attribute.qualifier = Arc::clone(&qualifier));
        Ok(relation)
    }

    /// A CTE, view, table or path.
    pub fn named(&mut self, name: &Name, options: Pairs, as_of: Option<AsOf>) -> Result<Relation> {
        let Some(position) = self.find_cte(name) else {
            let Frame { home, sees_temporary, .. } = &self.frame;
            let source = self.looked_up(Request::Named {
                name: name.clone(),
                home: home.clone(),
                sees_temporary: *sees_temporary,
                options,
                as_of,
            })?;
            self.uses_temporary |= matches!(&name.0[..], [only] if self.frame.sees_temporary && self.session.settings.views.contains_key(&only.to_lowercase()));
            return self.source(&source);
        };
        refuse_if(!options.is_empty() || as_of.is_some(), "WITH or AS OF on a CTE")?;
        self.cte(position)
    }

    pub fn source(&mut self, source: &Source) -> Result<Relation> {
        match source {
            Source::Files { table, qualifier } => self.scan(
                Arc::new(table.as_ref().clone().with_hidden_columns()),
                qualifier,
                table.schema().fields().len(),
            ),
            Source::Other { table, qualifier } => self.scan(Arc::clone(table), qualifier, usize::MAX),
            Source::View { view, qualifier, is_temporary } => {
                let attribute = |attribute: Attribute| Attribute { qualifier: qualifier.clone().into(), ..attribute };
                let relation = self.view(view, qualifier.join("."), *is_temporary)?;
                Ok(Relation {
                    attributes: relation.attributes.into_iter().map(attribute).collect(),
                    plan: relation.plan,
                })
            }
        }
    }

    /// The columns after the first `shown` are hidden.
    pub fn scan(&mut self, table: Arc<dyn TableProvider>, qualifier: &[String], shown: usize) -> Result<Relation> {
        let name = TableReference::bare(self.fresh_name(qualifier.last().map_or("files", String::as_str)));
        let mut relation =
            self.attributes_of(LogicalPlanBuilder::scan(name, provider_as_source(table), None)?.build()?, false)?;
        for (position, attribute) in relation.attributes.iter_mut().enumerate() {
            attribute.qualifier = qualifier.into();
            attribute.visibility = if position < shown { Visibility::Shown } else { Visibility::Hidden };
        }
        self.with_own_names(relation)
    }

    /// Renames the shown columns whose names an earlier table of the statement has.
    fn with_own_names(&mut self, mut relation: Relation) -> Result<Relation> {
        let mut exprs = Vec::new();
        for attribute in &mut relation.attributes {
            let column = &mut attribute.value.expr;
            if attribute.visibility == Visibility::Hidden || self.kept_names.insert(attribute.name.clone()) {
                exprs.push(column.clone());
                continue;
            }
            let name = self.fresh_name(&attribute.name);
            if column.try_as_col().is_some_and(|column| self.padded.contains(column)) {
                self.padded.push(Column::new_unqualified(&name));
            }
            exprs.push(std::mem::replace(column, logical_expr::ident(&name)).alias(name));
        }
        if exprs.iter().any(|expr| expr.try_as_col().is_none()) {
            relation.plan = passing_on(exprs, [], relation.plan)?;
        }
        Ok(relation)
    }

    /// A plan that was made elsewhere, whose names may clash with ours.
    pub fn adopt(&mut self, plan: LogicalPlan) -> Result<Relation> {
        let names: Vec<_> = plan.schema().fields().iter().map(|field| field.name().clone()).collect();
        let alias = TableReference::bare(self.fresh_name("rows"));
        let mut relation = self.attributes_of(LogicalPlanBuilder::new(plan).alias(alias)?.build()?, true)?;
        relation.attributes.iter_mut().zip(names).for_each(|(attribute, name)| attribute.name = name);
        Ok(relation)
    }

    fn attributes_of(&mut self, mut plan: LogicalPlan, renames: bool) -> Result<Relation> {
        let rules = self.rules;
        let attribute = |(column, field): (Column, &arrow::datatypes::FieldRef)| {
            Ok(Attribute::new(
                field.name(),
                rules.normalized(Typed::new(logical_expr::Expr::Column(column), field.data_type().clone()))?,
            ))
        };
        let padded = plan.schema().iter().filter(|(_, field)| field.metadata().contains_key(inlet_table::PADDED));
        self.padded.extend(padded.map(Column::from));
        let mut attributes = plan
            .schema()
            .columns()
            .into_iter()
            .zip(plan.schema().fields())
            .map(attribute)
            .collect::<Result<Vec<_>>>()?;
        if renames {
            plan = self.exactly(plan, &mut attributes)?;
        } else if attributes.iter().any(|attribute| attribute.value.expr.try_as_col().is_none()) {
            plan = self.project(
                plan,
                false,
                attributes.iter_mut().map(|attribute| (attribute.name.as_str(), &mut attribute.value)),
            )?;
        }
        Ok(Relation { plan, attributes })
    }

    /// A view has the columns that it was made with, and none of the hidden ones.
    pub fn view(&mut self, view: &ViewEntry, name: String, is_temporary: bool) -> Result<Relation> {
        if self.views.contains(&name) {
            return Err(Error::request("RECURSIVE_VIEW", format!("The view {name} reads itself.")));
        }
        let query = inlet_sql::parse_query(&view.sql)?;
        let outer = std::mem::replace(
            &mut self.frame,
            Frame::new(Home { catalog: view.catalog.clone(), schema: view.schema.clone() }, is_temporary),
        );
        let session_zone = self.rules.zone;
        self.rules.zone = view.time_zone.as_deref().map_or(session_zone, zone_named);
        self.views.push(name.clone());
        let relation = self.query(&query);
        self.views.pop();
        self.rules.zone = session_zone;
        self.frame = outer;
        let relation = relation?;
        let mut available: Vec<_> = relation.shown().collect();
        if view.columns.is_empty() {
            return Ok(Relation { attributes: available.into_iter().cloned().collect(), plan: relation.plan });
        }
        let pick = |(own, in_query): &(String, String)| {
            let gone = || {
                Error::request(
                    "INCOMPATIBLE_VIEW_SCHEMA_CHANGE",
                    format!("The query of the view {name} no longer gives `{in_query}`. Create the view again."),
                )
            };
            Ok(Attribute::new(
                own,
                available
                    .remove(available.iter().position(|column| same_name(&column.name, in_query)).ok_or_else(gone)?)
                    .value
                    .clone(),
            ))
        };
        let attributes = view.columns.iter().map(pick).collect::<Result<_>>()?;
        Ok(Relation { attributes, plan: relation.plan })
    }

    /// Binds the query of a view that is being made. Using a view of its own `name` is an error.
    pub fn new_view(&mut self, query: &sqlparser::ast::Query, name: String) -> Result<Relation> {
        self.views.push(name);
        self.query(query)
    }

    fn text(&mut self, expr: &Expr, what: &str) -> Result<String> {
        let value = self.constant(expr, None, what)?.to_array()?;
        Printer { zone: self.rules.zone, omit_nulls: false }
            .text(&value, 0)?
            .ok_or_else(|| Error::request("INVALID_OPTION_VALUE", format!("{what} is NULL.")))
    }

    /// `WITH (key = value, ...)`.
    fn options(&mut self, hints: &[Expr]) -> Result<Pairs> {
        let option = |hint: &Expr| {
            let Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = hint else {
                return Err(Error::request("PARSE_SYNTAX_ERROR", "WITH takes options as key = value."));
            };
            let key = match &**left {
                Expr::Value(key) if let Value::SingleQuotedString(key) = &key.value => key.clone(),
                name => written_name(name)?.0.join("."),
            };
            Ok((key.clone(), self.text(right, &format!("The option `{key}`"))?))
        };
        hints.iter().map(option).collect()
    }

    pub fn as_of(&mut self, version: &TableVersion) -> Result<AsOf> {
        let invalid = || {
            Error::request("INVALID_TIME_TRAVEL_SPEC", "AS OF needs a version that is not negative, or a timestamp.")
        };
        match version {
            TableVersion::VersionAsOf(version) => match self.constant(version, Some(&DataType::Int64), "A version")? {
                ScalarValue::Int64(Some(version @ 0..)) => Ok(AsOf::Version(version as u64)),
                _ => Err(invalid()),
            },
            TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => {
                match self.constant(time, Some(&timestamp_type()), "A timestamp")? {
                    ScalarValue::TimestampMicrosecond(Some(micros), _) => Ok(AsOf::Instant(micros)),
                    _ => Err(invalid()),
                }
            }
            _ => Err(invalid()),
        }
    }

    /// The path and options.
    fn read_files(&mut self, arguments: &[FunctionArg]) -> Result<(String, Pairs)> {
        let misplaced = || {
            Error::request(
                "UNEXPECTED_POSITIONAL_ARGUMENT",
                "read_files takes a path, and then options as key => value.",
            )
        };
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(path)), options @ ..] = arguments else {
            return Err(misplaced());
        };
        let path = self.text(path, "The path of read_files")?;
        let option = |option: &FunctionArg| match option {
            FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                Ok((name.value.clone(), self.text(value, &format!("The option `{}`", name.value))?))
            }
            _ => Err(misplaced()),
        };
        Ok((path, options.iter().map(option).collect::<Result<_>>()?))
    }

    /// What follows `STREAM`.
    fn stream(&mut self, name: &Name, arguments: Option<&[FunctionArg]>, hints: &[Expr]) -> Result<Relation> {
        let is_skip = |hint: &Expr| super::is_word(hint, "skipChangeCommits");
        refuse_if(!hints.iter().all(is_skip) || (arguments.is_some() && !hints.is_empty()), "This WITH on a stream")?;
        let stream = match (arguments, &name.0[..]) {
            (Some(arguments), [function]) if same_name(function, "read_files") => {
                self.read_files(arguments).map(|(path, options)| Stream::Files { path, options })?
            }
            (Some(_), _) => return Err(Error::unsupported(format!("STREAM on the function {name}"))),
            (None, _) if self.find_cte(name).is_some() => {
                return self.named(name, Vec::new(), None);
            }
            (None, _) => {
                Stream::Table { name: name.clone(), home: self.frame.home.clone(), skips_changes: !hints.is_empty() }
            }
        };
        self.streamed(stream)
    }

    pub fn streamed(&mut self, stream: Stream) -> Result<Relation> {
        let source = self.looked_up(Request::Stream(stream))?;
        self.source(&source)
    }

    fn table_function(&mut self, name: &ObjectName, arguments: &[FunctionArg]) -> Result<Relation> {
        let name = function_name(name);
        if let Some(generator) = self.generator_named(&name, || Ok(arguments), Scope::default())? {
            let mut plan = LogicalPlanBuilder::empty(true).build()?;
            return Ok(Relation { attributes: self.generate(&mut plan, generator, &[])?, plan });
        }
        let request = match (name.as_str(), arguments) {
            ("read_files", _) => {
                self.read_files(arguments).map(|(path, options)| Request::ReadFiles { path, options })?
            }
            (name, [FunctionArg::Unnamed(FunctionArgExpr::Expr(table))])
                if let Some(what) = Description::of_function(name) =>
            {
                let table = match table {
                    Expr::Value(path) if let Value::SingleQuotedString(path) = &path.value => {
                        let source = self.looked_up(Request::DescriptionAt { path: path.clone(), what })?;
                        return self.source(&source);
                    }
                    Expr::Function(call) if function_name(&call.name) == "table" => {
                        inlet_sql::parse_name(call.args.to_string().trim_matches(['(', ')']))?
                    }
                    name => written_name(name)?,
                };
                Request::Description { table, home: self.frame.home.clone(), what }
            }
            ("range", [_] | [_, _] | [_, _, _]) => {
                let mut relation = self.foreign_table_function(
                    &datafusion::functions_table::range(),
                    arguments,
                    Some(&DataType::Int64),
                )?;
                relation.attributes.iter_mut().for_each(|attribute| "id".clone_into(&mut attribute.name));
                return Ok(relation);
            }
            _ => match self.session.state.table_functions().get(&name).filter(|_| !BUILT_IN.contains(&name)) {
                Some(function) => return self.foreign_table_function(function, arguments, None),
                None => {
                    return Err(Error::request(
                        "UNRESOLVABLE_TABLE_VALUED_FUNCTION",
                        format!("There is no table function `{name}` with these arguments."),
                    ));
                }
            },
        };
        let source = self.looked_up(request)?;
        self.source(&source)
    }

    fn foreign_table_function(
        &mut self,
        function: &TableFunction,
        arguments: &[FunctionArg],
        to: Option<&DataType>,
    ) -> Result<Relation> {
        let constant = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                Ok(logical_expr::lit(self.constant(value, to, "An argument of a table function")?))
            }
            _ => Err(Error::unsupported(format!("A named argument of `{}`", function.name()))),
        };
        let arguments = arguments.iter().map(constant).collect::<Result<Vec<_>>>()?;
        self.scan(
            function
                .create_table_provider_with_args(TableFunctionArgs::new(&arguments, self.session.state.as_ref()))?,
            &[function.name().to_owned()],
            usize::MAX,
        )
    }
}

fn unqualified(mut relation: Relation) -> Relation {
    relation.attributes.iter_mut().for_each(|attribute| attribute.qualifier = Arc::default());
    relation
}

fn written_name(expr: &Expr) -> Result<Name> {
    match expr {
        Expr::Identifier(name) => Ok(name_of(std::slice::from_ref(name))),
        Expr::CompoundIdentifier(parts) => Ok(name_of(parts)),
        _ => Err(Error::request("PARSE_SYNTAX_ERROR", "A name is needed here.")),
    }
}
