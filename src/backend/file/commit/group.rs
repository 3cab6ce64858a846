//! Takes prepared commits through the journal. Threads that commit at once form a group, which one of them
//! leads; processes share whichever flush comes first.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};
use std::thread::Thread;

use super::flusher::{Flusher, Own};
use super::prepare::Prepared;
use crate::backend::config::Durability;
use crate::backend::file::disk::LockMode;
use crate::backend::file::disk::paths;
use crate::backend::file::engine::{Engine, log_failure};
use crate::backend::file::journal::file::{Encoded, Position};
use crate::backend::file::journal::record::Record;
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::lock::{Lock, Wait};
use crate::backend::file::shared::state::{Phase, State, Tail};
use crate::error::{Error, Result};
use crate::sync;

/// A group this large gains nothing from zeros written ahead of it.
const LARGE_BYTES: u64 = 128 << 10;

pub struct Job {
    pub record: Record,
    pub encoded: Encoded,
    pub prepared: Prepared,
    /// The generation in which the transaction read what it decided on.
    pub generation: u64,
}

#[derive(Default)]
pub struct Committer(Mutex<Queue>);

#[derive(Default)]
struct Queue {
    waiting: Vec<(Job, Arc<Ticket>)>,
    has_leader: bool,
}

struct Ticket {
    thread: Thread,
    turn: Mutex<Option<Turn>>,
}

enum Turn {
    Lead,
    Done(Result<()>),
}

impl Committer {
    pub fn commit(&self, engine: &Engine, job: Job) -> Result<()> {
        let ticket = Arc::new(Ticket { thread: std::thread::current(), turn: Mutex::default() });
        let mut queue = sync::lock(&self.0);
        queue.waiting.push((job, ticket.clone()));
        if !std::mem::replace(&mut queue.has_leader, true) {
            *sync::lock(&ticket.turn) = Some(Turn::Lead);
        }
        drop(queue);
        // The leader's every wait has a timeout, so this one needs none.
        loop {
            let turn = sync::lock(&ticket.turn).take();
            match turn {
                None => engine.root.disk().park(),
                Some(Turn::Lead) => self.lead(engine),
                Some(Turn::Done(outcome)) => return outcome,
            }
        }
    }

    fn lead(&self, engine: &Engine) {
        let (mut jobs, tickets): (Vec<_>, Vec<_>) =
            std::mem::take(&mut sync::lock(&self.0).waiting).into_iter().unzip();
        let mut handover = Handover { committer: self, tickets, outcomes: Vec::new() };
        handover.outcomes = commit_group(engine, &mut jobs);
        // Unused temp files go while their owners still hold the directory locks.
        drop(jobs);
    }
}

/// Releases a group's threads and names the next leader, even if this one panics.
struct Handover<'a> {
    committer: &'a Committer,
    tickets: Vec<Arc<Ticket>>,
    outcomes: Vec<Result<()>>,
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        let mut queue = sync::lock(&self.committer.0);
        let next = queue.waiting.first().map(|(_, ticket)| (ticket.clone(), Turn::Lead));
        queue.has_leader = next.is_some();
        drop(queue);
        let panicked = || Err(Error::Invalid("the committing thread panicked".into()).outcome_unknown());
        let outcomes = self.outcomes.drain(..).chain(std::iter::repeat_with(panicked)).map(Turn::Done);
        for (ticket, turn) in self.tickets.drain(..).zip(outcomes).chain(next) {
            *sync::lock(&ticket.turn) = Some(turn);
            ticket.thread.unpark();
        }
    }
}

fn commit_group(engine: &Engine, jobs: &mut [Job]) -> Vec<Result<()>> {
    let written = match write_records(engine, jobs) {
        Ok(written) => written,
        Err(error) => return vec![Err(error); jobs.len()],
    };
    let mut own: Vec<_> = (jobs.iter_mut().zip(&written.places))
        .filter_map(|(job, places)| {
            places.map(|(start, end)| Own { start, end, record: &job.record, prepared: &mut job.prepared })
        })
        .collect();
    let outcome = see_through(engine, &written, &mut own).map_err(Error::outcome_unknown);
    let overtaken = || Err(Error::Busy("the store was recovered during this write".into()));
    written.places.iter().map(|places| places.map_or_else(overtaken, |_| outcome.clone())).collect()
}

struct Written {
    control: Arc<EngineFiles>,
    /// As it was right afterwards.
    state: State,
    /// Where each job's record starts and ends, unless the job was refused.
    places: Vec<Option<(Position, Position)>>,
}

