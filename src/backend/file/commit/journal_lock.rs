//! What the holder of the journal lock does: write records, and start the next epoch.

use std::time::Duration;

use crate::backend::Folder;
use crate::backend::file::disk::{Flush, LockMode, paths};
use crate::backend::file::journal::file::{Encoded, Position};
use crate::backend::file::journal::record::Record;
use crate::backend::file::journal::saved;
use crate::backend::file::shared::files::{EngineFiles, overtaken};
use crate::backend::file::shared::lock::Lock;
use crate::backend::file::shared::state::{CheckpointPhase, Commit, CommitPhase, FlushState, JournalState};
use crate::backend::file::shared::stripes::Stripes;
use crate::backend::file::shared::{ring, writers};
use crate::error::{Error, Result};
use crate::sync;

/// A group of records this large gains nothing from zeros written ahead of it.
const LARGE_BYTES: u64 = 128 << 10;

pub struct JournalLock<'a> {
    pub files: &'a EngineFiles,
    pub state: JournalState,
    /// The stripes of the commits that were unfinished when the lock was taken.
    pub unfinished: Stripes,
    _lock: Lock,
}

impl<'a> JournalLock<'a> {
    /// Takes the lock of a healthy store, and ends what a holder that died has begun.
    pub fn acquire(files: &'a EngineFiles, timeout: Duration) -> Result<Self> {
        let lock = files.locks().acquire(paths::JOURNAL_LOCK, LockMode::Exclusive, timeout)?;
        let state = files.healthy_state()?.ok_or_else(overtaken)?;
        let slots = state.commits.iter().fold(0, |slots, commit| slots | commit.slot());
        let unfinished = state.unfinished_on(Stripes::MAX);
        let mut journal =
            Self { files, state: JournalState { slots, ..state.journal }, unfinished, _lock: lock };
        if journal.state.checkpoint == CheckpointPhase::StartingEpoch {
            let dropped = saved::read_epoch(&files.journal, journal.state.end.epoch)?.records;
            journal.start_epoch(dropped.values().flat_map(Record::staged))?;
        }
        if journal.state.uncounted != 0 {
            journal.count_stray_records()?;
        }
        Ok(journal)
    }

    /// For recovery, which holds the lock already and knows the state better than the memory does.
    pub fn assume(files: &'a EngineFiles, state: JournalState, lock: Lock) -> Self {
        Self { files, state, unfinished: 0, _lock: lock }
    }

    /// Any error but [`Error::OutcomeUnknown`] means that no record was written.
    pub fn write(&mut self, records: &mut [(&Record, &mut Encoded)]) -> Result<Vec<Commit>> {
        let entries: Vec<_> = records.iter().map(|(record, _)| ring_entries(record)).collect();
        self.state.uncounted = records.iter().fold(0, |stripes, (record, _)| stripes | record.stripes);
        self.claim_ring(entries.iter().map(Vec::len).sum())?;
        let mut write_all = || -> Result<Vec<Commit>> {
            let mut commits = Vec::with_capacity(records.len());
            for ((record, encoded), entries) in records.iter_mut().zip(&entries) {
                let end = self.files.journal.write(self.state.end, encoded)?;
                commits.push(self.count(record, end, entries)?);
            }
            self.state.uncounted = 0;
            self.publish().map(|()| commits)
        };
        write_all().map_err(Error::outcome_unknown)
    }

    /// Tells readers that `folders` have changed outside any commit.
    pub fn announce(&mut self, folders: &[&Folder]) -> Result<()> {
        let entries = ring::entries(folders.iter().copied());
        self.claim_ring(entries.len())?;
        self.files.ring.write(&entries, self.state.ring_end)?;
        self.state.ring_end += entries.len() as u64;
        self.publish()
    }

    /// Makes sure that `bytes` more can be written, even if the disk fills.
    pub fn grow(&mut self, bytes: u64) -> Result<()> {
        let journal = &self.files.journal;
        let capacity = self.state.capacity;
        let needed = self.state.end.offset + bytes;
        if needed <= capacity {
            return Ok(());
        }
        let most = self.files.setup.config.tuning.journal_max_bytes;
        let ample = (capacity * 2).min(capacity + (1 << 20)).min(most).max(needed);
        let (grown, outcome) = match bytes >= LARGE_BYTES {
            true => (needed, journal.0.reserve(capacity, needed - capacity)),
            false => (ample, journal.zero(capacity, ample)),
        };
        // Whatever part of the room was had goes back, as the disk is short of it.
        outcome.inspect_err(|_| drop(journal.0.set_len(capacity)))?;
        self.state.capacity = grown;
        Ok(())
    }

