//! The ports whose files lie in a chat's folder.

pub mod amendments;
pub mod attachments;
pub mod conversations;
pub mod drafts;
pub mod files;
mod fork;
pub mod headers;
pub mod line;
mod media;
pub mod messages;
pub mod new_messages;
mod pairing;
pub mod parts;
pub mod purge;
pub mod records;
pub mod redact;
pub mod sessions;
pub mod stream;
pub mod subscription;
pub mod summaries;
pub mod traces;
pub mod window;
