//! Finds a stored SQL function.

use std::sync::Arc;

use inlet_catalog::TableName;
use inlet_error::{Condition, Error, Result, suggestion};
use inlet_functions::function_names;
use inlet_session::{Session, Source};

use crate::SESSION_FUNCTIONS;

pub(super) async fn find(session: &Session, name: &TableName) -> Result<Source> {
    let catalog = session.catalog(&name.catalog)?;
    match catalog.function(name).await? {
        Some(function) => Ok(Source::Function { function: Arc::new(function), qualifier: super::parts(name) }),
        None => Err(no_such_function(session, name, &catalog.list_functions(&name.catalog, &name.schema).await?)),
    }
}

/// The error for a function that is neither built in, temporary, nor among the `stored` ones of its schema.
pub fn no_such_function(session: &Session, name: &TableName, stored: &[String]) -> Error {
    let built_in = function_names().map(|(name, _)| name).chain(SESSION_FUNCTIONS).map(str::to_owned);
    let defined = stored.iter().chain(session.settings.functions.keys()).cloned();
    let nearest = suggestion(&name.table, built_in.chain(defined));
    let is_in_current_schema = name.namespace() == session.settings.current.namespace();
    let spelt = if is_in_current_schema { name.table.clone() } else { name.to_string() };
    let limit = match session.settings.catalogs().contains_key(&name.catalog) {
        true => format!(" Functions that are stored in the catalog `{}` cannot be called.", name.catalog),
        false => String::new(),
    };
    Error::request(Condition::FunctionNotFound, format!("There is no function `{spelt}`.{nearest}{limit}"))
}
