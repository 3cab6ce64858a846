//! Perspectives, for agents that live in Slack, Telegram or on the phone, and must neither drop a message, nor
//! repeat a side effect, nor tell one person another's secret.
//!
//! Start at [`Perspective`].

mod answers;
mod capture;
mod context;
mod conversations;
pub(crate) mod deletions;
pub(crate) mod edits;
mod effect_files;
mod effects;
mod erasure;
pub(crate) mod gate;
pub(crate) mod intake;
pub(crate) mod layout;
mod members;
pub(crate) mod memories;
mod open_runs;
mod outlook;
mod people;
mod perspective;
mod runs;

pub use context::Context;
pub use conversations::Conversations;
pub use intake::{Intake, Pruned, Pruning};
pub use memories::Memories;
pub use people::{Actors, Connectors, Identities};
pub use perspective::Perspective;
pub use runs::Runs;

pub use crate::model::perspective::*;
