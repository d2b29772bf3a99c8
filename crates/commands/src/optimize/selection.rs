//! Which files are worth writing anew.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use inlet_error::{Error, Result};
use inlet_files::SourceFile;
use inlet_storage::Location;
use inlet_table::{ClusteredBy, Footer, Layout, Table};

/// Each `OPTIMIZE` may leave one small clustered file. Once there are so many, they are merged.
const MOST_SMALL_CLUSTERED: usize = 16;
const AT_ONCE: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Selection {
    /// Those under half the target size, and any with deleted rows.
    Small,
    /// Those that are yet to be clustered, and any with deleted rows.
    Unclustered,
    All,
    /// Those with deleted rows or dropped columns, whoever has clustered them.
    WithDeletedValues,
}

impl Selection {
    /// The files, by partition.
    pub async fn groups(
        self,
        table: &dyn Table,
        layout: &Layout,
        mut files: Vec<SourceFile>,
    ) -> Result<Vec<Vec<SourceFile>>> {
        let mut clustered = HashMap::new();
        let mut with_dropped_fields = HashSet::new();
        if self == Self::WithDeletedValues {
            with_dropped_fields = files_with_dropped_fields(layout, &files).await?;
        } else {
            clustered = table.clustered_files().await?;
            files.retain(|file| clustered.get(&file.object.location) != Some(&ClusteredBy::Another));
        }
        let is_small = |file: &SourceFile| file.object.size < layout.target_file_size as u64 / 2;
        let is_clustered = |file: &SourceFile| clustered.contains_key(&file.object.location);
        let merges_clustered =
            files.iter().filter(|file| is_small(file) && is_clustered(file)).count() >= MOST_SMALL_CLUSTERED;
        files.retain(|file| match self {
            _ if file.deleted_rows.is_some() => true,
            Self::Small => is_small(file),
            Self::Unclustered => !is_clustered(file) || merges_clustered && is_small(file),
            Self::All => true,
            Self::WithDeletedValues => with_dropped_fields.contains(&file.object.location),
        });
        let mut groups = by_partition(table, files);
        groups.retain(|files| self != Self::Small || files.len() > 1 || files[0].deleted_rows.is_some());
        Ok(groups)
    }
}

fn by_partition(table: &dyn Table, files: Vec<SourceFile>) -> Vec<Vec<SourceFile>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        // Where files hold their own partition values, their folder tells their partition.
        let is_by_folder = file.partition_values.is_empty() && !table.definition().partitioned_by.is_empty();
        let folder = file.object.location.key().parent().filter(|_| is_by_folder);
        groups.entry((file.partition_values.clone(), folder)).or_default().push(file);
    }
    groups.into_values().collect()
}

async fn files_with_dropped_fields(layout: &Layout, files: &[SourceFile]) -> Result<HashSet<Location>> {
    let check = async |file: &SourceFile| {
        let has_some = Footer::read(&layout.store, &file.object).await?.has_dropped_fields(layout);
        Ok::<_, Error>(Vec::from_iter(has_some.then(|| file.object.location.clone())))
    };
    let checks: Vec<_> = files.iter().map(check).collect();
    Ok(stream::iter(checks).buffer_unordered(AT_ONCE).try_concat().await?.into_iter().collect())
}
