//! The intake queue.

mod claiming;
mod prune;
pub mod queue;

pub use prune::{Pruned, Pruning};

use self::queue::{EVENTS, Event, Queue, groups};
use super::Perspective;
use crate::backend::{Folder, Key, Order, View, name_for};
use crate::error::{Error, Result};
use crate::model::perspective::{
    Attempt, Claim, ConversationId, Enqueued, IntakeItem, IntakeState, Lease, NewEvent, QueueStatus,
};
use crate::repo::logs::{self, objects};
use crate::repo::tx::{Tx, write_numbered};
use crate::repo::{Document, List, Page, Query, Reads, Repo, Scope, Writes, indexing};

/// Events that a connector has stored for an agent's workers. Each conversation's are worked on one at a time, in
/// the order of their arrival, and none while a run owns the conversation.
///
/// ```
/// # use sheafdb::{*, graph::*};
/// # use serde_json::json;
/// # let store = Store::memory();
/// # let scout = store.perspective("scout")?;
/// let hello = Observation::new("slack", "C42", "U7", "1712.001", json!({"text": "Hello"}));
/// scout.intake().enqueue(NewEvent::of(&hello)?)?; // Now the connector may acknowledge it.
///
/// let worker = Worker::named("first");
/// while let Some(claim) = scout.intake().claim(&worker)? {
///     let (batch, seen): (_, Observation) = (store.batch(), claim.event.parse()?);
///     let (together, message) = (batch.perspective("scout")?, scout.reference(&seen));
///     together.capture(seen);
///     together.runs().start(message, &worker);
///     together.intake().complete(&claim);
///     batch.commit()?;
/// }
/// # assert_eq!(scout.runs().list().fetch()?.len(), 1);
/// # Ok::<(), Error>(())
/// ```
pub struct Intake<'a, S = Repo>(&'a Perspective<S>);

impl<S: Scope> Perspective<S> {
    /// Its intake queue.
    pub fn intake(&self) -> Intake<'_, S> {
        Intake(self)
    }
}

impl<'f, S: Writes<'f>> Intake<'_, S> {
    /// Stores an event, unless its key is known. For several agents at once, use a batch.
    pub fn enqueue(&self, NewEvent { connector, conversation, key, event }: NewEvent) -> S::Out<Enqueued> {
        let checked = [&connector, &conversation, &key].into_iter().try_for_each(|id| name_for(id).map(drop));
        let conversation = self.0.conversation_id(&connector, &conversation);
        self.0.write_to(checked.and_then(|()| self.0.folder::<Queue>(&conversation)), move |tx, folder| {
            if let Some(Event { seq, .. }) = logs::find(tx, folder, EVENTS, Key::ExternalId, &key)? {
                return Ok(Enqueued { conversation, seq, duplicate: true });
            }
            // A damaged document keeps workers out, but must not make the connector drop an event.
            let taken_through = match Queue::of(tx, folder) {
                Err(Error::Damaged(_)) => 0,
                queue => queue?.taken_through,
            };
            let (state, event) = (tx.log_state(folder, EVENTS)?, Event { seq: 0, key, at: tx.now(), event });
            if state.last_seq == 0 {
                tx.create_folder(folder)?;
            }
            let last_seq = state.last_seq.max(taken_through);
            let seq = tx.append(folder, EVENTS, last_seq, |seq, line| write_numbered(seq, &event, line))?;
            Ok(Enqueued { conversation, seq, duplicate: false })
        })
    }

    /// Extends a lease. Like [`complete`](Self::complete) and [`fail`](Self::fail), it is refused with
    /// [`Error::Conflict`] once the lease has ended, and with it every other write of its batch.
    pub fn renew(&self, claim: &Claim) -> S::Out<Lease> {
        self.with_held(claim, |queue, tx, _, claim, attempt| {
            let lease = claim.worker.renew_lease(claim.lease, tx.now());
            queue.current = Some(Attempt { lease: Some(lease.clone()), ..attempt });
            Ok(lease)
        })
    }

    /// Finishes an item, so that its conversation's next can be claimed.
    pub fn complete(&self, claim: &Claim) -> S::Out<()> {
        self.with_held(claim, |_, _, _, _, _| Ok(()))
    }

    /// Gives an item up, and says whether it is retrying or dead. Its conversation waits for a retry, and goes on
    /// past a dead letter.
    pub fn fail(&self, claim: &Claim, error: impl Into<String>) -> S::Out<IntakeState> {
        let error = Some(error.into());
        self.with_held(claim, |queue, tx, folder, Claim { worker, .. }, attempt| {
            let retry_at = Some(worker.retry_time(attempt.attempts, tx.now()));
            let attempt = Attempt { lease: None, failed_at: Some(tx.now()), retry_at, error, ..attempt };
            if attempt.attempts >= worker.max_attempts {
                return queue.bury(tx, folder, attempt).map(|()| IntakeState::Dead);
            }
            queue.current = Some(attempt);
            Ok(IntakeState::Retrying)
        })
    }

    /// Puts a dead letter back, ahead of its conversation's waiting items, with no attempts counted.
    pub fn requeue(&self, conversation: impl Into<ConversationId>, seq: u64) -> S::Out<()> {
        self.edit(&conversation.into(), move |queue, tx, folder| queue.requeue(tx, folder, seq))
    }

    /// Gives a dead letter up for good. It then counts as done, and can be pruned.
    pub fn dismiss(&self, conversation: impl Into<ConversationId>, seq: u64) -> S::Out<()> {
        self.edit(&conversation.into(), move |queue, tx, folder| queue.exhume(tx, folder, seq))
    }

    fn with_held<T: Send + 'static>(
        &self,
        claim: &Claim,
        op: impl FnOnce(&mut Queue, &mut Tx, &Folder, Claim, Attempt) -> Result<T> + Send + 'f,
    ) -> S::Out<T> {
        let held = claim.clone();
        self.edit(&claim.conversation, move |queue, tx, folder| {
            let attempt = queue.take_held(&held, tx.now())?;
            op(queue, tx, folder, held, attempt)
        })
    }

    fn edit<T: Send + 'static>(
        &self,
        conversation: &ConversationId,
        change: impl FnOnce(&mut Queue, &mut Tx, &Folder) -> Result<T> + Send + 'f,
    ) -> S::Out<T> {
        self.0.write_to(self.0.folder::<Queue>(conversation), |tx, folder| {
            tx.size(folder, EVENTS)?.ok_or_else(|| Error::not_found(Queue::KIND, folder.name()))?;
            Queue::edit(tx, folder, |queue, tx| change(queue, tx, folder))
        })
    }
}

