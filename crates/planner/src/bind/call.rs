//! Function calls.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::WindowFunctionDefinition;
use datafusion::logical_expr::expr::NullTreatment;
use inlet_error::{Error, Result, suggestion};
use inlet_files::is_hidden_name;
use inlet_functions::{Aggregation, FunctionKind, Lambdas, Typed, function, function_names};
use sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    LambdaFunction, OrderByExpr,
};

use super::{Attribute, Binder, Scope, Visibility, refuse_if};

/// The functions that the binder answers itself.
pub(crate) const SESSION_FUNCTIONS: [&str; 5] =
    ["current_catalog", "current_database", "current_schema", "input_file_name", "struct"];
/// With three arguments, the first of these is a bare unit such as `DAY`.
const TAKE_A_UNIT: [&str; 7] =
    ["date_add", "date_diff", "dateadd", "datediff", "timediff", "timestampadd", "timestampdiff"];

/// The names that every DataFusion session has. Any other is the host's own.
pub(super) static BUILT_IN: LazyLock<HashSet<String>> = LazyLock::new(|| {
    let with_aliases =
        |name: &str, aliases: &[String]| aliases.iter().cloned().chain([name.to_owned()]).collect::<Vec<_>>();
    let scalars = SessionStateDefaults::default_scalar_functions()
        .into_iter()
        .flat_map(|udf| with_aliases(udf.name(), udf.aliases()));
    let aggregates = SessionStateDefaults::default_aggregate_functions()
        .into_iter()
        .flat_map(|udf| with_aliases(udf.name(), udf.aliases()));
    let windows = SessionStateDefaults::default_window_functions()
        .into_iter()
        .flat_map(|udf| with_aliases(udf.name(), udf.aliases()));
    scalars
        .chain(aggregates)
        .chain(windows)
        .chain(SessionStateDefaults::default_table_functions().iter().map(|udf| udf.name().to_owned()))
        .collect()
});

pub(super) fn function_name(name: &sqlparser::ast::ObjectName) -> String {
    name.0
        .iter()
        .map(|part| part.as_ident().map_or(String::new(), |part| part.value.to_lowercase()))
        .collect::<Vec<_>>()
        .join(".")
}

pub(super) fn argument_list(call: &Function) -> Result<&[FunctionArg]> {
    match &call.args {
        FunctionArguments::None => Ok(&[]),
        FunctionArguments::List(list) => Ok(&list.args),
        FunctionArguments::Subquery(_) => {
            Err(Error::unsupported("A subquery as an argument, without brackets of its own,"))
        }
    }
}

/// A bare `*`, perhaps in brackets.
fn is_star(argument: &FunctionArgExpr) -> bool {
    matches!(argument, FunctionArgExpr::Wildcard | FunctionArgExpr::Expr(Expr::Wildcard(_)))
}

