//! The library's errors as the exceptions of `sheafdb.errors`.

use pyo3::prelude::*;
use sheafdb::Error;

/// Runs `work` without the GIL, and raises its error.
pub fn detached<T: Send>(py: Python, work: impl FnOnce() -> sheafdb::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(|error| raised(py, error))
}

pub fn raised(py: Python, error: Error) -> PyErr {
    let class = match &error {
        Error::NotFound { .. } => "NotFoundError",
        Error::AlreadyExists { .. } => "AlreadyExistsError",
        Error::Conflict(_) => "ConflictError",
        Error::Busy(_) => "BusyError",
        Error::Damaged(_) => "DamagedError",
        Error::Invalid(_) => "InvalidError",
        Error::TooLarge { .. } => "TooLargeError",
        Error::Io { cause, .. } => match cause.get_ref().and_then(|cause| cause.downcast_ref::<PyErr>()) {
            // The caller's own file object raised it.
            Some(original) => return original.clone_ref(py),
            None => "StorageError",
        },
        Error::Unavailable(_) => "UnavailableError",
        Error::OutcomeUnknown(_) => "OutcomeUnknownError",
        Error::ReadOnly => "ReadOnlyError",
        Error::NeedsRecovery => "NeedsRecoveryError",
        Error::NewerFormat { .. } => "NewerFormatError",
        _ => "SheafError",
    };
    exception(py, class, &error.to_string())
}

pub fn exception(py: Python, class: &str, message: &str) -> PyErr {
    let made = py.import("sheafdb.errors").and_then(|errors| errors.call_method1(class, (message,)));
    made.map_or_else(|error| error, PyErr::from_value)
}
