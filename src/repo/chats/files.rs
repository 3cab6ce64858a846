//! The files of a chat's folder, and how a port gets at them.

use crate::backend::{Folder, View};
use crate::error::{Error, Result};
use crate::model::SessionId;
use crate::repo::tx::Tx;
use crate::repo::{Locks, Reads, Scope, Writes};

pub const COLLECTION: &str = "conversations";
pub const CONVERSATION: &str = "conversation.json";
pub const SESSION: &str = "session.json";
pub const MESSAGES: &str = "messages.jsonl";
pub const AMENDMENTS: &str = "amendments.jsonl";
pub const RECORDS: &str = "records.jsonl";
pub const WORKING_MEMORY: &str = "working-memory.json";
pub const TODOS: &str = "todos.json";
pub const TRACES: &str = "traces.jsonl";
pub const TRACE_BODIES: &str = "traces";
pub const SUMMARIES: &str = "summaries";
pub const DRAFTS: &str = "drafts";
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

/// The id of the chat in a folder.
pub fn id_of(view: &dyn View, folder: &Folder) -> Result<SessionId> {
    #[derive(serde::Deserialize)]
    struct Named {
        id: SessionId,
    }
    if !crate::backend::is_plain(folder.name()) {
        for entry in [CONVERSATION, SESSION] {
            if let Some(stored) = crate::repo::slot::load::<Named>(view, folder, entry)? {
                return Ok(stored.value.id);
            }
        }
    }
    Ok(folder.name().into())
}

/// The entry that holds the content with this hash.
pub fn blob(hash: &str) -> Result<String> {
    let hash =
        blake3::Hash::from_hex(hash).map_err(|_| Error::Invalid(format!("{hash:?} is not a blake3 hash")))?;
    Ok(format!("{BLOBS}/{hash}"))
}

/// The names of the entries directly in `directory` that end in `extension`. People leave other files there.
pub fn named_in(view: &dyn View, folder: &Folder, directory: &str, extension: &str) -> Result<Vec<String>> {
    let stem = |name: &str| Some(name[directory.len() + 1..].strip_suffix(extension)?.to_owned());
    let stems = view.entries(folder, directory)?.into_iter().filter_map(|entry| stem(&entry.name));
    Ok(stems.filter(|stem| crate::backend::is_folder_name(stem)).collect())
}

/// One chat in one scope.
pub struct Chat<'a, S> {
    pub scope: &'a S,
    pub id: SessionId,
}

impl<S> Clone for Chat<'_, S> {
    fn clone(&self) -> Self {
        Self { scope: self.scope, id: self.id.clone() }
    }
}

impl<S: Scope> Chat<'_, S> {
    pub fn folder(&self) -> Result<Folder> {
        self.scope.repo().chat(&self.id)
    }

    /// Runs `op` if the chat exists.
    pub fn read<T>(&self, op: impl Fn(&dyn View, &Folder) -> Result<T>) -> Result<T>
    where
        S: Reads,
    {
        let folder = self.folder()?;
        self.scope.read(std::slice::from_ref(&folder), |view| {
            require(view, &folder, &self.id).and_then(|()| op(view, &folder))
        })
    }

    /// Runs `op` if the chat exists.
    pub fn write<'f, T: Send + 'static>(
        &self,
        op: impl FnOnce(&mut Tx, &Folder) -> Result<T> + Send + 'f,
    ) -> S::Out<T>
    where
        S: Writes<'f>,
    {
        let (id, folder) = (self.id.clone(), self.folder());
        self.scope.write(folder.clone().map(Locks::of), move |tx| {
            let folder = folder?;
            require(tx, &folder, &id).and_then(|()| op(tx, &folder))
        })
    }
}
