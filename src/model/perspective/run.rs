//! An agent's work on one message.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ConversationId, Lease, MessageRef, Worker};
use crate::error::Damage;
use crate::text::{Json, Object};

id! {
    /// The id of a run. It follows from the message that the run starts from.
    RunId
}

open_enum! {
    /// How far a run has come.
    RunStatus { Running = "running", Completed = "completed", Failed = "failed", Cancelled = "cancelled" }
}

/// An agent's work on one captured message.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Run {
    /// Its id.
    pub id: RunId,
    /// The message that it answers.
    pub message: MessageRef,
    /// How far it has come.
    pub status: RunStatus,
    /// Its latest owner's lease.
    pub lease: Option<Lease>,
    /// What it may use.
    pub budget: RunBudget,
    /// What it has used, in unfinished rounds too.
    pub used: Usage,
    /// How many rounds have ended with a checkpoint.
    pub rounds: u64,
    /// The last checkpoint, in any form.
    pub checkpoint: Json,
    /// The keys of the effects and replies that were started and have no outcome.
    pub unsettled: BTreeSet<String>,
    /// The keys of those that have happened.
    pub happened: BTreeSet<String>,
    /// When it started.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// When it ended.
    #[cfg_attr(test, schemars(with = "Option<crate::schemas::Time>"))]
    pub ended_at: Option<Timestamp>,
    /// The application's own fields.
    pub metadata: Object,
}

impl Run {
    /// Whether the budget allows another call to a model. Ask before making one: its cost is known only after.
    pub fn may_call_model(&self) -> bool {
        self.spent_for_model().is_none()
    }

    /// The limit that forbids another call to a model.
    pub(crate) fn spent_for_model(&self) -> Option<String> {
        spent(self.used.model_calls, self.budget.model_calls, "model calls")
            .or_else(|| spent(self.used.tokens, self.budget.tokens, "tokens"))
    }

    pub(crate) fn spent_for_tools(&self) -> Option<String> {
        spent(self.used.tool_calls, self.budget.tool_calls, "tool calls")
    }

    pub(crate) fn end_lease(&mut self) {
        self.lease.iter_mut().for_each(|lease| lease.expires_at = Timestamp::UNIX_EPOCH);
    }

    /// The lease, while somebody holds it.
    pub(crate) fn owner(&self, now: Timestamp) -> Option<&Lease> {
        self.lease.as_ref().filter(|lease| self.status == RunStatus::Running && lease.is_live(now))
    }
}

fn spent(used: u64, limit: Option<u64>, unit: &str) -> Option<String> {
    limit.filter(|&limit| used >= limit).map(|limit| format!("{limit} {unit}"))
}

/// What a run may use. What is left out has no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct RunBudget {
    /// Calls to models.
    pub model_calls: Option<u64>,
    /// Calls to tools, effects included. Replies are free, so that a run can say why it stops.
    pub tool_calls: Option<u64>,
    /// Tokens. The call that crosses this limit is the last.
    pub tokens: Option<u64>,
}

/// What a run has used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Usage {
    /// Calls to models.
    pub model_calls: u64,
    /// Calls to tools, effects included.
    pub tool_calls: u64,
    /// Tokens.
    pub tokens: u64,
}

/// A run to start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewRun {
    /// The message that it answers.
    pub message: MessageRef,
    /// What it may use.
    #[serde(default)]
    pub budget: RunBudget,
    /// The application's own fields.
    #[serde(default)]
    pub metadata: Object,
}

impl From<MessageRef> for NewRun {
    fn from(message: MessageRef) -> Self {
        Self { message, ..Self::default() }
    }
}

/// What a run's owner shows with each write.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunLease {
    /// The run.
    pub run: RunId,
    /// Its conversation.
    pub conversation: ConversationId,
    /// The lease as it was taken.
    pub lease: Lease,
    /// Who took it.
    pub worker: Worker,
}

/// A run that has just been started or resumed.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OwnedRun {
    /// The run, which goes on from its checkpoint.
    pub run: Run,
    /// The right to write to it.
    pub lease: RunLease,
}

open_enum! {
    /// What a step of a run was.
    StepKind {
        ModelCall = "model_call",
        Tool = "tool",
        Started = "started",
        Happened = "happened",
        DidNotHappen = "did_not_happen",
        Checkpoint = "checkpoint",
        Resumed = "resumed",
    }
}

/// A line of a run's history.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Step {
    /// Its place in the history.
    #[serde(skip_serializing_if = "is_zero")]
    pub seq: u64,
    /// When it was recorded.
    pub at: Timestamp,
    /// The round that it belongs to, from 1.
    pub round: u64,
    /// What it was.
    pub kind: StepKind,
    /// The model, the tool, the effect's key, or the worker that resumed.
    pub name: String,
    /// What a call to a model cost.
    #[serde(skip_serializing_if = "is_zero")]
    pub tokens: u64,
    /// A model's response or a tool's outcome, in any form.
    #[serde(skip_serializing_if = "Json::is_null")]
    pub detail: Json,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

/// What an effect does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum EffectKind {
    /// It calls a tool that changes something outside.
    Tool,
    /// It sends a message to the run's conversation.
    Reply,
}

/// What is known of an effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum EffectStatus {
    /// It may or may not have happened.
    Started,
    /// It happened.
    Happened,
    /// It did not, and may be begun again.
    DidNotHappen,
}

/// Something that a run does to the world outside, and must not do twice.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Effect {
    /// Its run.
    pub run: RunId,
    /// That run's conversation.
    pub conversation: ConversationId,
    /// Its name within the run, which the caller makes the same on every try.
    pub key: String,
    /// What it does.
    pub kind: EffectKind,
    /// What is known of it.
    pub status: EffectStatus,
    /// How often it has been begun.
    pub attempt: u32,
    /// The fencing token of the owner that last began it.
    pub token: u64,
    /// When that was.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub started_at: Timestamp,
    /// What was to be done; for a reply, its body.
    pub request: Json,
    /// What came of it; for a reply, the connector's id for the message.
    #[serde(default)]
    pub outcome: Json,
}

/// The answer to a run that is about to perform an effect.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[must_use = "perform the effect only on `Perform`"]
pub enum Begun {
    /// It is recorded as started, so perform it now.
    Perform(Effect),
    /// It has happened before, with this outcome.
    Happened(Effect),
    /// It was started before and has no outcome. Find out what happened and resolve it; do not try it again.
    Unknown(Effect),
}

/// What came of an effect.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resolution {
    /// The tool did its work, with this outcome.
    Happened(Json),
    /// The reply was sent, and the connector gave it this id. It joins the conversation in the same commit.
    Sent(String),
    /// It is certain that nothing happened, so it may be begun again.
    DidNotHappen,
}

/// What crashes and timeouts have left for someone to see to.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Recovery {
    /// Runs that have not ended and that nobody owns, oldest first.
    pub abandoned_runs: Vec<Run>,
    /// Effects that were started and have no outcome, and whose owner is gone.
    pub unknown_effects: Vec<Effect>,
    /// Replies of which the same holds.
    pub uncertain_replies: Vec<Effect>,
    /// What could not be read.
    pub damage: Vec<Damage>,
}
