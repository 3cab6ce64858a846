//! One conversation's queue: a log of events, and a small document that says how far the work has come. Claiming
//! reads that and one line, however many are finished.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backend::{Erasure, Folder, Group, Header, Indexer, Order, View};
use crate::error::{Error, Result};
use crate::model::perspective::{
    Attempt, Claim, ConversationId, IntakeItem, IntakeState, QueueStatus, Worker,
};
use crate::repo::chats::files::named_in;
use crate::repo::documents::{self, document, listed};
use crate::repo::logs::{self, ALL, objects};
use crate::repo::tx::{Tx, write_numbered};
use crate::repo::{Document, indexing, slot};
use crate::text::Json;

pub const EVENTS: &str = "events.jsonl";
const DEAD: &str = "dead";

#[derive(Clone, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Queue {
    pub id: ConversationId,
    /// The events up to here are done, unless they are current, requeued or dead.
    pub taken_through: u64,
    /// The last fencing token.
    pub token: u64,
    pub current: Option<Attempt>,
    pub requeued: BTreeSet<u64>,
    /// How many files there are in `dead/`.
    pub dead: u64,
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
}

impl Document for Queue {
    document!(ConversationId, "queue", "intake", "queue.json");
}

#[derive(Serialize, Deserialize)]
pub struct Event {
    #[serde(skip_serializing)]
    pub seq: u64,
    #[serde(rename = "external_id")]
    pub key: String,
    #[serde(default)]
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Json::is_null")]
    pub event: Json,
}

pub mod groups {
    use crate::backend::Group;

    /// Those with an item that can be claimed, ranked by its arrival.
    pub fn ready() -> Group {
        Group::new("queue", "ready")
    }

    /// Those whose item is leased or backing off, ranked by when that ends.
    pub fn held() -> Group {
        Group::new("queue", "held")
    }

    pub fn unfinished() -> Group {
        Group::new("queue", "unfinished")
    }

    pub fn with_dead() -> Group {
        Group::new("queue", "with dead")
    }
}

pub const INDEXER: Indexer = Indexer { version: 1, inputs: &[Queue::FILE, EVENTS], compute: header };

fn header(view: &dyn View, folder: &Folder) -> Option<Header> {
    let describe = || -> Result<Option<(Timestamp, Vec<Group>)>> {
        if !Queue::exists(view, folder)? && view.size(folder, EVENTS)?.is_none() {
            return Ok(None);
        }
        let queue = Queue::of(view, folder)?;
        let (time, state) = match (queue.held_until(), queue.next_seq(view, folder)?) {
            (Some(until), _) => (until, Some(groups::held())),
            (None, Some(seq)) => (
                first_from(view, folder, seq)?.map(|event| event.at).unwrap_or_default(),
                Some(groups::ready()),
            ),
            (None, None) => (Timestamp::MAX, None),
        };
        let mut all = Vec::from_iter(state.into_iter().chain((queue.dead > 0).then(groups::with_dead)));
        all.extend((!all.is_empty()).then(groups::unfinished));
        Ok(Some((time, all)))
    };
    let (time, mut groups, provisional) = match describe() {
        Ok(described) => described.map(|(time, groups)| (time, groups, false))?,
        Err(error) => {
            let all = vec![indexing::damaged(), groups::unfinished(), groups::with_dead()];
            (Timestamp::MIN, all, !matches!(error, Error::Damaged(_)))
        }
    };
    groups.push(listed::<Queue>());
    let rank = indexing::oldest_first(time).into();
    Some(Header { summary: Vec::new(), rank, groups, provisional })
}

/// What came of trying to claim from one queue.
pub enum Offer {
    Claimed(Box<Claim>),
    /// Until then its item is leased or backing off, or a run owns its conversation.
    Held(Timestamp),
    Empty,
}

impl Queue {
    /// A queue whose document is lost starts again, since a repeat is better than a loss.
    pub fn of(view: &dyn View, folder: &Folder) -> Result<Self> {
        Ok(Self { id: folder.name().into(), ..documents::read(view, folder)?.unwrap_or_default() })
    }

    /// Lets `change` edit the queue, and stores it if it is different.
    pub fn edit<T>(
        tx: &mut Tx,
        folder: &Folder,
        change: impl FnOnce(&mut Self, &mut Tx) -> Result<T>,
    ) -> Result<T> {
        let old = documents::load::<Self>(tx, folder)?;
        let before = old.as_ref().map(|old| old.value.clone()).unwrap_or_default();
        let mut queue = Self { id: folder.name().into(), ..before };
        let value = change(&mut queue, tx)?;
        if old.is_some() || tx.size(folder, EVENTS)?.is_some() {
            documents::write(tx, folder, old.as_ref(), queue)?;
        }
        Ok(value)
    }

