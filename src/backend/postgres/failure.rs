//! Turns the driver's errors into Sheaf's.

use tokio_postgres::error::{Severity, SqlState};

use crate::error::Error;

/// The error of a statement, or of connecting, on the server described.
pub fn explain(server: &str, error: &tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let problem = causes(error);
        let hint = match &problem {
            problem if problem.contains("does not support TLS") => {
                "; on a network that you trust, add sslmode=disable"
            }
            problem if problem.contains("UnsupportedCertVersion") => {
                "; the server's certificate is X.509 version 1, so issue it again with a subjectAltName"
            }
            problem if ["UnknownIssuer", "CaUsedAsEndEntity"].iter().any(|why| problem.contains(why)) => {
                "; name its issuer with sslrootcert=FILE"
            }
            _ => "",
        };
        return Error::Unavailable(format!("{server}: {problem}{hint}"));
    };
    // The detail is left out: it may quote stored text.
    let problem = format!("{server}: {}", refusal.message());
    match refusal.code() {
        &SqlState::LOCK_NOT_AVAILABLE | &SqlState::T_R_DEADLOCK_DETECTED => Error::Busy(problem),
        &SqlState::READ_ONLY_SQL_TRANSACTION => Error::ReadOnly,
        // Bad data, a constraint, the login, the database, the schema, a right, a limit: no retry helps.
        code if ["0A", "22", "23", "28", "3D", "3F", "42", "54"].contains(&&code.code()[..2]) => {
            Error::Invalid(problem)
        }
        _ => Error::Unavailable(problem),
    }
}

/// Whether the server itself has said no, and lives. Class 08 is what a pooler says when it has lost the server.
pub fn is_refusal(error: &tokio_postgres::Error) -> bool {
    error.as_db_error().is_some_and(|refusal| {
        refusal.parsed_severity() == Some(Severity::Error) && !refusal.code().code().starts_with("08")
    })
}

pub fn causes(error: &tokio_postgres::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
