//! The processes of a workload: each does its operations, and tells the referee what came of them.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use super::disk::Process;
use super::machine::{Fault, Machine};
use super::model::{Chat, Event, History, Outcome};
use super::referee::{Referee, sidebar};
use super::setup::open;
use super::workload::{CHATS, FILE, Op, Write, id};
use crate::backend::config::Config;
use crate::{Error, Lockable, Page, Result, SessionTree, Store, sync};

pub struct Actor<'a> {
    pub machine: &'a Arc<Machine>,
    pub referee: &'a Mutex<Referee>,
    pub config: Config,
    pub fault: Option<Fault>,
}

/// The first process's present handle, for its second thread; the flag says that the process has ended.
pub type Shared = Mutex<(Option<(Process, Store)>, bool)>;

impl Actor<'_> {
    pub fn process(&self, ops: &[Op], shared: Option<&Shared>) {
        let share = |now| drop(shared.map(|shared| std::mem::replace(&mut *sync::lock(shared), now)));
        let mut running = None;
        for &op in ops {
            let is_over = |(process, _): &mut (Process, _)| {
                op == Op::Restart || process.is_killed() || process.is_failing()
            };
            if running.take_if(is_over).is_some() {
                share((None, false));
            }
            if running.is_none() {
                let process = Process::start(self.machine);
                running = self
                    .note(Doing::Reading, open(&process, self.config.clone()))
                    .map(|store| (process, store));
                share((running.clone(), false));
            }
            let Some((process, store)) = &running else { continue };
            match op {
                Op::Write(write) => self.write(process, store, write),
                Op::Checkpoint => drop(self.note(Doing::Checkpoint, store.checkpoint())),
                Op::List => self.list(store),
                Op::Read(chat) => self.read(store, chat),
                Op::Restart => {}
            }
        }
        share((None, true));
    }

    pub fn second_thread(&self, writes: &[Write], shared: &Shared) {
        let mut writes = writes.iter().peekable();
        while writes.peek().is_some() {
            let now = sync::lock(shared).clone();
            match now {
                (Some((process, store)), _) => {
                    writes.next().into_iter().for_each(|&write| self.write(&process, &store, write))
                }
                (None, false) => self.machine.idle(),
                (None, true) => return,
            }
        }
    }

    fn write(&self, process: &Process, store: &Store, write: Write) {
        let locks = write.chats().into_iter().map(|chat| match write {
            Write::Delete(_) | Write::Replace(_) => Box::new(SessionTree(id(chat))) as Box<dyn Lockable>,
            _ => Box::new(id(chat)),
        });
        let (locks, mut event): (Vec<_>, _) = (locks.collect(), None);
        let committed = store.transaction(&locks.iter().map(|lock| &**lock).collect::<Vec<_>>(), |tx| {
            let saw = write.chats().into_iter().map(|chat| Chat::read(tx, chat)).collect::<Result<_>>()?;
            let index = {
                let events = &mut sync::lock(self.referee).history.0;
                events.push(Event { write, saw, outcome: Outcome::Unknown });
                *event.insert(events.len() - 1)
            };
            write.to_store(tx, index)
        });
        let outcome = match &committed {
            _ if process.is_killed() => Outcome::Unknown,
            Ok(()) => Outcome::Acknowledged,
            Err(Error::OutcomeUnknown(_)) => Outcome::Unknown,
            Err(_) => Outcome::Refused,
        };
        event.into_iter().for_each(|event| sync::lock(self.referee).history.0[event].outcome = outcome);
        self.note(Doing::Writing(write), committed);
    }

    fn list(&self, store: &Store) {
        let before = sync::lock(self.referee).history.clone();
        let Some(rows) = self.note(Doing::Reading, sidebar(store)) else { return };
        // A header that a failed call has kept from being read says so in place of its title.
        for chat in (0..CHATS)
            .filter(|_| !matches!(self.fault, Some(Fault::FailOnce | Fault::FailForGood | Fault::Kill)))
        {
            let row = rows.iter().find(|(name, ..)| name == id(chat).as_str());
            let seen = row.map(|(_, title, count)| (title.clone(), *count));
            self.require_seen(&before, chat, seen, |chat| Some((chat.title.clone(), chat.messages.len())));
        }
    }

    fn read(&self, store: &Store, chat: usize) {
        let before = sync::lock(self.referee).history.clone();
        let seqs = store.messages(id(chat)).all().and_then(Page::whole);
        if let Some(seen) = self.note(Doing::Reading, unless_absent(seqs)) {
            let seen = seen.map(|messages| messages.iter().map(|message| message.seq).collect::<Vec<_>>());
            self.require_seen(&before, chat, seen, |chat| {
                Some(chat.messages.iter().map(|(seq, _)| *seq).collect())
            });
        }
        if let Some(seen) = self.note(Doing::Reading, store.workspace(&id(chat)).read(FILE)) {
            self.require_seen(&before, chat, seen, |chat| chat.file.clone().map(String::into_bytes));
        }
    }

    /// A read that took no lock must show the chat as it was at some moment of that read.
    fn require_seen<T: PartialEq + Debug>(
        &self,
        before: &History,
        chat: usize,
        seen: Option<T>,
        part: fn(&Chat) -> Option<T>,
    ) {
        let mut referee = sync::lock(self.referee);
        if !referee
            .history
            .versions_since(before, chat)
            .any(|version| version.as_ref().and_then(part) == seen)
        {
            let problem = format!("a reader saw {seen:?} of chat {chat} in {:?}", referee.history);
            referee.object(problem);
        }
    }

    /// Only a fault may cause an error, and even a fault shows no damage.
    fn note<T>(&self, doing: Doing, outcome: Result<T>) -> Option<T> {
        if let Some(error) = outcome.as_ref().err().filter(|error| !self.is_excused(doing, error)) {
            sync::lock(self.referee).object(format!("{doing:?} met: {error}"));
        }
        outcome.ok()
    }

    fn is_excused(&self, doing: Doing, error: &Error) -> bool {
        match (self.fault, doing) {
            (None, _) | (Some(Fault::Stop | Fault::Refuse(_)), Doing::Reading) => false,
            (Some(Fault::Stop), _) => matches!(error, Error::Busy(_)),
            (Some(Fault::Refuse(_)), Doing::Checkpoint) => false,
            (Some(Fault::Refuse(_)), Doing::Writing(write)) => {
                let path = self.machine.state().refusing.clone().unwrap_or_default().0;
                write.chats().into_iter().any(|chat| path.contains(id(chat).as_str()))
                    && error.to_string().contains(&path)
            }
            (Some(_), _) => matches!(error, Error::Io { .. } | Error::Busy(_) | Error::OutcomeUnknown(_)),
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Doing {
    /// Opening, too.
    Reading,
    Writing(Write),
    Checkpoint,
}

fn unless_absent<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some),
    }
}
