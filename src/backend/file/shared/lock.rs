//! Kernel locks, with a timeout.
//!
//! Stripes are locked in ascending order, and then the journal. Any other lock is only tried, or waited for briefly.

use std::time::Duration;

use super::stripes::{self, Stripes};
use crate::backend::config::{Access, Config};
use crate::backend::file::disk::root::{Handle, Root};
use crate::backend::file::disk::{LockMode, OpenMode, paths};
use crate::error::{Error, Result};

/// How long a stripe is first waited for while others are kept locked.
const FIRST_PATIENCE: Duration = Duration::from_millis(50);

/// Takes a store's locks.
#[derive(Clone, Copy)]
pub struct Locks<'a> {
    pub root: &'a Root,
    pub config: &'a Config,
    /// With it, a lock file need not be opened anew. The caller must then see, once it has the lock, that the
    /// store is still in that generation.
    pub generation: Option<u64>,
}

impl Locks<'_> {
    pub fn open(&self, path: &str) -> Result<Lock> {
        let file = match (self.config.access, self.generation) {
            (Access::ReadOnly, _) => self.root.open_if_present(path, OpenMode::Read)?,
            (_, Some(generation)) => Some(self.root.open_lock(path, generation)?),
            (_, None) => Some(self.root.ensure(path)?),
        };
        Ok(Lock { file, is_held: false })
    }

    /// Fails with [`Error::Busy`] if it is not had within `timeout`.
    pub fn acquire(&self, path: &str, mode: LockMode, timeout: Duration) -> Result<Lock> {
        self.acquire_within(path, mode, timeout)?.ok_or_else(|| self.busy(path, timeout))
    }

    /// Takes all of them or none. It does not wait long for one while it keeps others, since that would pass a stopped
    /// process's hold on one chat on to many.
    pub fn stripes(&self, stripes: Stripes, mode: LockMode, timeout: Duration) -> Result<Vec<Lock>> {
        let began = self.root.disk().elapsed();
        let time_left = || timeout.saturating_sub(self.root.disk().elapsed() - began);
        let (mut patience, mut hard_won) = (FIRST_PATIENCE, None);
        'attempt: loop {
            let mut locks = Vec::new();
            for path in stripes::numbers(stripes).map(paths::stripe_lock) {
                if let Some((_, lock)) = hard_won.take_if(|(won, _)| *won == path) {
                    locks.push(lock);
                    continue;
                }
                let keeps_others = !locks.is_empty() || hard_won.is_some();
                let wait = if keeps_others { time_left().min(patience) } else { time_left() };
                if let Some(lock) = self.acquire_within(&path, mode, wait)? {
                    locks.push(lock);
                    continue;
                }
                drop((locks, hard_won.take()));
                let wait = time_left();
                let lock = if wait.is_zero() { None } else { self.acquire_within(&path, mode, wait)? };
                let lock = lock.ok_or_else(|| self.busy(&path, timeout))?;
                // Its holder was only slow, and would take it back at once.
                (patience, hard_won) = (2 * patience.max(wait - time_left()), Some((path, lock)));
                continue 'attempt;
            }
            return Ok(locks);
        }
    }

    fn acquire_within(&self, path: &str, mode: LockMode, timeout: Duration) -> Result<Option<Lock>> {
        let mut lock = self.open(path)?;
        let mut wait = Wait::new(self.root, timeout);
        while !lock.try_acquire(mode)? {
            if !wait.pause() {
                return Ok(None);
            }
        }
        Ok(Some(lock))
    }

    fn busy(&self, path: &str, timeout: Duration) -> Error {
        let path = self.root.path().join(path);
        Error::Busy(format!("another process or thread kept {} locked for {timeout:?}", path.display()))
    }

    /// The stripes that have a lock file. Nobody holds any other, and a new store has none.
    pub fn existing_stripes(&self) -> Result<Stripes> {
        let numbers = self.root.list(paths::LOCKS)?.into_iter().filter_map(|(name, _)| name.parse().ok());
        let stripes = numbers.filter_map(|number| Stripes::checked_shl(1, number));
        Ok(stripes.fold(0, |all, stripe| all | stripe) & stripes::all(self.config))
    }

    /// `None` at once if one of them is taken.
    pub fn try_stripes(&self, stripes: Stripes) -> Result<Option<Vec<Lock>>> {
        unless_busy(self.stripes(stripes, LockMode::Exclusive, Duration::ZERO))
    }
}

/// For work that can be left to whoever has the lock.
pub fn unless_busy<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Busy(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// A lock file, which is unlocked when dropped.
pub struct Lock {
    /// `None` in a read-only store that no writer has ever opened.
    file: Option<Handle>,
    is_held: bool,
}

impl Lock {
    pub fn try_acquire(&mut self, mode: LockMode) -> Result<bool> {
        self.is_held = self.file.as_ref().map_or(Ok(true), |file| file.try_lock(mode))?;
        Ok(self.is_held)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile has the descriptor too.
        if let Some(file) = self.file.take().filter(|file| !self.is_held || file.unlock().is_ok()) {
            file.close_lock();
        }
    }
}

/// Waits by polling, since `flock` has no timeout.
pub struct Wait<'a> {
    root: &'a Root,
    timeout: Duration,
    began: Option<Duration>,
}

impl<'a> Wait<'a> {
    /// Most holders are done within one flush of a fast disk, which is less than the shortest sleep.
    const YIELDING: Duration = Duration::from_micros(200);
    const LONGEST_SLEEP: Duration = Duration::from_millis(1);

    pub fn new(root: &'a Root, timeout: Duration) -> Self {
        Self { root, timeout, began: None }
    }

    /// Lets a moment pass. Returns false, at once, if the time is up.
    pub fn pause(&mut self) -> bool {
        let now = self.root.disk().elapsed();
        let waited = now - *self.began.get_or_insert(now);
        if waited >= self.timeout {
            return false;
        }
        let sleep =
            if waited < Self::YIELDING { Duration::ZERO } else { (waited / 8).min(Self::LONGEST_SLEEP) };
        self.root.disk().pause(sleep);
        true
    }
}
