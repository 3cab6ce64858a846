//! A commit from beginning to end, under the locks of its folders.

use std::sync::Arc;

use super::apply::Applier;
use super::checkpoint::checkpoint;
use super::finish::finish;
use super::group::Committer;
use super::job::{Job, flush_records, lock_with_room, write_records};
use super::leftovers;
use super::prepare::{Prepared, Preparer, Seen};
use crate::backend::config::Durability;
use crate::backend::file::journal::file::Encoded;
use crate::backend::file::journal::record::Record;
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::state::Commit;
use crate::backend::file::shared::stripes::Stripes;
use crate::backend::{Change, Erasure};
use crate::error::{Error, Result};

pub fn commit(
    files: &EngineFiles,
    committer: &Committer,
    stripes: Stripes,
    seen: &Seen,
    changes: Vec<Change>,
) -> Result<()> {
    if changes.iter().any(|change| change.remove || change.erase != Erasure::Nothing) {
        leftovers::remove(files, stripes);
    }
    let (folders, mut prepared) = Preparer { files, seen }.prepare(changes)?;
    let record = Arc::new(Record { stripes, time_ns: files.root().disk().now_ns(), folders });
    let is_durable = files.setup.config.durability == Durability::Durable || !record.is_one_log_line();
    let job = Job {
        record: record.clone(),
        encoded: Encoded::new(&record)?,
        generation: files.generation(),
        is_durable,
    };
    if !record.erases() {
        return apply(files, committer.write(files, job), &record, &mut prepared, is_durable);
    }
    // The journal may hold what is erased, so a checkpoint must follow. Keeping the lock until then means that no
    // other process can hold up a commit that has happened.
    let mut jobs = [job];
    let mut journal = lock_with_room(files, &jobs)?;
    let mut written = write_records(&mut journal, &mut jobs);
    flush_records(files, &jobs, &mut written);
    apply(files, written.remove(0), &record, &mut prepared, is_durable)?;
    checkpoint(&mut journal).map_err(Error::outcome_unknown)
}

fn apply(
    files: &EngineFiles,
    written: Result<Commit>,
    record: &Record,
    prepared: &mut Prepared,
    is_durable: bool,
) -> Result<()> {
    if matches!(written, Ok(_) | Err(Error::OutcomeUnknown(_))) {
        prepared.hand_over();
    }
    let commit = written?;
    let applier = Applier { is_unflushed: !is_durable, ..Applier::new(files) }.using(prepared);
    match finish(files, &commit, record, applier) {
        Ok(None) => Ok(()),
        Ok(Some(cause)) | Err(cause) => Err(cause.outcome_unknown()),
    }
}
