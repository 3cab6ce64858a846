//! Makes the plain files durable, and empties the journal.
//!
//! No one record can keep that from happening. What is not yet durable in the files is carried over to the next
//! epoch: the commit of a stopped process, a held folder's part, or a file that another program has open.

use std::collections::HashSet;
use std::time::Duration;

use super::finish::finish_abandoned;
use super::held::Held;
use super::journal_lock::JournalLock;
use crate::backend::file::disk::paths;
use crate::backend::file::journal::dirty::DirtyPaths;
use crate::backend::file::journal::file::Position;
use crate::backend::file::journal::record::{Edit, FolderRecord, Record};
use crate::backend::file::journal::redirty::redirty;
use crate::backend::file::journal::saved::{self, Records};
use crate::backend::file::shared::files::{EngineFiles, overtaken};
use crate::backend::file::shared::lock::Wait;
use crate::backend::file::shared::state::{CheckpointPhase, Commit, JournalState};
use crate::backend::file::shared::stripes;
use crate::backend::{Erasure, folder_of};
use crate::error::{Damage, Result};
use crate::sync;

/// How long the commits under way have to finish. Carrying one over costs only time.
const PATIENCE: Duration = Duration::from_millis(250);

/// What is not in the plain files.
pub struct Pending {
    pub commits: Vec<Commit>,
    pub held: Vec<Held>,
}

pub fn checkpoint(journal: &mut JournalLock) -> Result<()> {
    let files = journal.files;
    let end = journal.state.end;
    // In this order, as a commit notes a held folder before it is finished.
    let commits = await_commits(files, end.epoch)?;
    let pending = Pending { commits, held: Held::among(files, stripes::all(&files.setup.config))? };
    let is_in_doubt = journal.state.checkpoint == CheckpointPhase::FlushingFiles;
    let is_plain = pending.commits.is_empty()
        && pending.held.is_empty()
        && !is_in_doubt
        && saved::is_empty(files.root())?;
    if is_plain && end.is_start() {
        return Ok(());
    }
    if is_plain {
        let known = sync::lock(&files.dirty).take(end.epoch);
        let (from, mut dirty) = known.unwrap_or((Position::start(end.epoch), DirtyPaths::default()));
        let read_to = files.journal.read_from(from, |_, record| dirty.add(&record))?;
        check_end(files, Some(read_to), end)?;
        return flush_and_carry_over(journal, &dirty, &pending, || read_records(files, end));
    }
    let records = read_records(files, end)?;
    if end.is_start() && records.iter().all(|(position, record)| pending.has_all_of(position, record)) {
        return Ok(());
    }
    if is_in_doubt {
        let unfinished = pending.commits.iter().filter_map(|commit| records.get(&commit.start));
        redirty(files.root(), records.values(), unfinished)?;
    }
    checkpoint_records(journal, records, &pending)
}

/// The same, for a caller that has the epoch's records.
pub fn checkpoint_records(journal: &mut JournalLock, records: Records, pending: &Pending) -> Result<()> {
    let mut dirty = DirtyPaths::default();
    records.values().for_each(|record| dirty.add(record));
    flush_and_carry_over(journal, &dirty, pending, || Ok(records))
}

/// How long until a checkpoint is due, if one will be.
pub fn time_left(files: &EngineFiles, state: &JournalState) -> Option<Duration> {
    let after = files.setup.config.tuning.checkpoint_after.filter(|_| !state.is_empty())?;
    // A clock that stepped back must not put it off.
    let age_ns = files.root().disk().now_ns().abs_diff(state.oldest_ns);
    Some(after.saturating_sub(Duration::from_nanos(age_ns)))
}

/// Returns the commits that are still unfinished. One of an earlier epoch has been waited for before.
fn await_commits(files: &EngineFiles, epoch: u64) -> Result<Vec<Commit>> {
    let mut wait = Wait::new(files.root(), PATIENCE);
    loop {
        let state = files.read_state().ok_or_else(overtaken)?;
        // A commit that cannot be finished is carried over like the others.
        if finish_abandoned(files, &state, stripes::all(&files.setup.config)).unwrap_or(false) {
            continue;
        }
        if state.commits.iter().all(|commit| commit.start.epoch != epoch) || !wait.pause() {
            return Ok(state.commits);
        }
    }
}

