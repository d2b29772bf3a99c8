//! The record of the files that COPY INTO, or one stream, has loaded into a table.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use inlet_error::{Error, Notice, Result};
use inlet_storage::{Location, Store};
use inlet_table::{HistoryEntry, NextVersion, Table, conflict};
use serde_json::Value;

use crate::Chain;
use crate::index::Index;
use crate::segment::{Block, Entry, Header, Segment, Source, Unreadable};

/// A segment that has been read.
pub(crate) struct Link {
    pub id: i64,
    pub segment: Segment,
    index: OnceLock<Index>,
}

impl Link {
    fn index(&self) -> &Index {
        self.index.get_or_init(|| Index::new(self.segment.blocks.clone()))
    }
}

/// A ledger as of one table version. Its copies share what was read.
#[derive(Clone)]
pub struct Ledger {
    chain: Chain,
    store: Store,
    folder: Location,
    table_id: String,
    next_version: u64,
    /// Newest first.
    links: Vec<Arc<Link>>,
    /// Why loaded files may be missing from it.
    gap: Option<String>,
    lacks_marker: bool,
}

impl Ledger {
    /// One that starts over.
    pub fn empty(table: &dyn Table, chain: Chain) -> Result<Self> {
        let next = NextVersion {
            table_id: table.id().to_owned(),
            version: table.next_version(),
            ledger_folder: table.ledger_folder()?,
        };
        Ok(Self::starting_at(next, &table.table_location().store, chain))
    }

    /// Likewise, in a table that may be yet to be created or replaced.
    pub fn starting_at(next: NextVersion, store: &Store, chain: Chain) -> Self {
        Self {
            chain,
            store: store.clone(),
            folder: next.ledger_folder,
            table_id: next.table_id,
            next_version: next.version,
            links: Vec::new(),
            gap: None,
            lacks_marker: true,
        }
    }

    /// Reads it. One that cannot be trusted opens empty, and [says why](Self::gap).
    pub async fn open(table: &dyn Table, chain: Chain) -> Result<Self> {
        Self::open_after(table, chain, None).await
    }

    /// Likewise, without reading again what an `earlier` version of it has.
    pub async fn open_after(table: &dyn Table, chain: Chain, earlier: Option<&Self>) -> Result<Self> {
        let known = earlier.map_or(&[][..], |earlier| &earlier.links);
        let name = chain.pointer_name();
        let marker = chain.marker(table)?;
        let empty = Self::empty(table, chain)?;
        let (pointer, marker) = futures::try_join!(table.pointer(&name), empty.store.head(&marker))?;
        let links = match pointer {
            Some(newest) => read_chain(&empty.store, &empty.folder, newest, known).await?,
            None if marker.is_none() => Ok(Vec::new()),
            None if table.at(None).await?.pointer(&name).await?.is_some() => {
                return Err(conflict(table.folder(), "loaded files into"));
            }
            None => {
                Err("the table's pointer to it is gone, as happens when delta.setTransactionRetentionDuration passes"
                    .to_owned())
            }
        };
        let (links, gap) = match links {
            Ok(links) => {
                let newest = links.first().map(|newest| &newest.segment.header);
                let gap = newest.and_then(|newest| newest.gap.clone());
                match interference(table, &empty.chain, newest).await? {
                    Some(cause) => (Vec::new(), Some(cause)),
                    None => (links, gap),
                }
            }
            Err(cause) => (Vec::new(), Some(cause)),
        };
        Ok(Self { links, gap, lacks_marker: marker.is_none(), ..empty })
    }

    /// Writes the segment by which a clone knows the files that COPY INTO had loaded into its `source`. Nothing, if
    /// there were none.
    pub async fn copy_for_clone(
        source: &dyn Table,
        store: &Store,
        clone: NextVersion,
    ) -> Result<Option<PendingSegment>> {
        let chain = Chain::copy();
        let is_before_loads = chain.pointer_at(source).await? == 0
            && source.at(None).await?.pointer(&chain.pointer_name()).await?.is_some();
        if is_before_loads {
            return Ok(None);
        }
        let original = Self::open(source, chain).await?;
        if original.links.is_empty() && original.gap.is_none() {
            return Ok(None);
        }
        // In the clone, all the loads of a file are of one version.
        let merged = |loads: &[Entry]| {
            let rows = loads.iter().map(|load| load.rows).sum();
            loads.last().map(|last| Entry { rows, version: clone.version, ..last.clone() })
        };
        let entries = original.standing_loads().chunk_by(|a, b| a.uri == b.uri).filter_map(merged).collect();
        let sources = original.sources().cloned().collect();
        let copy = Self { gap: original.gap, ..Self::starting_at(clone, store, original.chain) };
        copy.extend(sources, entries, false, None).await.map(Some)
    }

