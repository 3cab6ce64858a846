//! Writes that are collected first and committed together.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use super::tx::Tx;
use super::{Locks, Repo, Scope, Writes};
use crate::error::Result;
use crate::sync;

type Op = Box<dyn FnOnce(&mut Tx) -> Result<Publish> + Send>;
/// Hands a write's result to its [`Pending`].
type Publish = Box<dyn FnOnce()>;

/// Writes to any ports that become one commit with one flush: all of them happen, or none.
///
/// A batch holds no lock until it is committed. It is owned and `Send`, so async code can fill it anywhere
/// and commit it in `spawn_blocking`. Each write sees those before it.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// let chat: SessionId = store.new_id();
/// let mut batch = store.batch();
/// batch.sessions().create(NewSession::for_user("ada").id(&chat));
/// let first = batch.messages(&chat).append(NewMessage::user("Find me a train"));
/// batch.commit()?;
/// assert_eq!(first.take().unwrap().message.seq, 1);
/// # Ok::<(), Error>(())
/// ```
#[must_use = "nothing is written until the batch is committed"]
pub struct Batch {
    repo: Repo,
    writes: RefCell<Vec<(Result<Locks>, Op)>>,
}

/// The result of a write in a batch, which is there once the batch has been committed.
pub struct Pending<T>(Arc<Mutex<Option<T>>>);

impl<T> Pending<T> {
    /// The result, or `None` if the batch has not been committed, or has failed.
    pub fn take(self) -> Option<T> {
        sync::lock(&self.0).take()
    }
}

impl Batch {
    pub(crate) fn new(repo: Repo) -> Self {
        Self { repo, writes: RefCell::default() }
    }

    super::ports!(Self, &mut);

    /// Commits every write, or returns the error of the first that fails.
    pub fn commit(self) -> Result<()> {
        let (locks, ops): (Vec<_>, Vec<_>) = self.writes.into_inner().into_iter().unzip();
        let locks =
            locks.into_iter().try_fold(Locks::default(), |all, locks| locks.map(|locks| all.and(locks)))?;
        let results = self.repo.run(locks, |mut tx| {
            let results = ops.into_iter().map(|op| op(&mut tx)).collect::<Result<Vec<_>>>()?;
            Ok((tx, results))
        })?;
        results.into_iter().for_each(|publish| publish());
        Ok(())
    }

    fn scope(&self) -> &Self {
        self
    }
}

impl Scope for Batch {
    type Out<T> = Pending<T>;

    fn repo(&self) -> &Repo {
        &self.repo
    }
}

impl Writes<'static> for Batch {
    fn write<T>(
        &self,
        locks: Result<Locks>,
        op: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Pending<T>
    where
        T: Send + 'static,
    {
        let result = Arc::<Mutex<Option<T>>>::default();
        let pending = Pending(result.clone());
        let op = move |tx: &mut Tx| {
            op(tx).map(|value| Box::new(move || *sync::lock(&result) = Some(value)) as Publish)
        };
        self.writes.borrow_mut().push((locks, Box::new(op)));
        pending
    }
}
