//! Reading, deciding and writing under one set of locks.

use std::cell::RefCell;

use super::tx::Tx;
use super::{Lockable, Locks, Reads, Repo, Scope, Writes};
use crate::backend::{Folder, View};
use crate::error::{Error, Result};

/// The ports inside [`Store::transaction`](crate::Store::transaction). Reads see the writes so far, and
/// nobody else reads or writes what is locked until it ends.
pub struct Transaction<'a> {
    repo: &'a Repo,
    tx: RefCell<Tx<'a>>,
    /// The error of a write that failed halfway, after which nothing may be committed.
    broken: RefCell<Option<Error>>,
}

impl Transaction<'_> {
    pub(crate) fn run<T>(
        repo: &Repo,
        what: &[&dyn Lockable],
        body: impl FnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        let locks =
            what.iter().try_fold(Locks::default(), |all, one| one.locks(repo).map(|locks| all.and(locks)))?;
        repo.run(locks, |tx| {
            let transaction =
                Transaction { repo: tx.repo(), tx: RefCell::new(tx), broken: RefCell::default() };
            let value = body(&transaction)?;
            transaction.broken.into_inner().map_or(Ok((transaction.tx.into_inner(), value)), Err)
        })
    }

    super::ports!(Self, &);

    fn scope(&self) -> &Self {
        self
    }
}

impl Scope for Transaction<'_> {
    type Out<T> = Result<T>;

    fn repo(&self) -> &Repo {
        self.repo
    }
}

impl<'f> Writes<'f> for Transaction<'_> {
    fn write<T>(&self, locks: Result<Locks>, op: impl FnOnce(&mut Tx) -> Result<T> + Send + 'f) -> Result<T> {
        let mut tx = self.tx.borrow_mut();
        locks?.folders.iter().try_for_each(|folder| tx.check_locked(folder))?;
        let writes_before = tx.writes();
        op(&mut tx).inspect_err(|error| {
            if tx.writes() != writes_before {
                self.broken.replace(Some(error.clone()));
            }
        })
    }
}

impl Reads for Transaction<'_> {
    fn read<T>(&self, _: &[Folder], op: impl Fn(&dyn View) -> Result<T>) -> Result<T> {
        op(&*self.tx.borrow())
    }
}
