//! The reference model: what the store may hold, given what was acknowledged and what was seen.

use super::workload::{CHATS, Write, id};
use crate::{Error, Page, Result, Transaction};

pub type Chats = [Option<Chat>; CHATS];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Chat {
    pub title: String,
    pub messages: Vec<(u64, String)>,
    pub last_seq: u64,
}

impl Chat {
    pub fn with_message(mut self, text: &str) -> Self {
        self.last_seq += 1;
        self.messages.push((self.last_seq, text.into()));
        self
    }

    pub fn forked(self) -> Self {
        self
    }

    /// Reads a chat through the ports. Damage is an error.
    pub fn read(tx: &Transaction, chat: usize) -> Result<Option<Self>> {
        let id = id(chat);
        let (session, conversation) = (tx.sessions().get(&id)?, tx.conversations().get(&id)?);
        let (session, last_seq) = match (session, conversation, tx.messages(&id).last_seq()) {
            (None, None, Err(Error::NotFound { .. })) => return Ok(None),
            (Some(session), Some(_), last_seq) => (session, last_seq?),
            (_, _, Err(error @ Error::Io { .. })) => return Err(error),
            parts => return Err(Error::Invalid(format!("half of {id}: {parts:?}"))),
        };
        let messages = whole(tx.messages(&id).all()?)?.map(|message| (message.seq, message.content().text));
        Ok(Some(Self { title: session.title.unwrap_or_default(), messages: messages.collect(), last_seq }))
    }
}

pub fn whole<T>(mut page: Page<T>) -> Result<impl Iterator<Item = T>> {
    page.damage.pop().map_or(Ok(page.into_iter()), |damage| Err(damage.into()))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Under way, cut off, or reported as unknown.
    Unknown,
    Acknowledged,
    Refused,
}

#[derive(Debug, Clone)]
pub struct Event {
    pub write: Write,
    /// What the transaction found in each of its chats.
    pub saw: Vec<Option<Chat>>,
    pub outcome: Outcome,
}

/// Transactions in the order in which they held their locks.
#[derive(Debug, Clone, Default)]
pub struct History(pub Vec<Event>);

pub fn mark(event: usize) -> String {
    format!("<text {event}>")
}

impl History {
    /// Every state that holds all acknowledged commits, no refused one, and whatever any transaction saw.
    pub fn possible_states(&self) -> Vec<Chats> {
        let mut states = vec![Chats::default()];
        for (index, Event { write, saw, outcome }) in self.0.iter().enumerate() {
            states.retain(|state| write.chats().iter().map(|&chat| &state[chat]).eq(saw));
            let without = if *outcome == Outcome::Unknown { states.clone() } else { Vec::new() };
            if *outcome != Outcome::Refused {
                states.iter_mut().for_each(|state| write.to_model(state, &mark(index)));
            }
            states.extend(without);
        }
        states
    }
}
