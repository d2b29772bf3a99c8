//! The calls of the service.

use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use inlet::Condition;
use inlet_error::Error;
use tonic::{Request, Response, Status, Streaming};
use uuid::Uuid;

use crate::errors::status;
use crate::operation::{self, Operation};
use crate::proto::execute_plan_request::request_option::RequestOption;
use crate::proto::get_status_response::OperationStatus;
use crate::proto::get_status_response::operation_status::OperationState;
use crate::proto::interrupt_request::Interrupt;
use crate::proto::release_execute_request::Release;
use crate::proto::spark_connect_service_server::SparkConnectService;
use crate::proto::*;
use crate::session::{Context, Session, Sessions};
use crate::{analyze, config, execute, uploads};

pub(crate) struct Service(pub Arc<Sessions>);

type Answer<T> = Result<Response<T>, Status>;
type Replies = BoxStream<'static, Result<ExecutePlanResponse, Status>>;

impl Service {
    fn session(&self, id: &str, observed: Option<&String>) -> Result<Arc<Session>, Status> {
        self.0.get(id, observed.map(String::as_str)).map_err(status)
    }
}

fn replies(operation: Arc<Operation>, last_seen: Option<&str>) -> Answer<Replies> {
    Ok(Response::new(operation.listen(last_seen).map_err(status)?.map_err(status).boxed()))
}

fn state_of(operation: &Operation) -> OperationState {
    match operation.end() {
        None => OperationState::Running,
        Some(Ok(())) => OperationState::Succeeded,
        Some(Err(error)) if error.is(Condition::Cancelled) => OperationState::Cancelled,
        Some(Err(_)) => OperationState::Failed,
    }
}

#[tonic::async_trait]
impl SparkConnectService for Service {
    type ExecutePlanStream = Replies;
    type ReattachExecuteStream = Replies;

    async fn execute_plan(&self, request: Request<ExecutePlanRequest>) -> Answer<Replies> {
        let request = request.into_inner();
        let session = self.session(&request.session_id, request.client_observed_server_side_session_id.as_ref())?;
        let heading = ExecutePlanResponse {
            session_id: session.id.clone(),
            server_side_session_id: session.server_id.clone(),
            operation_id: request.operation_id.unwrap_or_else(|| Uuid::new_v4().to_string()),
            ..ExecutePlanResponse::default()
        };
        let mut options = request.request_options.iter().flat_map(|option| &option.request_option);
        let is_reattachable =
            options.any(|option| matches!(option, RequestOption::ReattachOptions(options) if options.reattachable));
        let work = |operation: Arc<Operation>| {
            let engine = session.engine.with_observer(operation.cancellation.clone());
            execute::plan(Context { session: Arc::clone(&session), engine }, operation, request.plan)
        };
        let operation =
            session.operations.start(operation::Request { heading, tags: request.tags, is_reattachable }, work);
        replies(operation.map_err(status)?, None)
    }

    async fn reattach_execute(&self, request: Request<ReattachExecuteRequest>) -> Answer<Replies> {
        let request = request.into_inner();
        let session = self.session(&request.session_id, request.client_observed_server_side_session_id.as_ref())?;
        replies(session.operations.get(&request.operation_id).map_err(status)?, request.last_response_id.as_deref())
    }

    async fn release_execute(&self, request: Request<ReleaseExecuteRequest>) -> Answer<ReleaseExecuteResponse> {
        let ReleaseExecuteRequest { session_id, operation_id, release, .. } = request.into_inner();
        // Clients release in the background, perhaps after their session has ended.
        let Some(session) = self.0.find(&session_id) else {
            return Ok(Response::new(ReleaseExecuteResponse { session_id, ..ReleaseExecuteResponse::default() }));
        };
        match (release, session.operations.get(&operation_id)) {
            (Some(Release::ReleaseUntil(until)), Ok(operation)) => {
                operation.release_until(&until.response_id).map_err(status)?
            }
            (Some(Release::ReleaseAll(_)), _) => session.operations.release(&operation_id),
            _ => {}
        }
        let server_side_session_id = session.server_id.clone();
        Ok(Response::new(ReleaseExecuteResponse {
            session_id,
            server_side_session_id,
            operation_id: Some(operation_id),
        }))
    }

    async fn interrupt(&self, request: Request<InterruptRequest>) -> Answer<InterruptResponse> {
        let InterruptRequest { session_id, client_observed_server_side_session_id: observed, interrupt, .. } =
            request.into_inner();
        let session = self.session(&session_id, observed.as_ref())?;
        let interrupted_ids = session.operations.interrupt(|id, tags| match &interrupt {
            Some(Interrupt::OperationId(wanted)) => id == wanted,
            Some(Interrupt::OperationTag(wanted)) => tags.contains(wanted),
            None => true,
        });
        Ok(Response::new(InterruptResponse {
            session_id,
            server_side_session_id: session.server_id.clone(),
            interrupted_ids,
        }))
    }