    pub fn status(&self, view: &dyn View, folder: &Folder) -> Result<QueueStatus> {
        let fresh = view.log_state(folder, EVENTS)?.last_seq.saturating_sub(self.taken_through);
        let Self { id, current, requeued, dead, .. } = self.clone();
        Ok(QueueStatus { conversation: id, waiting: fresh + requeued.len() as u64, current, dead })
    }

    /// `dead` is the item's dead letter, if it has one.
    pub fn item(&self, Event { seq, key, at, event }: Event, dead: Option<Attempt>) -> IntakeItem {
        let current = self.current.clone().filter(|current| current.seq == seq);
        let state = match &current {
            Some(Attempt { lease: Some(_), .. }) => IntakeState::Claimed,
            Some(_) => IntakeState::Retrying,
            None if dead.is_some() => IntakeState::Dead,
            None if seq > self.taken_through || self.requeued.contains(&seq) => IntakeState::Waiting,
            None => IntakeState::Done,
        };
        let conversation = self.id.clone();
        IntakeItem { conversation, seq, key, received_at: at, event, state, attempt: current.or(dead) }
    }

    pub fn claim(&mut self, tx: &mut Tx, folder: &Folder, worker: &Worker) -> Result<Offer> {
        let is_held = self.current.as_ref().is_some_and(|current| current.is_held(tx.now()));
        if let Some(until) = self.held_until().filter(|_| is_held) {
            return Ok(Offer::Held(until));
        }
        while let Some(seq) = self.next_seq(tx, folder)? {
            let mut attempt = self.current.take().unwrap_or(Attempt { seq, ..Attempt::default() });
            let (found, is_fresh) = (first_from(tx, folder, seq)?, seq > self.taken_through);
            self.requeued.remove(&seq);
            self.taken_through = self.taken_through.max(seq);
            let error = match found {
                Some(Event { seq: found, key, event, .. }) if found == seq => match attempt.lease.take() {
                    // An item that kills its worker would otherwise hold up its conversation for ever.
                    Some(lease) if attempt.attempts >= worker.max_attempts => {
                        format!("the lease of {:?} expired", lease.owner)
                    }
                    _ => {
                        self.token = self.token.saturating_add(1);
                        let (lease, attempts) =
                            (worker.take_lease(self.token, tx.now()), attempt.attempts.saturating_add(1));
                        self.current =
                            Some(Attempt { attempts, lease: Some(lease.clone()), retry_at: None, ..attempt });
                        let (conversation, worker) = (self.id.clone(), worker.clone());
                        return Ok(Offer::Claimed(
                            Claim { conversation, seq, key, event, attempts, lease, worker }.into(),
                        ));
                    }
                },
                later if is_fresh => {
                    let last = tx.log_state(folder, EVENTS)?.last_seq;
                    self.taken_through = later.map_or(last, |event| event.seq - 1);
                    format!("events {seq} to {} are missing or damaged", self.taken_through)
                }
                _ => "the event is missing or damaged".into(),
            };
            self.bury(tx, folder, Attempt { error: Some(error), ..attempt })?;
        }
        Ok(Offer::Empty)
    }

    /// The events that are not done, in order. A dead letter comes with `true`.
    pub fn unfinished(
        &self,
        view: &dyn View,
        folder: &Folder,
    ) -> Result<impl Iterator<Item = Result<(Event, bool)>>> {
        let dead = if self.dead == 0 { BTreeSet::new() } else { dead_seqs(view, folder)? };
        let current = self.current.as_ref().map(|current| &current.seq);
        let mut taken = Vec::new();
        for &seq in dead.iter().chain(&self.requeued).chain(current).collect::<BTreeSet<_>>() {
            let event = first_from(view, folder, seq)?.filter(|event| event.seq == seq);
            taken.extend(event.map(|event| Ok((event, dead.contains(&seq)))));
        }
        let fresh =
            objects(view, folder, EVENTS, self.taken_through.saturating_add(1)..=u64::MAX, Order::Ascending)?;
        Ok(taken.into_iter().chain(fresh.map(|event| Ok((event?, false)))))
    }

    /// Takes the current item out, if `claim` still holds it.
    pub fn take_held(&mut self, claim: &Claim, now: Timestamp) -> Result<Attempt> {
        let is_held = |current: &mut Attempt| {
            current.seq == claim.seq
                && current.lease.as_ref().is_some_and(|lease| lease.is_held_as(&claim.lease, now))
        };
        self.current.take_if(is_held).ok_or_else(|| {
            Error::Conflict(format!(
                "the lease on intake item {:?} has ended; leave it to its next worker",
                claim.key
            ))
        })
    }

