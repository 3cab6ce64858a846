use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::{self, Json, Object};

id! {
    /// The id of a workflow.
    WorkflowId
}

id! {
    /// The id of a run of a workflow.
    WorkflowRunId
}

/// The definition of a workflow.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Workflow {
    /// Its id.
    pub id: WorkflowId,
    /// What people call it.
    pub name: Option<String>,
    /// What it is for.
    pub description: Option<String>,
    /// Its steps, in any form.
    pub steps: Json,
    /// When it was made. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl Workflow {
    /// Changes when the steps do, and not with their indentation or with any other field.
    pub fn fingerprint(&self) -> String {
        blake3::hash(&text::without_spaces(self.steps.as_str())).to_string()
    }
}

open_enum! {
    /// How far a run of a workflow has come.
    WorkflowRunStatus {
        Suspended = "suspended",
        Running = "running",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

/// A run of a workflow, saved so that it can go on later.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct WorkflowRun {
    /// Its id.
    pub id: WorkflowRunId,
    /// Its workflow.
    pub workflow: WorkflowId,
    /// How far it has come.
    pub status: WorkflowRunStatus,
    /// Where it stands, in any form.
    pub frames: Json,
    /// The [fingerprint](Workflow::fingerprint) of the definition that it began with; by default the stored one's.
    pub fingerprint: String,
    /// When it began. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl WorkflowRun {
    /// A suspended run of `workflow`, as that definition stands.
    pub fn suspended(workflow: &Workflow, frames: impl Into<Json>) -> Self {
        let (fingerprint, workflow) = (workflow.fingerprint(), workflow.id.clone());
        Self { workflow, fingerprint, frames: frames.into(), ..Self::default() }
    }
}
