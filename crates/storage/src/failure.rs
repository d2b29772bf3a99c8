use std::io::ErrorKind;

use inlet_error::{Condition, Error, Kind};

/// Words a failed request as "Cannot `action` `file`: cause".
pub fn storage_error(action: &str, file: impl ToString, error: &object_store::Error) -> Error {
    use object_store::Error::{NotFound, PermissionDenied, Precondition, Unauthenticated};

    let file = file.to_string();
    let failure = |kind, class, cause: &str| {
        Error::new(kind, class, format!("Cannot {action} {file}: {}.", cause.trim_end_matches('.'))).with_file(&file)
    };
    if let Some(own) = own_error(error) {
        return failure(own.kind(), own.class(), own.message());
    }
    let io = cause_of_type::<std::io::Error>(error).filter(|io| io.get_ref().is_none());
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
    failure(kind, class, &cause)
}

/// The error with which our own transport ended a request, before it was sent or after the store had refused it for
/// good.
pub(crate) fn own_error(error: &object_store::Error) -> Option<&Error> {
    cause_of_type(error)
}

/// The error for a token that a cloud's identity service did not give.
pub(crate) fn sign_in_error(error: object_store::Error) -> Error {
    Error::new(Kind::Environment, Condition::PermissionDenied, format!("found no usable credentials ({error})"))
}

fn cause_of_type<T: std::error::Error + 'static>(error: &object_store::Error) -> Option<&T> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    causes.find_map(|cause| cause.downcast_ref())
}

/// The code and message of an XML error reply. From a host's store, the rest may echo the signed request.
fn server_message(text: &str) -> Option<String> {
    let message = element(text, "Message").and_then(|message| message.lines().next()).unwrap_or_default();
    Some(format!("{}: {message}", element(text, "Code")?))
}

/// What the first XML element of this name holds, within text that need not be XML itself.
pub(crate) fn element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{name}>"))?.1.split_once(&format!("</{name}>"))?.0)
}