    /// Why loaded files may be missing from it, if they may.
    pub fn gap(&self) -> Option<&str> {
        self.gap.as_deref()
    }

    /// What a stream last noted besides its files.
    pub fn state(&self) -> Option<&Value> {
        self.links.first()?.segment.header.state.as_ref()
    }

    /// Each load of each file, in order of their URIs and versions.
    pub fn loads(&self) -> Vec<Entry> {
        let mut loads: Vec<_> = self.links.iter().flat_map(|link| link.index().entries().rev()).collect();
        loads.sort_by(|a, b| (&a.uri, a.version).cmp(&(&b.uri, b.version)));
        loads.dedup_by(|a, b| a.uri == b.uri && a.version == b.version);
        loads
    }

    /// Those of the [`Self::loads`] whose rows no later one has replaced.
    pub fn standing_loads(&self) -> Vec<Entry> {
        let replaces = |load: &Entry| self.segments().any(|segment| segment.header.replacing.contains(&load.version));
        let loads = self.loads();
        let of_files = loads.chunk_by(|a, b| a.uri == b.uri);
        of_files.flat_map(|loads| &loads[loads.iter().rposition(replaces).unwrap_or(0)..]).cloned().collect()
    }

    /// The latest load of a file.
    pub fn entry(&self, uri: &str) -> Option<Entry> {
        self.links.iter().find_map(|link| link.index().latest(uri))
    }

    /// Its name.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// The version that the next commit makes.
    pub fn next_version(&self) -> u64 {
        self.next_version
    }

    fn segments(&self) -> impl Iterator<Item = &Segment> {
        self.links.iter().map(|link| &link.segment)
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.segments().flat_map(|segment| &segment.header.sources)
    }

    /// Whether anything was loaded from this very folder, or from within it.
    pub(crate) fn has_loaded_from(&self, uri: &str) -> bool {
        let files = self.links.iter().flat_map(|link| link.index().uris());
        self.sources().map(|source| source.uri.as_str()).chain(files).any(|known| is_within(known, uri))
    }

    /// Why the ledger cannot say which of a source's files are loaded, if it cannot.
    pub(crate) fn doubt_about(&self, source: &Source) -> Option<&str> {
        let is_settled =
            |known: &Source| known == source || (known.only.is_none() && is_within(&source.uri, &known.uri));
        self.gap.as_deref().filter(|_| !self.sources().any(is_settled))
    }

    /// Writes the segment that adds these entries. Ancestors that are not much larger are
    /// merged into it, so a chain's length grows with the logarithm of its files.
    pub(crate) async fn extend(
        &self,
        sources: Vec<Source>,
        entries: Vec<Entry>,
        replaces: bool,
        state: Option<Value>,
    ) -> Result<PendingSegment> {
        let mut replacing = BTreeSet::from_iter(replaces.then_some(self.next_version));
        let mut sources = BTreeSet::from_iter(sources);
        let mut ancestors = self.links.iter().peekable();
        let mut blocks = Vec::from_iter(Block::all_of(&entries));
        let mut count = entries.len();
        while let Some(link) = ancestors.next_if(|older| older.segment.len() <= 2 * count.max(1)) {
            let older = &link.segment;
            blocks.splice(..0, older.blocks.iter().cloned());
            count += older.len();
            replacing.extend(&older.header.replacing);
            sources.extend(older.header.sources.iter().cloned());
        }
        let parent = ancestors.next().map_or(0, |parent| parent.id);
        let header = Header {
            parent,
            table_id: self.table_id.clone(),
            version: self.next_version(),
            sources: Vec::from_iter(sources),
            replacing,
            gap: self.gap.clone(),
            state,
        };
        let bytes = Segment { header, blocks }.encode()?;
        loop {
            let id = rand::random_range(1..=i64::MAX);
            let file = segment_file(&self.folder, id)?;
            if self.store.create(&file, bytes.clone()).await? {
                let pointer = (self.chain.pointer_name(), id);
                return Ok(PendingSegment {
                    pointer,
                    store: self.store.clone(),
                    file,
                    missing_marker: self.missing_marker(),
                });
            }
        }
    }

    /// Writes a segment that only changes a stream's [state](Self::state).
    pub async fn note(&self, state: Value) -> Result<PendingSegment> {
        self.extend(Vec::new(), Vec::new(), false, Some(state)).await
    }

    /// Leaves the marker if it is missing although the table has a pointer.
    pub async fn restore_marker(&self) -> Option<Notice> {
        let marker = self.missing_marker().filter(|_| !self.links.is_empty())?;
        write_marker(&self.store, &marker).await
    }

