//! What the simulated writers do: each operation on the real store, and on the model.

use proptest::prelude::*;

use super::model::{Chat, Chats};
use crate::{Error, NewMessage, NewSession, Result, SessionId, Transaction};

pub const CHATS: usize = 3;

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
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Write(Write),
    Checkpoint,
    List,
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
    /// Whether the machine can tell that it was restarted. If not, a lone process always recovers.
    pub has_cache_token: bool,
    pub flush_one_by_one: usize,
}

pub fn workloads() -> impl Strategy<Value = Workload> {
    let (one, two) = (|| 0..CHATS, || (0..CHATS, 1..CHATS).prop_map(|(a, by)| (a, (a + by) % CHATS)));
    // These hold no mutex during I/O, which the threads' taking turns could not get past.
    let light = prop_oneof![
        3 => one().prop_map(Write::Append),
        2 => one().prop_map(Write::Rename),
        3 => two().prop_map(|(a, b)| Write::Across(a, b)),
        2 => one().prop_map(Write::Create),
        1 => one().prop_map(Write::RetractLast),
    ];
    let write = prop_oneof![
        10 => light.clone(),
        2 => two().prop_map(|(a, b)| Write::Fork(a, b)),
        2 => one().prop_map(Write::Delete),
        1 => one().prop_map(Write::Replace),
    ];
    let op = prop_oneof![12 => write.prop_map(Op::Write), 1 => Just(Op::Checkpoint), 1 => Just(Op::List), 1 => Just(Op::Restart)];
    let processes = prop::collection::vec(prop::collection::vec(op, 3..7), 1..=3);
    (
        any::<u64>(),
        processes,
        prop::collection::vec(light, 0..4),
        any::<bool>(),
        prop_oneof![Just(4), Just(100)],
    )
        .prop_map(|(seed, mut processes, second_thread, has_cache_token, flush_one_by_one)| {
            processes
                .iter_mut()
                .enumerate()
                .for_each(|(index, ops)| ops.insert(0, Op::Write(Write::Create(index % 2))));
            Workload { seed, processes, second_thread, has_cache_token, flush_one_by_one }
        })
}

pub fn id(chat: usize) -> SessionId {
    format!("chat-{chat}").into()
}

impl Write {
    pub fn chats(self) -> Vec<usize> {
        match self {
            Self::Across(a, b) | Self::Fork(a, b) => vec![a, b],
            Self::Create(a) | Self::Append(a) | Self::Rename(a) | Self::RetractLast(a) => vec![a],
            Self::Delete(a) | Self::Replace(a) => vec![a],
        }
    }

    /// `mark` is text that no other write uses.
    pub fn to_model(self, chats: &mut Chats, mark: &str) {
        let created =
            || Chat { title: mark.into(), messages: vec![(1, mark.into())], last_seq: 1, ..Chat::default() };
        match (self, chats[self.chats()[0]].clone()) {
            (Self::Create(a), None) | (Self::Replace(a), Some(_)) => chats[a] = Some(created()),
            (Self::Delete(a), _) => chats[a] = None,
            (Self::Fork(_, b), Some(original)) if chats[b].is_none() => chats[b] = Some(original.forked()),
            (Self::Append(a), Some(chat)) => chats[a] = Some(chat.with_message(mark)),
            (Self::Rename(a), Some(chat)) => chats[a] = Some(Chat { title: mark.into(), ..chat }),
            (Self::RetractLast(a), Some(mut chat)) => {
                chat.messages.pop_if(|(seq, _)| *seq == chat.last_seq);
                chats[a] = Some(chat);
            }
            (Self::Across(a, b), _) => {
                for one in [a, b] {
                    [Self::Append(one), Self::Append(one), Self::Rename(one)]
                        .iter()
                        .for_each(|part| part.to_model(chats, mark));
                }
            }
            _ => {}
        }
    }

    pub fn to_store(self, tx: &Transaction, mark: &str) -> Result<()> {
        let parts = |parts: &[Self]| parts.iter().try_for_each(|part| part.to_store(tx, mark));
        let chat = id(self.chats()[0]);
        let outcome = match self {
            Self::Create(a) => tx
                .sessions()
                .create(NewSession::new().id(chat).title(mark))
                .and_then(|_| parts(&[Self::Append(a)])),
            Self::Append(_) => tx.messages(chat).append(NewMessage::user(mark)).map(drop),
            Self::Rename(_) => {
                tx.sessions().update(chat, |session| session.title = Some(mark.into())).map(drop)
            }
            Self::Across(a, b) => parts(
                [a, b].map(|one| [Self::Append(one), Self::Append(one), Self::Rename(one)]).as_flattened(),
            ),
            Self::RetractLast(_) => {
                tx.messages(&chat).last_seq().and_then(|seq| tx.messages(&chat).retract(seq..))
            }
            Self::Fork(_, b) => tx.sessions().fork_as(chat, None, id(b)).map(drop),
            Self::Delete(_) => tx.sessions().delete(chat).map(drop),
            Self::Replace(a) if tx.sessions().delete(chat)? => parts(&[Self::Create(a)]),
            Self::Replace(_) => Ok(()),
        };
        match outcome {
            Err(Error::NotFound { .. } | Error::AlreadyExists { .. }) => Ok(()),
            outcome => outcome,
        }
    }
}
