//! Where a port's operations run. A port is written once, and works in a store, a batch and a transaction.

use std::cell::Cell;
use std::sync::Arc;

use super::Repo;
use super::tx::Tx;
use crate::backend::{Folder, View};
use crate::error::{Error, Result};

/// How often locking starts again because what must be locked has grown.
const LOCK_ROUNDS: usize = 16;

/// A store, a batch or a transaction.
pub trait Scope {
    /// What a write returns: a `Result` at once, or a [`Pending`](crate::Pending) in a batch.
    type Out<T>;

    /// Whether each write is a commit of its own.
    #[doc(hidden)]
    const COMMITS_ALONE: bool = false;

    #[doc(hidden)]
    fn repo(&self) -> &Repo;
}

/// A scope that takes writes whose closures live for `'f`.
pub trait Writes<'f>: Scope {
    #[doc(hidden)]
    fn write<T>(
        &self,
        locks: Result<Locks>,
        op: impl FnOnce(&mut Tx) -> Result<T> + Send + 'f,
    ) -> Self::Out<T>
    where
        T: Send + 'static;
}

/// A scope that can be read: a store or a transaction.
pub trait Reads: Scope {
    /// `op` may be run more than once, and may see half a commit in any run but the last.
    #[doc(hidden)]
    fn read<T>(&self, folders: &[Folder], op: impl Fn(&dyn View) -> Result<T>) -> Result<T>;
}

/// Something that a transaction can lock: an id, for one.
pub trait Lockable {
    #[doc(hidden)]
    fn locks(&self, repo: &Repo) -> Result<Locks>;
}

/// Locks that have been worked out, or the reason why they could not be.
impl Lockable for Result<Locks> {
    fn locks(&self, _: &Repo) -> Result<Locks> {
        self.clone()
    }
}

type Discover = Arc<dyn Fn(&dyn View) -> Result<Vec<Folder>> + Send + Sync>;

/// The folders that a write needs.
#[derive(Clone, Default)]
pub struct Locks {
    pub(crate) folders: Vec<Folder>,
    /// Finds further folders, once the others are locked.
    pub(crate) discover: Vec<Discover>,
}

impl Locks {
    pub(crate) fn of(folder: Folder) -> Self {
        Self { folders: vec![folder], discover: Vec::new() }
    }

    pub(crate) fn all<'a>(folders: impl IntoIterator<Item = &'a Folder>) -> Self {
        Self { folders: folders.into_iter().cloned().collect(), discover: Vec::new() }
    }

    pub(crate) fn when_locked(
        discover: impl Fn(&dyn View) -> Result<Vec<Folder>> + Send + Sync + 'static,
    ) -> Self {
        Self { folders: Vec::new(), discover: vec![Arc::new(discover)] }
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        self.folders.extend(other.folders);
        self.discover.extend(other.discover);
        self
    }

    fn discovered(&self, view: &dyn View) -> Result<Vec<Folder>> {
        Ok(self.discover.iter().map(|discover| discover(view)).collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Repo {
    /// The one runner: locks, lets `decide` read and queue writes, and commits them.
    pub(crate) fn run<T>(&self, mut locks: Locks, decide: impl FnOnce(Tx) -> Result<(Tx, T)>) -> Result<T> {
        let _inside = Inside::enter(self)?;
        for _ in 0..LOCK_ROUNDS {
            locks.folders.sort_unstable();
            locks.folders.dedup();
            let txn = self.backend().lock(&locks.folders)?;
            let mut missing = locks.discovered(&*txn)?;
            missing.retain(|folder| locks.folders.binary_search(folder).is_err());
            if missing.is_empty() {
                let (tx, value) = decide(Tx::new(self, txn, locks.folders))?;
                return tx.commit().map(|()| value);
            }
            locks.folders.extend(missing);
        }
        Err(Error::Busy("what must be locked keeps growing".into()))
    }
}

#[cfg(feature = "search")]
impl Repo {
    pub(crate) fn refuse_inside_transaction(&self) -> Result<()> {
        Inside::refuse(self)
    }
}

impl Scope for Repo {
    type Out<T> = Result<T>;
    const COMMITS_ALONE: bool = true;

    fn repo(&self) -> &Repo {
        self
    }
}

impl<'f> Writes<'f> for Repo {
    fn write<T>(&self, locks: Result<Locks>, op: impl FnOnce(&mut Tx) -> Result<T> + Send + 'f) -> Result<T> {
        self.run(locks?, |mut tx| op(&mut tx).map(|value| (tx, value)))
    }
}

impl Reads for Repo {
    fn read<T>(&self, folders: &[Folder], op: impl Fn(&dyn View) -> Result<T>) -> Result<T> {
        if !folders.is_empty() {
            Inside::refuse(self)?;
        }
        let mut outcome = None;
        self.backend().read(folders, &mut |view| outcome = Some(op(view)))?;
        outcome.expect("a read that succeeds has run")
    }
}

impl<S: Scope> Scope for &S {
    type Out<T> = S::Out<T>;

    fn repo(&self) -> &Repo {
        S::repo(self)
    }
}

impl<'f, S: Writes<'f>> Writes<'f> for &S {
    fn write<T>(&self, locks: Result<Locks>, op: impl FnOnce(&mut Tx) -> Result<T> + Send + 'f) -> S::Out<T>
    where
        T: Send + 'static,
    {
        S::write(self, locks, op)
    }
}

impl<S: Reads> Reads for &S {
    fn read<T>(&self, folders: &[Folder], op: impl Fn(&dyn View) -> Result<T>) -> Result<T> {
        S::read(self, folders, op)
    }
}

thread_local! {
    /// The address of the backend in which this thread holds locks.
    static INSIDE: Cell<usize> = const { Cell::new(0) };
}

/// Folders share locks, so a closure that used its own store would wait for itself, but only now and then.
/// It is refused every time instead.
struct Inside(usize);

impl Inside {
    fn enter(repo: &Repo) -> Result<Self> {
        Self::refuse(repo).map(|()| Self(INSIDE.replace(Self::address(repo))))
    }

    fn refuse(repo: &Repo) -> Result<()> {
        if INSIDE.get() != Self::address(repo) {
            return Ok(());
        }
        Err(Error::Invalid(
            "the store cannot be used inside its own transaction or update; use the transaction".into(),
        ))
    }

    fn address(repo: &Repo) -> usize {
        Arc::as_ptr(repo.backend()).addr()
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(self.0);
    }
}
