//! Writes that must not replace a file. Commits rest on them, so each finds out what became of it.

use std::time::Duration;

use bytes::Bytes;
use inlet_error::{Error, Kind, Result};
use object_store::{PutMode, PutOptions};
use tokio::time::Instant;

use crate::failure::own_error;
use crate::transport::{Doubt, RETRY_TIME};
use crate::{Location, Store, storage_error};

pub(crate) const PROBE: &str = "conditional-write-probe";
const MOST_ATTEMPTS: u32 = 12;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What became of a write that must not replace a file.
#[derive(Debug)]
#[must_use]
pub enum Creation {
    /// The file is there, with the bytes that were given.
    Created,
    /// Another file has the name.
    Taken,
    /// A request failed in this way, and may have landed or land yet.
    Unknown(Error),
}

impl Store {
    /// Writes a file unless another is there, and says whether it did. After an error it may be there or not.
    pub async fn create(&self, location: &Location, bytes: Bytes) -> Result<bool> {
        match self.try_create(location, bytes).await? {
            Creation::Created => Ok(true),
            Creation::Taken => Ok(false),
            Creation::Unknown(error) => Err(error),
        }
    }

    /// Writes a file unless another is there. After an error it was not written.
    ///
    /// `object_store` repeats no conditional write that has timed out, and takes S3's 409, which means "try again", for
    /// "it exists". So the file is read back, and the write repeated while there is none. Repeating is safe, since the
    /// file's bytes tell whose it is.
    pub async fn try_create(&self, location: &Location, bytes: Bytes) -> Result<Creation> {
        let deadline = Instant::now() + RETRY_TIME;
        let doubt = Doubt::default();
        let mut options = PutOptions::from(PutMode::Create);
        options.extensions.insert(doubt.clone());
        let mut may_land = false;
        let mut attempts = 0;
        let failure = loop {
            let Err(error) = self.objects().put_opts(location.key(), bytes.clone().into(), options.clone()).await
            else {
                return Ok(Creation::Created);
            };
            let failure = storage_error("write", location, &error);
            let is_refused = matches!(error, object_store::Error::AlreadyExists { .. });
            if self.on_disk(location).is_some() {
                // A local write can fail after the file has its name, and it is then not known to be on the disk.
                return if is_refused { Ok(Creation::Taken) } else { Err(failure) };
            }
            let is_unanswered = !is_refused && failure.is_retryable() && own_error(&error).is_none();
            may_land |= is_unanswered || doubt.has_arisen();
            if !(is_refused || may_land) {
                return Err(failure);
            }
            attempts += 1;
            let may_go_on = (is_refused || is_unanswered) && attempts < MOST_ATTEMPTS;
            match self.read(location).await {
                Ok(Some(found)) => return Ok(if found == bytes { Creation::Created } else { Creation::Taken }),
                Ok(None) if may_go_on && Instant::now() < deadline => {
                    tokio::time::sleep(LONGEST_PAUSE.min(FIRST_PAUSE * (1 << (attempts - 1)))).await;
                }
                Ok(None) => break failure,
                // What refused the write may have been an earlier try of `object_store`'s own.
                Err(unreadable) => return Ok(Creation::Unknown(unreadable)),
            }
        };
        if may_land { Ok(Creation::Unknown(failure)) } else { Err(failure) }
    }

    /// Fails if the store would let [`Self::create`] overwrite a file. It leaves a small file in `folder`.
    pub async fn check_exclusive(&self, folder: &Location) -> Result<()> {
        let probe = folder.join(PROBE)?;
        let write = async || self.create(&probe, format!("{:032x}", fastrand::u128(..)).into()).await;
        let check = async || {
            if self.on_disk(folder).is_none() && write().await? && write().await? {
                let message = format!(
                    "The store of {folder} ignores conditional writes, so writers could lose each other's commits."
                );
                return Err(Error::new(Kind::Environment, "CONDITIONAL_WRITES_IGNORED", message));
            }
            Ok(())
        };
        self.is_exclusive.get_or_try_init(check).await.copied()
    }
}
