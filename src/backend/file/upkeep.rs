//! What a handle does for the store as a whole: when it opens, when things are quiet, and when it closes.

use std::sync::Arc;
use std::time::Duration;

use super::commit::checkpoint::{checkpoint, time_left};
use super::commit::finish::{finish_abandoned, retry_held};
use super::commit::journal_lock::JournalLock;
use super::commit::leftovers;
use super::disk::paths;
use super::engine::Engine;
use super::shared::files::EngineFiles;
use super::shared::lock::unless_busy;
use super::shared::state::State;
use super::shared::stripes;
use super::shared::writers::Writers;
use crate::error::{Result, log_failure};

/// How long a checkpoint that nobody asked for waits for the journal lock. Whoever has that will make one.
const PATIENCE: Duration = Duration::from_millis(250);

impl Engine {
    /// Clears up after writers that were killed. It waits for no lock.
    pub fn tidy(&self) -> Result<()> {
        let Some((files, state)) = self.upkept()? else { return Ok(()) };
        catch_up(&files, &state)?;
        // A recovery could replay a dead writer's records at any later time.
        if !state.journal.is_empty() && self.has_no_writer()? {
            checkpoint_unless_busy(&files, Duration::ZERO)?;
        }
        Ok(())
    }

    pub fn checkpoint(&self) -> Result<()> {
        if self.setup.is_read_only() {
            return Ok(());
        }
        let (files, _) = self.join_writers()?;
        if let Some(state) = files.read_state() {
            catch_up(&files, &state)?;
        }
        checkpoint(&mut JournalLock::acquire(&files, self.setup.config.lock_timeout)?)
    }

    /// Returns how long to wait before looking again, unless the journal is empty.
    pub fn checkpoint_if_due(&self) -> Option<Duration> {
        let attempt = || {
            let Some((files, state)) = self.upkept()? else { return Ok(None) };
            catch_up(&files, &state)?;
            match time_left(&files, &state.journal) {
                Some(Duration::ZERO) => checkpoint_unless_busy(&files, PATIENCE)?,
                left => return Ok(left),
            }
            // What has been carried over is tried again.
            let is_empty = files.read_state().is_some_and(|state| state.journal.is_empty());
            Ok(self.setup.config.tuning.checkpoint_after.filter(|_| !is_empty))
        };
        log_failure("a checkpoint", attempt()).flatten()
    }

    /// Leaves the journal empty and small, unless other writers will see to that.
    pub fn close(&self) -> Result<()> {
        if self.own_writer().is_none() {
            return self.tidy();
        }
        let Some((files, state)) = self.upkept()? else { return Ok(()) };
        catch_up(&files, &state)?;
        let Some(mut journal) = unless_busy(JournalLock::acquire(&files, PATIENCE))? else { return Ok(()) };
        checkpoint(&mut journal).and_then(|()| journal.shrink())
    }

    /// The store's files and state, if this handle may change them as they are.
    fn upkept(&self) -> Result<Option<(Arc<EngineFiles>, State)>> {
        // A store that was removed meanwhile must not be made again.
        if self.setup.is_read_only() || self.setup.root.stat(paths::MARKER)?.is_none() {
            return Ok(None);
        }
        Ok(self.now()?.as_live().map(|(files, state)| (files.clone(), state.clone())))
    }

    fn has_no_writer(&self) -> Result<bool> {
        let root = &self.setup.root;
        Ok(Writers::find(root, &root.disk().mount())?.living.is_empty())
    }
}

fn catch_up(files: &EngineFiles, state: &State) -> Result<()> {
    let everything = stripes::all(&files.setup.config);
    finish_abandoned(files, state, everything)?;
    retry_held(files, everything, |_| true)?;
    leftovers::remove(files, 0);
    Ok(())
}

fn checkpoint_unless_busy(files: &EngineFiles, timeout: Duration) -> Result<()> {
    unless_busy(JournalLock::acquire(files, timeout))?.map_or(Ok(()), |mut journal| checkpoint(&mut journal))
}
