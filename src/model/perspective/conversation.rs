use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ConnectorId, IdentityId};
use crate::model::ConversationKind;
use crate::text::Object;

id! {
    /// The id of a conversation in a perspective. It follows from the agent, the connector and the connector's
    /// own id for the conversation.
    ConversationId
}

/// A channel, a group or a direct chat, as one agent has seen it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Conversation {
    /// Its id.
    pub id: ConversationId,
    /// Its connector.
    pub connector: ConnectorId,
    /// The connector's id for it.
    pub external_id: String,
    /// Its sort.
    pub kind: ConversationKind,
    /// Its name, or what it is about.
    pub topic: Option<String>,
    /// When it was first seen.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The time of the observation that last changed it.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub changed_at: Timestamp,
    /// Whether all its edits and strangers have been noted. Otherwise they are looked for among the messages.
    #[doc(hidden)]
    pub is_tracked: bool,
    /// What else the connector says of it.
    pub metadata: Object,
}

/// Who can read a conversation, as its connector states it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Members {
    /// The time of the latest statement.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub as_of: Timestamp,
    /// Whether that statement had no time of its own, so that `as_of` is when it arrived.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_undated: bool,
    /// The connector's ids for them, without the agent's own. None means that they are unknown.
    pub external_ids: BTreeSet<String>,
    /// Who has spoken since without being among them, and when. While there is anyone, only public items enter.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[cfg_attr(test, schemars(with = "BTreeMap<String, crate::schemas::Time>"))]
    pub strangers: BTreeMap<String, Timestamp>,
    /// The agent's own accounts, as far as they have been seen here.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub agent_accounts: BTreeSet<String>,
}

/// What one identity has said in one conversation.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Participation {
    /// Who.
    pub identity: IdentityId,
    /// How many messages.
    pub messages: u64,
    /// The seq of the first.
    pub first_seq: u64,
    /// The seq of the last.
    pub last_seq: u64,
    /// The latest of their times.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub last_at: Timestamp,
}

/// Names a captured message.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MessageRef {
    /// Its conversation.
    pub conversation: ConversationId,
    /// The connector's id for it.
    pub external_id: String,
}
