//! Erases finished events.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::Intake;
use super::queue::{self, EVENTS, Event, Keep, Queue};
use crate::backend::{Folder, Order, View};
use crate::error::{Damage, Error, Result};
use crate::model::perspective::IntakeState;
use crate::repo::logs::{ALL, objects};
use crate::repo::{Document, Locks, Reads, Scope};

/// Each commit that erases costs a checkpoint, so it takes many queues.
const QUEUES_PER_COMMIT: usize = 64;

/// Which finished items to prune.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pruning {
    /// Those received before this time.
    pub before: Timestamp,
    /// How long after its arrival an item's delivery key stays, which must outlast a connector's retries.
    pub keep_keys: Duration,
    /// Only count.
    pub dry_run: bool,
}

impl Pruning {
    /// Those received before `time`, with their keys kept for 30 days.
    pub fn before(time: Timestamp) -> Self {
        Self { before: time, keep_keys: Duration::from_secs(30 * 86_400), dry_run: false }
    }
}

/// What a pruning erased, or would.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// How many events.
    pub events: u64,
    /// Their bytes.
    pub bytes: u64,
    /// How many delivery keys.
    pub keys: u64,
    /// The queues that were left as they are.
    pub damage: Vec<Damage>,
}

impl Intake<'_> {
    /// Erases finished events. Waiting, claimed and dead ones stay, whatever their age.
    ///
    /// It commits in steps: after an error some may be erased, and running it again goes on.
    pub fn prune(&self, pruning: &Pruning) -> Result<Pruned> {
        let (repo, mut pruned, mut due) = (self.0.repo(), Pruned::default(), Vec::new());
        let kept_for = SignedDuration::try_from(pruning.keep_keys).unwrap_or(SignedDuration::MAX);
        let limits = [pruning.before, repo.now()?.checked_sub(kept_for).unwrap_or(Timestamp::MIN)];
        let queues = repo.collection(Queue::COLLECTION);
        for folder in repo.read(&[], |view| view.folders(&queues))?.iter().map(|name| queues.folder(name)) {
            let counted = self.0.look(&folder, |view| {
                let mut sieve = Sieve::new(view, &folder, limits)?;
                objects(view, &folder, EVENTS, ALL, Order::Ascending)?
                    .try_for_each(|event| event.map(|event| _ = sieve.decide(event)))?;
                Ok(sieve.pruned)
            });
            match counted {
                Err(Error::Damaged(damage)) => pruned.damage.push(damage),
                Ok(counted) if pruning.dry_run => pruned.add(counted),
                counted => due.extend((counted? != Pruned::default()).then_some(folder)),
            }
        }
        for folders in due.chunks(QUEUES_PER_COMMIT) {
            self.0.write(
                || Ok((Locks::all(folders), folders)),
                |tx, folders| {
                    folders.iter().try_for_each(|folder| {
                        let mut sieve = Sieve::new(tx, folder, limits)?;
                        queue::rewrite(tx, folder, |event| sieve.decide(event))
                            .map(|()| pruned.add(sieve.pruned))
                    })
                },
            )?;
        }
        Ok(pruned)
    }
}

impl Pruned {
    fn add(&mut self, more: Self) {
        (self.events, self.bytes, self.keys) =
            (self.events + more.events, self.bytes + more.bytes, self.keys + more.keys);
    }
}

struct Sieve {
    queue: Queue,
    dead: BTreeSet<u64>,
    /// The times before which events go, and keys.
    limits: [Timestamp; 2],
    pruned: Pruned,
}

impl Sieve {
    fn new(view: &dyn View, folder: &Folder, limits: [Timestamp; 2]) -> Result<Self> {
        let (queue, dead) = (Queue::of(view, folder)?, queue::dead_seqs(view, folder)?);
        Ok(Self { queue, dead, limits, pruned: Pruned::default() })
    }

    fn decide(&mut self, event: Event) -> Keep {
        let (item, [events_before, keys_before]) = (self.queue.item(event, None), self.limits);
        if item.state != IntakeState::Done
            || self.dead.contains(&item.seq)
            || item.received_at >= events_before
        {
            return Keep::All;
        }
        if !item.event.is_null() {
            self.pruned.events += 1;
            self.pruned.bytes += item.event.as_str().len() as u64;
        }
        if item.received_at >= keys_before {
            return Keep::Key;
        }
        self.pruned.keys += 1;
        Keep::Nothing
    }
}
