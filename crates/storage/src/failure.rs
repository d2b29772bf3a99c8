use std::io::ErrorKind;

use inlet_error::{Error, Kind};
use object_store::client::{HttpError, HttpErrorKind};

/// Words a failed request as "Cannot `action` `file`: cause".
pub fn storage_error(action: &str, file: impl ToString, error: &object_store::Error) -> Error {
    use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};

    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    let io = causes.find_map(|cause| cause.downcast_ref::<std::io::Error>()).filter(|io| io.get_ref().is_none());
    let full_text = io.map_or_else(|| error.to_string(), ToString::to_string);
    let mut cause = server_message(&full_text).unwrap_or_else(|| full_text.clone());
    // A failed listing keeps its HTTP status only in its text.
    let has_status = |status: &str| full_text.contains(&format!("status code: {status}"));
    let (kind, class) = match (error, io.map(std::io::Error::kind)) {
        (Precondition { .. }, _) => {
            cause = "it changed while it was being read".to_owned();
            (Kind::Transient, "FILE_CHANGED_DURING_READ")
        }
        (NotFound { .. }, _) => (Kind::Request, "PATH_NOT_FOUND"),
        _ if has_status("404") => (Kind::Request, "PATH_NOT_FOUND"),
        (PermissionDenied { .. } | Unauthenticated { .. }, _)
        | (_, Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem)) => {
            (Kind::Environment, "PERMISSION_DENIED")
        }
        _ if has_status("403") || has_status("401") => (Kind::Environment, "PERMISSION_DENIED"),
        (_, Some(ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)) => {
            (Kind::Environment, "STORAGE_FULL")
        }
        _ if has_status("507") => (Kind::Environment, "STORAGE_FULL"),
        _ if has_status("400") => (Kind::Environment, "STORAGE_ERROR"),
        (_, Some(ErrorKind::NotADirectory | ErrorKind::IsADirectory | ErrorKind::InvalidData)) => {
            (Kind::Environment, "STORAGE_ERROR")
        }
        _ => (Kind::Transient, "STORAGE_ERROR"),
    };
    let file = file.to_string();
    Error::new(kind, class, format!("Cannot {action} {file}: {}.", cause.trim_end_matches('.'))).with_file(file)
}

/// Whether a request was under way when its connection failed.
pub(crate) fn is_broken_connection(error: &object_store::Error) -> bool {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    let http = causes.find_map(|cause| cause.downcast_ref::<HttpError>());
    http.is_some_and(|http| matches!(http.kind(), HttpErrorKind::Interrupted | HttpErrorKind::Unknown))
}

/// The code and message of an XML error reply. The rest may echo the signed request, session token and all.
fn server_message(text: &str) -> Option<String> {
    let element = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0);
    let message = element("Message").and_then(|message| message.lines().next()).unwrap_or_default();
    Some(format!("{}: {message}", element("Code")?))
}
