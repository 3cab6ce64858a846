//! Who an agent has met, and where.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::Object;

id! {
    /// The name of a connector, such as `slack`.
    ConnectorId
}

id! {
    /// The id of an identity. It follows from the agent, the connector and the connector's own id for the account.
    IdentityId
}

id! {
    /// The id of an actor.
    ActorId
}

/// A way in and out: one Slack workspace, one Telegram bot, one phone number.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Connector {
    /// Its name.
    pub id: ConnectorId,
    /// When it was first used.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

/// An account on one connector.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Identity {
    /// Its id.
    pub id: IdentityId,
    /// Its connector.
    pub connector: ConnectorId,
    /// The connector's id for it.
    pub external_id: String,
    /// Its display name.
    pub name: Option<String>,
    /// Whose it is.
    pub actor: ActorId,
    /// When it was first seen.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The time of the observation that last changed it.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub changed_at: Timestamp,
    /// What else the connector says of it.
    pub metadata: Object,
}

/// A person, who may have several identities. Each identity begins with an actor of its own.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Actor {
    /// Its id.
    pub id: ActorId,
    /// When it was made.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}
