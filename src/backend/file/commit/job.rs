//! Records on their way into the journal.

use std::io::ErrorKind;
use std::sync::Arc;

use super::checkpoint::{checkpoint, time_left};
use super::flush::make_durable;
use super::journal_lock::JournalLock;
use crate::backend::file::journal::file::Encoded;
use crate::backend::file::journal::record::Record;
use crate::backend::file::shared::files::{EngineFiles, overtaken};
use crate::backend::file::shared::state::Commit;
use crate::error::{Error, Result};

pub struct Job {
    pub record: Arc<Record>,
    pub encoded: Encoded,
    /// The generation in which the transaction read what it decided on.
    pub generation: u64,
    /// Whether the record must be flushed before it is applied.
    pub is_durable: bool,
}

/// Takes the journal lock, with room for `jobs`. It is a commit's last wait for another process.
pub fn lock_with_room<'a>(files: &'a EngineFiles, jobs: &[Job]) -> Result<JournalLock<'a>> {
    let config = &files.setup.config;
    let bytes: u64 = jobs.iter().map(|job| job.encoded.len()).sum();
    let mut journal = JournalLock::acquire(files, config.lock_timeout)?;
    if journal.state.end.is_start() {
        return journal.grow(bytes).map(|()| journal);
    }
    let is_full = journal.state.end.offset + bytes > config.tuning.journal_max_bytes;
    // The timer could wait long for a lock that busy writers pass between them.
    let is_due = time_left(files, &journal.state).is_some_and(|left| left.is_zero());
    if !is_full && !is_due {
        match journal.grow(bytes) {
            // An emptied journal may do without more of the disk.
            Err(error) if error.io_kind() == Some(ErrorKind::StorageFull) => {}
            grown => return grown.map(|()| journal),
        }
    }
    if let Err(error) = checkpoint(&mut journal) {
        if is_full {
            return Err(error);
        }
        tracing::warn!("a checkpoint failed: {error}");
        // Taken anew, which looks at what the failure has left.
        drop(journal);
        journal = JournalLock::acquire(files, config.lock_timeout)?;
    }
    journal.grow(bytes).map(|()| journal)
}

/// Returns each job's commit, or why it has none.
pub fn write_records(journal: &mut JournalLock, jobs: &mut [Job]) -> Vec<Result<Commit>> {
    // An unfinished commit on a locked stripe means that someone has removed the lock files.
    let are_valid: Vec<_> = (jobs.iter())
        .map(|job| job.generation == journal.state.generation && journal.unfinished & job.record.stripes == 0)
        .collect();
    let valid = jobs.iter_mut().zip(&are_valid).filter(|(_, is_valid)| **is_valid);
    let mut records: Vec<_> = valid.map(|(job, _)| (&*job.record, &mut job.encoded)).collect();
    let mut written = journal.write(&mut records).map(Vec::into_iter);
    let outcome_of = |is_valid| match &mut written {
        Ok(commits) if is_valid => Ok(commits.next().expect("each record has a commit")),
        Err(error) if is_valid => Err(error.clone()),
        _ => Err(overtaken()),
    };
    are_valid.into_iter().map(outcome_of).collect()
}

/// Makes the written records durable that need to be. If that fails, it is their outcome.
pub fn flush_records(files: &EngineFiles, jobs: &[Job], outcomes: &mut [Result<Commit>]) {
    let durable = jobs.iter().zip(&*outcomes).filter(|(job, _)| job.is_durable);
    let records: Vec<_> =
        durable.filter_map(|(job, commit)| Some((&commit.as_ref().ok()?.start, &*job.record))).collect();
    if let Err(error) = make_durable(files, &records).map_err(Error::outcome_unknown) {
        outcomes
            .iter_mut()
            .filter(|outcome| outcome.is_ok())
            .for_each(|outcome| *outcome = Err(error.clone()));
    }
}
