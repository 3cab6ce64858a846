//! Vector stores and their chunks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SessionId;
use crate::text::Object;

id! {
    /// The id of a template for vector stores.
    VectorTemplateId
}

id! {
    /// The id of a vector store.
    VectorStoreId
}

open_enum! {
    /// Where a vector store keeps its chunks: beside its document, or in a backend that the store was opened with.
    VectorBackendName { Local = "local", PgVector = "pgvector" }
}

/// The settings that vector stores are made from.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct VectorTemplate {
    /// Its id.
    pub id: VectorTemplateId,
    /// Where the chunks go.
    pub backend: VectorBackendName,
    /// The name of the LLM config that the application embeds with.
    pub embedding_config: Option<String>,
    /// The length of every embedding.
    pub dimensions: u32,
    /// When it was made. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl VectorTemplate {
    /// A template for local stores.
    pub fn new(id: impl Into<VectorTemplateId>, dimensions: u32) -> Self {
        Self { id: id.into(), dimensions, ..Self::default() }
    }
}

/// Whose a vector store is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum VectorScope {
    /// Everybody's.
    #[default]
    Global,
    /// This agent's.
    Agent(String),
    /// This session's, with which it is deleted.
    Session(SessionId),
}

/// A vector store: a copy of a template's settings, which later changes to the template do not reach.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct VectorStore {
    /// Its id.
    pub id: VectorStoreId,
    /// Its template.
    pub template: VectorTemplateId,
    /// Whose it is. It cannot be changed.
    pub scope: VectorScope,
    /// Where its chunks are. It cannot be changed.
    pub backend: VectorBackendName,
    /// What a backend other than the local one knows it by. The store fills it in.
    pub backend_key: Option<String>,
    /// In a restored or copied store that has not been used yet, the key of the original.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_key: Option<String>,
    /// The name of the LLM config that the application embeds with.
    pub embedding_config: Option<String>,
    /// The length of every embedding. It cannot be changed.
    pub dimensions: u32,
    /// When it was made. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The application's own fields.
    pub metadata: Object,
}

impl VectorStore {
    pub(crate) fn key(&self) -> &str {
        self.backend_key.as_deref().unwrap_or(self.id.as_str())
    }
}

/// A piece of a file, with its embedding.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Chunk {
    /// Its id, which is unique within its store.
    pub id: String,
    /// The id of the file that it is from.
    pub file: String,
    /// Its place in that file.
    #[serde(default)]
    pub ordinal: u64,
    /// Its text.
    #[serde(default)]
    pub text: String,
    /// Fields to filter by.
    #[serde(default)]
    pub metadata: Object,
    /// Its embedding, which the application supplies.
    pub embedding: Vec<f32>,
}

/// A chunk that a search has found.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct VectorHit {
    /// The cosine of its embedding and the query, from -1 to 1.
    pub score: f32,
    /// The chunk.
    pub chunk: Chunk,
}
