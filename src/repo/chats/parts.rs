//! Documents of which a chat has one.

use super::amendments::hidden_among;
use super::files;
use crate::backend::{Folder, View};
use crate::error::Result;
use crate::model::{SessionId, TodoList, WorkingMemory};
use crate::repo::documents::{self, document};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Reads, Repo, Revision, Scope, Writes, last_use};

/// A session's working memory. A snapshot is no longer served once a message that it covers is retracted.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # let chat = store.sessions().create(NewSession::new())?;
/// store.messages(&chat.id).append(NewMessage::user("I live in Lyon"))?;
/// store.working_memory(&chat.id).save(WorkingMemory { entries: vec!["home: Lyon".into()], ..Default::default() })?;
/// store.messages(&chat.id).retract(1..)?;
/// assert_eq!(store.working_memory(&chat.id).get()?, None);
/// # Ok::<(), Error>(())
/// ```
pub type WorkingMemoryPort<'a, S = Repo> = Part<'a, WorkingMemory, S>;

/// A session's todos.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # let chat = store.sessions().create(NewSession::new())?;
/// store.todos(&chat.id).save(TodoList::from_iter(["Find a train", "Book it"]))?;
/// let list = store.todos(&chat.id).update(|list| list.items[0].status = TodoStatus::Completed)?;
/// assert_eq!(list.items[1].status, TodoStatus::Pending);
/// # Ok::<(), Error>(())
/// ```
pub type Todos<'a, S = Repo> = Part<'a, TodoList, S>;

impl Document for WorkingMemory {
    document!(SessionId, "working memory", files::COLLECTION, files::WORKING_MEMORY);
    const OWNS_FOLDER: bool = false;

    fn admit(&mut self, _: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        files::require(tx, folder, &self.id)?;
        self.through = tx.log_state(folder, files::MESSAGES)?.last_seq;
        self.skipped = hidden_among(tx, folder, 1..=self.through)?;
        last_use::note(tx, folder)
    }

    fn is_served(&self, view: &dyn View, folder: &Folder) -> Result<bool> {
        let is_within = self.through <= view.log_state(folder, files::MESSAGES)?.last_seq;
        Ok(is_within && hidden_among(view, folder, 1..=self.through)? == self.skipped)
    }
}

impl Document for TodoList {
    document!(SessionId, "todo list", files::COLLECTION, files::TODOS);
    const OWNS_FOLDER: bool = false;

    fn admit(&mut self, old: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        if old.is_none() {
            files::require(tx, folder, &self.id)?;
        }
        last_use::note(tx, folder)
    }
}

/// The one document of a kind in a chat. The methods are those of [`Documents`], without the id.
pub struct Part<'a, T, S = Repo> {
    all: Documents<'a, T, S>,
    chat: SessionId,
}

impl<'a, S: Scope> WorkingMemoryPort<'a, S> {
    pub(crate) fn working_memory(scope: &'a S, chat: SessionId) -> Self {
        Self { all: Documents::new(scope), chat }
    }
}

impl<'a, S: Scope> Todos<'a, S> {
    pub(crate) fn todos(scope: &'a S, chat: SessionId) -> Self {
        Self { all: Documents::new(scope), chat }
    }
}

impl<T: Document<Id = SessionId>, S: Reads> Part<'_, T, S> {
    /// The document, or `None` if there is none.
    pub fn get(&self) -> Result<Option<T>> {
        self.all.get(&self.chat)
    }

    /// The document with its revision, for [`save_if`](Self::save_if).
    pub fn get_with_revision(&self) -> Result<Option<(T, Revision)>> {
        self.all.get_with_revision(&self.chat)
    }
}

impl<'f, T: Document<Id = SessionId> + Default, S: Writes<'f>> Part<'_, T, S> {
    /// Stores the document, and fails if there is one.
    pub fn create(&self, document: T) -> S::Out<T> {
        self.all.create(self.claim(document))
    }

    /// Returns the stored document, after storing this one if there was none.
    pub fn get_or_create(&self, document: T) -> S::Out<T> {
        self.all.get_or_create(self.claim(document))
    }

    /// Creates or replaces the document.
    pub fn save(&self, document: T) -> S::Out<T> {
        self.all.save(self.claim(document))
    }

    /// Replaces the document if it is still at `revision`.
    pub fn save_if(&self, document: T, revision: Revision) -> S::Out<T> {
        self.all.save_if(self.claim(document), revision)
    }

    /// Changes the document under its lock, starting from an empty one if there is none.
    pub fn update(&self, change: impl FnOnce(&mut T) + Send + 'f) -> S::Out<T> {
        let chat = self.chat.clone();
        self.all.write_to(self.chat.as_str(), Ok(Locks::default()), move |tx, folder| {
            let old = documents::load::<T>(tx, folder)?;
            let mut document = old.as_ref().map(|old| old.value.clone()).unwrap_or_default();
            change(&mut document);
            document.set_id(chat);
            documents::write(tx, folder, old.as_ref(), document)
        })
    }

    /// Deletes the document, and says whether there was one.
    pub fn delete(&self) -> S::Out<bool> {
        self.all.delete(&self.chat)
    }

    fn claim(&self, mut document: T) -> T {
        document.set_id(self.chat.as_str().into());
        document
    }
}