fn flush_and_carry_over(
    journal: &mut JournalLock,
    dirty: &DirtyPaths,
    pending: &Pending,
    records: impl FnOnce() -> Result<Records>,
) -> Result<()> {
    let files = journal.files;
    let root = files.root();
    journal.enter(CheckpointPhase::FlushingFiles)?;
    let is_many = dirty.files.len() + dirty.directories.len() > files.setup.config.tuning.flush_one_by_one;
    let unflushed = dirty.flush(root, is_many).map_err(|error| files.suspect(error))?;
    if let Some(path) = unflushed.iter().find(|path| folder_of(&*files.setup.schema, path).is_none()) {
        return root.at(path, Err(std::io::Error::other("it cannot be opened to be flushed")));
    }
    files.check_current()?;
    let is_all_durable = pending.commits.is_empty() && pending.held.is_empty() && unflushed.is_empty();
    // Even an empty file tells which epoch is the latest, should the journal's header be torn.
    if !is_all_durable || saved::has_records(root)? {
        let carried = to_carry(&records()?, pending, &unflushed);
        saved::carry_over(root, journal.state.end.epoch.wrapping_add(1), &carried)?;
    } else if !saved::is_empty(root)? {
        saved::flush_removals(root)?;
    }
    journal.enter(CheckpointPhase::StartingEpoch)?;
    journal.start_epoch(dirty.staged.iter().map(String::as_str))
}

fn to_carry(records: &Records, pending: &Pending, unflushed: &[String]) -> Records {
    let is_unflushed = |path: &str| {
        unflushed.iter().any(|above| {
            path.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    };
    // Going backwards, so that nothing is kept of what was later replaced or erased.
    let mut replaced_paths = HashSet::new();
    let mut removed_folders = HashSet::new();
    let mut carried = Records::new();
    for (position, record) in records.iter().rev() {
        let kept = record.narrowed(|change| {
            if pending.has(position, change) {
                return Some(change.clone());
            }
            let folder = &change.folder;
            if removed_folders.contains(folder) {
                return None;
            }
            let mut edits = Vec::new();
            for (entry, edit) in &change.edits {
                let path = folder.join(entry);
                if is_unflushed(&path) && !replaced_paths.contains(&path) {
                    edits.push((entry.clone(), edit.clone()));
                    replaced_paths.extend((!matches!(edit, Edit::Append { .. })).then_some(path));
                }
            }
            removed_folders.extend(change.remove.then(|| folder.clone()));
            let kept = FolderRecord {
                folder: folder.clone(),
                remove: false,
                create: false,
                erase: Erasure::Nothing,
                edits,
            };
            (!kept.edits.is_empty()).then_some(kept)
        });
        carried.extend(kept.map(|kept| (*position, kept)));
    }
    carried
}

impl Pending {
    fn has(&self, position: &Position, change: &FolderRecord) -> bool {
        self.commits.iter().any(|commit| commit.start == *position)
            || self.held.iter().any(|held| held.folder == change.folder && held.waits_for(position))
    }

    fn has_all_of(&self, position: &Position, record: &Record) -> bool {
        record.folders.iter().all(|change| self.has(position, change))
    }
}

fn read_records(files: &EngineFiles, end: Position) -> Result<Records> {
    let contents = saved::read_epoch(&files.journal, end.epoch)?;
    check_end(files, contents.end, end).map(|()| contents.records)
}

fn check_end(files: &EngineFiles, read_to: Option<Position>, end: Position) -> Result<()> {
    if read_to < Some(end) {
        return Err(files.suspect(Damage::new(paths::JOURNAL, None, "a record cannot be read back").into()));
    }
    Ok(())
}
