//! The transaction runner, and one typed port for each stored concept.
//!
//! `chats` has the ports whose files lie in a chat's folder, and `catalog` the others.

mod batch;
pub mod catalog;
pub mod chats;
mod content;
mod context;
pub mod documents;
pub mod indexing;
pub mod last_use;
pub mod layout;
mod list;
pub mod logs;
mod merge;
mod query;
mod scope;
pub mod slot;
mod transaction;
pub mod tx;
pub mod vectors;

pub use batch::{Batch, Pending};
pub use context::{Repo, Settings};
pub use documents::{Document, Documents};
pub use list::List;
pub use query::{Page, PageToken, Query};
pub use scope::{Lockable, Locks, Reads, Scope, Writes};
pub use slot::Revision;
pub use transaction::Transaction;

/// Declares the methods that hand out the ports, for a type with a `scope` method.
macro_rules! ports {
    (@each $scope:ty, $receiver:tt, $(
        $(#[$doc:meta])* $name:ident $(<$value:ident>)? ($($arg:ident: $type:ty)?) -> $port:ident;
    )*) => {
        $($crate::repo::ports! { @one $scope, $receiver, $(#[$doc])* $name $(<$value>)? ($($arg: $type)?) -> $port })*
    };
    (@one $scope:ty, [& $($mutable:ident)?],
        $(#[$doc:meta])* $name:ident $(<$value:ident>)? ($($arg:ident: $type:ty)?) -> $port:ident
    ) => {
        $(#[$doc])*
        pub fn $name $(<$value: $crate::Value>)? (
            & $($mutable)? self $(, $arg: impl Into<$type>)?
        ) -> $crate::$port<'_, $($value,)? $scope> {
            $crate::$port::$name(self.scope() $(, $arg.into())?)
        }
    };
    ($scope:ty, $($receiver:tt)+) => {
        $crate::repo::ports! { @each $scope, [$($receiver)+],
            /// Agents.
            agents() -> Agents;
            /// Sessions.
            sessions() -> Sessions;
            /// Conversations.
            conversations() -> Conversations;
            /// The messages of one conversation.
            messages(chat: $crate::SessionId) -> Messages;
            /// The snapshot of one session's context window.
            working_memory(chat: $crate::SessionId) -> WorkingMemoryPort;
            /// The summaries of one conversation.
            summaries(chat: $crate::SessionId) -> Summaries;
            /// The todos of one session.
            todos(chat: $crate::SessionId) -> Todos;
            /// The calls to models in one conversation.
            traces(chat: $crate::SessionId) -> Traces;
            /// LLM configs, with their credentials.
            llm_configs() -> LlmConfigs;
            /// The files of a user, of a user and an agent, or of a session.
            workspace(scope: $crate::WorkspaceScope) -> Workspace;
            /// Uploaded files.
            uploads() -> Uploads;
            /// Definitions of workflows.
            workflows() -> Workflows;
            /// Runs of workflows.
            workflow_runs() -> WorkflowRuns;
            /// Templates for vector stores.
            vector_templates() -> VectorTemplates;
            /// The registry of vector stores.
            vector_stores() -> VectorStores;
            /// The chunks of one vector store.
            vectors(store: $crate::VectorStoreId) -> Vectors;
            /// The application's own documents and logs, of type `T`.
            collection<T>(name: String) -> Items;
        }
    };
}
pub(crate) use ports;
