//! One handle's hold on a store: it attaches to `.sheaf/`, admits readers and writers, and heals what it finds.

use std::sync::{Arc, RwLock};

use super::commit::flusher::Flusher;
use super::commit::recovery;
use super::disk::marker;
use super::disk::paths;
use super::disk::root::Root;
use super::disk::{Flush, LockMode};
use super::journal::dirty::DirtyPaths;
use super::journal::file::Position;
use super::log::SummaryCache;
use super::shared::files::{EngineFiles, Presence};
use super::shared::lock::{Lock, Stripes, lock_stripes, stripes_of};
use super::shared::state::{Phase, RingPosition, State};
use crate::backend::Folder;
use crate::backend::config::{Access, Config};
use crate::error::{Error, Result};
use crate::sync;

/// Each attempt heals the store, so a further one is needed only if it is harmed again at once.
const ATTEMPTS: usize = 8;

pub struct Engine {
    pub root: Root,
    pub config: Config,
    attached: RwLock<Attached>,
}

#[derive(Default)]
struct Attached {
    control: Option<Arc<EngineFiles>>,
    _presence: Option<Presence>,
    /// A read-only handle could not trust the state. That holds until a writer moves it on.
    unrecovered: Option<(Option<Progress>, Stripes)>,
}

type Progress = (RingPosition, Position, Stripes);

fn progress(state: &State) -> Progress {
    (state.ring_position(), state.tail.end, state.tail.uncounted)
}

/// The engine's files and their state at one moment.
#[derive(Default)]
pub struct Snapshot {
    /// `None` for a read-only handle on a store that no writer is keeping.
    pub live: Option<(Arc<EngineFiles>, State)>,
    /// The folders that may hold half a commit, which a read-only handle cannot finish.
    pub unrecovered: Stripes,
    /// It moves with every commit, even if the ring cannot be trusted to say what changed.
    pub place: RingPosition,
}

/// Directory locks, under which no commit is half applied.
pub struct LockGuard {
    pub snapshot: Snapshot,
    pub stripes: Stripes,
    _locks: Vec<Lock>,
}

impl Snapshot {
    pub fn of(control: Arc<EngineFiles>, state: State) -> Self {
        Self { live: Some((control, state)), unrecovered: 0, place: state.ring_position() }
    }

    /// The folders that commits have changed since `from`, or `None` if that is not known.
    pub fn changed_since(&self, from: RingPosition) -> Option<Vec<Folder>> {
        match &self.live {
            Some((control, _)) => control.state.changed(from, self.place),
            None => (from == self.place).then(Vec::new),
        }
    }

    pub fn summary_cache(&self) -> &SummaryCache {
        self.live.as_ref().map_or(SummaryCache::NONE, |(control, _)| &control.summary_cache)
    }

    pub fn generation(&self) -> Option<u64> {
        self.live.as_ref().map(|(_, state)| state.head.generation)
    }
}

impl Engine {
    pub fn open(root: Root, config: Config) -> Result<Self> {
        if !marker::exists(&root)? {
            if config.access != Access::Create {
                return Err(Error::not_found("store", root.path().display()));
            }
            root.at("", root.disk().make_dir(""))?;
        }
        let engine = Self { root, config, attached: RwLock::default() };
        engine.attach().map(|()| engine)
    }

    pub fn is_read_only(&self) -> bool {
        self.config.access == Access::ReadOnly
    }

    /// Takes no lock unless the store needs healing.
    pub fn snapshot(&self) -> Result<Snapshot> {
        for attempt in 0..ATTEMPTS {
            let (control, unrecovered) = {
                let attached = sync::read(&self.attached);
                (attached.control.clone(), attached.unrecovered)
            };
            let state = control.as_ref().map(|control| control.healthy_state()).transpose()?.flatten();
            match (control.zip(state), unrecovered) {
                (Some((control, state)), None) => return Ok(Snapshot::of(control, state)),
                (Some((_, state)), Some((seen, unrecovered))) if seen == Some(progress(&state)) => {
                    return Ok(Snapshot { live: None, unrecovered, place: state.ring_position() });
                }
                (None, _) if self.is_read_only() && attempt > 0 => {
                    let unrecovered = unrecovered.map_or(0, |(_, stripes)| stripes);
                    return Ok(Snapshot { unrecovered, ..Snapshot::default() });
                }
                _ => self.attach()?,
            }
        }
        Err(self.unsettled())
    }

