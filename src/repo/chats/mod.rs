//! The ports whose files lie in a chat's folder.

pub mod amendments;
pub mod attachments;
pub mod conversations;
pub mod drafts;
pub mod files;
mod fork;
pub mod headers;
pub mod line;
pub mod messages;
pub mod new_messages;
pub mod parts;
pub mod purge;
pub mod redact;
pub mod sessions;
pub mod stream;
pub mod subscription;
pub mod summaries;
pub mod traces;
mod window;
