//! The engine's open files under `.sheaf/`.

use std::sync::{Arc, Mutex};

use super::lock::Locks;
use super::memory::SharedMemory;
use super::ring::Ring;
use super::state::{FlushState, STATE_BYTES, State, StateFile};
use super::stripes::{self, Stripes};
use crate::backend::config::{Access, Config};
use crate::backend::file::disk::root::Root;
use crate::backend::file::disk::{OpenMode, paths};
use crate::backend::file::journal::dirty::DirtySoFar;
use crate::backend::file::journal::file::Journal;
use crate::backend::file::log::SummaryCache;
use crate::backend::{Folder, Schema};
use crate::error::{Error, Result};

/// What a handle was opened with.
#[derive(Clone)]
pub struct Setup {
    pub root: Root,
    pub config: Config,
    pub schema: Arc<dyn Schema>,
}

impl Setup {
    pub fn is_read_only(&self) -> bool {
        self.config.access == Access::ReadOnly
    }

    pub fn locks(&self, generation: Option<u64>) -> Locks<'_> {
        Locks { root: &self.root, config: &self.config, generation }
    }

    pub fn stripes_of<'a>(&self, folders: impl IntoIterator<Item = &'a Folder>) -> Stripes {
        stripes::of(folders, &self.config)
    }

    fn memory_bytes(&self) -> usize {
        self.summaries_offset() + SummaryCache::bytes(self.config.tuning.summary_buckets)
    }

    fn summaries_offset(&self) -> usize {
        STATE_BYTES + self.config.tuning.ring_bytes as usize
    }
}

pub struct EngineFiles {
    pub setup: Setup,
    pub journal: Journal,
    pub state: StateFile,
    pub ring: Ring,
    pub summary_cache: SummaryCache,
    pub dirty: Mutex<DirtySoFar>,
    /// How things stood when this handle last gave up waiting for the flush lock.
    pub stalled_flush: Mutex<Option<FlushState>>,
    journal_id: u64,
    state_id: Option<u64>,
}

impl EngineFiles {
    /// `None` if there is no journal. It has a generation of its own, until it is given the store's.
    pub fn open(setup: &Setup) -> Result<Option<Self>> {
        let root = &setup.root;
        let is_writable = !setup.is_read_only();
        // Asked first, so that a file that is replaced meanwhile is not taken for current.
        let state_id = identity(root, paths::STATE)?.map(|found| found.id);
        let Some(journal_id) = identity(root, paths::JOURNAL)?.map(|found| found.id) else { return Ok(None) };
        let mode = if is_writable { OpenMode::Write } else { OpenMode::Read };
        let Some(journal) = root.open_if_present(paths::JOURNAL, mode)? else { return Ok(None) };
        let memory = SharedMemory::open(root, setup.memory_bytes(), is_writable)?;
        let summary_cache = SummaryCache {
            memory: memory.clone(),
            offset: setup.summaries_offset(),
            buckets: setup.config.tuning.summary_buckets,
            is_writable,
            generation: root.disk().random(),
        };
        Ok(Some(Self {
            setup: setup.clone(),
            journal: Journal(journal),
            state: StateFile(memory.clone()),
            ring: Ring { state: StateFile(memory), bytes: setup.config.tuning.ring_bytes },
            summary_cache,
            dirty: Mutex::default(),
            stalled_flush: Mutex::default(),
            journal_id,
            state_id,
        }))
    }

    /// Makes whichever of the files is missing.
    pub fn create(setup: &Setup) -> Result<Self> {
        setup.root.ensure(paths::JOURNAL)?;
        SharedMemory::create(&setup.root, setup.memory_bytes())?;
        Self::open(setup)?.filter(|files| files.state.0.exists()).ok_or_else(|| unsettled(&setup.root))
    }

    pub fn in_generation(mut self, generation: u64) -> Self {
        self.summary_cache.generation = generation;
        self
    }

    pub fn generation(&self) -> u64 {
        self.summary_cache.generation
    }

    pub fn root(&self) -> &Root {
        &self.setup.root
    }

    pub fn locks(&self) -> Locks<'_> {
        self.setup.locks(Some(self.generation()))
    }

    /// Whether these are still the store's files. Touching memory whose file a person has cut short would end the
    /// process, so this is asked first.
    pub fn is_current(&self) -> Result<bool> {
        let state = identity(self.root(), paths::STATE)?;
        let is_whole = state.is_some_and(|found| found.len >= self.setup.memory_bytes() as u64);
        Ok(state.map(|found| found.id) == self.state_id
            && is_whole == self.state.0.exists()
            && self.has_current_journal()?)
    }

    /// For after a long step. A writer on another mount may have taken this one for dead meanwhile.
    pub fn check_current(&self) -> Result<()> {
        if self.is_current()? { Ok(()) } else { Err(overtaken()) }
    }

    pub fn has_current_journal(&self) -> Result<bool> {
        Ok(identity(self.root(), paths::JOURNAL)?.is_some_and(|found| found.id == self.journal_id))
    }

    /// The state, unless the store needs recovery or has had one. The files were current a moment ago.
    pub fn read_state(&self) -> Option<State> {
        self.state.read().filter(|state| state.journal.generation == self.generation())
    }

    /// The same, for files that may not be current.
    pub fn healthy_state(&self) -> Result<Option<State>> {
        Ok(if self.is_current()? { self.read_state() } else { None })
    }

    /// A failed flush is never retried, since the kernel may drop the data and report success next time.
    /// The whole store is marked instead, for every process, until recovery has written the data again.
    pub fn suspect(&self, cause: Error) -> Error {
        // Even without the mark, the state says that a flush was begun and did not end.
        let _ = self.state.set_suspect(true);
        cause
    }
}

pub fn unsettled(root: &Root) -> Error {
    Error::Busy(format!("{} keeps changing under this handle", root.path().join(paths::PRIVATE).display()))
}

pub fn overtaken() -> Error {
    Error::Busy("a flush failed, or `.sheaf` was removed or taken over, during this write".into())
}

fn identity(root: &Root, path: &str) -> Result<Option<crate::backend::file::disk::Identity>> {
    root.if_present(path, root.disk().identity(path))
}
