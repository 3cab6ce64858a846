//! What the holder of the flush lock does: flush the journal, apply records in order, and checkpoint.

use std::sync::Arc;

use super::apply::Applier;
use super::prepare::Prepared;
use super::staging;
use crate::backend::Folder;
use crate::backend::config::Config;
use crate::backend::file::disk::Flush;
use crate::backend::file::disk::paths;
use crate::backend::file::journal::dirty::DirtyPaths;
use crate::backend::file::journal::file::Position;
use crate::backend::file::journal::record::Record;
use crate::backend::file::journal::redirty::redirty;
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::lock::Lock;
use crate::backend::file::shared::state::{Head, Phase, State, Tail};
use crate::error::{Damage, Error, Result};
use crate::sync;

/// A record that this process wrote, so it need not be read back.
pub struct Own<'a> {
    pub start: Position,
    pub end: Position,
    pub record: &'a Record,
    pub prepared: &'a mut Prepared,
}

pub struct Flusher<'a> {
    pub config: &'a Config,
    pub control: Arc<EngineFiles>,
    pub state: State,
    pub lock: Lock,
}

impl Flusher<'_> {
    /// Flushes and applies every record written so far.
    pub fn catch_up(&mut self, own: &mut [Own]) -> Result<()> {
        let end = self.state.tail.end;
        if self.state.head.applied == end {
            self.publish();
            return Ok(());
        }
        // Whoever stopped halfway through applying may have used or removed the prepared files.
        let are_prepared_intact = !self.state.is_applying();
        self.flush_journal()?;
        let (control, mut read, mut steps) = (self.control.clone(), Vec::new(), Vec::new());
        let mut place = self.state.head.applied;
        while place.offset < end.offset {
            let mine = own.iter().position(|own| own.start == place);
            steps.push(mine.ok_or(read.len()));
            place = match mine {
                Some(mine) => own[mine].end,
                None => {
                    let (record, after) = control.journal.read(place)?.ok_or_else(|| self.lost_record())?;
                    read.push(record);
                    after
                }
            };
        }
        let records: Vec<&Record> =
            steps.iter().map(|step| step.map_or_else(|at| &read[at], |at| own[at].record)).collect();
        let folders = records.iter().flat_map(|record| &record.folders).map(|change| &change.folder);
        control.state.announce(&mut self.state.head, folders);
        let unflushed_in = (self.state.head.flushed < end.offset).then_some(self.state.head.generation);
        for (step, record) in steps.into_iter().zip(records.iter().copied()) {
            let prepared = step.ok().filter(|_| are_prepared_intact).map(|at| &mut *own[at].prepared);
            let mut applier = Applier {
                root: control.root(),
                summary_cache: &control.summary_cache,
                prepared,
                is_recovery: false,
                unflushed_in,
            };
            applier.apply(std::slice::from_ref(record))?;
            self.state.head.stripes ^= record.stripes;
        }
        sync::lock(&control.touched).add(self.state.head.applied, &records, end);
        self.state.head.applied = end;
        self.publish();
        Ok(())
    }

    /// Changes a folder outside any commit, in a way that needs no redo.
    pub fn mend<T>(&mut self, folders: &[Folder], change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.catch_up(&mut [])?;
        self.control.state.announce(&mut self.state.head, folders.iter());
        let outcome = change();
        self.publish();
        outcome
    }

    /// Makes the plain files durable and empties the journal. The caller holds the journal lock too, and read
    /// the state under it.
    pub fn checkpoint(&mut self) -> Result<()> {
        self.catch_up(&mut [])?;
        let (control, end) = (self.control.clone(), self.state.tail.end);
        // A writer may have died between writing a record and counting it. A new epoch disowns that one, or
        // it would be replayed after some later power cut.
        if end.is_start() && control.journal.read(end)?.is_none() {
            return Ok(());
        }
        let (mut doubtful, is_in_doubt) = (Vec::new(), self.state.head.is_flushing_files);
        let known = sync::lock(&control.touched).take(end.epoch).filter(|_| !is_in_doubt);
        let (from, mut touched) = known.unwrap_or((Position::start(end.epoch), DirtyPaths::default()));
        let replayed = control.journal.replay_from(from, |record| {
            touched.add(&record);
            doubtful.extend(is_in_doubt.then_some(record));
        })?;
        if replayed.offset < end.offset {
            return Err(self.lost_record());
        }
        redirty(control.root(), &doubtful)?;
        self.state.head.is_flushing_files = true;
        self.enter(self.state.head.phase);
        self.flush_files(&touched)?;
        self.enter(Phase::Resetting);
        self.reset(&touched.staged)
    }

    pub fn flush_files(&mut self, touched: &DirtyPaths) -> Result<()> {
        let root = self.control.root().clone();
        let is_many = touched.files.len() + touched.directories.len() > self.config.tuning.flush_one_by_one;
        if is_many && touched.flush_all(&root, Flush::Many).map_err(|error| self.suspect(error))? {
            return Ok(());
        }
        // The disk then works on all of them at once.
        let openable = touched.files.iter().flat_map(|path| root.open_to_flush(path).ok()?);
        openable.for_each(|file| file.begin_writing_out());
        let files = touched.files.iter().map(|path| (path, Flush::File));
        for (path, why) in files.chain(touched.directories.iter().rev().map(|path| (path, Flush::Directory)))
        {
            match root.open_to_flush(path) {
                Ok(None) => {}
                Ok(Some(file)) => file.flush(why).map_err(|error| self.suspect(error))?,
                // One file that a person made unreadable must not stop every checkpoint.
                Err(error) => {
                    let flushed =
                        touched.flush_all(&root, Flush::Unopenable).map_err(|error| self.suspect(error));
                    return if flushed? { Ok(()) } else { Err(error) };
                }
            }
        }
        Ok(())
    }

    /// Starts a new epoch. Every file that the old one names is durable.
    pub fn reset(&mut self, staged: &[String]) -> Result<()> {
        let (control, Tail { mut capacity, erases, .. }) = (self.control.clone(), self.state.tail);
        let start = Position::start(control.root().disk().random());
        // If this flush fails, the phase stays, and the next attempt writes another header.
        control.journal.begin_epoch(start.epoch)?;
        if erases || capacity > self.config.tuning.journal_max_bytes {
            capacity = self.config.tuning.journal_min_bytes;
            control.journal.wipe(capacity)?;
        }
        staging::sweep(control.root(), staged)?;
        let head = Head {
            phase: Phase::Idle,
            is_flushing_files: false,
            applied: start,
            flushed: start.offset,
            stripes: 0,
            ..self.state.head
        };
        let tail = Tail {
            end: start,
            durable_end: 0,
            stripes: 0,
            capacity,
            oldest_ns: 0,
            erases: false,
            uncounted: 0,
        };
        self.state = State { head, tail };
        // The head goes last, as its phase says that the tail is not to be trusted.
        control.state.write_tail(&tail);
        control.state.write_head(&head);
        Ok(())
    }

    /// Cuts an empty journal back to its first size. The caller holds the journal lock too.
    pub fn shrink(&mut self) -> Result<()> {
        let capacity = self.config.tuning.journal_min_bytes;
        if self.state.tail.capacity <= capacity {
            return Ok(());
        }
        self.state.tail.capacity = capacity;
        self.control.state.write_tail(&self.state.tail);
        self.control.journal.0.set_len(capacity)
    }

    pub fn enter(&mut self, phase: Phase) {
        self.state.head.phase = phase;
        self.control.state.write_head(&self.state.head);
    }

    /// The commit point.
    fn flush_journal(&mut self) -> Result<()> {
        let (from, to) = (self.state.head.flushed, self.state.tail.end.offset);
        if from >= self.state.tail.durable_end {
            return Ok(());
        }
        if self.state.head.phase == Phase::Flushing {
            self.control.journal.write_again(from, to)?;
        }
        self.enter(Phase::Flushing);
        self.control.journal.0.flush(Flush::Commit).map_err(|error| self.suspect(error))?;
        (self.state.head.phase, self.state.head.flushed) = (Phase::Idle, to);
        Ok(())
    }

    fn publish(&mut self) {
        if self.state.is_applying() {
            self.state.head.ring_published = self.state.head.ring_claimed;
            self.control.state.write_head(&self.state.head);
        }
    }

    /// A failed flush is never retried, since the kernel may drop the data and report success next time.
    /// The whole store is marked instead, for every process, until recovery has written the data again.
    fn suspect(&mut self, cause: Error) -> Error {
        self.enter(Phase::Suspect);
        cause
    }

    fn lost_record(&mut self) -> Error {
        self.suspect(Damage::new(paths::JOURNAL, None, "a record cannot be read back").into())
    }
}
