//! What every port works with: a backend, a namespace, and the sources of time and ids.

use std::sync::Arc;

use jiff::Timestamp;
use uuid::Uuid;

use super::chat;
use crate::backend::{Backend, Collection, Folder, name_for};
use crate::error::Result;
use crate::model::SessionId;

/// Replaces what makes two runs differ.
#[derive(Clone, Default)]
pub struct Settings {
    pub clock: Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>,
    pub ids: Option<Arc<dyn Fn() -> String + Send + Sync>>,
}

/// The scope of the ports that a [`Store`](crate::Store) hands out: each write is a commit of its own.
#[derive(Clone)]
pub struct Repo(Arc<Inner>);

struct Inner {
    backend: Arc<dyn Backend>,
    settings: Settings,
    /// The namespace's folder name.
    namespace: String,
    chats: Collection,
}

impl Repo {
    pub(crate) fn new(backend: Arc<dyn Backend>, settings: Settings, namespace: &str) -> Result<Self> {
        Ok(Self::in_folder(backend, settings, name_for(namespace)?))
    }

    pub(crate) fn in_folder(backend: Arc<dyn Backend>, settings: Settings, namespace: String) -> Self {
        let chats = Collection::new(&format!("{namespace}/{}", chat::COLLECTION));
        Self(Arc::new(Inner { backend, settings, namespace, chats }))
    }

    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(crate) fn collection(&self, kind: &str) -> Collection {
        if kind == chat::COLLECTION {
            self.0.chats.clone()
        } else {
            Collection::new(&format!("{}/{kind}", self.0.namespace))
        }
    }

    pub(crate) fn chat(&self, id: &SessionId) -> Result<Folder> {
        Ok(self.0.chats.folder(&name_for(id.as_str())?))
    }

    pub(crate) fn new_id(&self) -> String {
        self.id_from(Uuid::now_v7)
    }

    /// An id from `uuid`, unless the application supplies the ids.
    pub(super) fn id_from(&self, uuid: impl FnOnce() -> Uuid) -> String {
        let generated = || uuid().hyphenated().encode_lower(&mut [0; 36]).to_owned();
        self.settings().ids.as_ref().map_or_else(generated, |ids| ids())
    }
}
