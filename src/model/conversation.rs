use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SessionId;
use crate::text::Object;

open_enum! {
    /// What sort of conversation it is. `session` says that a session of the same id belongs to it.
    ConversationKind { Direct = "direct", Group = "group", Channel = "channel", Session = "session" }
}

open_enum! {
    /// Whether a conversation goes on.
    ConversationStatus { Active = "active", Closed = "closed" }
}

/// A log of messages and who takes part. Every session has one; one may also exist without a session.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Conversation {
    /// Its id.
    pub id: SessionId,
    /// What it is about.
    pub topic: Option<String>,
    /// Its sort.
    pub kind: ConversationKind,
    /// Whether it goes on.
    pub status: ConversationStatus,
    /// Who takes part.
    pub participants: Vec<String>,
    /// When it began. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
    /// The fields of the chat that it was imported from, such as `tools`, for export to give back. A `null`
    /// keeps the place of `messages` among them.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub imported: Object,
}
