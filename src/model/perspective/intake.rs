//! Events on their way from a connector to a worker.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lease::still_lasts;
use super::{ConversationId, Lease, Observation, Worker};
use crate::error::Result;
use crate::text::Json;

/// An event to store before it is acknowledged.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewEvent {
    /// The connector's name.
    pub connector: String,
    /// The connector's id for the conversation, whose events are worked on in order.
    pub conversation: String,
    /// The delivery key. A second event with it in that conversation is not stored.
    pub key: String,
    /// The event, in any form.
    pub event: Json,
}

impl NewEvent {
    /// An event that is this observation, with a key that is the same for each of its deliveries.
    pub fn of(observation: &Observation) -> Result<Self> {
        observation.check_complete()?;
        Ok(Self {
            connector: observation.connector.clone(),
            conversation: observation.conversation.id.clone(),
            key: observation.key(),
            event: Json::new(observation)?,
        })
    }
}

/// What became of an event.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Enqueued {
    /// Its conversation.
    pub conversation: ConversationId,
    /// Its place in that conversation's queue.
    pub seq: u64,
    /// Whether its key was there already, so that nothing changed.
    pub duplicate: bool,
}

/// An item that one worker holds.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claim {
    /// Its conversation.
    pub conversation: ConversationId,
    /// Its place in that conversation's queue.
    pub seq: u64,
    /// Its delivery key.
    pub key: String,
    /// The event.
    pub event: Json,
    /// How often it has been claimed, with this time.
    pub attempts: u32,
    /// The lease as it was taken.
    pub lease: Lease,
    /// Who took it.
    pub worker: Worker,
}

/// How the work on one item stands.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Attempt {
    /// The item.
    pub seq: u64,
    /// How often it has been claimed.
    pub attempts: u32,
    /// The latest lease, unless its holder has failed the item.
    pub lease: Option<Lease>,
    /// When it last failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<crate::schemas::Time>"))]
    pub failed_at: Option<Timestamp>,
    /// When it may be tried again.
    #[cfg_attr(test, schemars(with = "Option<crate::schemas::Time>"))]
    pub retry_at: Option<Timestamp>,
    /// Why it last failed.
    pub error: Option<String>,
}

impl Attempt {
    /// Whether it is leased, or waits to be tried again.
    pub(crate) fn is_held(&self, now: Timestamp) -> bool {
        match (&self.lease, self.retry_at) {
            (Some(lease), _) => lease.is_live(now),
            (None, Some(retry_at)) => still_lasts(self.failed_at.unwrap_or(now), retry_at, now),
            (None, None) => false,
        }
    }
}

/// One conversation's queue.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QueueStatus {
    /// The conversation, which need not have been captured yet.
    pub conversation: ConversationId,
    /// How many items have not been claimed yet.
    pub waiting: u64,
    /// The item that they wait for.
    pub current: Option<Attempt>,
    /// How many dead letters it has.
    pub dead: u64,
}

/// Where an item stands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum IntakeState {
    /// It has not been claimed, or has been requeued.
    Waiting,
    /// It has been claimed, and neither completed nor failed.
    Claimed,
    /// It has failed, and will be tried again.
    Retrying,
    /// It has failed for good, unless it is requeued.
    Dead,
    /// It is completed.
    Done,
}

/// A stored event.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct IntakeItem {
    /// Its conversation.
    pub conversation: ConversationId,
    /// Its place in that conversation's queue.
    pub seq: u64,
    /// Its delivery key.
    pub key: String,
    /// When it was stored.
    pub received_at: Timestamp,
    /// The event; `null` once it is pruned.
    pub event: Json,
    /// Where it stands.
    pub state: IntakeState,
    /// The work on it, if it is claimed, retrying or dead.
    pub attempt: Option<Attempt>,
}
