//! A shallow clone: a table whose log names the files of another.

use delta_kernel::scan::StatsOptions;
use inlet_error::{Condition, Error, Result};
use inlet_table::Table;
use serde_json::{Value, json};

use crate::FORMAT;
use crate::state::{MAX_COLUMN_ID, State};
use crate::table::DeltaTable;
use crate::transaction::DeltaTransaction;

impl DeltaTransaction {
    pub async fn take_files_of(&mut self, source: &dyn Table) -> Result<()> {
        if source.format() != FORMAT {
            return Err(Error::request(
                "UNSUPPORTED_FEATURE",
                "Only a Delta table's files can be shared. Use DEEP CLONE.",
            ));
        }
        if self.table_location.committer.is_some() || source.table_location().committer.is_some() {
            let message = "Unity Catalog lets no outside client make a shallow clone of a managed table, or as one. Use DEEP CLONE.";
            return Err(Error::request(Condition::ManagedTable, message));
        }
        let source = DeltaTable::open(source.table_location(), Some(source.version()))
            .await?
            .filter(|found| found.id() == source.id())
            .ok_or_else(|| inlet_table::dropped(source.folder()))?;
        self.state = self.state.reading_files_of(&source.state)?;
        self.state.protocol.check_writable(&source.folder(), false)?;
        self.state.check_rules(None)?;
        self.clustering = Some(source.clustering().await?);
        let entries = source.live_entries_with(StatsOptions::all()).await?;
        self.wanted_entries = Some(entries.into_iter().map(|entry| source.for_sharing(entry)).collect::<Result<_>>()?);
        Ok(())
    }
}

impl State {
    /// With all that the files of another table need in order to be read.
    fn reading_files_of(&self, source: &Self) -> Result<Self> {
        if self.is_iceberg_compatible() && !source.is_iceberg_compatible() {
            let message = "The files of a table that is not UniForm cannot be those of one that is. Use DEEP CLONE.";
            return Err(Error::request("DELTA_ICEBERG_COMPAT_VIOLATION", message));
        }
        if self.names() != source.names() {
            let message = "A shallow clone has the column mapping of its source, and this table has or asks for another. Use DEEP CLONE.";
            return Err(Error::request("DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE", message));
        }
        let mut state = Self { fields: source.fields.clone(), ..self.clone() };
        let last_id = |state: &Self| state.configuration.get(MAX_COLUMN_ID)?.parse::<i64>().ok();
        state
            .configuration
            .extend(last_id(self).max(last_id(source)).map(|id| (MAX_COLUMN_ID.to_owned(), id.to_string())));
        state.protocol = state.protocol.with(&source.protocol.features());
        Ok(state)
    }
}

impl DeltaTable {
    /// With absolute paths, and without the row ids, which each table counts for itself.
    fn for_sharing(&self, mut entry: Value) -> Result<Value> {
        let url =
            self.snapshot.table_root().join(entry["path"].as_str().unwrap_or_default()).map_err(Error::internal)?;
        entry["path"] = json!(url.as_str());
        if let Some(url) = self.vector_url(&entry)? {
            entry["deletionVector"]["storageType"] = json!("p");
            entry["deletionVector"]["pathOrInlineDv"] = json!(url.as_str());
        }
        if let Some(constants) = entry["fileConstantValues"].as_object_mut() {
            constants.retain(|key, _| !["baseRowId", "defaultRowCommitVersion"].contains(&key.as_str()));
        }
        Ok(entry)
    }
}
