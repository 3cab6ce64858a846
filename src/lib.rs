//! A file-first, local persistence engine for AI-agent runtimes: plain JSON files that people can read and edit,
//! with the guarantees of a database.
//!
//! ```
//! use sheafdb::{NewMessage, NewSession, Store};
//!
//! # let directory = tempfile::tempdir().unwrap();
//! let store = Store::open(directory.path())?;
//! let chat = store.sessions().create(NewSession::for_user("ada").title("Trip to Lyon"))?;
//! store.messages(&chat.id).append(NewMessage::user("Find me a train"))?;
//!
//! let sidebar = store.sessions().headers().user("ada").limit(50).fetch()?;
//! assert_eq!(sidebar[0].message_count, 1);
//! # Ok::<(), sheafdb::Error>(())
//! ```
//!
//! Start at [`Store`]. The library is synchronous; async code calls it in `spawn_blocking`.

#![allow(clippy::self_named_constructors, reason = "`ports!` calls each constructor by its port's name")]

mod admin;
pub mod backend;
mod error;
mod formats;
pub mod graph;
mod layout;
pub mod limits;
mod location;
mod model;
mod options;
mod repo;
#[cfg(test)]
mod schemas;
#[cfg(feature = "search")]
pub mod search;
#[cfg(test)]
mod simulation;
mod store;
mod sync;
mod text;
#[cfg(any(feature = "migrate", feature = "postgres"))]
mod versions;

#[cfg(feature = "testing")]
pub mod testing;

#[cfg(feature = "backup")]
pub use admin::backup::{Archive, Archived};
pub use admin::copy::{Copied, CopyOptions};
pub use admin::export::ExportFormat;
pub use admin::import::{ImportEvent, ImportOptions, ImportedChat};
pub use admin::kinds::AnyKind;
#[cfg(feature = "migrate")]
pub use admin::migrate::{MigrationState, MigrationStatus, Migrations};
pub use admin::prune::{Prunable, PruneReport, PrunedItem, Retention};
pub use admin::sections::Section;
pub use admin::stats::{ChatStats, KindStats, Stats};
pub use backend::Finding;
pub use backend::config::{Access, Durability};
pub use error::{Damage, Error, Result};
pub use jiff::Timestamp;
pub use layout::Layout;
pub use model::*;
pub use options::Options;
pub use repo::catalog::agents::Agents;
pub use repo::catalog::items::{InCollection, Items, Value};
pub use repo::catalog::keyring::Keyring;
pub use repo::catalog::llm_configs::LlmConfigs;
pub use repo::catalog::names::Named;
pub use repo::catalog::own_logs::OwnLog;
pub use repo::catalog::starter::{Seeded, Starter};
pub use repo::catalog::uploads::Uploads;
pub use repo::catalog::workflows::{WorkflowRuns, Workflows};
pub use repo::catalog::workspace::{Workspace, WorkspaceFile, WorkspaceScope};
pub use repo::chats::attachments::NewAttachment;
pub use repo::chats::conversations::Conversations;
pub use repo::chats::drafts::DraftPort;
pub use repo::chats::messages::Messages;
pub use repo::chats::parts::{Part, Todos, WorkingMemoryPort};
pub use repo::chats::sessions::{SessionTree, Sessions};
pub use repo::chats::stream::{Follower, MessageStream};
pub use repo::chats::subscription::{ChangeKind, ChangeStream, SessionChange, Subscription};
pub use repo::chats::summaries::Summaries;
pub use repo::chats::traces::Traces;
pub use repo::chats::window::Window;
pub use repo::vectors::{VectorBackend, VectorStores, VectorTemplates, Vectors};
pub use repo::{
    Batch, Document, Documents, List, Lockable, Page, PageToken, Pending, Query, Reads, Repo, Revision,
    Scope, Transaction, Writes,
};
pub use store::Store;
pub use text::{Json, Object, decoded};

/// Compiles and runs the Rust in the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/ports.md")]
#[doc = include_str!("../docs/messages.md")]
#[doc = include_str!("../docs/perspectives.md")]
#[doc = include_str!("../docs/testing.md")]
#[cfg_attr(feature = "migrate", doc = include_str!("../docs/operations.md"))]
struct Manual;