    pub fn lock_folders(&self, folders: &[Folder], mode: LockMode) -> Result<LockGuard> {
        self.lock_stripes(stripes_of(folders, &self.config), mode)
    }

    pub fn lock_everything(&self, mode: LockMode) -> Result<LockGuard> {
        self.lock_stripes(Stripes::MAX >> (Stripes::BITS - self.config.tuning.stripes), mode)
    }

    fn lock_stripes(&self, stripes: Stripes, mode: LockMode) -> Result<LockGuard> {
        if stripes == 0 && mode == LockMode::Shared {
            // A listing looks at the state itself.
            return Ok(LockGuard { snapshot: Snapshot::default(), stripes, _locks: Vec::new() });
        }
        let mut may_checkpoint = mode == LockMode::Exclusive;
        for _ in 0..ATTEMPTS {
            let open_id = self.open_id();
            let locks = lock_stripes(&self.root, &self.config, stripes, mode, open_id)?;
            let snapshot = self.snapshot()?;
            let pending = snapshot.live.as_ref().map_or(snapshot.unrecovered, |(_, state)| state.pending());
            // A living writer would still hold the lock, so such records are a dead one's.
            if snapshot.live.as_ref().is_some_and(|(_, state)| state.tail.uncounted & stripes != 0) {
                drop(self.lock_journal()?);
            } else if pending & stripes != 0 {
                self.flusher()?.catch_up(&mut [])?;
            } else if std::mem::take(&mut may_checkpoint)
                && snapshot.live.as_ref().is_some_and(|(_, state)| state.tail.erases)
            {
                // A writer that died while erasing has left the text in the journal, and this may be its retry.
                log_failure(self.checkpoint());
            } else if snapshot.live.as_ref().is_none_or(|(control, _)| Some(control.open_id) == open_id) {
                // Had the files changed, the locks might be on files that are gone.
                return Ok(LockGuard { snapshot, stripes, _locks: locks });
            }
        }
        Err(self.unsettled())
    }

