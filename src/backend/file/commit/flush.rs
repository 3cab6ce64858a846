//! The commit point: makes written records durable. Processes share whichever flush of the journal comes first.
//!
//! A written record cannot be taken back, so from here on nothing may depend on another process. If the holder of
//! the flush lock is stopped, or has died in a flush that may have failed, the records are saved in a file instead.

use std::time::Duration;

use crate::backend::file::disk::{Flush, LockMode, paths};
use crate::backend::file::journal::file::Position;
use crate::backend::file::journal::record::Record;
use crate::backend::file::journal::saved;
use crate::backend::file::shared::files::{EngineFiles, overtaken};
use crate::backend::file::shared::lock::Wait;
use crate::backend::file::shared::state::{CheckpointPhase, FlushState, JournalState};
use crate::error::Result;
use crate::sync;

/// Longer than a laptop's flush. Giving up too early costs only time.
const PATIENCE: Duration = Duration::from_millis(100);

/// `records` are of one epoch, and in order.
pub fn make_durable(files: &EngineFiles, records: &[(&Position, &Record)]) -> Result<()> {
    let Some((last, _)) = records.last() else { return Ok(()) };
    if flush_journal(files, last)? { Ok(()) } else { saved::save_new(files.root(), records) }
}

/// Returns whether the record at `last` is now durable.
fn flush_journal(files: &EngineFiles, last: &Position) -> Result<bool> {
    let mut lock = files.locks().open(paths::FLUSH_LOCK)?;
    let mut wait = Wait::new(files.root(), PATIENCE);
    loop {
        let is_held = lock.try_acquire(LockMode::Exclusive)?;
        let flush = files.state.flush();
        let journal = files.state.journal().filter(|journal| journal.generation == files.generation());
        let journal = journal.ok_or_else(overtaken)?;
        // A checkpoint carries an unfinished record over.
        if flush.durable > (last.epoch, last.offset) || journal.end.epoch != last.epoch {
            return Ok(true);
        }
        if is_held {
            // A flush of the journal that has failed may have dropped the record, and the next would not say so.
            let is_in_doubt = flush.is_flushing || journal.checkpoint == CheckpointPhase::StartingEpoch;
            return if is_in_doubt { Ok(false) } else { flush_up_to(files, flush, &journal) };
        }
        // A holder that is still where it was at the last commit is not waited for again.
        if *sync::lock(&files.stalled_flush) == Some(flush) || !wait.pause() {
            *sync::lock(&files.stalled_flush) = Some(flush);
            return Ok(false);
        }
    }
}

fn flush_up_to(files: &EngineFiles, before: FlushState, journal: &JournalState) -> Result<bool> {
    files.state.write_flush(&FlushState { is_flushing: true, ..before })?;
    files.journal.0.flush(Flush::Commit).map_err(|error| files.suspect(error))?;
    // A checkpoint that did not wait for this flush may have taken its error.
    let is_sure = files.state.journal().is_some_and(|now| now.checkpoint != CheckpointPhase::StartingEpoch);
    let durable = if is_sure { (journal.end.epoch, journal.end.offset) } else { before.durable };
    files.state.write_flush(&FlushState { durable, is_flushing: false }).map(|()| is_sure)
}
