//! `OPTIMIZE`.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field};
use datafusion::functions::math::random;
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, Volatility, create_udf};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use futures::stream::{self, StreamExt};
use inlet_error::{Error, Result};
use inlet_files::SourceFile;
use inlet_table::{Change, Layout, Removal, Table, Written, ZOrder};
use serde_json::json;

use super::data_files;
use crate::effect::Effect;
use crate::open::NamedTable;
use crate::rows;
use crate::session::Session;
use crate::statements::assign::listed;
use crate::statements::rewrite::store_copies;
use crate::statements::write;

const METRICS: [&str; 5] =
    ["numFilesAdded", "numFilesRemoved", "partitionsOptimized", "totalConsideredFiles", "totalFilesSkipped"];

pub(super) async fn plan(
    session: &Session,
    target: NamedTable,
    is_full: bool,
    condition: Option<&sqlparser::ast::Expr>,
    z_order: &[String],
) -> Result<LogicalPlan> {
    let table = Arc::clone(&target.table);
    let transaction = table.begin(&Change::Rearrange).await?;
    let definition = table.definition();
    let clustering = if z_order.is_empty() { table.detail().await?.clustering_columns } else { z_order.to_vec() };
    let order = if z_order.is_empty() {
        clustering.iter().filter_map(|name| definition.position(name)).collect()
    } else {
        listed(z_order, definition)?
    };
    if let Some(column) = order.iter().map(|at| &definition.columns[*at]).find(|column| column.data_type.is_nested()) {
        return Err(Error::unsupported(format!("Ordering by the nested column `{}`", column.name)));
    }
    let wanted = match condition {
        Some(condition) => Some(session.bind(|binder| wanted_files(binder, session, table.as_ref(), condition)).await?),
        None => None,
    };
    let mut commit = session.commit(table.as_ref(), "OPTIMIZE");
    commit.parameters.extend([
        ("zOrderBy", json!(z_order).to_string()),
        ("predicate", json!(Vec::from_iter(condition.map(ToString::to_string))).to_string()),
    ]);
    let metrics = DataType::Struct(METRICS.iter().map(|name| Field::new(*name, DataType::Int64, true)).collect());
    let session = session.clone();
    let schema = rows::schema([("path", DataType::Utf8), ("metrics", metrics)]);
    let takes_all = is_full || !z_order.is_empty();
    Effect::plan(format!("OPTIMIZE {target}"), Arc::clone(&schema), wanted, async move |wanted| {
        let mut files = data_files(&session, table.as_ref()).await?;
        if let Some(wanted) = wanted {
            let batches = datafusion::physical_plan::collect(wanted.plan, wanted.context).await?;
            let uris: HashSet<_> =
                batches.iter().flat_map(|batch| batch.column(0).as_string::<i32>()).flatten().collect();
            files.retain(|file| uris.contains(file.object.location.uri().as_str()));
        }
        let considered = files.len();
        let others = table.clustered_by_others().await?;
        files.retain(|file| !others.contains(&file.object.location));
        let groups =
            groups(table.as_ref(), files, (!takes_all).then_some(transaction.layout().target_file_size as u64 / 2));
        let removed: HashSet<_> = groups.iter().flatten().map(|file| file.object.location.uri()).collect();
        commit.metrics.insert("numRemovedBytes", groups.iter().flatten().map(|file| file.object.size).sum());
        let partitions = groups.len();
        let skipped = considered - removed.len();
        let removed_files = removed.len();
        let written = rearrange_all(&session, table.as_ref(), transaction.layout(), groups, &order).await?;
        if !removed.is_empty() {
            commit.removal = Removal::Files(removed);
            commit.metrics.extend([
                ("numAddedFiles", written.files.len() as u64),
                ("numAddedBytes", written.files.iter().map(|file| file.size).sum()),
            ]);
            write::commit_past_appends(&session, table.as_ref(), None, transaction, &written, &commit).await?;
        }
        let metrics: serde_json::Value =
            METRICS.into_iter().zip([written.files.len(), removed_files, partitions, considered, skipped]).collect();
        rows::batch(&schema, vec![json!([table.folder().uri(), metrics])]).map(Some)
    })
}

