//! The engine's open files under `.sheaf/`, and how a handle comes to have them.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use super::lock::{Lock, Stripes};
use super::memory::SharedMemory;
use super::state::{Phase, RING_START, State, StateFile};
use crate::backend::config::{Access, Config, Tuning};
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Handle, Root};
use crate::backend::file::disk::{LockMode, OpenMode};
use crate::backend::file::journal::dirty::DirtySoFar;
use crate::backend::file::journal::file::Journal;
use crate::backend::file::log::SummaryCache;
use crate::error::Result;

static OPENINGS: AtomicU64 = AtomicU64::new(0);

pub struct EngineFiles {
    pub journal: Journal,
    pub state: StateFile,
    pub summary_cache: SummaryCache,
    pub touched: Mutex<DirtySoFar>,
    /// Tells this opening of the files from any other. Lock files are reused within it.
    pub open_id: u64,
    identity: u64,
}

/// Whether unflushed writes may have been lost since the state was written, and who can vouch that not.
pub struct Presence {
    _lock: Option<Handle>,
    pub is_alone: bool,
}

impl EngineFiles {
    /// `None` if a read-only handle finds the files missing.
    pub fn open(root: &Root, config: &Config) -> Result<Option<Self>> {
        let is_writable = config.access != Access::ReadOnly;
        let journal = match is_writable {
            true => Some(root.ensure(paths::JOURNAL)?),
            false => root.open_if_present(paths::JOURNAL, OpenMode::Read)?,
        };
        let Some(journal) = journal else { return Ok(None) };
        let Tuning { ring_bytes, summary_buckets, .. } = config.tuning;
        let memory_bytes = RING_START + ring_bytes as usize + SummaryCache::bytes(summary_buckets);
        let state = StateFile { memory: SharedMemory::open(root, memory_bytes, is_writable)?, ring_bytes };
        Ok(Some(Self {
            journal: Journal(journal),
            summary_cache: SummaryCache { state: state.clone(), buckets: summary_buckets, is_writable },
            state,
            touched: Mutex::default(),
            open_id: OPENINGS.fetch_add(1, Ordering::Relaxed),
            identity: root.at(paths::JOURNAL, root.disk().identity(paths::JOURNAL))?,
        }))
    }

    pub fn root(&self) -> &Root {
        self.journal.0.root()
    }

    /// Whether these are still the store's files, and `.sheaf/` was not removed or replaced.
    pub fn is_current(&self) -> Result<bool> {
        Ok(self.root().if_present(paths::JOURNAL, self.root().disk().identity(paths::JOURNAL))?
            == Some(self.identity))
    }

    /// The state, if these files are current and it can be trusted.
    pub fn healthy_state(&self) -> Result<Option<State>> {
        let state =
            if self.is_current()? && self.state.memory.is_whole()? { self.state.read() } else { None };
        Ok(state.filter(|state| state.head.phase != Phase::Suspect))
    }

    /// The state, unless the store needs recovery. The caller holds the journal lock.
    pub fn trusted_state(&self, presence: &Presence) -> Result<Option<State>> {
        let Some(state) = self.state.read() else { return Ok(None) };
        let is_cache_intact =
            !presence.is_alone || self.root().disk().cache_token() == Some(state.head.cache_token);
        let is_same_epoch =
            state.head.phase == Phase::Resetting || self.journal.epoch()? == Some(state.tail.end.epoch);
        Ok((is_cache_intact && is_same_epoch && state.head.phase != Phase::Suspect).then_some(state))
    }

    /// The stripes of every record in the journal.
    pub fn recorded_stripes(&self) -> Result<Stripes> {
        let mut stripes = 0;
        self.journal.replay(|record| stripes |= record.stripes).map(|_| stripes)
    }
}

impl Presence {
    /// Looks for other open handles. A writable one then joins them; a read-only one never recovers, and so
    /// vouches for nothing. The caller holds the journal lock.
    pub fn join(root: &Root, config: &Config) -> Result<Self> {
        let is_alone =
            Lock::open(root, config, paths::PRESENCE_LOCK, None)?.try_acquire(LockMode::Exclusive)?;
        let lock =
            (config.access != Access::ReadOnly).then(|| root.ensure(paths::PRESENCE_LOCK)).transpose()?;
        lock.as_ref().map(|lock| lock.try_lock(LockMode::Shared)).transpose()?;
        Ok(Self { _lock: lock, is_alone })
    }
}
