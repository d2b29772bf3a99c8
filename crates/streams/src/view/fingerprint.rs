//! Numbers that differ whenever a view's rows may.

use std::hash::{DefaultHasher, Hash, Hasher};

use inlet_error::Result;
use inlet_files::FileTable;
use inlet_session::Source;

use crate::Target;
use crate::flow::BoundFlow;

pub(crate) struct Fingerprint {
    /// Of all that the rows depend on, but for the versions of its tables. Absent if something has no version.
    pub query: Option<i64>,
    /// Of those versions too. It is random if there is no other.
    pub inputs: i64,
}

impl Fingerprint {
    pub async fn of(target: &Target, sql: &str, part: &BoundFlow) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        let mut versions = Vec::new();
        format!("{:?}", (&target.declared, &target.expectations, &target.info, part.session.rules.zone))
            .hash(&mut hasher);
        // A printed plan leaves things out. It is there for the values of such functions as `current_date`.
        (sql, part.rows.clone().into_plan()?.display_indent().to_string()).hash(&mut hasher);
        for (request, source) in part.session.lookups.all() {
            format!("{request:?}").hash(&mut hasher);
            match source? {
                Source::Files { table: rows, .. } => match part.session.lookups.table_of(&rows) {
                    Some(table) => {
                        (table.id(), table.folder().uri(), rows.column_mapping()).hash(&mut hasher);
                        versions.push(table.version());
                    }
                    None => hash_files(&rows, &mut hasher).await?,
                },
                Source::View { view, .. } => view.sql.hash(&mut hasher),
                Source::Function { function, .. } => function.hash(&mut hasher),
                Source::Other { .. } | Source::Frame { .. } => {
                    return Ok(Self { query: None, inputs: rand::random_range(1..=i64::MAX) });
                }
            }
        }
        let query = Some(pointer(&hasher));
        versions.hash(&mut hasher);
        Ok(Self { query, inputs: pointer(&hasher) })
    }
}

async fn hash_files(rows: &FileTable, hasher: &mut DefaultHasher) -> Result<()> {
    let files = rows.files().await?.into_iter();
    let mut files: Vec<_> =
        files.map(|file| (file.object.location.uri(), file.object.size, file.object.etag)).collect();
    files.sort();
    (files, rows.table_version().map(|read| read.version)).hash(hasher);
    Ok(())
}

/// A table's pointers are not negative.
fn pointer(hasher: &DefaultHasher) -> i64 {
    (hasher.finish() >> 1).cast_signed()
}
