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

mod admin;
pub mod backend;
mod error;
pub mod limits;
mod model;
mod options;
mod repo;
#[cfg(test)]
mod simulation;
mod store;
mod sync;
mod text;

pub use admin::export::ExportFormat;
pub use admin::import::{ImportEvent, ImportOptions, ImportedChat};
pub use backend::Finding;
pub use backend::file::{Access, Durability};
pub use error::{Damage, Error, Result};
pub use jiff::Timestamp;
pub use model::{
    Amendment, Appended, Attachment, Content, Conversation, ConversationKind, ConversationStatus, ForkPoint,
    Message, MessageId, NewMessage, NewSession, Parent, Role, Session, SessionHeader, SessionId,
    SessionStatus, ToolCall, ToolResult,
};
pub use options::Options;
pub use repo::{
    Batch, ChangeKind, ChangeStream, Conversations, Document, Documents, Follower, Layout, Lockable,
    MessageStream, Messages, Page, PageToken, Pending, Query, Reads, Repo, Revision, Scope, SessionChange,
    SessionTree, Sessions, Subscription, Transaction, Writes,
};
pub use store::Store;
pub use text::{Json, Object, decoded};