impl Binder<'_> {
    pub(super) fn call(&mut self, call: &Function, scope: Scope<'_>) -> Result<Typed> {
        let name = function_name(&call.name);
        let arguments = argument_list(call)?;
        refuse_if(
            !matches!(call.parameters, FunctionArguments::None) || call.uses_odbc_syntax,
            "This form of a function call",
        )?;
        if matches!(call.args, FunctionArguments::None) && scope.has_column(&name) {
            return self.resolve(&[name.as_str().into()], scope);
        }
        let kind = function(&name).map(|function| function.kind).or_else(|| self.host_function_kind(&name));
        let aggregation = self.aggregation(call, kind, &name, scope)?;
        match (name.as_str(), arguments) {
            ("current_catalog", []) => return Ok(self.frame.home.catalog.as_str().into()),
            ("current_schema" | "current_database", []) => return Ok(self.frame.home.schema.as_str().into()),
            ("input_file_name", []) => return self.input_file_name(scope),
            ("count", [FunctionArg::Unnamed(argument)])
                if is_star(argument) && aggregation.as_ref().is_some_and(|clauses| !clauses.distinct) =>
            {
                return self.rules.aggregate("count", vec![1_i64.into()], aggregation.unwrap_or_default());
            }
            ("struct", _) => return self.struct_with_star(arguments, scope),
            _ => {}
        }
        // Within an aggregate, a name means the input's column even where the select list has an alias of that name.
        let is_aggregate = kind == Some(FunctionKind::Aggregate) && call.over.is_none();
        let scope = if is_aggregate && !scope.preferred.is_empty() {
            Scope { preferred: &[], aliases: scope.preferred, ..scope }
        } else {
            scope
        };
        let (values, lambdas) = self.arguments(&name, arguments, scope)?;
        refuse_if(!lambdas.is_empty() && kind != Some(FunctionKind::HigherOrder), &format!("A lambda in `{name}`"))?;
        let rules = self.rules;
        match (function(&name), kind) {
            (_, Some(FunctionKind::Generator)) => Err(Error::request(
                "UNSUPPORTED_GENERATOR",
                format!("`{name}` makes rows, so it must stand alone in a select list, or in FROM."),
            )),
            (Some(function), _) => {
                let arities = lambdas.iter().map(|lambda| lambda.params.len()).collect();
                let depth = self.frame.lambdas.len();
                let bind =
                    &mut |position: usize, parameters: &[Typed]| self.lambda(lambdas[position], parameters, scope);
                function.apply(values, rules, aggregation, Some(Lambdas { arities, depth, bind }))
            }
            (None, Some(FunctionKind::Scalar)) => rules.call_udf(&self.session.state.scalar_functions()[&name], values),
            (None, Some(_)) => {
                let function = match self.session.state.aggregate_functions().get(&name) {
                    Some(aggregate) => WindowFunctionDefinition::from(Arc::clone(aggregate)),
                    None => Arc::clone(&self.session.state.window_functions()[&name]).into(),
                };
                rules.foreign(values, |values| aggregation.clone().unwrap_or_default().call(function.clone(), values))
            }
            (None, None) => {
                let nearest = suggestion(&name, function_names().map(|(name, _)| name).chain(SESSION_FUNCTIONS));
                Err(Error::request("UNRESOLVED_ROUTINE", format!("There is no function `{name}`.{nearest}")))
            }
        }
    }

    fn host_function_kind(&self, name: &str) -> Option<FunctionKind> {
        let state = &self.session.state;
        let kinds = [
            (state.scalar_functions().contains_key(name), FunctionKind::Scalar),
            (state.aggregate_functions().contains_key(name), FunctionKind::Aggregate),
            (state.window_functions().contains_key(name), FunctionKind::Window),
        ];
        kinds.into_iter().find(|(is_registered, _)| *is_registered && !BUILT_IN.contains(name)).map(|(_, kind)| kind)
    }

    pub(super) fn arguments<'e>(
        &mut self,
        name: &str,
        arguments: &'e [FunctionArg],
        scope: Scope<'_>,
    ) -> Result<(Vec<Typed>, Vec<&'e LambdaFunction>)> {
        let mut values = Vec::new();
        let mut lambdas = Vec::new();
        for (position, argument) in arguments.iter().enumerate() {
            let FunctionArg::Unnamed(argument) = argument else {
                return Err(Error::unsupported(format!("A named argument of `{name}`")));
            };
            match argument {
                FunctionArgExpr::Expr(Expr::Lambda(lambda)) => lambdas.push(lambda),
                FunctionArgExpr::Expr(Expr::Identifier(unit))
                    if position == 0 && arguments.len() == 3 && TAKE_A_UNIT.contains(&name) =>
                {
                    values.push(unit.value.as_str().into())
                }
                star if is_star(star) => values.extend(self.star(&[], scope)?.into_iter().map(|column| column.value)),
                FunctionArgExpr::Expr(value) => values.push(self.expr(value, scope)?),
                star => values.extend(self.star_argument(star, scope)?.into_iter().map(|attribute| attribute.value)),
            }
        }
        Ok((values, lambdas))
    }

    fn star_argument(&mut self, star: &FunctionArgExpr, scope: Scope<'_>) -> Result<Vec<Attribute>> {
        match star {
            FunctionArgExpr::Wildcard => self.star(&[], scope),
            FunctionArgExpr::WildcardWithOptions(options) => self.star_except(&[], options, scope),
            FunctionArgExpr::QualifiedWildcard(name) => {
                self.star(&name.0.iter().filter_map(|part| part.as_ident().cloned()).collect::<Vec<_>>(), scope)
            }
            FunctionArgExpr::Expr(value) => {
                let name = super::display::own_name(value)
                    .ok_or_else(|| Error::unsupported("A field without a name beside `*` in `struct`"))?;
                let value = if let Expr::Named { expr, .. } = value { expr } else { value };
                Ok(vec![Attribute::new(name, self.expr(value, scope)?)])
            }
        }
    }

    fn struct_with_star(&mut self, arguments: &[FunctionArg], scope: Scope<'_>) -> Result<Typed> {
        let mut fields = Vec::new();
        for argument in arguments {
            let FunctionArg::Unnamed(argument) = argument else {
                return Err(Error::unsupported("A named argument of `struct`"));
            };
            fields.extend(
                self.star_argument(argument, scope)?
                    .into_iter()
                    .flat_map(|field| [field.name.as_str().into(), field.value]),
            );
        }
        self.rules.call("named_struct", fields)
    }

    fn lambda(
        &mut self,
        lambda: &LambdaFunction,
        parameters: &[Typed],
        scope: Scope<'_>,
    ) -> Result<(Typed, Vec<Typed>)> {
        let parameters = lambda
            .params
            .iter()
            .zip(parameters)
            .map(|(parameter, value)| Attribute::new(&parameter.name.value, value.clone()));
        self.frame.lambdas.push((parameters.collect(), Vec::new()));
        let body = self.expr(&lambda.body, scope);
        let (_, read) = self.frame.lambdas.pop().unwrap_or_default();
        Ok((body?, read))
    }

    fn input_file_name(&mut self, scope: Scope<'_>) -> Result<Typed> {
        let is_metadata = |attribute: &&Attribute| {
            attribute.visibility == Visibility::Hidden
                && is_hidden_name(&attribute.name)
                && !attribute.name.contains("object")
        };
        match &scope.attributes.iter().filter(is_metadata).collect::<Vec<_>>()[..] {
            [only] => self.resolve(&[only.name.as_str().into(), "file_path".into()], scope),
            _ => Err(Error::unsupported("input_file_name() on anything but one table or file source")),
        }
    }

    /// The clauses of a call, which only aggregate and window functions may have.
    fn aggregation(
        &mut self,
        call: &Function,
        kind: Option<FunctionKind>,
        name: &str,
        scope: Scope<'_>,
    ) -> Result<Option<Aggregation>> {
        let mut aggregation = Aggregation::default();
        let mut order: &[OrderByExpr] = &call.within_group;
        let mut nulls = call.null_treatment;
        if let FunctionArguments::List(list) = &call.args {
            aggregation.distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
            for clause in &list.clauses {
                match clause {
                    FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => nulls = Some(*treatment),
                    FunctionArgumentClause::OrderBy(own) => order = own,
                    other => return Err(Error::unsupported(format!("`{other}` in a function call"))),
                }
            }
        }
        if !matches!(kind, Some(FunctionKind::Aggregate | FunctionKind::Window)) {
            let has_clause = aggregation.distinct
                || nulls.is_some()
                || !order.is_empty()
                || call.filter.is_some()
                || call.over.is_some();
            return refuse_if(
                has_clause && kind.is_some(),
                &format!("DISTINCT, FILTER, ORDER BY, NULLS or OVER on `{name}`"),
            )
            .map(|()| None);
        } else if kind == Some(FunctionKind::Window) && call.over.is_none() {
            return Err(Error::request("WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", format!("`{name}` needs OVER (...).")));
        }
        refuse_if(call.over.is_some() && !order.is_empty(), "An ordered aggregate over a window")?;
        refuse_if(
            nulls.is_some() && matches!(name, "collect_list" | "collect_set" | "array_agg"),
            &format!("RESPECT NULLS or IGNORE NULLS on `{name}`"),
        )?;
        aggregation.ignores_nulls = nulls.map(NullTreatment::from) == Some(NullTreatment::IgnoreNulls);
        aggregation.filter = call
            .filter
            .as_ref()
            .map(|filter| self.expr(filter, scope).and_then(|filter| self.rules.condition(filter, "FILTER")))
            .transpose()?
            .map(|filter| filter.expr);
        aggregation.order = self.sorts(order, scope)?;
        aggregation.window = call.over.as_ref().map(|over| self.window(over, scope)).transpose()?;
        Ok(Some(aggregation))
    }

    fn sorts(&mut self, order: &[OrderByExpr], scope: Scope<'_>) -> Result<Vec<datafusion::logical_expr::expr::Sort>> {
        order.iter().map(|order| self.expr(&order.expr, scope).and_then(|value| self.sort(value, order))).collect()
    }
}
