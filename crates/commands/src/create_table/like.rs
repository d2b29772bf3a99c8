//! `CREATE TABLE ... LIKE`.

use inlet_error::{Error, Result};
use inlet_plan::{CreateTable, Statement};
use inlet_session::Session;
use inlet_sql::parse_statement;

use crate::subject::Subject;

/// The statement, with all that it leaves unsaid taken from the other table, but for that one's folder and keys.
pub(super) async fn copy(session: &Session, create: &CreateTable) -> Result<Option<CreateTable>> {
    let Some(model) = &create.like else { return Ok(None) };
    let Statement::CreateTable(model) = parse_statement(&Subject::named(session, model).await?.create_table()?)? else {
        return Err(Error::internal("a table's definition that is none"));
    };
    let mut copy = create.clone();
    if copy.format.as_ref().is_none_or(|own| model.format.as_ref().is_some_and(|other| own.eq_ignore_ascii_case(other)))
    {
        copy.format = model.format;
        copy.properties.splice(..0, model.properties);
        copy.options.splice(..0, model.options);
    }
    copy.columns = model.columns;
    copy.comment = copy.comment.or(model.comment);
    if copy.partitioned_by.is_empty() && copy.clustered_by.is_empty() {
        copy.partitioned_by = model.partitioned_by;
        copy.clustered_by = model.clustered_by;
    }
    Ok(Some(copy))
}
