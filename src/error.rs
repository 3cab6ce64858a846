//! Errors, named for what the caller should do about them.

use std::fmt;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Serialize;

/// The result of any Sheaf operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong.
///
/// After any variant but [`Error::OutcomeUnknown`], the commit that failed has written nothing. Most calls are one
/// commit. Those that commit in steps keep the steps before the failure, and go on when they are run again: import,
/// copy, restore, migrate, prune and repair.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The thing named is absent.
    #[error("{kind} {id:?} does not exist")]
    NotFound {
        /// What was looked for, such as `session`.
        kind: &'static str,
        /// Its id, name or path.
        id: String,
    },
    /// The id or unique name is taken.
    #[error("{kind} {id:?} already exists")]
    AlreadyExists {
        /// What was to be created.
        kind: &'static str,
        /// Its id or name.
        id: String,
    },
    /// Someone else changed the data first. Read it again and decide again.
    #[error("{0}")]
    Conflict(String),
    /// A lock was not to be had in time, or the store was recovered meanwhile. Try again.
    #[error("{0}; try again")]
    Busy(String),
    /// A file is there, but is not what it should be.
    #[error("{0}")]
    Damaged(Damage),
    /// The input was refused.
    #[error("{0}")]
    Invalid(String),
    /// The input is past one of the [`limits`](crate::limits).
    #[error("{what} is past the limit of {limit}")]
    TooLarge {
        /// What was refused.
        what: String,
        /// The limit, with its unit.
        limit: String,
    },
    /// The operating system could not read or write a file.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's error.
        cause: Arc<io::Error>,
    },
    /// The database server cannot be reached, or cannot serve. The handle works again once it can.
    #[error("{0}")]
    Unavailable(String),
    /// The commit failed after its journal record was written, or after it was sent to the server. It will be whole or absent.
    #[error("the commit may or may not have happened, so read before you retry: {}", without_advice(.0))]
    OutcomeUnknown(Box<Error>),
    /// The store was opened read-only.
    #[error("the store is open read-only")]
    ReadOnly,
    /// A read-only handle met a commit that a writer left unfinished.
    #[error("the store holds an unfinished commit; open it once with write access to recover it")]
    NeedsRecovery,
    /// A later release wrote the store.
    #[error("the store has format {found}, and this release reads up to format {supported}; upgrade Sheaf")]
    NewerFormat {
        /// The format that `sheaf.json` states.
        found: u64,
        /// The newest format that this release reads.
        supported: u64,
    },
}

/// A cause's own advice, to try again, is wrong when the commit may have happened.
fn without_advice(cause: &Error) -> String {
    let text = cause.to_string();
    let advice = text.rfind("; ").filter(|_| text.ends_with("try again"));
    text[..advice.unwrap_or(text.len())].into()
}

impl Error {
    /// An I/O error on `path`.
    pub fn io(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        // A reader of ours that feeds `io::copy` wraps its own errors; they keep their kind.
        cause.downcast().unwrap_or_else(|cause| Self::Io { path: path.into(), cause: Arc::new(cause) })
    }

    /// The operating system's reason, if this is an I/O error.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }

    pub(crate) fn not_found(kind: &'static str, id: impl fmt::Display) -> Self {
        Self::NotFound { kind, id: id.to_string() }
    }

    pub(crate) fn exists(kind: &'static str, id: impl fmt::Display) -> Self {
        Self::AlreadyExists { kind, id: id.to_string() }
    }

    pub(crate) fn outcome_unknown(self) -> Self {
        match self {
            Self::OutcomeUnknown(_) => self,
            cause => Self::OutcomeUnknown(Box::new(cause)),
        }
    }
}

/// Where some bytes are not what they should be, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Damage {
    /// The file: relative to the store's root, or as the caller named it.
    pub path: String,
    /// The line, counted from 1, where it is known.
    pub line: Option<u64>,
    /// What is wrong there.
    pub problem: String,
}

impl Damage {
    /// Damage to the file at `path`.
    pub fn new(path: impl Into<String>, line: Option<u64>, problem: impl fmt::Display) -> Self {
        Self { path: path.into(), line, problem: problem.to_string() }
    }

    /// Damage that the parser found in the document at `path`.
    pub(crate) fn from_json(path: impl Into<String>, error: &serde_json::Error) -> Self {
        let is_empty = error.is_eof() && (error.line(), error.column()) == (1, 0);
        let problem = if is_empty { "the file is empty".into() } else { json_problem(error) };
        Self::new(path, Some(error.line().max(1) as u64), problem)
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.path, self.problem),
            None => write!(f, "{}: {}", self.path, self.problem),
        }
    }
}

impl From<Damage> for Error {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

pub(crate) const NOT_UTF8: &str = "the text is not UTF-8; save the file as UTF-8";

/// The parser's complaint without its position, which counts from the value and not from the file.
pub(crate) fn json_problem(error: &serde_json::Error) -> String {
    let mut text = error.to_string();
    text.truncate(text.rfind(" at line ").unwrap_or(text.len()));
    text.replace("invalid unicode code point", NOT_UTF8)
}

/// For work that nobody asked for, and that loses nothing by failing.
pub(crate) fn log_failure<T>(work: &str, outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| tracing::warn!("{work} failed: {error}")).ok()
}
