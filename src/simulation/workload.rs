//! What the simulated writers do: each operation on the real store, and on the model.

use proptest::prelude::*;

use super::model::{Chat, Chats, TRACE_BODIES};
use super::system::System;
use crate::{
    Error, NewAttachment, NewMessage, NewSession, Result, SessionId, TodoList, Trace, Transaction,
    WorkingMemory,
};

pub const CHATS: usize = 3;
/// The one file in a chat's workspace.
pub const FILE: &str = "notes/plan.md";

/// Commits. Those whose chats are absent, or present where they should not be, do nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Write {
    Create(usize),
    Append(usize),
    Rename(usize),
    /// Two messages and a new title for each of two chats.
    Across(usize, usize),
    RetractLast(usize),
    Fork(usize, usize),
    Delete(usize),
    /// Deletes a chat and creates it again.
    Replace(usize),
    /// Two messages, a trace, the working memory, the todos and a new title.
    Turn(usize),
    /// Erases every message.
    Purge(usize),
    /// Adds a chunk to the chat's draft.
    Stream(usize),
    FinishDraft(usize),
    /// A message with an attachment.
    Attach(usize),
    SaveFile(usize),
    DeleteFile(usize),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Write(Write),
    Checkpoint,
    List,
    /// Reads a chat outside any transaction.
    Read(usize),
    /// Closes the store and opens it in a new process.
    Restart,
}

#[derive(Debug, Clone)]
pub struct Workload {
    pub seed: u64,
    /// What each process does.
    pub processes: Vec<Vec<Op>>,
    /// What a second thread of the first process does, so that commits form groups.
    pub second_thread: Vec<Write>,
    pub system: System,
    pub flush_one_by_one: usize,
}

pub fn workloads() -> impl Strategy<Value = Workload> {
    // Most writes go to the chat that is there first, so that they build on each other.
    let one = || prop_oneof![Just(0), 0..CHATS];
    let two = || (0..CHATS, 1..CHATS).prop_map(|(a, by)| (a, (a + by) % CHATS));
    // These hold no mutex during I/O, which the threads' taking turns could not get past.
    let light = prop_oneof![
        3 => one().prop_map(Write::Append),
        2 => one().prop_map(Write::Rename),
        3 => two().prop_map(|(a, b)| Write::Across(a, b)),
        2 => one().prop_map(Write::Create),
        1 => one().prop_map(Write::RetractLast),
        4 => one().prop_map(Write::Turn),
        3 => one().prop_map(Write::Stream),
        2 => one().prop_map(Write::FinishDraft),
    ];
    let write = prop_oneof![
        16 => light.clone(),
        2 => one().prop_map(Write::Purge),
        1 => one().prop_map(Write::Attach),
        3 => one().prop_map(Write::SaveFile),
        1 => one().prop_map(Write::DeleteFile),
        2 => two().prop_map(|(a, b)| Write::Fork(a, b)),
        2 => one().prop_map(Write::Delete),
        1 => one().prop_map(Write::Replace),
    ];
    let op = prop_oneof![12 => write.prop_map(Op::Write), 1 => Just(Op::Checkpoint), 1 => Just(Op::List), 3 => one().prop_map(Op::Read), 1 => Just(Op::Restart)];
    let processes = prop::collection::vec(prop::collection::vec(op, 3..8), 1..=3);
    (any::<u64>(), processes, prop::collection::vec(light, 0..4), prop_oneof![Just(4), Just(100)]).prop_map(
        |(seed, mut processes, second_thread, flush_one_by_one)| {
            processes
                .iter_mut()
                .enumerate()
                .for_each(|(index, ops)| ops.insert(0, Op::Write(Write::Create(index % 2))));
            Workload { seed, processes, second_thread, system: System::Linux, flush_one_by_one }
        },
    )
}

pub fn id(chat: usize) -> SessionId {
    format!("chat-{chat}").into()
}

/// What the write with this number says in a chat. No other write, and no other chat, uses the text.
fn said(event: usize, chat: usize) -> String {
    format!("<said {event} in {chat}>")
}

/// The same for whatever a purge leaves alone.
fn noted(event: usize) -> String {
    format!("<noted {event}>")
}

impl Write {
    pub fn chats(self) -> Vec<usize> {
        match self {
            Self::Across(a, b) | Self::Fork(a, b) => vec![a, b],
            Self::Create(a) | Self::Append(a) | Self::Rename(a) | Self::RetractLast(a) => vec![a],
            Self::Delete(a) | Self::Replace(a) | Self::Turn(a) | Self::Purge(a) | Self::Stream(a) => vec![a],
            Self::FinishDraft(a) | Self::Attach(a) | Self::SaveFile(a) | Self::DeleteFile(a) => vec![a],
        }
    }

