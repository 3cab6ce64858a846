//! What a session keeps beside its messages in order to build the next prompt.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Message, SessionId, ToolCall};
use crate::error::Damage;
use crate::text::{Json, Object};

/// Inclusive ranges of seqs.
pub type SeqRanges = Vec<(u64, u64)>;

/// The latest snapshot of a session's context window.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct WorkingMemory {
    /// The session. The store fills it in.
    pub id: SessionId,
    /// The turn after which it was taken.
    pub turn: Option<String>,
    /// The system prompt.
    pub system_prompt: Option<String>,
    /// How many tokens each part takes, by any names.
    pub token_counts: indexmap::IndexMap<String, u64>,
    /// What the window holds.
    pub entries: Vec<Json>,
    /// The last message when it was saved. The store fills it in.
    pub through: u64,
    /// The messages that were retracted already when it was saved. The store fills it in.
    pub skipped: SeqRanges,
    /// When the first snapshot was saved. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

/// A compaction summary of some messages, which are kept.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Summary {
    /// Its number in the chat, from 1. The store fills it in.
    pub number: u64,
    /// The first message that it covers.
    pub from: u64,
    /// The last.
    pub to: u64,
    /// What they come to.
    pub text: String,
    /// Its length in tokens.
    pub token_count: Option<u64>,
    /// The messages that were retracted already when it was saved. The store fills it in.
    pub skipped: SeqRanges,
    /// When it was made. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl Summary {
    /// A summary of the messages `seqs`.
    pub fn new(seqs: std::ops::RangeInclusive<u64>, text: impl Into<String>) -> Self {
        Self { from: *seqs.start(), to: *seqs.end(), text: text.into(), ..Self::default() }
    }
}

/// A whole conversation, as short as its summaries make it.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct Context {
    /// The summaries in order, without those that a wider one includes.
    pub summaries: Vec<Summary>,
    /// The messages that they do not cover, and any call whose result is among those.
    pub messages: Vec<Message>,
    /// What could not be read.
    pub damage: Vec<Damage>,
}

/// How much a context window may hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Budget {
    /// This many messages.
    Messages(u64),
    /// This many tokens. A message without a token count is taken to have one for every four bytes, and 1,600 for an
    /// image.
    Tokens(u64),
}

/// A tool call that has no result yet.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// The message that makes it.
    pub seq: u64,
    /// The call.
    pub call: ToolCall,
}

open_enum! {
    /// How far a todo has come.
    TodoStatus { Pending = "pending", InProgress = "in_progress", Completed = "completed" }
}

/// One thing to do.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Todo {
    /// What.
    pub text: String,
    /// How far it has come.
    #[serde(default)]
    pub status: TodoStatus,
}

/// A session's list of things to do. It can be collected from texts or from [`Todo`]s.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TodoList {
    /// The session. The store fills it in.
    pub id: SessionId,
    /// The items, in order.
    pub items: Vec<Todo>,
    /// When the list was begun. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl<T: Into<String>> From<T> for Todo {
    fn from(text: T) -> Self {
        Self { text: text.into(), status: TodoStatus::Pending }
    }
}

impl<T: Into<Todo>> FromIterator<T> for TodoList {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self { items: items.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}
