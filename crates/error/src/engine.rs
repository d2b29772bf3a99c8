//! Carries an [`Error`] through DataFusion and back, and gives DataFusion's own errors a class.

use datafusion::arrow::error::ArrowError;
use datafusion::common::{DataFusionError, SchemaError};

use crate::{Error, Kind};

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        DataFusionError::External(Box::new(error))
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        let mut causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        if let Some(ours) = causes.find_map(|cause| cause.downcast_ref::<Error>()) {
            return ours.clone();
        }
        let root = error.find_root();
        let (kind, class) = match root {
            DataFusionError::SchemaError(cause, _) => match **cause {
                SchemaError::FieldNotFound { .. } => (Kind::Request, "UNRESOLVED_COLUMN"),
                SchemaError::AmbiguousReference { .. } => (Kind::Request, "AMBIGUOUS_REFERENCE"),
                _ => (Kind::Request, "COLUMN_ALREADY_EXISTS"),
            },
            DataFusionError::ArrowError(cause, _) => match **cause {
                ArrowError::CastError(_) | ArrowError::ParseError(_) => (Kind::Data, "CAST_INVALID_INPUT"),
                ArrowError::DivideByZero => (Kind::Data, "DIVIDE_BY_ZERO"),
                ArrowError::ArithmeticOverflow(_) => (Kind::Data, "ARITHMETIC_OVERFLOW"),
                _ => (Kind::Data, "EXECUTION_ERROR"),
            },
            DataFusionError::SQL(..) => (Kind::Request, "PARSE_SYNTAX_ERROR"),
            DataFusionError::Plan(_) => (Kind::Request, "ANALYSIS_ERROR"),
            DataFusionError::NotImplemented(_) => (Kind::Request, "UNSUPPORTED_FEATURE"),
            DataFusionError::Configuration(_) => (Kind::Request, "INVALID_CONF_VALUE"),
            DataFusionError::ResourcesExhausted(_) => (Kind::Environment, "UNABLE_TO_ACQUIRE_MEMORY"),
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) => (Kind::Environment, "STORAGE_ERROR"),
            DataFusionError::Internal(_) => (Kind::Internal, "INTERNAL_ERROR"),
            _ => (Kind::Data, "EXECUTION_ERROR"),
        };
        Error::new(kind, class, root.message()).with_cause(error)
    }
}
