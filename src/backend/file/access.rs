//! Lets readers and writers at folders, after finishing what a dead writer has left there.

use std::time::Duration;

use super::commit::checkpoint::checkpoint;
use super::commit::finish::{finish_abandoned, finish_locked, retry_held};
use super::commit::held::Held;
use super::commit::journal_lock::JournalLock;
use super::disk::LockMode;
use super::engine::{ATTEMPTS, Engine};
use super::read::snapshot::{Moment, Snapshot};
use super::shared::files::{EngineFiles, unsettled};
use super::shared::lock::Lock;
use super::shared::stripes::{self, Stripes};
use crate::backend::Folder;
use crate::error::{Error, Result, log_failure};

/// A read that commits have disturbed this often asks for a lock.
const UNLOCKED_READS: usize = 2;
/// How long it asks, before it tries without again. A writer that has stopped disturbs no read.
const READ_PATIENCE: Duration = Duration::from_millis(20);

/// Folders that no commit changes while it lives.
pub struct LockGuard {
    pub snapshot: Snapshot,
    pub stripes: Stripes,
    _locks: Vec<Lock>,
}

impl Engine {
    /// Runs `read` until no commit to `folders` has come in between. Mostly that takes no lock, so readers hold up
    /// no writer.
    pub fn read<T>(&self, folders: &[Folder], mut read: impl FnMut(&Snapshot) -> T) -> Result<T> {
        let stripes = self.setup.stripes_of(folders);
        let mut attempts = 0;
        loop {
            let snapshot = self.snapshot(stripes, folders)?;
            let outcome = read(&snapshot);
            let changed = self.now()?.changed_since(&snapshot.moment.place);
            let is_undisturbed =
                changed.is_some_and(|changed| !changed.iter().any(|one| folders.contains(one)));
            attempts += 1;
            if is_undisturbed || (attempts >= UNLOCKED_READS && snapshot.moment.is_beneath_writer()) {
                return Ok(outcome);
            }
            if attempts < UNLOCKED_READS {
                continue;
            }
            // Only the waits count, and not the time for which this process may itself have been stopped.
            let has_time =
                attempts < ATTEMPTS || READ_PATIENCE * attempts as u32 <= self.setup.config.lock_timeout;
            match self.lock_shared(stripes, folders, READ_PATIENCE) {
                Err(Error::Busy(_)) if has_time => {}
                guard => return Ok(read(&guard?.snapshot)),
            }
        }
    }

    pub fn lock_to_read(&self, folders: &[Folder]) -> Result<LockGuard> {
        self.lock_shared(self.setup.stripes_of(folders), folders, self.setup.config.lock_timeout)
    }

    pub fn lock_all_to_read(&self) -> Result<LockGuard> {
        self.lock_shared(stripes::all(&self.setup.config), &[], self.setup.config.lock_timeout)
    }

    /// Fails if one of `folders` is held up, and says by what.
    pub fn lock_to_write(&self, folders: &[Folder]) -> Result<LockGuard> {
        let timeout = self.setup.config.lock_timeout;
        let stripes = self.setup.stripes_of(folders);
        let mut files = self.files_to_write()?;
        let mut wanted = stripes;
        for _ in 0..ATTEMPTS {
            let locks = files.locks().stripes(wanted, LockMode::Exclusive, timeout)?;
            let mut state = files.healthy_state()?;
            if state
                .as_ref()
                .is_some_and(|state| state.journal.uncounted & wanted != 0 || state.journal.erases)
            {
                settle_journal(&files)?;
                state = files.read_state();
            }
            let Some(mut state) = state else {
                drop(locks);
                files = self.join_writers()?.0;
                continue;
            };
            // A living writer would still hold its locks, so these commits are a dead one's.
            let unfinished = state.unfinished_on(wanted);
            if unfinished & !wanted != 0 {
                wanted |= unfinished;
                continue;
            }
            if unfinished != 0 {
                finish_locked(&files, wanted)?;
                state = files.read_state().ok_or_else(|| unsettled(files.root()))?;
            }
            let held = Held::among(&files, stripes)?;
            held.iter()
                .filter(|held| folders.contains(&held.folder))
                .try_for_each(|held| held.retry(&files))?;
            let snapshot = Moment::live(files, state).snapshot(&self.setup, 0)?;
            return Ok(LockGuard { snapshot, stripes, _locks: locks });
        }
        Err(unsettled(&self.setup.root))
    }

    /// As [`now`](Self::now). A commit on `stripes` whose writer is dead is finished first, or a reader could find
    /// it absent and later present.
    pub fn settled(&self, stripes: Stripes) -> Result<Moment> {
        let now = self.now()?;
        let Some((files, state)) = now.as_live().filter(|_| !self.setup.is_read_only()) else {
            return Ok(now);
        };
        match log_failure("finishing a dead writer's commit", finish_abandoned(files, state, stripes)) {
            Some(false) => Ok(now),
            // If that has failed, the commit is still whole or absent.
            _ => self.now(),
        }
    }

    /// For reading anything in `stripes`. Those of `folders` that are held up try again, or are reported.
    pub fn snapshot(&self, stripes: Stripes, folders: &[Folder]) -> Result<Snapshot> {
        let now = self.settled(stripes)?;
        let is_wanted = |held: &Held| folders.contains(&held.folder);
        if let Some((files, _)) = now.as_live()
            && now.held(stripes)?.iter().any(is_wanted)
        {
            if !self.setup.is_read_only() {
                log_failure("catching up a held folder", retry_held(files, stripes, is_wanted));
            }
            now.held(stripes)?
                .into_iter()
                .filter(is_wanted)
                .for_each(|held| files.root().notify(held.damage()));
        }
        now.snapshot(&self.setup, stripes)
    }

    fn lock_shared(&self, stripes: Stripes, folders: &[Folder], timeout: Duration) -> Result<LockGuard> {
        for _ in 0..ATTEMPTS {
            // Whatever there is to finish cannot be finished under a shared lock.
            let before = self.snapshot(stripes, folders)?.moment;
            let generation = before.as_live().map(|(files, _)| files.generation());
            let locks = self.setup.locks(generation).stripes(stripes, LockMode::Shared, timeout)?;
            let now = self.now()?;
            // Had the generation changed, the locks might be on files that are gone.
            if now.as_live().map(|(files, _)| files.generation()) == generation {
                return Ok(LockGuard {
                    snapshot: now.snapshot(&self.setup, stripes)?,
                    stripes,
                    _locks: locks,
                });
            }
        }
        Err(unsettled(&self.setup.root))
    }
}

/// Counts a dead writer's last record. If it was erasing, the text is still in the journal, and this may be its retry.
fn settle_journal(files: &EngineFiles) -> Result<()> {
    let mut journal = JournalLock::acquire(files, files.setup.config.lock_timeout)?;
    if journal.state.erases {
        log_failure("a checkpoint", checkpoint(&mut journal));
    }
    Ok(())
}
