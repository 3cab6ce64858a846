//! Makes a store whole after unflushed writes may have been lost, and sets up a new one.
//!
//! This is not run after a mere `kill -9`: the files are then as they were written, and replaying applied
//! records would undo a `git checkout` made in between.

use std::sync::Arc;

use super::apply::Applier;
use super::flusher::Flusher;
use crate::backend::config::Config;
use crate::backend::file::disk::Flush;
use crate::backend::file::disk::marker;
use crate::backend::file::disk::paths;
use crate::backend::file::journal::dirty::DirtyPaths;
use crate::backend::file::journal::file::Position;
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::lock::Lock;
use crate::backend::file::shared::state::{Head, Phase, State, Tail};
use crate::error::Result;

/// The caller holds the journal lock, and hands over the flush lock.
pub fn recover(control: Arc<EngineFiles>, config: &Config, lock: Lock) -> Result<Flusher<'_>> {
    let root = control.root().clone();
    let was_readable = control.state.read().is_some();
    let mut flusher = Flusher { config, state: blank_state(&control), control, lock };
    // Until this is over, whoever comes next starts again. A state that could not be read says that too.
    if was_readable {
        flusher.enter(Phase::Suspect);
    }
    let touched = replay(&flusher.control)?;
    flusher.flush_files(&touched)?;
    if !was_readable {
        // Other handles may hold a state file that was removed. They notice when the journal is replaced.
        let temp = paths::redone(paths::JOURNAL);
        root.create(&temp)?;
        root.rename(&temp, paths::JOURNAL)?;
        flusher.control =
            Arc::new(EngineFiles::open(&root, config)?.expect("a writable handle makes the files"));
        // Made now, so that read-only handles, which cannot, always have them to lock.
        (0..config.tuning.stripes)
            .try_for_each(|stripe| root.ensure(&paths::stripe_lock(stripe)).map(drop))?;
    }
    marker::write_missing(&root)?;
    root.flush_name(paths::JOURNAL, Flush::JournalName)?;
    match root.open_to_flush("..") {
        // Then the store was not made there by this user.
        Err(error) if error.io_kind() == Some(std::io::ErrorKind::PermissionDenied) => {}
        parent => parent?.map_or(Ok(()), |parent| parent.flush(Flush::RootName))?,
    }
    flusher.enter(Phase::Suspect);
    flusher.reset(&touched.staged)?;
    Ok(flusher)
}

fn replay(control: &EngineFiles) -> Result<DirtyPaths> {
    let (mut records, mut touched) = (Vec::new(), DirtyPaths::default());
    let end = control.journal.replay(|record| records.push(record))?;
    if let Some(end) = end.filter(|end| !end.is_start()) {
        // The last records may be in the page cache alone, and nothing may be applied before it is durable.
        control.journal.write_again(0, end.offset)?;
        control.journal.0.flush(Flush::Replay)?;
        let (root, summary_cache) = (control.root(), &control.summary_cache);
        Applier { root, summary_cache, prepared: None, is_recovery: true, unflushed_in: None }
            .apply(&records)?;
    }
    records.iter().for_each(|record| touched.add(record));
    Ok(touched)
}

fn blank_state(control: &EngineFiles) -> State {
    let (disk, nowhere) = (control.root().disk(), Position::start(0));
    let head = Head {
        generation: disk.random(),
        cache_token: disk.cache_token().unwrap_or(0),
        phase: Phase::Suspect,
        is_flushing_files: false,
        applied: nowhere,
        flushed: 0,
        stripes: 0,
        ring_claimed: 0,
        ring_published: 0,
    };
    // The journal is wiped in any case: an erasure's own wipe may have been lost.
    State {
        head,
        tail: Tail {
            end: nowhere,
            durable_end: 0,
            stripes: 0,
            capacity: 0,
            oldest_ns: 0,
            erases: true,
            uncounted: 0,
        },
    }
}
