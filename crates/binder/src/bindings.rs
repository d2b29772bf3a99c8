//! What the parser needs to know of an operation.

use arrow::datatypes::DataType;
use inlet_error::{Error, Result};
use inlet_plan::{Expr, Substitution};
use inlet_secret::is_secret_key;
use inlet_session::{Session, keys};
use inlet_sql::Bindings;

use crate::Binder;

pub(crate) struct OperationBindings<'a>(pub &'a Session);

impl Bindings for OperationBindings<'_> {
    fn parameter(&self, name: &str) -> Option<String> {
        let setting = || self.0.settings.get(name).filter(|_| self.is_in_pipeline() && !is_secret_key(name));
        self.0.parameter(name).or_else(setting).map(str::to_owned)
    }

    fn has_parameters(&self) -> bool {
        !(self.0.options.parameters.is_empty()
            && self.0.settings.widgets.is_empty()
            && self.0.settings.arguments.is_empty())
    }

    fn is_widget(&self, name: &str) -> bool {
        self.0.settings.widgets.contains_key(name)
    }

    fn argument(&self, name: &str) -> Option<&Expr> {
        self.0.options.arguments.get(name)
    }

    fn substitutes(&self) -> bool {
        !self.0.settings.is(keys::SUBSTITUTE, "false")
    }

    fn substitution(&self, name: &str) -> Result<Option<Substitution>> {
        match (self.0.parameter(name), self.0.settings.substitution(name)) {
            (Some(parameter), _) => Ok(Some(Substitution::text(parameter))),
            (None, Some(_)) if is_secret_key(name) => Err(Error::request(
                "INVALID_SQL_ARG",
                format!("The setting {name} may be a secret, so it is not put into SQL. Give it as a parameter."),
            )),
            (None, setting) => Ok(setting.cloned()),
        }
    }

    fn max_depth(&self) -> usize {
        self.0.settings.max_depth()
    }

    fn is_in_pipeline(&self) -> bool {
        self.0.overlay.is_some()
    }

    fn evaluate(&self, constant: &Expr) -> Result<String> {
        let value = Binder::new(self.0).constant(constant, Some(&DataType::Utf8), "The argument of IDENTIFIER")?;
        let is_null = || Error::request("NOT_A_CONSTANT_STRING", "The argument of IDENTIFIER is NULL.");
        value.try_as_str().flatten().map(str::to_owned).ok_or_else(is_null)
    }
}
