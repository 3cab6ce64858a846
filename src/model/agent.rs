use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::{Json, Object};

id! {
    /// The id of an agent.
    AgentId
}

open_enum! {
    /// Whether an agent is in use.
    AgentStatus { Active = "active", Disabled = "disabled" }
}

/// How an agent is set up.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Agent {
    /// Its id.
    pub id: AgentId,
    /// Its name, which no other agent has in any case of letters. By default its id.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// What it is told first.
    pub system_prompt: Option<String>,
    /// The name of its LLM config.
    pub llm_config: Option<String>,
    /// Its tools: their names, or their definitions.
    pub tools: Vec<Json>,
    /// Its memory settings.
    pub memory: Object,
    /// Whether it is in use.
    pub status: AgentStatus,
    /// The most model calls in one turn.
    pub max_iterations: Option<u32>,
    /// When it was made. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl Agent {
    /// An agent with this name and default settings.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}