    /// The writes that it begins with.
    fn parts(self) -> Vec<Self> {
        let exchange = |chat| [Self::Append(chat), Self::Append(chat), Self::Rename(chat)];
        match self {
            Self::Across(a, b) => [exchange(a), exchange(b)].concat(),
            Self::Turn(a) => exchange(a).into(),
            _ => Vec::new(),
        }
    }

    pub fn to_model(self, chats: &mut Chats, event: usize) {
        self.parts().into_iter().for_each(|part| part.to_model(chats, event));
        let a = self.chats()[0];
        let (said, noted) = (said(event, a), noted(event));
        match (self, &mut chats[a]) {
            (Self::Create(_), chat @ None) | (Self::Replace(_), chat @ Some(_)) => {
                chat.insert(Chat { title: said.clone(), ..Chat::default() }).push(said)
            }
            (Self::Delete(_), chat) => *chat = None,
            (Self::Fork(_, b), Some(original)) => {
                let fork = original.clone().forked();
                chats[b].get_or_insert(fork);
            }
            (Self::Append(_) | Self::Attach(_), Some(chat)) => chat.push(said),
            (Self::Rename(_), Some(chat)) => chat.title = noted,
            (Self::RetractLast(_), Some(chat)) => {
                if let Some(last) = chat.messages.pop_if(|(seq, _)| *seq == chat.last_seq) {
                    chat.memory.take_if(|(through, _)| *through >= last.0);
                    chat.retracted.push(last);
                }
            }
            (Self::Turn(_), Some(chat)) => {
                chat.traces.push(Some(said.clone()));
                chat.traces.iter_mut().rev().skip(TRACE_BODIES).for_each(|body| *body = None);
                (chat.memory, chat.todo) = (Some((chat.last_seq, said)), Some(noted));
            }
            (Self::Purge(_), Some(chat)) => {
                if chat.message_texts().any(|text| *text == chat.title) {
                    chat.title.clear();
                }
                (chat.messages, chat.retracted, chat.memory, chat.draft) = Default::default();
                chat.traces.fill(None);
            }
            (Self::Stream(_), Some(chat)) => chat.draft.get_or_insert_default().push_str(&said),
            (Self::FinishDraft(_), Some(chat)) => {
                chat.draft.take().into_iter().for_each(|text| chat.push(text))
            }
            (Self::SaveFile(_), Some(chat)) => chat.file = Some(noted),
            (Self::DeleteFile(_), Some(chat)) => chat.file = None,
            _ => {}
        }
    }

    pub fn to_store(self, tx: &Transaction, event: usize) -> Result<()> {
        self.parts().into_iter().try_for_each(|part| part.to_store(tx, event))?;
        match self.own_part(tx, event) {
            Err(Error::NotFound { .. } | Error::AlreadyExists { .. }) => Ok(()),
            outcome => outcome,
        }
    }

    fn own_part(self, tx: &Transaction, event: usize) -> Result<()> {
        let (chat, said, noted) = (id(self.chats()[0]), said(event, self.chats()[0]), noted(event));
        let messages = tx.messages(&chat);
        let draft = || {
            let begun = messages.drafts().fetch()?.whole()?.pop().map(|draft| draft.id);
            Ok::<_, Error>(messages.draft(begun.unwrap_or_else(|| format!("reply-{event}").into())))
        };
        match self {
            Self::Create(a) => {
                tx.sessions().create(NewSession::new().id(chat).title(said))?;
                Self::Append(a).own_part(tx, event)
            }
            Self::Append(_) => messages.append(NewMessage::user(said)).map(drop),
            Self::Rename(_) => tx.sessions().update(chat, |session| session.title = Some(noted)).map(drop),
            Self::RetractLast(_) => messages.retract(messages.last_seq()?..),
            Self::Fork(_, b) => tx.sessions().fork_as(chat, None, id(b)).map(drop),
            Self::Delete(_) => tx.sessions().delete(chat).map(drop),
            Self::Replace(a) if tx.sessions().delete(&chat)? => Self::Create(a).own_part(tx, event),
            Self::Replace(_) | Self::Across(..) => Ok(()),
            Self::Turn(_) => {
                tx.traces(&chat).record(Trace::new(said.as_str(), "a response"))?;
                let memory = WorkingMemory { system_prompt: Some(said), ..WorkingMemory::default() };
                tx.working_memory(&chat).save(memory)?;
                tx.todos(&chat).save(TodoList::from_iter([noted])).map(drop)
            }
            Self::Purge(_) => messages.purge(..),
            Self::Stream(_) => draft()?.push(said).map(drop),
            Self::FinishDraft(_) => draft()?.finish().map(drop),
            Self::Attach(_) => {
                let file = NewAttachment::new("said.txt", "text/plain", said.as_bytes());
                messages.append_with(NewMessage::user("attached"), [file]).map(drop)
            }
            Self::SaveFile(_) => tx.workspace(&chat).write(FILE, noted.as_bytes()).map(drop),
            Self::DeleteFile(_) => tx.workspace(&chat).delete(FILE).map(drop),
        }
    }
}
