//! One agent's part of a namespace.

use std::collections::BTreeSet;

use crate::backend::{Folder, View, name_for};
use crate::error::Result;
use crate::model::perspective::{ConversationId, IdentityId, MessageRef, Observation};
use crate::repo::tx::Tx;
use crate::repo::{Batch, Document, Locks, Reads, Repo, Scope, Transaction, Writes, documents};

/// The prefix of every perspective's collections.
pub const PERSPECTIVES: &str = "perspectives/";
/// 96 bits: nobody can choose an external id that leads to another's folder.
const DIGEST_DIGITS: usize = 24;
const LABEL_BYTES: usize = 16;

/// What one agent has seen, done and remembered. It reaches nothing of another agent's: their ids are not found.
///
/// It comes from a store, a batch or a transaction, and its writes go where that one's do.
///
/// ```
/// # use sheafdb::{*, graph::*};
/// # use serde_json::json;
/// # let store = Store::memory();
/// let scout = store.perspective("scout")?;
/// let hello = Observation::new("slack", "C42", "U7", "1712.001", json!({"text": "Hello"}));
/// let captured = scout.capture(hello.clone())?;
/// assert!(scout.capture(hello)?.duplicate);
/// assert_eq!(store.perspective("clerk")?.conversations().get(&captured.conversation)?, None);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Perspective<S = Repo> {
    outer: S,
    /// Its collections are the agent's.
    home: Repo,
    /// The name of the agent's folder, which every derived id depends on.
    name: String,
    agent: String,
}

impl<S: Scope> Perspective<S> {
    pub(crate) fn new(outer: S, agent: &str) -> Result<Self> {
        Ok(Self { agent: agent.into(), ..Self::in_folder(outer, name_for(agent)?) })
    }

    fn in_folder(outer: S, name: String) -> Self {
        Self { home: outer.repo().within(&[PERSPECTIVES, &name].concat()), outer, agent: name.clone(), name }
    }

    /// The agent.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The id of a connector's conversation, whether or not it has been captured.
    pub fn conversation_id(&self, connector: &str, external_id: &str) -> ConversationId {
        self.derive(connector, &["conversation", connector, external_id]).into()
    }

    /// The id of a connector's account, whether or not it has been seen.
    pub fn identity_id(&self, connector: &str, external_id: &str) -> IdentityId {
        self.derive(connector, &["identity", connector, external_id]).into()
    }

    /// The name that an observation's message has once it is captured, for later writes in the same batch.
    pub fn reference(&self, observation: &Observation) -> MessageRef {
        let conversation = self.conversation_id(&observation.connector, &observation.conversation.id);
        MessageRef { conversation, external_id: observation.key() }
    }

    /// A plain id that only this agent has for `parts`. They are hashed, since they may be phone numbers.
    pub(super) fn derive(&self, label: &str, parts: &[&str]) -> String {
        let mut hasher = blake3::Hasher::new();
        for part in [self.name.as_str()].iter().chain(parts) {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        let label: String = label.chars().filter(char::is_ascii_alphanumeric).take(LABEL_BYTES).collect();
        let label = if label.is_empty() { "id".into() } else { label.to_ascii_lowercase() };
        format!("{label}-{}", &hasher.finalize().to_hex()[..DIGEST_DIGITS])
    }

    pub(crate) fn folder<T: Document>(&self, id: impl AsRef<str>) -> Result<Folder> {
        self.folder_in(T::COLLECTION, id)
    }

    pub(crate) fn folder_in(&self, collection: &str, id: impl AsRef<str>) -> Result<Folder> {
        Ok(self.home.collection(collection).folder(&name_for(id.as_ref())?))
    }

    /// Runs `op` with what `plan` has prepared, under the locks that it names. This is not [`Writes`], so that
    /// the ports of a perspective have no write but those that keep its rules.
    pub(super) fn write<'f, P: Send + 'f, T: Send + 'static>(
        &self,
        plan: impl FnOnce() -> Result<(Locks, P)>,
        op: impl FnOnce(&mut Tx, P) -> Result<T> + Send + 'f,
    ) -> S::Out<T>
    where
        S: Writes<'f>,
    {
        let (locks, prepared) = match plan() {
            Ok((locks, prepared)) => (Ok(locks), Ok(prepared)),
            Err(error) => (Err(error.clone()), Err(error)),
        };
        self.outer.write(locks, move |tx| op(tx, prepared?))
    }

    /// Runs `op` with one folder locked.
    pub(super) fn write_to<'f, T: Send + 'static>(
        &self,
        folder: Result<Folder>,
        op: impl FnOnce(&mut Tx, &Folder) -> Result<T> + Send + 'f,
    ) -> S::Out<T>
    where
        S: Writes<'f>,
    {
        self.write(|| folder.map(|folder| (Locks::of(folder.clone()), folder)), |tx, folder| op(tx, &folder))
    }

    /// Runs `op` on a view of one folder.
    pub(crate) fn look<T>(&self, folder: &Folder, op: impl Fn(&dyn View) -> Result<T>) -> Result<T>
    where
        S: Reads,
    {
        self.read(std::slice::from_ref(folder), op)
    }

    /// Runs `op` on the folder of a `D`, if there is one.
    pub(super) fn look_into<D: Document, T>(
        &self,
        id: &str,
        op: impl Fn(&dyn View, &Folder) -> Result<T>,
    ) -> Result<T>
    where
        S: Reads,
    {
        let folder = self.folder::<D>(id)?;
        self.look(&folder, |view| documents::require::<D>(view, &folder, id).and_then(|()| op(view, &folder)))
    }
}

impl Perspective {
    /// Every perspective that holds anything. An agent whose name is not a plain id has its folder's name.
    pub(crate) fn all(repo: &Repo) -> Result<Vec<Self>> {
        let collections = repo.collections(PERSPECTIVES)?;
        let names: BTreeSet<_> = collections.iter().filter_map(|(path, _)| path.split('/').next()).collect();
        Ok(names.into_iter().map(|name| Self::in_folder(repo.clone(), name.into())).collect())
    }
}

impl<S: Scope> Scope for Perspective<S> {
    type Out<T> = S::Out<T>;

    fn repo(&self) -> &Repo {
        &self.home
    }
}

impl<S: Reads> Reads for Perspective<S> {
    fn read<T>(&self, folders: &[Folder], op: impl Fn(&dyn View) -> Result<T>) -> Result<T> {
        self.outer.read(folders, op)
    }
}

impl<S> std::fmt::Debug for Perspective<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Perspective").field(&self.agent).finish()
    }
}

impl Batch {
    /// An agent's perspective, whose writes join this batch.
    pub fn perspective(&self, agent: &str) -> Result<Perspective<&Self>> {
        Perspective::new(self, agent)
    }
}

impl Transaction<'_> {
    /// An agent's perspective, within what [`Perspective::lock`] has locked for this transaction.
    pub fn perspective(&self, agent: &str) -> Result<Perspective<&Self>> {
        Perspective::new(self, agent)
    }
}