    pub fn bury(&mut self, tx: &mut Tx, folder: &Folder, attempt: Attempt) -> Result<()> {
        let entry = dead_entry(attempt.seq);
        self.dead = self.dead.saturating_add(tx.size(folder, &entry)?.is_none().into());
        slot::store(tx, folder, &entry, None, &Attempt { lease: None, retry_at: None, ..attempt })
    }

    pub fn requeue(&mut self, tx: &mut Tx, folder: &Folder, seq: u64) -> Result<()> {
        self.exhume(tx, folder, seq).map(|()| _ = self.requeued.insert(seq))
    }

    pub fn exhume(&mut self, tx: &mut Tx, folder: &Folder, seq: u64) -> Result<()> {
        tx.size(folder, &dead_entry(seq))?.ok_or_else(|| Error::not_found("dead letter", seq))?;
        self.dead = self.dead.saturating_sub(1);
        tx.remove(folder, &dead_entry(seq))
    }

    fn held_until(&self) -> Option<Timestamp> {
        let current = self.current.as_ref()?;
        current.lease.as_ref().map(|lease| lease.expires_at).or(current.retry_at)
    }

    fn next_seq(&self, view: &dyn View, folder: &Folder) -> Result<Option<u64>> {
        match self.current.as_ref().map(|current| current.seq).or(self.requeued.first().copied()) {
            Some(seq) => Ok(Some(seq)),
            None => Ok((view.log_state(folder, EVENTS)?.last_seq > self.taken_through)
                .then(|| self.taken_through + 1)),
        }
    }
}

/// The first readable event with this seq or a later one.
pub fn first_from(view: &dyn View, folder: &Folder, seq: u64) -> Result<Option<Event>> {
    let mut events = objects(view, folder, EVENTS, seq..=u64::MAX, Order::Ascending)?;
    events.find(|event| !matches!(event, Err(Error::Damaged(_)))).transpose()
}

pub fn dead_seqs(view: &dyn View, folder: &Folder) -> Result<BTreeSet<u64>> {
    Ok(named_in(view, folder, DEAD, ".json")?.iter().filter_map(|name| name.parse().ok()).collect())
}

pub fn dead_letter(view: &dyn View, folder: &Folder, seq: u64) -> Result<Option<Attempt>> {
    Ok(slot::load(view, folder, &dead_entry(seq))?.map(|stored| Attempt { seq, ..stored.value }))
}

fn dead_entry(seq: u64) -> String {
    format!("{DEAD}/{seq}.json")
}

/// What a rewrite keeps of an event.
pub enum Keep {
    All,
    /// This in its place.
    Replacement(Json),
    Key,
    Nothing,
}

pub fn rewrite(tx: &mut Tx, folder: &Folder, mut decide: impl FnMut(Event) -> Keep) -> Result<()> {
    let path = folder.join(EVENTS);
    let kept = logs::restage(tx, folder, EVENTS, ALL, |line, copy| {
        let event: Event = logs::parse(line, &path)?;
        let bare = Event { key: event.key.clone(), event: Json::default(), ..event };
        match decide(event) {
            Keep::All => copy.extend_from_slice(line.json),
            Keep::Replacement(event) => write_numbered(line.seq, &Event { event, ..bare }, copy)?,
            Keep::Key => write_numbered(line.seq, &bare, copy)?,
            Keep::Nothing => {}
        }
        Ok(())
    })?;
    tx.attach(folder, EVENTS, kept)?;
    tx.erase(folder, Erasure::Folder)
}

/// Ends all work in a queue and erases its events, but not their keys. Says whether it had any.
pub fn erase(tx: &mut Tx, folder: &Folder) -> Result<bool> {
    let (state, mut had_events) = (tx.log_state(folder, EVENTS)?, false);
    if tx.size(folder, EVENTS)?.is_none() {
        return Ok(false);
    }
    let outcome = rewrite(tx, folder, |event| {
        had_events |= !event.event.is_null();
        Keep::Key
    });
    let outcome = outcome.and_then(|()| {
        Queue::edit(tx, folder, |queue, tx| {
            dead_seqs(tx, folder)?.into_iter().try_for_each(|seq| queue.exhume(tx, folder, seq))?;
            (queue.current, queue.requeued) = Default::default();
            queue.taken_through = queue.taken_through.max(state.last_seq);
            Ok(had_events)
        })
    });
    // Damage must not keep text from being erased, so then the keys go too.
    if let Err(Error::Damaged(_)) = outcome { tx.remove_folder(folder).map(|()| true) } else { outcome }
}
