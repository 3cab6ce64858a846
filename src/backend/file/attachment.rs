//! How a handle finds a store: with shared state that it can trust, or without. Finding out takes no lock.

use std::sync::Arc;

use super::disk::root::Root;
use super::disk::{OpenMode, paths};
use super::journal::file::{Journal, Position};
use super::journal::saved::{self, Records};
use super::log::SummaryCache;
use super::shared::files::{EngineFiles, Setup};
use super::shared::state::{CheckpointPhase, JournalState};
use super::shared::writers::{self, Writers};
use crate::error::Result;

#[derive(Clone)]
pub enum Attachment {
    /// Nothing that was written has been lost, and the shared state says which commits are under way.
    Live(Arc<EngineFiles>),
    /// The plain files may lack any of the journal's records. Readers lay those over them, and a writer recovers.
    Detached(Arc<Detached>),
}

pub struct Detached {
    pub records: Records,
    /// It stays the same only while the store does.
    pub generation: u64,
    pub writers: Writers,
    /// A writer on another device may be at work, so nothing here is written, not even a cache.
    pub is_beneath_writer: bool,
    /// Otherwise the store was closed cleanly, and can be read as it is. That spares `ls` every flush.
    pub needs_recovery: bool,
    files: Option<EngineFiles>,
    seen_state: Option<(Option<JournalState>, bool)>,
    seen_journal: Option<(Option<u64>, Option<Position>)>,
}

impl Attachment {
    pub fn find(setup: &Setup) -> Result<Self> {
        loop {
            let files = EngineFiles::open(setup)?;
            let seen_state = files.as_ref().map(state_of);
            let writers = Writers::find(&setup.root, &setup.root.disk().mount())?;
            let has_marker = setup.root.stat(paths::MARKER)?.is_some();
            if let (Some(open), Some((Some(state), false))) = (&files, seen_state)
                && (has_marker || setup.is_read_only())
            {
                if is_trusted(open, &state, &writers)? {
                    return Ok(Self::Live(Arc::new(
                        files.expect("it is open").in_generation(state.generation),
                    )));
                }
                // A commit or a checkpoint came between the looks at the state and at the journal.
                if Some(state_of(open)) != seen_state {
                    continue;
                }
            }
            let detached = Detached::new(setup, files, seen_state, writers, has_marker)?;
            // Otherwise another process has recovered the store, and the records that were read may be its new ones.
            if detached.has_same_state()? {
                return Ok(Self::Detached(Arc::new(detached)));
            }
        }
    }
}

fn is_trusted(files: &EngineFiles, state: &JournalState, writers: &Writers) -> Result<bool> {
    if files.state.read().is_none() {
        return Ok(false);
    }
    let is_in_epoch =
        state.checkpoint == CheckpointPhase::StartingEpoch || files.journal.epoch()? == Some(state.end.epoch);
    if !is_in_epoch || writers.living.contains(&state.generation) {
        return Ok(is_in_epoch);
    }
    // A state that knows less than the journal was copied at another moment, or is another mount's.
    Ok(files.root().disk().mount().has_cache_of(&state.mount)
        && (state.uncounted != 0 || files.journal.read(state.end)?.is_none()))
}

/// A power cut can bring back files that a checkpoint has removed, and they may hold erased text.
fn has_leftovers(root: &Root) -> Result<bool> {
    Ok(saved::has_records(root)? || writers::has_staged_files(root)? || !root.list(paths::TRASH)?.is_empty())
}

fn state_of(files: &EngineFiles) -> (Option<JournalState>, bool) {
    (files.state.journal(), files.state.is_suspect())
}

impl Detached {
    fn new(
        setup: &Setup,
        files: Option<EngineFiles>,
        seen_state: Option<(Option<JournalState>, bool)>,
        writers: Writers,
        has_marker: bool,
    ) -> Result<Self> {
        let disk = setup.root.disk();
        let device = disk.mount().device;
        let is_beneath_writer = writers.distant.iter().any(|(_, mount)| mount.device != device);
        let epoch = files.as_ref().map(|files| files.journal.epoch()).transpose()?;
        let contents = files.as_ref().map(|files| saved::read_all(&files.journal)).transpose()?;
        let contents = contents.unwrap_or_default();
        let is_complete = has_marker && files.as_ref().is_some_and(|files| files.state.0.exists());
        Ok(Self {
            needs_recovery: !contents.records.is_empty() || !is_complete || has_leftovers(&setup.root)?,
            records: contents.records,
            generation: files.as_ref().map_or_else(|| disk.random(), EngineFiles::generation),
            writers,
            is_beneath_writer,
            files: files.filter(|_| !is_beneath_writer),
            seen_state,
            seen_journal: epoch.map(|epoch| (epoch, contents.end)),
        })
    }

    /// Whether nothing has been committed or recovered since the store was found like this.
    pub fn is_unchanged(&self, setup: &Setup) -> Result<bool> {
        if !self.has_same_state()? {
            return Ok(false);
        }
        // Opened anew, since only then does a shared folder show what the other side has written.
        let journal = setup.root.open_if_present(paths::JOURNAL, OpenMode::Read)?.map(Journal);
        let (Some(journal), Some((epoch, end))) = (&journal, self.seen_journal) else {
            return Ok(journal.is_none() && self.seen_journal.is_none());
        };
        let has_grown = end.map(|end| journal.read(end)).transpose()?.flatten().is_some();
        Ok(!has_grown && journal.epoch()? == epoch)
    }

    fn has_same_state(&self) -> Result<bool> {
        let Some(files) = &self.files else { return Ok(true) };
        Ok(files.is_current()? && Some(state_of(files)) == self.seen_state)
    }

    pub fn summary_cache(&self) -> &SummaryCache {
        self.files.as_ref().map_or(SummaryCache::NONE, |files| &files.summary_cache)
    }
}