fn write_records(engine: &Engine, jobs: &mut [Job]) -> Result<Written> {
    let (_lock, control, mut state) = lock_with_room(engine, jobs.iter().map(|job| job.encoded.len()).sum())?;
    let mut places = Vec::with_capacity(jobs.len());
    let uncounted = jobs.iter().fold(0, |stripes, job| stripes | job.record.stripes);
    control.state.write_tail(&Tail { uncounted, ..state.tail });
    for Job { record, encoded, prepared, generation } in jobs {
        // A pending record on a locked stripe means that someone removed the lock files.
        if *generation != state.head.generation || state.pending() & record.stripes != 0 {
            places.push(None);
            continue;
        }
        prepared.hand_over();
        let start = state.tail.end;
        let end = control.journal.write(start, encoded).map_err(Error::outcome_unknown)?;
        state.tail.count(
            record,
            end,
            engine.config.durability == Durability::Durable || !record.is_one_log_line(),
        );
        places.push(Some((start, end)));
    }
    control.state.write_tail(&state.tail);
    Ok(Written { control, state, places })
}

/// Takes the journal lock, with room for `bytes` more in the journal.
fn lock_with_room(engine: &Engine, bytes: u64) -> Result<(Lock, Arc<EngineFiles>, State)> {
    let mut has_checkpointed = false;
    loop {
        let (lock, control, mut state) = engine.lock_journal()?;
        let may_checkpoint = !has_checkpointed && !state.tail.end.is_start();
        if !may_checkpoint || state.tail.end.offset + bytes <= engine.config.tuning.journal_max_bytes {
            match grow(engine, &control, &mut state.tail, bytes) {
                // An emptied journal may do without more of the disk.
                Err(error) if may_checkpoint && error.io_kind() == Some(ErrorKind::StorageFull) => {}
                grown => return grown.map(|()| (lock, control, state)),
            }
        }
        drop(lock);
        engine.checkpoint()?;
        has_checkpointed = true;
    }
}

fn grow(engine: &Engine, control: &EngineFiles, tail: &mut Tail, bytes: u64) -> Result<()> {
    let needed = tail.end.offset + bytes;
    if needed <= tail.capacity {
        return Ok(());
    }
    let ample =
        (tail.capacity * 2).min(tail.capacity + (1 << 20)).min(engine.config.tuning.journal_max_bytes);
    let (capacity, outcome) = if bytes >= LARGE_BYTES {
        (needed, control.journal.0.reserve(tail.capacity, needed - tail.capacity))
    } else {
        (ample.max(needed), control.journal.zero(tail.capacity, ample.max(needed)))
    };
    // Whatever part of the room was had goes back, as the disk is short of it.
    outcome.inspect_err(|_| drop(control.journal.0.set_len(tail.capacity)))?;
    tail.capacity = capacity;
    Ok(())
}

/// Returns once the records are flushed and applied, by this process or by another.
fn see_through(engine: &Engine, written: &Written, own: &mut [Own]) -> Result<()> {
    let Some(end) = own.last().map(|own| own.end) else { return Ok(()) };
    let erases = own.iter().any(|own| own.record.erases());
    let is_done = |state: &State| match state.head.applied {
        _ if state.head.generation != written.state.head.generation => Err(recovered_meanwhile()),
        applied => Ok(applied.epoch != end.epoch || (applied.offset >= end.offset && !erases)),
    };
    let mut lock =
        Lock::open(&engine.root, &engine.config, paths::FLUSH_LOCK, Some(written.control.open_id))?;
    let mut wait = Wait::new(&engine.root, &engine.config);
    // The engine's files were checked a moment ago, unless there has been a wait since.
    let mut has_waited = false;
    while !lock.try_acquire(LockMode::Exclusive)? {
        has_waited = true;
        wait.pause(paths::FLUSH_LOCK)?;
        if written.control.state.read().as_ref().map_or(Ok(false), is_done)? {
            return Ok(());
        }
    }
    let is_in_order = |state: &State| !has_waited && state.head.phase == Phase::Idle;
    let found = match written.control.state.read().filter(is_in_order) {
        Some(state) => Some((written.control.clone(), state)),
        None => engine.state_under_lock()?.filter(|(control, _)| control.open_id == written.control.open_id),
    };
    let mut flusher = match found {
        Some((control, state)) => Flusher { config: &engine.config, control, state, lock },
        None => {
            drop(lock);
            engine.flusher()?
        }
    };
    if is_done(&flusher.state)? {
        return Ok(());
    }
    flusher.catch_up(own)?;
    if erases {
        // The journal may hold what was erased.
        return engine.checkpoint_with(flusher);
    }
    // The timer could wait long for a lock that busy writers pass between them.
    if super::timer::time_left(engine, &flusher.state).is_some_and(|left| left.is_zero()) {
        log_failure(engine.checkpoint_with(flusher));
    }
    Ok(())
}

fn recovered_meanwhile() -> Error {
    Error::Conflict("a flush failed or `.sheaf` was removed, and the store was recovered meanwhile".into())
}
