//! Why a command stopped.

use std::io;

pub type Result<T = ()> = std::result::Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}{hint}", hint = hint(.0))]
    Store(#[from] sheafdb::Error),
    /// A command that commits in steps failed at one of them.
    #[error("{0}{hint}. What was done before that is kept, and running the command again goes on from there", hint = hint(.0))]
    Stopped(sheafdb::Error),
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
    #[error("{0}")]
    Input(String),
    #[error("{0}")]
    Usage(&'static str),
}

impl Failure {
    /// For an error of an operation that commits in steps. A refusal would only be repeated by another run.
    pub fn of_steps(error: sheafdb::Error) -> Self {
        use sheafdb::Error::{Busy, Damaged, Io, OutcomeUnknown, Unavailable};
        match error {
            Busy(_) | Damaged(_) | Io { .. } | OutcomeUnknown(_) | Unavailable(_) => Self::Stopped(error),
            refusal => Self::Store(refusal),
        }
    }

    /// Whoever was reading has seen enough, as `head` does.
    pub fn is_closed_pipe(&self) -> bool {
        let kind = match self {
            Self::Store(error) | Self::Stopped(error) => error.io_kind(),
            Self::Output(error) => Some(error.kind()),
            Self::Input(_) | Self::Usage(_) => None,
        };
        kind == Some(io::ErrorKind::BrokenPipe)
    }
}

fn hint(error: &sheafdb::Error) -> &'static str {
    match error {
        sheafdb::Error::NotFound { kind: "store", .. } => {
            "; point --data at one, or make one with `sheaf demo`"
        }
        sheafdb::Error::Damaged(_) => "; mend the file, or see `sheaf check`",
        _ => "",
    }
}
