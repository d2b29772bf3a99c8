//! `cleanSource`: deletes or moves the files that a stream has committed.

use chrono::{TimeDelta, Utc};
use inlet_error::{Error, Notice, Result};
use inlet_files::FileSource;
use inlet_ingest::Ledger;
use inlet_session::{Intent, Session};
use inlet_storage::{Access, Location, Selection};

use crate::options::Cleaning;

pub(super) struct Cleaner {
    session: Session,
    files: FileSource,
    /// The folder below which the files' paths are kept when they move.
    base: Location,
    destination: Option<Location>,
    after: TimeDelta,
}

impl Cleaner {
    pub async fn new(session: &Session, cleaning: &Cleaning, path: &str, listed: &FileSource) -> Result<Self> {
        let base = Selection::parse_from(&session.settings.folder, path)?.base().clone();
        let not_local = |location: &Location| {
            Error::unsupported(format!(
                "`cleanSource` on {location}, where no delete can be made to depend on a file's version,"
            ))
        };
        let folder = listed.store().on_disk(&base).ok_or_else(|| not_local(&base))?;
        let destination =
            cleaning.destination.as_deref().map(|path| Location::parse_from(&session.settings.folder, path));
        let destination = match destination.transpose()? {
            Some(given) => Some(
                session
                    .store(&given, Access::default(), Intent::Write)
                    .await?
                    .on_disk(&given)
                    .ok_or_else(|| not_local(&given))?,
            ),
            None => None,
        };
        if destination.as_ref().is_some_and(|destination| destination.relative_to(&folder).is_some()) {
            return Err(Error::request(
                "INVALID_OPTION_VALUE",
                "`cleanSource.moveDestination` is within the source, where its files would be loaded again.",
            ));
        }

        Ok(Self { session: session.clone(), files: listed.clone(), base, destination, after: cleaning.after })
    }

    /// A failure is only a notice, since the load stands.
    pub async fn clean(&self, ledger: &Ledger) {
        let loaded_before = Utc::now().checked_sub_signed(self.after).map_or(i64::MIN, |time| time.timestamp_micros());
        for file in self.files.objects() {
            // A file that was adopted or ruled out has given no rows.
            let entry = ledger.entry(&file.identity().uri()).filter(|entry| entry.is_of(file) && entry.rows.is_some());
            if entry.is_none_or(|entry| entry.loaded_at.cast_signed() > loaded_before) {
                continue;
            }
            let within = file
                .location
                .relative_to(&self.base)
                .filter(|within| !within.is_empty())
                .unwrap_or(file.location.name());
            let removed = async {
                self.files
                    .store()
                    .remove_version(
                        file,
                        self.destination.as_ref().map(|folder| folder.join(within)).transpose()?.as_ref(),
                    )
                    .await
            };
            if let Err(error) = removed.await {
                self.session.observer.notice(Notice::new("SOURCE_NOT_CLEANED", error.message()));
            }
        }
    }
}
