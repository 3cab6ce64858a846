//! Commits chats on a thread of its own, a few at a time, while the next are read.

use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::Scope;

use jiff::Timestamp;

use super::ImportEvent;
use super::loader::Prepared;
use crate::error::{Damage, Error, Result};
use crate::limits;
use crate::repo::{Locks, Repo, Writes};

/// A commit takes chats until it has this many, or this many bytes.
const COMMIT_CHATS: usize = 64;
const COMMIT_BYTES: usize = 2 << 20;

pub struct Committer {
    waiting: Vec<Prepared>,
    bytes: usize,
    work: SyncSender<Vec<Prepared>>,
    outcomes: Receiver<Result<Vec<ImportEvent>>>,
    is_busy: bool,
}

impl Committer {
    pub fn start<'scope>(scope: &'scope Scope<'scope, '_>, repo: &'scope Repo) -> Self {
        let (work, commits) = sync_channel(1);
        let (done, outcomes) = channel();
        scope.spawn(move || {
            let mut last_created = Timestamp::MIN;
            commits.iter().try_for_each(|chats| done.send(commit(repo, chats, &mut last_created)))
        });
        Self { waiting: Vec::new(), bytes: 0, work, outcomes, is_busy: false }
    }

    pub fn add(&mut self, chat: Prepared, report: &mut dyn FnMut(ImportEvent)) -> Result<()> {
        // A chat that is past a limit must not take others with it.
        if chat.bytes > limits::VALUE_BYTES / 2 {
            self.hand_over(report)?;
        }
        self.bytes += chat.bytes;
        self.waiting.push(chat);
        if self.waiting.len() >= COMMIT_CHATS || self.bytes >= COMMIT_BYTES {
            self.hand_over(report)
        } else {
            Ok(())
        }
    }

    /// Returns once all that has been added is durable.
    pub fn finish(&mut self, report: &mut dyn FnMut(ImportEvent)) -> Result<()> {
        self.hand_over(report)?;
        self.await_commit(report)
    }

    fn hand_over(&mut self, report: &mut dyn FnMut(ImportEvent)) -> Result<()> {
        let chats = std::mem::take(&mut self.waiting);
        self.bytes = 0;
        self.await_commit(report)?;
        if !chats.is_empty() {
            self.work.send(chats).expect("the thread has panicked");
            self.is_busy = true;
        }
        Ok(())
    }

    fn await_commit(&mut self, report: &mut dyn FnMut(ImportEvent)) -> Result<()> {
        if std::mem::take(&mut self.is_busy) {
            self.outcomes.recv().expect("the thread has panicked")?.into_iter().for_each(report);
        }
        Ok(())
    }
}

fn commit(repo: &Repo, chats: Vec<Prepared>, last_created: &mut Timestamp) -> Result<Vec<ImportEvent>> {
    let folders = chats.iter().flat_map(Prepared::ids).map(|id| repo.chat(id)).collect::<Result<_>>()?;
    let only_origin = (chats.len() == 1).then(|| chats[0].origin.clone());
    let stored = repo.write(Ok(Locks { folders, ..Locks::default() }), |tx| {
        Ok(Result::<Vec<_>>::from_iter(chats.into_iter().map(|chat| chat.store(tx, last_created)))?.concat())
    });
    match (stored, only_origin) {
        (Err(error @ Error::TooLarge { .. }), Some((name, line))) => {
            Ok(vec![ImportEvent::Skipped(Damage::new(name, line, error))])
        }
        (stored, _) => stored,
    }
}