fn wanted_files(
    binder: &mut crate::bind::Binder<'_>,
    session: &Session,
    table: &dyn Table,
    condition: &sqlparser::ast::Expr,
) -> Result<LogicalPlan> {
    let mut located = binder.located(table.provider(session.environment())?, Vec::new())?;
    let is_partitioning =
        |name: &str| table.definition().partitioned_by.iter().any(|partitioning| partitioning.column == name);
    binder.filter(located.rows.clone(), condition)?;
    located.rows.attributes.retain(|column| is_partitioning(&column.name));
    let refused = |_| {
        Error::request(
            "DELTA_NON_PARTITION_COLUMN_REFERENCE",
            "The WHERE of OPTIMIZE may name only the columns that the table is partitioned by.",
        )
    };
    let rows = binder.filter(located.rows, condition).map_err(refused)?;
    Ok(datafusion::logical_expr::LogicalPlanBuilder::new(rows.plan)
        .project([located.file.expr])?
        .distinct()?
        .build()?)
}

/// The files that are worth writing anew, by partition. Given a size, those are the smaller ones and any with deleted
/// rows.
fn groups(table: &dyn Table, files: Vec<SourceFile>, small: Option<u64>) -> Vec<Vec<SourceFile>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for file in files
        .into_iter()
        .filter(|file| file.deleted_rows.is_some() || small.is_none_or(|small| file.object.size < small))
    {
        // Where files hold their own partition values, their folder tells their partition.
        let is_by_folder = file.partition_values.is_empty() && !table.definition().partitioned_by.is_empty();
        let folder = file.object.location.key().parent().filter(|_| is_by_folder);
        groups.entry((file.partition_values.clone(), folder)).or_default().push(file);
    }
    groups.into_values().filter(|files| small.is_none() || files.len() > 1 || files[0].deleted_rows.is_some()).collect()
}

async fn rearrange_all(
    session: &Session,
    table: &dyn Table,
    layout: &Layout,
    groups: Vec<Vec<SourceFile>>,
    order: &[usize],
) -> Result<Written> {
    let runs = stream::iter(groups).map(|files| rearrange(session, table, layout, files, order));
    let mut runs = runs.buffer_unordered(session.state.config().target_partitions()).boxed();
    let mut written = Written::default();
    while let Some(more) = runs.next().await {
        let more = written.discard_unless(more, layout).await?;
        written.extend(more);
    }
    Ok(written)
}

async fn rearrange(
    session: &Session,
    table: &dyn Table,
    layout: &Layout,
    files: Vec<SourceFile>,
    order: &[usize],
) -> Result<Written> {
    let columns = &table.definition().columns;
    let mut rows =
        session.frame(session.binder().copies(table.provider(session.environment())?.with_files(files), columns)?)?;
    let mut keys: Vec<_> = order.iter().map(|at| Expr::from(rows.schema().qualified_field(*at))).collect();
    if keys.len() > 1 {
        let sample = rows
            .clone()
            .select(keys.clone())?
            .sort_by(vec![random().call(Vec::new())])?
            .limit(0, Some(ZOrder::SAMPLE_ROWS))?;
        let schema = Arc::clone(sample.schema().inner());
        let z_order = ZOrder::new(&concat_batches(&schema, &sample.collect().await?)?)?;
        let key = move |values: &[ColumnarValue]| {
            Ok(ColumnarValue::Array(Arc::new(z_order.keys(&ColumnarValue::values_to_arrays(values)?)?)))
        };
        let types = schema.fields().iter().map(|field| field.data_type().clone()).collect();
        keys = vec![create_udf("z_order", types, DataType::UInt64, Volatility::Immutable, Arc::new(key)).call(keys)];
    }
    if !keys.is_empty() {
        rows = rows.sort_by(keys)?;
    }
    // Each partition of the plan would write files of its own.
    store_copies(session, layout, columns, Arc::new(CoalescePartitionsExec::new(rows.create_physical_plan().await?)))
        .await
}
