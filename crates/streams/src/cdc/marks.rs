//! The marks that changes leave, and the queries about them. Of the user's text those hold only names, each quoted.

use std::sync::Arc;

use inlet_binder::{BindExt, BoundRelation};
use inlet_error::Result;
use inlet_files::FileTable;
use inlet_session::{Overlay, OverlayEntry, Session, Source};
use inlet_sql::{parse_query, quote_name, quote_string};

use super::columns::Columns;
use super::{DELETE, GIVEN, SEQUENCE, TRUNCATE};
use crate::state::Attachments;

/// What stands between the names in [`GIVEN`].
pub(super) const SEPARATOR: char = '\u{1f}';

pub(super) struct Marks<'a> {
    pub session: &'a Session,
    pub columns: &'a Columns,
    pub stored: Attachments,
}

impl Marks<'_> {
    /// Adds those of some changes.
    pub async fn add(&mut self, events: &Attachments) -> Result<()> {
        if events.files.is_empty() {
            return Ok(());
        }
        self.store(events, &given(self.columns)).await?;
        match self.stored.take_files_to_merge() {
            Some(files) => self.store(&files, GIVEN).await,
            None => Ok(()),
        }
    }

    /// Of the marks that say the same but for their sequence, type 1 needs only the last.
    async fn store(&mut self, rows: &Attachments, given: &str) -> Result<()> {
        let keys: Vec<_> = self.columns.keys.iter().map(|at| quote_name(self.columns.name(*at))).collect();
        let keys = keys.join(", ");
        let sequence = if self.columns.history.is_some() { SEQUENCE.to_owned() } else { format!("max({SEQUENCE})") };
        let sql = format!(
            "SELECT {keys}, {sequence}, {DELETE}, {TRUNCATE}, {GIVEN}
             FROM (SELECT {keys}, {SEQUENCE}, {DELETE}, {TRUNCATE}, {given} AS {GIVEN} FROM source)
             GROUP BY ALL ORDER BY {keys}"
        );
        let marks = query(self.session, &sql, rows.rows(self.session)?).await?.into_plan()?;
        self.stored.add(self.session, marks).await
    }
}

/// The SQL that computes [`GIVEN`] from a change's values.
fn given(columns: &Columns) -> String {
    if !columns.ignores_nulls {
        return "CAST(NULL AS STRING)".to_owned();
    }
    let name = |at: &usize| {
        let name = columns.name(*at);
        format!(", if({} IS NULL, NULL, {})", quote_name(name), quote_string(&name.to_lowercase()))
    };
    format!(
        "concat_ws({}{})",
        quote_string(&SEPARATOR.to_string()),
        columns.values.iter().map(name).collect::<String>()
    )
}

/// Binds a query in which `source` stands for some rows.
pub(super) async fn query(session: &Session, sql: &str, rows: FileTable) -> Result<BoundRelation> {
    let name = ["source".to_owned()];
    let overlay = Overlay::default();
    overlay.insert(&name, OverlayEntry::Source(Source::Files { table: Box::new(rows), qualifier: name.to_vec() }));
    let mut session = session.renewed();
    session.settings_mut().views.clear();
    session.overlay = Some(Arc::new(overlay));
    let query = parse_query(sql)?;
    session.bind(|binder| binder.relation(&query)).await
}
