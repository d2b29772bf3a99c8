//! Skips row groups and pages by their statistics.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt32Array, UInt64Array};
use arrow::compute::take;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, ScalarValue};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use inlet_values::find_field;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};

use crate::FileFilters;
use crate::format::columnar::Adapter;
use crate::format::decoding::Decoding;
use crate::plan::ReadPlan;

/// Less than this is read in about the time that it takes to ask for the page index.
const LEAST_INDEXED_BYTES: i64 = 2 << 20;

pub(super) struct Pruning<'a> {
    pub plan: &'a ReadPlan,
    pub adapter: &'a Adapter,
    pub filters: &'a FileFilters,
}

impl Pruning<'_> {
    /// Where the file has one of the scan's columns, if its values there are the scan's as they stand.
    pub fn position(&self, file: &ArrowReaderMetadata, name: &str) -> Option<usize> {
        let source = &self.plan.columns.iter().find(|read| read.source.name() == name)?.source;
        let fields = file.schema().fields();
        let is_as_stored = |at: &usize| matches!(self.adapter.decodings.0[*at], Decoding::AsItIs);
        find_field(fields, source).filter(|at| is_as_stored(at) && fields[*at].data_type() == source.data_type())
    }

    fn predicates(&self) -> Vec<Arc<PruningPredicate>> {
        let dynamic = self.filters.on_rows.iter().filter_map(|condition| condition.on_statistics());
        self.filters.on_row_groups.iter().cloned().chain(dynamic).collect()
    }

    fn may_match(&self, containers: &impl PruningStatistics) -> Vec<bool> {
        let verdicts = self.predicates().into_iter().filter_map(|predicate| predicate.prune(containers).ok());
        let both = |all: Vec<bool>, more: Vec<bool>| all.into_iter().zip(more).map(|(a, b)| a && b).collect();
        verdicts.fold(vec![true; containers.num_containers()], both)
    }

    /// For each row group, whether it may hold a row that is wanted.
    pub fn row_groups(&self, file: &ArrowReaderMetadata) -> Vec<bool> {
        self.may_match(&Groups { pruning: self, file, groups: file.metadata().row_groups() })
    }

    /// Whether some row group that may match is large enough for its pages to be worth choosing among.
    pub fn could_use_page_index(&self, file: &ArrowReaderMetadata) -> bool {
        let is_needed = |leaf: usize| self.adapter.needed.contains(&file.parquet_schema().get_column_root_idx(leaf));
        let indexed_bytes = |(leaf, chunk): (usize, &ColumnChunkMetaData)| {
            let is_indexed = chunk.column_index_offset().is_some() && chunk.offset_index_offset().is_some();
            if is_indexed && is_needed(leaf) { chunk.compressed_size() } else { 0 }
        };
        let is_large = |group: &RowGroupMetaData| {
            group.columns().iter().enumerate().map(indexed_bytes).fold(0, i64::saturating_add) >= LEAST_INDEXED_BYTES
        };
        let mut groups = file.metadata().row_groups().iter().zip(self.row_groups(file));
        !self.plan.is_load
            && !self.predicates().is_empty()
            && groups.any(|(group, may_match)| may_match && is_large(group))
    }

    /// From the first to the last of a group's rows that may be wanted.
    pub fn rows(&self, file: &ArrowReaderMetadata, group: usize) -> Option<Range<usize>> {
        let about = file.metadata().row_group(group);
        let all = 0..about.num_rows() as usize;
        let groups = Groups { pruning: self, file, groups: std::slice::from_ref(about) };
        let Some(chunks) = file.metadata().offset_index().and_then(|index| index.get(group)) else { return Some(all) };
        let firsts = chunks.iter().flat_map(|chunk| chunk.page_locations()).map(|page| page.first_row_index as usize);
        let starts: BTreeSet<_> = firsts.filter(|start| all.contains(start)).chain([0]).collect();
        let spans = Spans { groups, group, starts: starts.into_iter().collect() };
        let wanted = self.may_match(&spans);
        let first = wanted.iter().position(|is_wanted| *is_wanted)?;
        let last = wanted.iter().rposition(|is_wanted| *is_wanted)?;
        Some(spans.starts[first]..spans.starts.get(last + 1).copied().unwrap_or(all.end))
    }
}

struct Groups<'a> {
    pruning: &'a Pruning<'a>,
    file: &'a ArrowReaderMetadata,
    groups: &'a [RowGroupMetaData],
}

impl Groups<'_> {
    /// The bounds of floats leave out NaN, and old writers' bounds of anything but integers are in the wrong order.
    fn converter(&self, column: &Column) -> Option<StatisticsConverter<'_>> {
        let schema = self.file.schema();
        let field = schema.field(self.pruning.position(self.file, &column.name)?);
        let converter = StatisticsConverter::try_new(field.name(), schema, self.file.parquet_schema()).ok()?;
        let leaf = converter.parquet_column_index()?;
        let has_old_order = self
            .groups
            .iter()
            .any(|group| group.column(leaf).statistics().is_some_and(|stats| stats.is_min_max_deprecated()));
        let is_usable = !field.data_type().is_floating() && (field.data_type().is_integer() || !has_old_order);
        is_usable.then(|| converter.with_missing_null_counts_as_zero(false))
    }
}

impl PruningStatistics for Groups<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.converter(column)?.row_group_mins(self.groups).ok()
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.converter(column)?.row_group_maxes(self.groups).ok()
    }

    fn num_containers(&self) -> usize {
        self.groups.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(self.converter(column)?.row_group_null_counts(self.groups).ok()?))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(self.groups.iter().map(|group| group.num_rows() as u64))))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

/// The stretches of a row group in which no column starts a new page.
struct Spans<'a> {
    groups: Groups<'a>,
    group: usize,
    starts: Vec<usize>,
}

impl Spans<'_> {
    /// For each span, the bound of the column's page that it lies in.
    fn bounds(&self, column: &Column, is_upper: bool) -> Option<ArrayRef> {
        let converter = self.groups.converter(column)?;
        let metadata = self.groups.file.metadata();
        let (bounds, places) = metadata.column_index().zip(metadata.offset_index())?;
        let of_pages = match is_upper {
            true => converter.data_page_maxes(bounds, places, [&self.group]),
            false => converter.data_page_mins(bounds, places, [&self.group]),
        };
        let pages = places.get(self.group)?.get(converter.parquet_column_index()?)?.page_locations();
        let page_of =
            |start: &usize| pages.partition_point(|page| page.first_row_index <= *start as i64).checked_sub(1);
        let chosen: UInt32Array = self.starts.iter().map(|start| page_of(start).map(|page| page as u32)).collect();
        take(&of_pages.ok().filter(|bounds| bounds.len() == pages.len())?, &chosen, None).ok()
    }
}

impl PruningStatistics for Spans<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, false)
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.bounds(column, true)
    }

    fn num_containers(&self) -> usize {
        self.starts.len()
    }

    fn null_counts(&self, _: &Column) -> Option<ArrayRef> {
        None
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        None
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