    async fn get_status(&self, request: Request<GetStatusRequest>) -> Answer<GetStatusResponse> {
        let GetStatusRequest { session_id, client_observed_server_side_session_id: observed, operation_status, .. } =
            request.into_inner();
        let session = self.session(&session_id, observed.as_ref())?;
        let mut ids = operation_status.unwrap_or_default().operation_ids;
        if ids.is_empty() {
            ids = session.operations.all().into_iter().map(|(id, _)| id).collect();
        }
        let describe = |operation_id: String| {
            let state =
                session.operations.get(&operation_id).map_or(OperationState::Unknown, |operation| state_of(&operation));
            OperationStatus { operation_id, state: state.into(), extensions: Vec::new() }
        };
        Ok(Response::new(GetStatusResponse {
            operation_statuses: ids.into_iter().map(describe).collect(),
            session_id,
            server_side_session_id: session.server_id.clone(),
            extensions: Vec::new(),
        }))
    }

    async fn analyze_plan(&self, request: Request<AnalyzePlanRequest>) -> Answer<AnalyzePlanResponse> {
        let AnalyzePlanRequest { session_id, client_observed_server_side_session_id: observed, analyze, .. } =
            request.into_inner();
        let session = self.session(&session_id, observed.as_ref())?;
        let result = Some(analyze::answer(&Context::of(&session), analyze).await.map_err(status)?);
        Ok(Response::new(AnalyzePlanResponse { session_id, server_side_session_id: session.server_id.clone(), result }))
    }

    async fn config(&self, request: Request<ConfigRequest>) -> Answer<ConfigResponse> {
        let ConfigRequest { session_id, client_observed_server_side_session_id: observed, operation, .. } =
            request.into_inner();
        let session = self.session(&session_id, observed.as_ref())?;
        let mut request = operation.and_then(|operation| operation.op_type);
        let warnings = config::keep_ansi(&mut request);
        let pairs = config::answer(&session.engine, request).await.map_err(status)?;
        Ok(Response::new(ConfigResponse {
            session_id,
            server_side_session_id: session.server_id.clone(),
            pairs,
            warnings,
        }))
    }

    async fn add_artifacts(&self, request: Request<Streaming<AddArtifactsRequest>>) -> Answer<AddArtifactsResponse> {
        let mut parts = request.into_inner();
        let mut answer = AddArtifactsResponse::default();
        let mut upload = uploads::Upload::default();
        while let Some(part) = parts.message().await? {
            let session = self.session(&part.session_id, part.client_observed_server_side_session_id.as_ref())?;
            answer.artifacts.extend(upload.add(&session.kept, part.payload).map_err(status)?);
            (answer.session_id, answer.server_side_session_id) = (part.session_id, session.server_id.clone());
        }
        Ok(Response::new(answer))
    }

    async fn artifact_status(&self, request: Request<ArtifactStatusesRequest>) -> Answer<ArtifactStatusesResponse> {
        let ArtifactStatusesRequest { session_id, client_observed_server_side_session_id: observed, names, .. } =
            request.into_inner();
        let session = self.session(&session_id, observed.as_ref())?;
        let describe = |name: String| {
            let exists = session.kept.has_upload(&name);
            (name, artifact_statuses_response::ArtifactStatus { exists })
        };
        let statuses = names.into_iter().map(describe).collect();
        Ok(Response::new(ArtifactStatusesResponse {
            session_id,
            server_side_session_id: session.server_id.clone(),
            statuses,
        }))
    }

    async fn release_session(&self, request: Request<ReleaseSessionRequest>) -> Answer<ReleaseSessionResponse> {
        let session_id = request.into_inner().session_id;
        let server_side_session_id = self.0.close(&session_id).await.unwrap_or_default();
        Ok(Response::new(ReleaseSessionResponse { session_id, server_side_session_id }))
    }

    async fn clone_session(&self, request: Request<CloneSessionRequest>) -> Answer<CloneSessionResponse> {
        let CloneSessionRequest {
            session_id, client_observed_server_side_session_id: observed, new_session_id, ..
        } = request.into_inner();
        let session = self.session(&session_id, observed.as_ref())?;
        let copy =
            self.0.copy(&session, &new_session_id.unwrap_or_else(|| Uuid::new_v4().to_string())).map_err(status)?;
        Ok(Response::new(CloneSessionResponse {
            session_id,
            server_side_session_id: session.server_id.clone(),
            new_session_id: copy.id.clone(),
            new_server_side_session_id: copy.server_id.clone(),
        }))
    }

    /// Clients ask only about an error that has an id, and ours have none.
    async fn fetch_error_details(&self, _: Request<FetchErrorDetailsRequest>) -> Answer<FetchErrorDetailsResponse> {
        Err(status(Error::unsupported("FetchErrorDetails")))
    }
}