    fn missing_marker(&self) -> Option<Location> {
        self.chain.marker_in(&self.folder).ok().filter(|_| self.lacks_marker)
    }
}

/// A segment that has been written, and that counts once a commit points to it.
#[must_use]
pub struct PendingSegment {
    /// The pointer's name and value.
    pub pointer: (String, i64),
    store: Store,
    file: Location,
    missing_marker: Option<Location>,
}

impl PendingSegment {
    /// Leaves the ledger's marker if it is missing, now that the commit has landed.
    pub async fn confirm(self) -> Option<Notice> {
        write_marker(&self.store, &self.missing_marker?).await
    }

    /// Deletes it, now that no commit will point to it. One that stays is only garbage.
    pub async fn abandon(self) {
        let _ = self.store.delete(&self.file).await;
    }
}

async fn write_marker(store: &Store, marker: &Location) -> Option<Notice> {
    let error = async { store.create(marker, Segment::default().encode()?).await }.await.err()?;
    Some(Notice::new(
        "MARKER_NOT_WRITTEN",
        format!("The load stands, and the next will try again. {}", error.message()),
    ))
}

pub(crate) fn segment_file(folder: &Location, id: i64) -> Result<Location> {
    folder.join(&format!("segment-{id:016x}.parquet"))
}

fn is_within(uri: &str, folder: &str) -> bool {
    uri.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The outer error is the store's, and the inner one says what is wrong with the chain.
pub(crate) async fn read_chain(
    store: &Store,
    folder: &Location,
    mut id: i64,
    known: &[Arc<Link>],
) -> Result<Result<Vec<Arc<Link>>, String>> {
    let mut links: Vec<Arc<Link>> = Vec::new();
    while id != 0 {
        if let Some(position) = known.iter().position(|link| link.id == id) {
            links.extend_from_slice(&known[position..]);
            break;
        }
        let file = segment_file(folder, id)?;
        let Some(bytes) = store.read(&file).await? else { return Ok(Err(format!("{file} is missing"))) };
        match tokio::task::spawn_blocking(|| Segment::decode(bytes)).await {
            Ok(Ok(segment)) if links.iter().all(|link| link.id != id) => {
                let id = std::mem::replace(&mut id, segment.header.parent);
                links.push(Arc::new(Link { id, segment, index: OnceLock::new() }));
            }
            Ok(Err(Unreadable::TooNew(version))) => {
                let message =
                    format!("{file} is in version {version} of the ledger format, which needs a newer inlet.");
                return Err(Error::request("UNSUPPORTED_FORMAT_VERSION", message).with_file(file.to_string()));
            }
            _ => return Ok(Err(format!("{file} is damaged"))),
        }
    }
    Ok(Ok(links))
}

/// What another engine has done that the ledger does not reflect.
async fn interference(table: &dyn Table, chain: &Chain, newest: Option<&Header>) -> Result<Option<String>> {
    if newest.is_some_and(|newest| newest.table_id != table.id() || !table.descends_from(newest.version)) {
        return Ok(Some("another engine replaced the table, or rolled it back".to_owned()));
    } else if newest.is_none() && chain.is_stream() {
        return Ok(None);
    }
    let is = |entry: &HistoryEntry, words: &[&str]| {
        words.iter().any(|word| entry.operation.as_deref().unwrap_or_default().contains(word))
    };
    // A replacement of ours sets no pointer if its rows come from the table itself.
    let keeps_loads =
        |entry: &HistoryEntry| entry.is_ours() && entry.read_version.is_some() && entry.pointers.is_empty();
    let history = commits_since(table, newest.map_or(0, |newest| newest.version + 1)).await?;
    let suspect = match newest {
        Some(_) => history.iter().find(|entry| !entry.is_ours() && is(entry, &["RESTORE", "REPLACE TABLE", "CLONE"])),
        None => history
            .iter()
            .take_while(|entry| !is(entry, &["REPLACE TABLE"]) || keeps_loads(entry))
            .find(|entry| !entry.is_ours() && is(entry, &["COPY INTO", "STREAMING UPDATE", "CLONE"])),
    };
    Ok(suspect.map(|entry| {
        format!("another engine ran {} in version {}", entry.operation.as_deref().unwrap_or_default(), entry.version)
    }))
}

/// Newest first. Where the log has been cleaned, the last commit of each kind stands for the rest.
async fn commits_since(table: &dyn Table, first: u64) -> Result<Vec<HistoryEntry>> {
    let mut history = table.history(first).await?;
    if history.last().map_or(table.next_version(), |oldest| oldest.version) > first {
        history.extend(table.cleaned_history().await?.into_iter().filter(|entry| entry.version >= first));
    }
    Ok(history)
}
