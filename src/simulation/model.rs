//! The reference model: what the store may hold, given what was acknowledged and what was seen.

use std::io::read_to_string;

use super::workload::{CHATS, FILE, Write, id};
use crate::{Error, Message, Page, Result, Transaction};

/// So few that bodies expire.
pub const TRACE_BODIES: usize = 1;

pub type Chats = [Option<Chat>; CHATS];

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Chat {
    pub title: String,
    pub messages: Vec<(u64, String)>,
    pub retracted: Vec<(u64, String)>,
    pub last_seq: u64,
    /// The request of each trace, while it has its body.
    pub traces: Vec<Option<String>>,
    /// With the last message that it covers.
    pub memory: Option<(u64, String)>,
    pub todo: Option<String>,
    pub draft: Option<String>,
    pub file: Option<String>,
}

impl Chat {
    pub fn push(&mut self, text: String) {
        self.last_seq += 1;
        self.messages.push((self.last_seq, text));
    }

    pub fn forked(self) -> Self {
        let Self { title, messages, retracted, last_seq, .. } = self;
        Self { title, messages, retracted, last_seq, ..Self::default() }
    }

    pub fn message_texts(&self) -> impl Iterator<Item = &String> {
        self.messages.iter().chain(&self.retracted).map(|(_, text)| text)
    }

    pub fn texts(&self) -> impl Iterator<Item = &String> {
        let others = [&self.title].into_iter().chain(&self.todo).chain(&self.draft).chain(&self.file);
        self.message_texts().chain(others).filter(|text| !text.is_empty())
    }

    /// Reads a chat through the ports. Damage is an error.
    pub fn read(tx: &Transaction, chat: usize) -> Result<Option<Self>> {
        let id = id(chat);
        let (session, conversation) = (tx.sessions().get(&id)?, tx.conversations().get(&id)?);
        let messages = tx.messages(&id);
        let (session, last_seq) = match (session, conversation, messages.last_seq()) {
            (None, None, Err(Error::NotFound { .. })) => return Ok(None),
            (Some(session), Some(_), last_seq) => (session, last_seq?),
            (_, _, Err(error @ Error::Io { .. })) => return Err(error),
            parts => return Err(Error::Invalid(format!("half of {id}: {parts:?}"))),
        };
        let text_of = |message: Message| {
            let text = match message.attachments.first() {
                Some(attachment) => read_to_string(messages.open_attachment(attachment)?)
                    .map_err(|cause| Error::io(&attachment.name, cause))?,
                None => message.content().text,
            };
            Ok((message.seq, text))
        };
        let texts = |page: Page<Message>| page.whole()?.into_iter().map(text_of).collect::<Result<Vec<_>>>();
        let traces = tx.traces(&id).headers().fetch()?.whole()?.into_iter().map(|header| {
            let body = tx.traces(&id).get(&header.id)?.and_then(|trace| trace.body);
            body.map(|body| body.request.parse()).transpose()
        });
        let memory = tx.working_memory(&id).get()?;
        let visible = texts(messages.all()?)?;
        let is_all = visible.len() as u64 == last_seq;
        Ok(Some(Self {
            title: session.title.unwrap_or_default(),
            messages: visible,
            retracted: if is_all { Vec::new() } else { texts(messages.retracted()?)? },
            last_seq,
            traces: traces.collect::<Result<_>>()?,
            memory: memory.map(|memory| (memory.through, memory.system_prompt.unwrap_or_default())),
            todo: tx.todos(&id).get()?.map(|list| list.items.into_iter().map(|item| item.text).collect()),
            draft: messages.drafts().fetch()?.whole()?.pop().map(|draft| draft.text),
            file: tx.workspace(&id).read(FILE)?.map(|bytes| String::from_utf8_lossy(&bytes).into()),
        }))
    }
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

impl History {
    /// Every state that holds all acknowledged commits, no refused one, and whatever any transaction saw.
    pub fn possible_states(&self) -> Vec<Chats> {
        let mut states = vec![Chats::default()];
        for (index, Event { write, saw, outcome }) in self.0.iter().enumerate() {
            states.retain(|state| write.chats().iter().map(|&chat| &state[chat]).eq(saw));
            let without = if *outcome == Outcome::Unknown { states.clone() } else { Vec::new() };
            if *outcome != Outcome::Refused {
                states.iter_mut().for_each(|state| write.to_model(state, index));
            }
            states.extend(without);
        }
        states
    }

    /// Whatever a chat may have been since the moment at which the history was `before`.
    pub fn versions_since(&self, before: &Self, chat: usize) -> impl Iterator<Item = Option<Chat>> {
        let is_done =
            |event: &Event| event.outcome == Outcome::Acknowledged && event.write.chats().contains(&chat);
        let first = before.0.iter().rposition(is_done).map_or(0, |last| last + 1);
        let states = (first..=self.0.len()).flat_map(|len| Self(self.0[..len].to_vec()).possible_states());
        states.map(move |state| state[chat].clone())
    }

    /// The messages that an acknowledged commit erased, and that no fork has a copy of.
    pub fn erased(&self) -> Vec<String> {
        let seen_by = |is_wanted: fn(&Event) -> bool| {
            let chats = self.0.iter().filter(move |event| is_wanted(event)).flat_map(|event| &event.saw);
            chats.flatten().flat_map(Chat::message_texts)
        };
        let forked: Vec<_> = seen_by(|event| matches!(event.write, Write::Fork(..))).collect();
        let erased = seen_by(|event| {
            event.outcome == Outcome::Acknowledged
                && matches!(event.write, Write::Delete(_) | Write::Replace(_) | Write::Purge(_))
        });
        erased.filter(|text| !forked.contains(text)).cloned().collect()
    }
}
