use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SessionId;
use crate::text::{Json, Object};

id! {
    /// The id of a trace, unique within its conversation.
    TraceId
}

/// One call to a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trace {
    /// What is kept for good.
    pub header: TraceHeader,
    /// What was sent and received, until it expires.
    pub body: Option<TraceBody>,
}

/// What a listing shows of a call to a model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TraceHeader {
    /// Its place among its conversation's traces. The store fills it in.
    #[serde(skip_serializing_if = "is_zero")]
    pub seq: u64,
    /// Its id.
    pub id: TraceId,
    /// Its conversation. The store fills it in.
    #[serde(skip_serializing_if = "SessionId::is_unassigned")]
    pub session: SessionId,
    /// The turn that made the call.
    pub turn: Option<String>,
    /// The turn that started that one.
    pub parent_turn: Option<String>,
    /// The agent.
    pub agent: Option<String>,
    /// The name of the LLM config.
    pub config: Option<String>,
    /// The model.
    pub model: Option<String>,
    /// When the call began. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub started_at: Timestamp,
    /// How long it took.
    pub duration_ms: Option<u64>,
    /// What it cost.
    pub tokens: Tokens,
    /// Why the model stopped.
    pub finish_reason: Option<String>,
    /// The HTTP status, if the call failed.
    pub error_status: Option<u16>,
    /// Whether the body is gone. The store fills it in.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub body_expired: bool,
    /// The application's own fields.
    pub metadata: Object,
}

fn is_zero(seq: &u64) -> bool {
    *seq == 0
}

/// The bulk of a trace. Authorization headers and API keys are dropped from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TraceBody {
    /// What was sent.
    pub request: Json,
    /// What came back.
    pub response: Json,
    /// The events of a streamed response.
    pub events: Vec<Json>,
}

/// Counts of tokens. They can be summed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Tokens {
    /// In the prompt.
    pub input: u64,
    /// In the reply.
    pub output: u64,
    /// Of the prompt's, those that came from a cache.
    pub cached: u64,
}

impl std::iter::Sum for Tokens {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |sum, more| Self {
            input: sum.input.saturating_add(more.input),
            output: sum.output.saturating_add(more.output),
            cached: sum.cached.saturating_add(more.cached),
        })
    }
}

impl Trace {
    /// A call with this request and response.
    pub fn new(request: impl Into<Json>, response: impl Into<Json>) -> Self {
        let body = TraceBody { request: request.into(), response: response.into(), events: Vec::new() };
        Self { header: TraceHeader::default(), body: Some(body) }
    }

    setters! {
        /// Chooses the id.
        id: TraceId => header.id;
        /// Sets the turn.
        turn: String => header.turn;
        /// Sets the turn that started it.
        parent_turn: String => header.parent_turn;
        /// Sets the agent.
        agent: String => header.agent;
        /// Sets the model.
        model: String => header.model;
    }

    /// Sets the tokens in the prompt and in the reply.
    #[must_use]
    pub fn tokens(mut self, input: u64, output: u64) -> Self {
        self.header.tokens = Tokens { input, output, ..self.header.tokens };
        self
    }
}