impl<'a, S: Reads> Intake<'a, S> {
    /// Lists the queues that have unfinished items or dead letters, by when each is due.
    pub fn queues(&self) -> Query<'a, QueueStatus, Perspective<S>> {
        let collection = Ok(self.0.repo().collection(Queue::COLLECTION));
        Query::new(self.0, collection, vec![groups::unfinished()], |perspective, collection, row| {
            let folder = collection.folder(&row.name);
            perspective.look(&folder, |view| Queue::of(view, &folder)?.status(view, &folder).map(Some))
        })
    }

    /// Lists a conversation's items in the order of their arrival, finished ones too.
    pub fn items(&self, conversation: impl Into<ConversationId>) -> List<'a, IntakeItem> {
        let (perspective, folder) = (self.0, self.0.folder::<Queue>(conversation.into()));
        let open = move |first| {
            let folder = folder?;
            perspective.look(&folder, |view| {
                let (queue, mut dead) = (Queue::of(view, &folder)?, std::collections::HashMap::new());
                for seq in queue::dead_seqs(view, &folder)? {
                    dead.insert(seq, queue::dead_letter(view, &folder, seq));
                }
                let events = objects::<Event>(view, &folder, EVENTS, first..=u64::MAX, Order::Ascending)?;
                Ok(events.map(move |event| {
                    let event = event?;
                    let dead = dead.remove(&event.seq).transpose()?.flatten();
                    Ok(queue.item(event, dead))
                }))
            })
        };
        List::by_seq(open, |item| item.seq)
    }

    /// Lists the dead letters of all conversations, by arrival.
    pub fn dead_letters(&self) -> List<'a, IntakeItem> {
        let (perspective, queues) = (self.0, self.queues().within(groups::with_dead()));
        let read = move || {
            let Page { items: queues, damage, .. } = queues.fetch()?;
            let mut page = Page { damage, ..Page::default() };
            for QueueStatus { conversation, .. } in queues {
                let folder = perspective.folder::<Queue>(&conversation)?;
                let items = perspective.look(&folder, |view| {
                    let seqs = queue::dead_seqs(view, &folder)?;
                    Ok(seqs.into_iter().map(|seq| dead_item(view, &folder, seq)).collect::<Vec<_>>())
                })?;
                items.into_iter().try_for_each(|item| page.push(item))?;
            }
            Ok(page)
        };
        List::sorted(read, |item| {
            let time = indexing::oldest_first(item.received_at);
            [&time, item.conversation.as_str().as_bytes(), &item.seq.to_be_bytes()].concat()
        })
    }
}

fn dead_item(view: &dyn View, folder: &Folder, seq: u64) -> Result<IntakeItem> {
    let unreadable = Event { seq, key: String::new(), at: Default::default(), event: Default::default() };
    let event = queue::first_from(view, folder, seq)?.filter(|event| event.seq == seq).unwrap_or(unreadable);
    Ok(Queue::of(view, folder)?.item(event, queue::dead_letter(view, folder, seq)?))
}
