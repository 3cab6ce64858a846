//! Finds an item to work on. The headers propose queues, and each is decided under its own lock.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::Intake;
use super::queue::{Offer, Queue, groups};
use crate::backend::{Folder, Group, Position, Scan};
use crate::error::{Error, Result};
use crate::graph::open_runs::OpenRuns;
use crate::model::perspective::{Claim, Run, Worker};
use crate::repo::{Document, Locks, Reads, Scope, indexing};

/// How many queues are proposed at a time.
const CANDIDATES: usize = 8;
/// Events only hurry a waiting worker: it looks at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

impl Intake<'_> {
    /// Leases an item, or returns `None` if none is due. Items that are due again come first, and then the one
    /// that has waited longest.
    pub fn claim(&self, worker: &Worker) -> Result<Option<Claim>> {
        self.wait_to_claim(worker, Duration::ZERO)
    }

    /// As [`claim`](Self::claim), waiting up to `timeout` for an item from any process, or for one to fall due.
    pub fn wait_to_claim(&self, worker: &Worker, timeout: Duration) -> Result<Option<Claim>> {
        if worker.lease_ms == 0 {
            return Err(Error::Invalid("a worker's lease must last at least a millisecond".into()));
        }
        let (began, backend) = (Instant::now(), self.0.repo().backend());
        let awaited = [Queue::COLLECTION, Run::COLLECTION].map(|kind| self.0.repo().collection(kind));
        let is_awaited = |folder: &Folder| awaited.iter().any(|collection| folder.is_in(collection));
        let mut cursor =
            (!timeout.is_zero()).then(|| backend.changes(None, timeout)).transpose()?.map(|now| now.cursor);
        loop {
            let due = match self.claim_among(groups::held(), worker)? {
                Offer::Claimed(claim) => return Ok(Some(*claim)),
                Offer::Held(until) => until,
                Offer::Empty => Timestamp::MAX,
            };
            if let Offer::Claimed(claim) = self.claim_among(groups::ready(), worker)? {
                return Ok(Some(*claim));
            }
            let Some(left) = timeout.checked_sub(began.elapsed()).filter(|_| cursor.is_some()) else {
                return Ok(None);
            };
            let until_due = Duration::try_from(due.duration_since(self.0.repo().now()?)).unwrap_or_default();
            let (pause, paused) = (left.min(until_due).min(LONGEST_WAIT), Instant::now());
            while let Some(wait) = pause.checked_sub(paused.elapsed()) {
                let changes = backend.changes(cursor, wait)?;
                cursor = Some(changes.cursor);
                if changes.folders.is_none_or(|folders| folders.iter().any(is_awaited)) {
                    break;
                }
            }
        }
    }

    fn claim_among(&self, group: Group, worker: &Worker) -> Result<Offer> {
        let queues = self.0.repo().collection(Queue::COLLECTION);
        let mut scan = Scan { limit: CANDIDATES, ..Scan::new(queues.clone(), vec![group]) };
        let mut next_due = None;
        'pages: loop {
            let rows = self.0.read(&[], |view| view.scan(&scan))?;
            for row in &rows {
                match self.claim_from(queues.folder(&row.name), worker)? {
                    // If another worker has just taken it, it is due later than its row says, and the rest may be due.
                    Offer::Held(until)
                        if group == groups::held() && row.header.rank == indexing::oldest_first(until) =>
                    {
                        // Those after it are not due either, unless they were held by a clock that was far ahead.
                        next_due.get_or_insert(until);
                        let rank: Vec<u8> = indexing::oldest_first(worker.after_longest_wait(until)).into();
                        scan.after = if rank > row.header.rank {
                            Position { rank, name: String::new() }
                        } else {
                            row.position()
                        };
                        continue 'pages;
                    }
                    Offer::Held(_) | Offer::Empty => {}
                    claimed => return Ok(claimed),
                }
            }
            match rows.last().filter(|_| rows.len() == CANDIDATES) {
                Some(last) => scan.after = last.position(),
                None => return Ok(next_due.map_or(Offer::Empty, Offer::Held)),
            }
        }
    }

    fn claim_from(&self, folder: Folder, worker: &Worker) -> Result<Offer> {
        let runs = OpenRuns::of(self.0.repo(), &folder.name().into())?;
        let plan = || Ok((Locks::of(folder.clone()).and(runs.locks()), ()));
        let offer = self.0.write(plan, |tx, ()| match runs.owned_until(tx)? {
            Some(until) => Ok(Offer::Held(until)),
            None => Queue::edit(tx, &folder, |queue, tx| queue.claim(tx, &folder, worker)),
        });
        match offer {
            // It holds up no other conversation, and `queues` and `recover` report it.
            Err(Error::Damaged(_)) => Ok(Offer::Empty),
            offer => offer,
        }
    }
}
