//! Makes a store whole after unflushed writes may have been lost, and sets up a new one.
//!
//! This is not run after a mere `kill -9`: the files are then as they were written, and replaying applied
//! records would undo a `git checkout` made in between.

use super::apply::Applier;
use super::checkpoint::{Pending, checkpoint_records};
use super::held::Held;
use super::journal_lock::JournalLock;
use super::leftovers;
use crate::backend::file::disk::flushing::FlushGroup;
use crate::backend::file::disk::root::Root;
use crate::backend::file::disk::{Flush, marker, paths};
use crate::backend::file::journal::file::Position;
use crate::backend::file::journal::saved::{self, Contents};
use crate::backend::file::shared::files::{EngineFiles, Setup};
use crate::backend::file::shared::lock::Lock;
use crate::backend::file::shared::state::{CheckpointPhase, JournalState, Mark};
use crate::backend::file::shared::stripes;
use crate::error::Result;

/// The caller holds the lock of every stripe, and hands over the journal's. The store begins `generation`.
pub fn recover(setup: &Setup, generation: u64, journal_lock: Lock) -> Result<EngineFiles> {
    let root = &setup.root;
    let files = open_files(setup)?.in_generation(generation);
    // Until this is over, whoever comes next starts again.
    files.state.set_suspect(true)?;
    files.state.clear()?;
    root.remove_tree(paths::HELD)?;
    let Contents { records, end } = saved::read_all(&files.journal)?;
    // With room to count up for ever.
    let end = end.unwrap_or_else(|| Position::start(root.disk().random() >> 1));
    // The last records may be in the page cache alone, and nothing may be applied before it is durable.
    if !end.is_start() {
        files.journal.0.write_again(end.offset)?;
        files.journal.0.flush(Flush::Replay)?;
    }
    saved::flush_again(root, end.epoch)?;
    let failures = Applier { is_recovery: true, ..Applier::new(&files) }.apply(records.values());
    if let Some((first, last)) = records.keys().next().zip(records.keys().next_back()) {
        failures
            .iter()
            .try_for_each(|(folder, cause)| Held::note(&files, folder, (*first, *last), true, cause))?;
    }
    marker::write_missing(root)?;
    flush_own_names(root)?;
    let everything = stripes::all(&setup.config);
    let pending = Pending { commits: Vec::new(), held: Held::among(&files, everything)? };
    let mut journal = JournalLock::assume(&files, first_state(&files, end), journal_lock);
    checkpoint_records(&mut journal, records, &pending)?;
    files.state.set_mark(Mark::Building, everything, true)?;
    leftovers::remove(&files, everything);
    files.state.set_suspect(false)?;
    drop(journal);
    Ok(files)
}

fn open_files(setup: &Setup) -> Result<EngineFiles> {
    let root = &setup.root;
    // Made now, so that neither a read-only handle nor a full disk finds one missing.
    let missing = stripes::all(&setup.config) & !setup.locks(None).existing_stripes()?;
    stripes::numbers(missing).try_for_each(|stripe| root.ensure(&paths::stripe_lock(stripe)).map(drop))?;
    root.ensure(paths::FLUSH_LOCK)?;
    let files = EngineFiles::create(setup)?;
    if files.state.journal().is_none_or(|state| state.mount.device == root.disk().mount().device) {
        return Ok(files);
    }
    // A handle on the other mount may still have the memory, and would not see it change.
    drop(files);
    root.remove(paths::STATE)?;
    EngineFiles::create(setup)
}

fn flush_own_names(root: &Root) -> Result<()> {
    let mut group = FlushGroup::default();
    group.add_name(root, paths::JOURNAL, Flush::JournalName)?;
    match root.open_to_flush("..") {
        Ok(Some(parent)) => group.add(parent, Flush::RootName)?,
        Ok(None) => {}
        // Then the store was not made there by this user.
        Err(error) if error.io_kind() == Some(std::io::ErrorKind::PermissionDenied) => {}
        Err(error) => return Err(error),
    }
    group.finish()
}

fn first_state(files: &EngineFiles, end: Position) -> JournalState {
    JournalState {
        generation: files.generation(),
        mount: files.root().disk().mount(),
        end,
        capacity: 0,
        oldest_ns: 0,
        // The journal is wiped in any case: an erasure's own wipe may have been lost.
        erases: true,
        has_carried: false,
        checkpoint: CheckpointPhase::Idle,
        uncounted: 0,
        slots: 0,
        ring_claimed: 0,
        ring_end: 0,
    }
}
