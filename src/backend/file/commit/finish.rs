//! Takes a commit whose record is durable into the plain files. Its writer does that, or after the writer's death
//! whoever next has its locks.

use std::time::Duration;

use super::apply::Applier;
use super::flush::make_durable;
use super::held::Held;
use super::journal_lock::JournalLock;
use crate::backend::file::disk::paths;
use crate::backend::file::journal::record::Record;
use crate::backend::file::journal::saved;
use crate::backend::file::shared::files::{EngineFiles, overtaken};
use crate::backend::file::shared::lock::unless_busy;
use crate::backend::file::shared::state::{Commit, CommitPhase, State};
use crate::backend::file::shared::stripes::Stripes;
use crate::error::{Damage, Error, Result};

/// Returns what holds up a folder, if anything does. The commit is then finished all the same.
pub fn finish(
    files: &EngineFiles,
    commit: &Commit,
    record: &Record,
    mut applier: Applier,
) -> Result<Option<Error>> {
    let enter = |phase| files.state.write_commit(&Commit { phase, ..commit.clone() });
    enter(CommitPhase::Applying)?;
    let mut failures = applier.apply([record]);
    for (folder, cause) in &failures {
        // The cause says more than why it could not be noted.
        Held::note(files, folder, (commit.start, commit.start), false, cause).map_err(|_| cause.clone())?;
    }
    enter(CommitPhase::Finished)?;
    Ok(failures.pop().map(|(_, cause)| cause))
}

/// Finishes the commits within `stripes`. The caller holds those locks, so their writers are dead or have given up.
pub fn finish_locked(files: &EngineFiles, stripes: Stripes) -> Result<()> {
    let state = files.healthy_state()?.ok_or_else(overtaken)?;
    for commit in state.commits.iter().filter(|commit| commit.stripes & !stripes == 0) {
        let lost = || files.suspect(Damage::new(paths::JOURNAL, None, "a record cannot be read back").into());
        let record = saved::find(&files.journal, commit.start)?.ok_or_else(lost)?;
        if commit.phase == CommitPhase::Written {
            make_durable(files, &[(&commit.start, &record)])?;
        }
        // It may be a buffered line, which nobody has flushed.
        finish(files, commit, &record, Applier { is_unflushed: true, ..Applier::new(files) })?;
    }
    Ok(())
}

/// Finishes the commits on `stripes` whose writers are gone, without waiting for any that live. Says whether
/// `state` is now out of date.
pub fn finish_abandoned(files: &EngineFiles, state: &State, stripes: Stripes) -> Result<bool> {
    if state.journal.uncounted & stripes != 0
        && unless_busy(JournalLock::acquire(files, Duration::ZERO))?.is_some()
    {
        let counted = files.read_state().ok_or_else(overtaken)?;
        return finish_counted(files, &counted, stripes).map(|_| true);
    }
    finish_counted(files, state, stripes)
}

fn finish_counted(files: &EngineFiles, state: &State, stripes: Stripes) -> Result<bool> {
    let mut has_finished = false;
    for commit in state.commits.iter().filter(|commit| commit.stripes & stripes != 0) {
        if let Some(_locks) = files.locks().try_stripes(commit.stripes)? {
            finish_locked(files, commit.stripes)?;
            has_finished = true;
        }
    }
    Ok(has_finished)
}

/// Tries again for each held folder in `stripes` that `is_wanted` and that nobody has locked.
pub fn retry_held(files: &EngineFiles, stripes: Stripes, is_wanted: impl Fn(&Held) -> bool) -> Result<()> {
    for seen in Held::among(files, stripes)?.into_iter().filter(is_wanted) {
        let stripe = files.setup.stripes_of([&seen.folder]);
        let Some(_lock) = files.locks().try_stripes(stripe)? else { continue };
        // A writer that died after it had made the note has its commit finished first.
        if files.healthy_state()?.is_none_or(|state| state.unfinished_on(stripe) != 0) {
            continue;
        }
        for held in Held::among(files, stripe)?.iter().filter(|held| held.folder == seen.folder) {
            // The note says what is in the way.
            let _ = held.retry(files);
        }
    }
    Ok(())
}
