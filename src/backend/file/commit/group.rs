//! Takes records through the journal. Threads that commit at once form a group with one flush, which one of them
//! leads. Each then applies its own record.

use std::sync::{Arc, Mutex};
use std::thread::Thread;

use super::job::{Job, flush_records, lock_with_room, write_records};
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::state::Commit;
use crate::error::{Error, Result};
use crate::sync;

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
    Done(Result<Commit>),
}

impl Committer {
    /// Returns when the job's record is as durable as it needs to be.
    pub fn write(&self, files: &EngineFiles, job: Job) -> Result<Commit> {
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
                None => files.root().disk().park(),
                Some(Turn::Lead) => self.lead(files),
                Some(Turn::Done(outcome)) => return outcome,
            }
        }
    }

    fn lead(&self, files: &EngineFiles) {
        let (mut jobs, tickets): (Vec<_>, Vec<_>) =
            std::mem::take(&mut sync::lock(&self.0).waiting).into_iter().unzip();
        let mut handover = Handover { committer: self, tickets, outcomes: Vec::new() };
        handover.outcomes = write_group(files, &mut jobs);
    }
}

fn write_group(files: &EngineFiles, jobs: &mut [Job]) -> Vec<Result<Commit>> {
    let mut outcomes = match lock_with_room(files, jobs) {
        Ok(mut journal) => write_records(&mut journal, jobs),
        Err(error) => return vec![Err(error); jobs.len()],
    };
    flush_records(files, jobs, &mut outcomes);
    outcomes
}

/// Releases a group's threads and names the next leader, even if this one panics.
struct Handover<'a> {
    committer: &'a Committer,
    tickets: Vec<Arc<Ticket>>,
    outcomes: Vec<Result<Commit>>,
}

impl Drop for Handover<'_> {
    fn drop(&mut self) {
        let mut queue = sync::lock(&self.committer.0);
        let next = queue.waiting.first().map(|(_, ticket)| (ticket.clone(), Turn::Lead));
        queue.has_leader = next.is_some();
        drop(queue);
        let panicked = || Err(Error::Invalid("the committing thread panicked".into()).outcome_unknown());
        let outcomes = self.outcomes.drain(..).chain(std::iter::repeat_with(panicked)).map(Turn::Done);
        // The next leader goes first, so that the disk is not idle while the others apply.
        for (ticket, turn) in next.into_iter().chain(self.tickets.drain(..).zip(outcomes)) {
            *sync::lock(&ticket.turn) = Some(turn);
            ticket.thread.unpark();
        }
    }
}