    pub fn flusher(&self) -> Result<Flusher<'_>> {
        let (lock, control, state) = self.locked(paths::FLUSH_LOCK)?;
        Ok(Flusher { config: &self.config, control, state, lock })
    }

    /// Counts the records that a writer wrote just before it died or failed. Were they passed over, someone could
    /// find such a commit absent, and recovery would replay it after a power cut.
    pub fn lock_journal(&self) -> Result<(Lock, Arc<EngineFiles>, State)> {
        let (lock, control, mut state) = self.locked(paths::JOURNAL_LOCK)?;
        if std::mem::take(&mut state.tail.uncounted) != 0 {
            while let Some((record, end)) = control.journal.read(state.tail.end)? {
                state.tail.count(&record, end, true);
            }
            control.state.write_tail(&state.tail);
        }
        Ok((lock, control, state))
    }

    /// Takes the flush lock or the journal lock of a healthy store.
    fn locked(&self, path: &str) -> Result<(Lock, Arc<EngineFiles>, State)> {
        if self.is_read_only() {
            return Err(Error::NeedsRecovery);
        }
        for _ in 0..ATTEMPTS {
            let open_id = self.open_id();
            let lock = Lock::acquire(&self.root, &self.config, path, LockMode::Exclusive, open_id)?;
            match self.state_under_lock()? {
                Some((control, state)) if Some(control.open_id) == open_id => {
                    return Ok((lock, control, state));
                }
                Some(_) => continue,
                None => {}
            }
            drop(lock);
            self.attach()?;
        }
        Err(self.unsettled())
    }

    /// The state as the holder of either lock sees it, or `None` if the store needs healing.
    pub fn state_under_lock(&self) -> Result<Option<(Arc<EngineFiles>, State)>> {
        let Some(control) = sync::read(&self.attached).control.clone() else { return Ok(None) };
        // A checkpoint holds both locks, so one that is seen under way has been abandoned.
        let state = control.healthy_state()?.filter(|state| state.head.phase != Phase::Resetting);
        Ok(state.map(|state| (control, state)))
    }

    pub fn checkpoint(&self) -> Result<()> {
        if self.is_read_only() { Ok(()) } else { self.checkpoint_with(self.flusher()?) }
    }

    /// The same, and gives back the room that the journal has grown into.
    pub fn checkpoint_and_shrink(&self) -> Result<()> {
        let mut flusher = self.flusher()?;
        let _journal = self.checkpoint_under(&mut flusher)?;
        flusher.shrink()
    }

    pub fn checkpoint_with(&self, mut flusher: Flusher) -> Result<()> {
        self.checkpoint_under(&mut flusher).map(drop)
    }

    /// Returns the journal lock, still held.
    fn checkpoint_under(&self, flusher: &mut Flusher) -> Result<Lock> {
        let journal = self.lock(paths::JOURNAL_LOCK)?;
        flusher.state = flusher.control.healthy_state()?.ok_or_else(|| self.unsettled())?;
        flusher.checkpoint().map(|()| journal)
    }

    pub fn lock(&self, path: &str) -> Result<Lock> {
        Lock::acquire(&self.root, &self.config, path, LockMode::Exclusive, None)
    }

    fn open_id(&self) -> Option<u64> {
        sync::read(&self.attached).control.as_ref().map(|control| control.open_id)
    }

    /// Opens the engine's files afresh, and recovers the store if it needs that.
    fn attach(&self) -> Result<()> {
        let flush_lock = self.lock(paths::FLUSH_LOCK)?;
        let _journal_lock = self.lock(paths::JOURNAL_LOCK)?;
        let previous = sync::read(&self.attached).control.clone();
        if let Some(previous) = previous.filter(|_| !self.is_read_only())
            && self.root.stat(paths::JOURNAL)?.is_none()
        {
            let mut touched = DirtyPaths::default();
            previous.journal.replay(|record| touched.add(&record))?;
            if !touched.directories.is_empty() {
                touched.flush_all(&self.root, Flush::Orphans)?;
            }
        }
        let presence = Presence::join(&self.root, &self.config)?;
        let Some(control) = EngineFiles::open(&self.root, &self.config)? else {
            *sync::write(&self.attached) = Attached::default();
            return Ok(());
        };
        let (state, mut unrecovered) = (control.trusted_state(&presence)?, None);
        // The flush lock is held until the new files are in use.
        let (control, _flush_lock) = match state {
            _ if self.is_read_only() => {
                if state.is_none() {
                    unrecovered =
                        Some((control.state.read().as_ref().map(progress), control.recorded_stripes()?));
                }
                (Arc::new(control), flush_lock)
            }
            Some(state) if self.root.stat(paths::MARKER)?.is_some() => {
                let mut flusher =
                    Flusher { config: &self.config, control: Arc::new(control), state, lock: flush_lock };
                let tidied = match state.head.phase {
                    Phase::Resetting => flusher.reset(&[]),
                    // The last writer was killed, or it would have done this itself.
                    _ if presence.is_alone => flusher.checkpoint(),
                    _ => Ok(()),
                };
                if let Err(Error::Damaged(_)) = tidied {
                    flusher = recovery::recover(flusher.control, &self.config, flusher.lock)?;
                } else {
                    tidied?;
                }
                (flusher.control, flusher.lock)
            }
            _ => recovery::recover(Arc::new(control), &self.config, flush_lock)
                .map(|done| (done.control, done.lock))?,
        };
        *sync::write(&self.attached) =
            Attached { control: Some(control), _presence: Some(presence), unrecovered };
        Ok(())
    }

    pub fn unsettled(&self) -> Error {
        Error::Busy(format!(
            "{} keeps changing under this handle",
            self.root.path().join(paths::PRIVATE).display()
        ))
    }
}

/// A checkpoint that nobody asked for loses nothing by failing: the journal still holds its commits.
pub fn log_failure<T>(outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| tracing::warn!("a checkpoint failed: {error}")).ok()
}
