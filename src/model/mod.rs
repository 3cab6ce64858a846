//! Plain serde types. Nothing here does any I/O.

#[macro_use]
mod macros;

mod body;
mod conversation;
mod message;
mod session;

pub use body::{Content, ToolCall, ToolResult};
pub(crate) use body::{excerpt, role_of};
pub use conversation::{Conversation, ConversationKind, ConversationStatus};
pub use message::{Amendment, Appended, Attachment, Message, MessageId, NewMessage, Role};
pub use session::{ForkPoint, NewSession, Parent, Session, SessionHeader, SessionId, SessionStatus};
