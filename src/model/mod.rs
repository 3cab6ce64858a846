//! Plain serde types. Nothing here does any I/O.

#[macro_use]
mod macros;

mod agent;
mod content;
mod context;
mod conversation;
mod item;
mod llm_config;
mod message;
pub(crate) mod perspective;
mod session;
mod trace;
mod upload;
mod vector;
mod workflow;

pub use agent::{Agent, AgentId, AgentStatus};
pub use content::{Content, Media, ToolCall, ToolResult};
pub(crate) use content::{TITLE_CHARS, excerpt};
pub use context::{
    Budget, Context, PendingCall, SeqRanges, Summary, Todo, TodoList, TodoStatus, WorkingMemory,
};
pub use conversation::{Conversation, ConversationKind, ConversationStatus};
pub use item::{Item, ItemId, LogEntry, LogInfo};
pub(crate) use llm_config::SecretForm;
pub use llm_config::{LlmConfig, LlmConfigId, Provider, Revealed, Secret};
pub use message::{Amendment, Appended, Attachment, Draft, Message, MessageId, NewMessage, Role};
pub use session::{ForkPoint, NewSession, Parent, Session, SessionHeader, SessionId, SessionStatus};
pub use trace::{Tokens, Trace, TraceBody, TraceHeader, TraceId};
pub use upload::{Upload, UploadId};
pub use vector::{
    Chunk, VectorBackendName, VectorHit, VectorScope, VectorStore, VectorStoreId, VectorTemplate,
    VectorTemplateId,
};
pub use workflow::{Workflow, WorkflowId, WorkflowRun, WorkflowRunId, WorkflowRunStatus};
