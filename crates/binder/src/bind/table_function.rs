//! Functions in `FROM`.

use arrow::datatypes::DataType;
use datafusion::catalog::{TableFunction, TableFunctionArgs};
use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use inlet_error::{Error, Result};
use inlet_plan::{Call, DESCRIBE_DETAIL, DESCRIBE_HISTORY, Expr, ExprKind, Literal, Pairs, TableRead};
use inlet_session::{Description, Request, StreamSource};
use inlet_sql::parse_name;

use super::call::BUILT_IN;
use super::{Binder, BoundRelation, Scope, refuse_if};

impl Binder<'_> {
    pub(super) fn table_function(&mut self, call: &Call) -> Result<BoundRelation> {
        if let Some(generator) = self.generator_of(call, Scope::default())? {
            let mut plan = LogicalPlanBuilder::empty(true).build()?;
            return Ok(BoundRelation { attributes: self.generate(&mut plan, generator, &[])?, plan });
        }
        match (call.function.as_str(), &call.arguments[..]) {
            ("read_files", _) => {
                let (path, options) = self.read_files(call)?;
                self.read(Request::ReadFiles { path, options })
            }
            (name, [table]) if let Some(what) = description(name).filter(|_| call.named_arguments.is_empty()) => {
                self.read(self.description_of(table, what)?)
            }
            ("table_changes" | "table_changes_by_path", _) => self.table_changes(call),
            // The fourth is a number of partitions.
            ("range", [bounds @ .., _]) if bounds.len() == 3 => {
                self.table_function(&Call::new("range", bounds.to_vec()))
            }
            ("range", [_] | [_, _] | [_, _, _]) => {
                let range = datafusion::functions_table::range();
                let mut relation = self.foreign_table_function(&range, call, Some(&DataType::Int64))?;
                relation.attributes.iter_mut().for_each(|attribute| "id".clone_into(&mut attribute.name));
                Ok(relation)
            }
            (name, _) => match self.session.state.table_functions().get(name).filter(|_| !BUILT_IN.contains(name)) {
                Some(function) => self.foreign_table_function(function, call, None),
                None => self.table_sql_function(call),
            },
        }
    }

    /// The path and options.
    pub(super) fn read_files(&mut self, call: &Call) -> Result<(String, Pairs)> {
        let [path] = &call.arguments[..] else {
            let message = "read_files takes a path, and then options as key => value.";
            return Err(Error::request("UNEXPECTED_POSITIONAL_ARGUMENT", message));
        };
        Ok((self.constant_text(path, "The path of read_files")?, self.options(&call.named_arguments)?))
    }

    /// `cloud_files(path, format, map(key, value, ...))`.
    pub(super) fn cloud_files(&mut self, call: &Call) -> Result<StreamSource> {
        let invalid = || {
            Error::request("WRONG_NUM_ARGS", "cloud_files takes a path, a format, and perhaps map(key, value, ...).")
        };
        let (path, format, entries) = match &call.arguments[..] {
            [path, format] => (path, format, &[][..]),
            [path, format, Expr { kind: ExprKind::Call(map), .. }] if map.function == "map" => {
                (path, format, &map.arguments[..])
            }
            _ => return Err(invalid()),
        };
        let mut options = vec![("format".to_owned(), format.clone())];
        for entry in entries.chunks(2) {
            let [key, value] = entry else { return Err(invalid()) };
            options.push((self.constant_text(key, "The key of an option")?, value.clone()));
        }
        options.extend_from_slice(&call.named_arguments);
        let path = self.constant_text(path, "The path of cloud_files")?;
        Ok(StreamSource::Files { path, options: self.options(&options)?, is_auto_loader: true })
    }

    /// `table_changes(table, start [, end])`, whose bounds are versions or times.
    fn table_changes(&mut self, call: &Call) -> Result<BoundRelation> {
        let ([table, bounds @ ..], 2 | 3, []) = (&call.arguments[..], call.arguments.len(), &call.named_arguments[..])
        else {
            let message = format!("{} takes a table, a first version or time, and perhaps a last.", call.function);
            return Err(Error::request("WRONG_NUM_ARGS", message));
        };
        let table = self.constant_text(table, "The table of table_changes")?;
        let name = match call.function.as_str() {
            "table_changes" => parse_name(&table)?,
            _ => self.session.path_name(Some("delta"), &table)?,
        };
        let mut options = vec![("readChangeFeed".to_owned(), Expr::string("true"))];
        for (side, bound) in ["starting", "ending"].into_iter().zip(bounds) {
            let is_version = self.constant_text(bound, "A bound of table_changes")?.parse::<i64>().is_ok();
            options.push((format!("{side}{}", if is_version { "Version" } else { "Timestamp" }), bound.clone()));
        }
        self.table(&TableRead { name, options, ..TableRead::default() })
    }

    /// `table` is a path, a name, or `TABLE(name)`.
    fn description_of(&self, table: &Expr, what: Description) -> Result<Request> {
        match &table.kind {
            ExprKind::Literal(Literal::String(path)) => Ok(Request::DescriptionAt { path: path.clone(), what }),
            ExprKind::Column { name, .. } => {
                Ok(Request::Description { table: name.clone(), current: self.frame.current.clone(), what })
            }
            ExprKind::Call(call) if let ("table", [name]) = (call.function.as_str(), &call.arguments[..]) => {
                self.description_of(name, what)
            }
            _ => Err(Error::request("PARSE_SYNTAX_ERROR", "A name is needed here.")),
        }
    }

    fn foreign_table_function(
        &mut self,
        function: &TableFunction,
        call: &Call,
        argument_type: Option<&DataType>,
    ) -> Result<BoundRelation> {
        refuse_if(!call.named_arguments.is_empty(), &format!("A named argument of `{}`", function.name()))?;
        let constant = |value| self.constant(value, argument_type, "An argument of a table function").map(lit);
        let arguments = call.arguments.iter().map(constant).collect::<Result<Vec<_>>>()?;
        let arguments = TableFunctionArgs::new(&arguments, self.session.state.as_ref());
        self.scan(function.create_table_provider_with_args(arguments)?, &[function.name().to_owned()], usize::MAX)
    }
}

fn description(function: &str) -> Option<Description> {
    Some(match function {
        DESCRIBE_HISTORY => Description::History,
        DESCRIBE_DETAIL => Description::Detail,
        "load_history" => Description::Loads,
        "cloud_files_state" => Description::StreamedFiles,
        "event_log" => Description::Events,
        _ => return None,
    })
}
