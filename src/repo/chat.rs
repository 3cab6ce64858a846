//! The files of a chat's folder.

use crate::backend::{Folder, View};
use crate::error::{Error, Result};
use crate::model::SessionId;

pub const COLLECTION: &str = "conversations";
pub const CONVERSATION: &str = "conversation.json";
pub const SESSION: &str = "session.json";
pub const MESSAGES: &str = "messages.jsonl";
pub const AMENDMENTS: &str = "amendments.jsonl";
pub const BLOBS: &str = "blobs";

pub fn exists(view: &dyn View, folder: &Folder) -> Result<bool> {
    for entry in [CONVERSATION, SESSION, MESSAGES] {
        if view.size(folder, entry)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Nothing that is written into a chat ever creates it.
pub fn require(view: &dyn View, folder: &Folder, id: &SessionId) -> Result<()> {
    if exists(view, folder)? { Ok(()) } else { Err(Error::not_found("chat", id)) }
}

/// The entry that holds the content with this hash.
pub fn blob(hash: &str) -> Result<String> {
    let hash =
        blake3::Hash::from_hex(hash).map_err(|_| Error::Invalid(format!("{hash:?} is not a blake3 hash")))?;
    Ok(format!("{BLOBS}/{hash}"))
}
