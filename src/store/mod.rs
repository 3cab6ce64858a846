//! An open store, which hands out the ports.

mod operations;
mod perspectives;

use std::io::{Read, Write};
use std::path::Path;

use crate::admin::check;
use crate::admin::export::{self, ExportFormat};
use crate::admin::import::{self, ImportEvent, ImportOptions};
use crate::admin::kinds::AnyKind;
use crate::admin::stats::{self, Stats};
use crate::backend::{Backend, CheckMode, Finding};
use crate::error::{Damage, Result};
use crate::model::SessionId;
use crate::options::Options;
use crate::repo::catalog::starter::{self, Seeded, Starter};
use crate::repo::chats::subscription::Subscription;
use crate::repo::{Batch, Lockable, Repo, Transaction, ports};

/// A handle on one namespace of a store. Clones share it, across threads too; other processes open their own.
/// When the last clone is dropped, the store is checkpointed and complete without `.sheaf/`.
#[derive(Clone)]
pub struct Store {
    repo: Repo,
}

impl Store {
    pub(crate) fn new(repo: Repo) -> Self {
        Self { repo }
    }

    /// Opens the store at `location`, creating it if need be: a directory, a `postgres://` URL, or `memory:`.
    pub fn open(location: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(location)
    }

    /// A new, empty store that is gone with its last handle.
    pub fn memory() -> Self {
        Self::open("memory:").expect("nothing can keep a memory store from opening")
    }

    /// Starts from the default settings.
    pub fn options() -> Options {
        Options::default()
    }

    /// A handle on another namespace of the same store.
    pub fn namespace(&self, namespace: &str) -> Result<Self> {
        Repo::new(self.repo.backend().clone(), self.repo.settings().clone(), namespace).map(Self::new)
    }

    /// A handle on each namespace that holds anything, with the name of its folder.
    pub fn namespaces(&self) -> Result<Vec<(String, Self)>> {
        Ok(self.repo.namespaces()?.into_iter().map(|(name, repo)| (name, Self::new(repo))).collect())
    }

    ports!(Repo, &);

    /// The documents of the kind with this name, such as `agent`, as JSON. [`AnyKind`] lists the names.
    pub fn kind(&self, name: &str) -> Result<AnyKind<'_>> {
        AnyKind::new(&self.repo, name)
    }

    /// Adds starter data in one commit, and says what became of each document. What is present is skipped, and
    /// what was seeded once and then deleted stays deleted.
    pub fn seed(&self, starter: &Starter) -> Result<Vec<Seeded>> {
        starter::seed(&self.repo, starter)
    }

    /// Counts, bytes and tokens, by kind and by chat. It reads every chat.
    pub fn stats(&self) -> Result<Stats> {
        stats::stats(&self.repo)
    }

    /// Starts collecting writes for one commit.
    pub fn batch(&self) -> Batch {
        Batch::new(self.repo.clone())
    }

    /// Locks what `ids` name, runs `body`, and commits its writes if it returns `Ok`. It can reach nothing else,
    /// and must not use the store itself.
    ///
    /// ```
    /// # use sheafdb::*;
    /// # let store = Store::memory();
    /// # let chat = store.sessions().create(NewSession::new())?;
    /// store.transaction(&[&chat.id], |tx| {
    ///     if tx.messages(&chat.id).last_seq()? == 0 {
    ///         tx.messages(&chat.id).append(NewMessage::system("Be brief."))?;
    ///     }
    ///     Ok(())
    /// })?;
    /// # Ok::<(), Error>(())
    /// ```
    pub fn transaction<T>(
        &self,
        ids: &[&dyn Lockable],
        body: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        Transaction::run(&self.repo, ids, body)
    }

    /// A new id, for something that a batch or a transaction is to create and then refer to.
    pub fn new_id<Id: From<String>>(&self) -> Id {
        self.repo.new_id().into()
    }

    /// Delivers changes to session headers from now on. Commits of any process are seen; edits from outside
    /// are seen with [`Options::watch`], or after [`refresh`](Self::refresh).
    pub fn subscribe(&self) -> Result<Subscription> {
        Subscription::new(self.repo.clone())
    }

    /// Compares the listings in memory with the files, for a store that is not watched.
    pub fn refresh(&self) -> Result<()> {
        self.backend().refresh()
    }

    /// Imports the chats in `source`, as a stream, and tells `report` what became of each. `name` is what
    /// errors call the source.
    ///
    /// It commits a few chats at a time. After an error those stay, and importing the source again goes on.
    pub fn import(
        &self,
        name: &str,
        source: impl Read,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent),
    ) -> Result<()> {
        import::import_stream(&self.repo, name, source, options, &mut report)
    }

    /// The same for a file, a folder or, with the feature `zip`, a zip. It only reads them.
    pub fn import_path(
        &self,
        path: impl AsRef<Path>,
        options: &ImportOptions,
        mut report: impl FnMut(ImportEvent),
    ) -> Result<()> {
        import::import_path(&self.repo, path.as_ref(), options, &mut report)
    }

    /// Writes a chat to `out`, as a stream, and returns the damage that was passed over.
    pub fn export(
        &self,
        id: impl Into<SessionId>,
        format: ExportFormat,
        mut out: impl Write,
    ) -> Result<Vec<Damage>> {
        export::export(&self.repo, id.into(), format, &mut out)
    }

    /// Verifies every file in every namespace, and changes nothing.
    pub fn check(&self) -> Result<Vec<Finding>> {
        check::check(&self.repo, CheckMode::Report)
    }

    /// Verifies the store and carries out each finding's repair. Bytes are set aside, never discarded.
    /// After an error the repairs so far stay, and running it again goes on.
    pub fn repair(&self) -> Result<Vec<Finding>> {
        check::check(&self.repo, CheckMode::Repair)
    }

    /// What this handle has moved to `.sheaf/lost+found/` since the last call, such as a torn line. Each is
    /// also logged through `tracing`.
    pub fn take_notices(&self) -> Vec<Damage> {
        self.backend().take_notices()
    }

    /// Flushes the plain files now. Commits are durable without this; it happens by itself within a second.
    pub fn checkpoint(&self) -> Result<()> {
        self.backend().checkpoint()
    }

    /// The storage below the ports.
    pub fn backend(&self) -> &dyn Backend {
        &**self.repo.backend()
    }

    pub(crate) fn scope(&self) -> &Repo {
        &self.repo
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}
