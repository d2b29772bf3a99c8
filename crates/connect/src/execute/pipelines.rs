//! The commands of Spark's declarative pipelines.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use futures::StreamExt;
use futures::channel::mpsc;
use inlet::pipeline::{Control, Event, Refresh, State};
use inlet_error::{Error, Result, printable};
use inlet_plan::{CreateTable, Flow, IfExists, Statement};
use inlet_sql::{parse_columns, parse_name};
use uuid::Uuid;

use crate::operation::Operation;
use crate::proto::execute_plan_response::ResponseType;
use crate::proto::pipeline_command::define_output::table_details::Schema;
use crate::proto::pipeline_command::{CommandType, DefineFlow, DefineOutput, StartRun, define_flow, define_output};
use crate::proto::pipeline_command_result::{CreateDataflowGraphResult, ResultType};
use crate::proto::{self, OutputType, SourceCodeLocation, invalid_plan, required, unsupported};
use crate::session::{Context, Graph, NamedFlow, Output, locked};
use crate::translate::{self, columns_of_type};

pub(super) async fn run(
    context: &Context,
    operation: &Operation,
    command: proto::PipelineCommand,
) -> Result<Option<ResponseType>> {
    match required(command.command_type, "a pipeline's command")? {
        CommandType::CreateDataflowGraph(create) => {
            let id = Uuid::new_v4().to_string();
            let configuration = create.sql_conf.into_iter().collect();
            let graph = Graph {
                catalog: create.default_catalog,
                schema: create.default_database,
                configuration,
                ..Graph::default()
            };
            locked(&context.session.graphs).insert(id.clone(), graph);
            let created =
                ResultType::CreateDataflowGraphResult(CreateDataflowGraphResult { dataflow_graph_id: Some(id) });
            return Ok(Some(ResponseType::PipelineCommandResult(proto::PipelineCommandResult {
                result_type: Some(created),
            })));
        }
        CommandType::DropDataflowGraph(dropped) => {
            drop(locked(&context.session.graphs).remove(dropped.dataflow_graph_id()))
        }
        CommandType::DefineOutput(defined) => {
            let (file, line) = place(defined.source_code_location.as_ref());
            let output = output(&defined)?;
            with_graph(context, defined.dataflow_graph_id(), |graph| graph.outputs.push((output, file, line)))?;
        }
        CommandType::DefineFlow(defined) => {
            let (file, line) = place(defined.source_code_location.as_ref());
            let flow = flow(context, &defined).await?;
            with_graph(context, defined.dataflow_graph_id(), |graph| graph.flows.push((flow, file, line)))?;
        }
        CommandType::DefineSqlGraphElements(script) => {
            let text = (script.sql_file_path().to_owned(), script.sql_text().to_owned());
            with_graph(context, script.dataflow_graph_id(), |graph| graph.scripts.push(text))?;
        }
        CommandType::StartRun(start) => update(context, operation, start).await?,
        other => return Err(unsupported("pipeline command", &other)),
    }
    Ok(None)
}

fn with_graph<T>(context: &Context, id: &str, use_it: impl FnOnce(&mut Graph) -> T) -> Result<T> {
    let unknown = || Error::request("DATAFLOW_GRAPH_NOT_FOUND", "The session has no such pipeline.");
    locked(&context.session.graphs).get_mut(id).map(use_it).ok_or_else(unknown)
}

fn place(location: Option<&SourceCodeLocation>) -> (String, u64) {
    location.map(|at| (at.file_name().to_owned(), at.line_number().try_into().unwrap_or_default())).unwrap_or_default()
}

fn output(defined: &DefineOutput) -> Result<Output> {
    let name = parse_name(defined.output_name())?;
    let details = match (&defined.details, defined.output_type()) {
        (_, OutputType::TemporaryView) => return Ok(Output::TemporaryView(name)),
        (Some(define_output::Details::SinkDetails(sink)), _) => {
            let options = sink.options.clone().into_iter().collect();
            return Ok(Output::Sink(Statement::CreateSink {
                name: name.0.concat(),
                format: sink.format().to_owned(),
                options,
            }));
        }
        (Some(define_output::Details::TableDetails(table)), _) => table.clone(),
        _ => return Err(invalid_plan("has a dataset of no kind")),
    };
    let columns = match details.schema {
        Some(Schema::SchemaDataType(schema)) => columns_of_type(&schema)?,
        Some(Schema::SchemaString(sql)) => parse_columns(&sql)?,
        None => Vec::new(),
    };
    let table = CreateTable {
        columns,
        format: details.format,
        partitioned_by: details.partition_cols.into_iter().map(|column| (column, None)).collect(),
        clustered_by: details.clustering_columns,
        comment: defined.comment.clone(),
        properties: details.table_properties.into_iter().collect(),
        ..CreateTable::new(name, IfExists::Replace)
    };
    Ok(if defined.output_type() == OutputType::MaterializedView {
        Output::MaterializedView(table)
    } else {
        Output::StreamingTable(table)
    })
}

async fn flow(context: &Context, defined: &DefineFlow) -> Result<NamedFlow> {
    let relation = match required(defined.details.as_ref(), "a flow")? {
        define_flow::Details::RelationFlowDetails(details) => required(details.relation.as_ref(), "a flow's query")?,
        other => return Err(unsupported("flow", other)),
    };
    // A view is computed again when its text changes. A DataFrame has none, so its plan stands in.
    let mut fingerprint = DefaultHasher::new();
    relation.hash(&mut fingerprint);
    let query = translate::relation(context, relation).await?;
    Ok(NamedFlow {
        name: defined.flow_name().to_owned(),
        target: parse_name(defined.target_dataset_name())?,
        settings: defined.sql_conf.clone().into_iter().collect(),
        flow: Flow { is_once: defined.once(), query, sql: format!("{:x}", fingerprint.finish()), changes: None },
    })
}

async fn update(context: &Context, operation: &Operation, start: StartRun) -> Result<()> {
    let definition =
        with_graph(context, start.dataflow_graph_id(), |graph| graph.clone())?.into_definition(start.storage())?;
    let mut pipeline = context.engine.pipeline(definition).await?;
    if start.dry() {
        report(operation, &pipeline.dry_run(false).await?).await;
        return Ok(());
    }
    let is_all_full = start.full_refresh_all();
    let refresh = Refresh { incremental: start.refresh_selection, full: start.full_refresh_selection, is_all_full };
    let (events, mut heard) = mpsc::unbounded();
    let updating = async move {
        let listener = |event: &Event| {
            if !matches!(event.state, State::Running) {
                drop(events.unbounded_send(format!("{}: {event}", event.dataset)));
            }
        };
        pipeline.update(&refresh, Control { listener: &listener, stop: &AtomicBool::new(false) }).await
    };
    let reporting = async {
        while let Some(message) = heard.next().await {
            report(operation, &message).await;
        }
    };
    tokio::join!(updating, reporting).0
}

async fn report(operation: &Operation, message: &str) {
    let event = proto::PipelineEvent { timestamp: Some(SystemTime::now().into()), message: Some(printable(message)) };
    operation.reply(ResponseType::PipelineEventResult(proto::PipelineEventResult { event: Some(event) })).await;
}
