use std::sync::Arc;

use super::{files, headers, sessions};
use crate::backend::{Folder, View};
use crate::error::Result;
use crate::model::{Conversation, SessionHeader, SessionId};
use crate::repo::documents::{Dependents, document, listed, port};
use crate::repo::{Document, Documents, Query, Reads, Repo};

/// Conversations. Deleting one deletes its session too, and that session's descendants.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// let room = store.conversations().create(Conversation { topic: Some("Release".into()), ..Default::default() })?;
/// store.messages(&room.id).append(NewMessage::user("Ship it").sender("ada"))?;
/// assert_eq!(store.conversations().list().fetch()?.items, [room]);
/// # Ok::<(), Error>(())
/// ```
pub type Conversations<'a, S = Repo> = Documents<'a, Conversation, S>;

port!(conversations, Conversation);

impl Document for Conversation {
    document!(SessionId, "conversation", files::COLLECTION, files::CONVERSATION);
    const DEPENDENTS: Option<Dependents> = Some(sessions::descendants);

    fn exists(view: &dyn View, folder: &Folder) -> Result<bool> {
        files::exists(view, folder)
    }
}

impl<'a, S: Reads> Conversations<'a, S> {
    /// Lists every chat from memory, at any depth. For one without a session, the header has only the id, the
    /// times, the count and the preview.
    pub fn headers(&self) -> Query<'a, Arc<SessionHeader>, S> {
        Query::new(self.scope, self.collection.clone(), vec![listed::<Conversation>()], |_, _, row| {
            headers::decode(row).map(Some)
        })
    }
}