    /// Cuts an empty journal back to its first size.
    pub fn shrink(&mut self) -> Result<()> {
        let capacity = self.files.setup.config.tuning.journal_min_bytes;
        if self.state.capacity <= capacity || !self.state.end.is_start() {
            return Ok(());
        }
        self.state.capacity = capacity;
        self.publish()?;
        self.files.journal.0.set_len(capacity)
    }

    pub fn enter(&mut self, phase: CheckpointPhase) -> Result<()> {
        self.state.checkpoint = phase;
        self.publish()
    }

    /// Disowns this epoch's records, which refer to the files `staged`. What they changed is durable, or they have
    /// been carried over.
    pub fn start_epoch<'s>(&mut self, staged: impl Iterator<Item = &'s str>) -> Result<()> {
        let files = self.files;
        let root = files.root();
        let tuning = &files.setup.config.tuning;
        let start = Position::start(self.state.end.epoch.wrapping_add(1));
        let doubt = match files.state.flush().is_flushing {
            true => files.locks().acquire(paths::FLUSH_LOCK, LockMode::Exclusive, Duration::ZERO).ok(),
            false => None,
        };
        files.check_current()?;
        // If this flush fails, the phase stays, and the next holder of the lock writes the header again.
        files.journal.begin_epoch(start.epoch)?;
        if doubt.is_some() {
            // What the unfinished flush may have dropped is no longer needed.
            files.state.write_flush(&FlushState::default())?;
        }
        let carried = saved::read_saved(root, start.epoch)?;
        let needed: Vec<_> = carried.values().flat_map(Record::staged).collect();
        for name in staged.filter(|name| !needed.contains(name)) {
            root.remove(&format!("{}/{name}", paths::STAGING))?;
        }
        saved::remove_all_but(root, start.epoch)?;
        let mut capacity = self.state.capacity;
        if self.state.erases || capacity > tuning.journal_max_bytes {
            capacity = tuning.journal_min_bytes;
            files.journal.wipe(capacity)?;
        }
        if self.state.erases {
            files.journal.0.flush(Flush::Wiped)?;
        }
        let mount = root.disk().mount();
        writers::sweep(root, &mount, &needed)?;
        root.empty_trash()?;
        self.state = JournalState {
            mount,
            end: start,
            capacity,
            oldest_ns: root.disk().now_ns(),
            erases: false,
            has_carried: !carried.is_empty(),
            checkpoint: CheckpointPhase::Idle,
            ..self.state
        };
        self.publish()
    }

    /// Counts the records that a writer wrote just before it died or failed. Were they passed over, someone could
    /// find such a commit absent, and recovery would replay it after a power cut.
    fn count_stray_records(&mut self) -> Result<()> {
        while let Some((record, end)) = self.files.journal.read(self.state.end)? {
            let entries = ring_entries(&record);
            self.claim_ring(entries.len())?;
            self.count(&record, end, &entries)?;
            self.unfinished |= record.stripes;
        }
        self.state.uncounted = 0;
        self.publish()
    }

    /// Moves on to `end`, past a record. Nobody sees that before the state is published.
    fn count(&mut self, record: &Record, end: Position, entries: &[u8]) -> Result<Commit> {
        let state = &mut self.state;
        let ring = state.ring_end..state.ring_end + entries.len() as u64;
        let commit = Commit { stripes: record.stripes, start: state.end, ring, phase: CommitPhase::Written };
        self.files.ring.write(entries, commit.ring.start)?;
        self.files.state.write_commit(&commit)?;
        sync::lock(&self.files.dirty).add(state.end, record, end);
        if state.end.is_start() {
            state.oldest_ns = record.time_ns;
        }
        state.end = end;
        state.erases |= record.erases();
        state.slots |= commit.slot();
        state.ring_end = commit.ring.end;
        Ok(commit)
    }

    fn claim_ring(&mut self, bytes: usize) -> Result<()> {
        // An attempt that died may have claimed more.
        self.state.ring_claimed = self.state.ring_claimed.max(self.state.ring_end + bytes as u64);
        self.publish()
    }

    fn publish(&self) -> Result<()> {
        self.files.state.write_journal(&self.state)
    }
}

fn ring_entries(record: &Record) -> Vec<u8> {
    ring::entries(record.folders.iter().map(|change| &change.folder))
}
