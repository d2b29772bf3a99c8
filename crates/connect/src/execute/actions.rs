//! `collect`, `show` and `tail`.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use bytes::Bytes;
use datafusion::dataframe::DataFrame;
use futures::TryStreamExt;
use inlet::FrontEnd;
use inlet_error::Result;
use inlet_plan::{Expr, Limit, Relation, Statement};

use super::{calls, catalog, delta};
use crate::operation::Operation;
use crate::proto::relation::RelType;
use crate::proto::{self, decode, extension, required};
use crate::results::{Shown, batches, joined, send, send_batch};
use crate::session::Context;
use crate::translate::{self, DELTA_RELATION};

/// Sends the rows of a DataFrame, or of what a client dresses up as one.
pub(super) async fn rows(context: &Context, operation: &Operation, root: &Bytes) -> Result<()> {
    let rows = match required(decode::<proto::Relation>(root)?.rel_type, "a relation")? {
        RelType::ShowString(show) => {
            let shown = first_rows(context, &show.input, show.num_rows, show.truncate).await?;
            text("show_string", if show.vertical { shown.records() } else { shown.table() })?
        }
        RelType::HtmlString(show) => {
            text("html_string", first_rows(context, &show.input, show.num_rows, show.truncate).await?.html())?
        }
        RelType::Tail(tail) => last_rows(planned(context, &tail.input).await?, count(tail.limit)).await?,
        RelType::Catalog(call) => catalog::answer(context, required(call.cat_type, "a call of the catalog")?).await?,
        RelType::Extension(any) if any.type_url == calls::TYPE => {
            text("answer", calls::answer(context, &any.value).await?.to_string())?
        }
        RelType::Extension(any) if let Some(relation) = extension(&any, DELTA_RELATION)? => {
            match delta::answer(context, relation).await? {
                Some(result) => result,
                None => return send(operation, planned(context, root).await?).await,
            }
        }
        _ => return send(operation, planned(context, root).await?).await,
    };
    send_batch(operation, rows).await
}

async fn planned(context: &Context, relation: &Bytes) -> Result<DataFrame> {
    context.engine.run(Statement::Query(translate::relation(context, relation).await?)).await
}

fn count(given: i32) -> usize {
    usize::try_from(given).unwrap_or_default()
}

fn text(column: &str, text: String) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter([(column, Arc::new(StringArray::from(vec![text])) as _)])?)
}

async fn first_rows(context: &Context, relation: &Bytes, wanted: i32, most_characters: i32) -> Result<Shown> {
    shown(context, translate::relation(context, relation).await?, count(wanted), count(most_characters)).await
}

pub(super) async fn shown(
    context: &Context,
    relation: Relation,
    wanted: usize,
    most_characters: usize,
) -> Result<Shown> {
    let mut rows = context.engine.run(Statement::Query(relation.clone())).await?;
    // A limit spares the reading of files. Over rows in memory, it would only let the sides of a union race.
    if !FrontEnd::sources(&rows)?.is_empty() {
        let limit = Limit { input: Arc::new(relation), limit: Some(Expr::number(wanted + 1)), offset: None };
        rows = context.engine.run(Statement::Query(Relation::Limit(Box::new(limit)))).await?;
    }
    let schema = Arc::clone(rows.schema().inner());
    let mut batches = batches(rows).await?;
    let mut first = Vec::new();
    let mut found = 0;
    while found <= wanted
        && let Some(batch) = batches.try_next().await?
    {
        found += batch.num_rows();
        first.push(batch);
    }
    Shown::new(&joined(&schema, &first)?, wanted, most_characters, context.engine.session().printer())
}

async fn last_rows(rows: DataFrame, wanted: usize) -> Result<RecordBatch> {
    let schema = Arc::clone(rows.schema().inner());
    let mut batches = batches(rows).await?;
    let mut last = VecDeque::new();
    let mut kept = 0;
    while let Some(batch) = batches.try_next().await? {
        kept += batch.num_rows();
        last.push_back(batch);
        while let Some(passed) = last.pop_front_if(|oldest: &mut RecordBatch| kept - oldest.num_rows() >= wanted) {
            kept -= passed.num_rows();
        }
    }
    Ok(joined(&schema, last.make_contiguous())?.slice(kept.saturating_sub(wanted), kept.min(wanted)))
}
