//! Changes to session headers as they happen, from any process.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::{files, headers};
use crate::backend::{Backend, Collection, Cursor, Row, Scan};
use crate::error::{Error, Result};
use crate::model::{Session, SessionHeader, SessionId};
use crate::repo::documents::listed;
use crate::repo::{Reads, Repo};
use crate::sync;

const FOREVER: Duration = Duration::from_secs(365 * 86_400);
/// A stream that nobody polls holds this many changes; later ones are merged until it is polled again.
const BUFFERED: usize = 256;

/// What happened to a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It is new.
    Added,
    /// Its header is different.
    Updated,
    /// It is gone.
    Removed,
}

/// A change to a session's header.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct SessionChange {
    /// The session.
    pub id: SessionId,
    /// What happened.
    pub change: ChangeKind,
    /// The header now, unless the session is gone.
    pub header: Option<Arc<SessionHeader>>,
}

/// Delivers changes to sessions at any depth. Changes in quick succession may come as one, and the last state
/// always arrives. As an iterator it blocks; for async code there is [`into_stream`](Self::into_stream).
pub struct Subscription {
    repo: Repo,
    chats: Collection,
    cursor: Cursor,
    known: HashMap<Arc<str>, Arc<Row>>,
    ready: VecDeque<SessionChange>,
}

impl Subscription {
    pub(crate) fn new(repo: Repo) -> Result<Self> {
        let cursor = repo.backend().changes(None, Duration::ZERO)?.cursor;
        let mut new = Self {
            chats: repo.collection(files::COLLECTION),
            repo,
            cursor,
            known: HashMap::new(),
            ready: VecDeque::new(),
        };
        new.known = new.all_rows()?;
        Ok(new)
    }

    /// The next change, or `None` if there is none within `timeout`.
    pub fn recv_timeout(&mut self, timeout: Duration) -> Result<Option<SessionChange>> {
        let began = Instant::now();
        while self.ready.is_empty() {
            self.look(timeout.saturating_sub(began.elapsed()))?;
            if began.elapsed() >= timeout {
                break;
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Turns it into a [`Stream`](futures_core::Stream) for any async runtime, fed by a thread of its own.
    pub fn into_stream(mut self) -> ChangeStream {
        let ((sender, changes), shared) = (mpsc::sync_channel(BUFFERED), Arc::<Shared>::default());
        let stream = ChangeStream { changes, shared: shared.clone(), backend: self.repo.backend().clone() };
        std::thread::spawn(move || {
            while !shared.is_dropped.load(Ordering::Acquire) {
                let looked = self.look(FOREVER);
                if looked.is_err() {
                    std::thread::sleep(Duration::from_millis(100));
                }
                for change in self.ready.drain(..).map(Ok).chain(looked.err().map(Err)) {
                    if sender.send(change).is_ok() {
                        sync::lock(&shared.waker).take().into_iter().for_each(Waker::wake);
                    }
                }
            }
        });
        stream
    }

    fn look(&mut self, wait: Duration) -> Result<()> {
        let changes = self.repo.backend().changes(Some(self.cursor), wait)?;
        let mut rows = Vec::new();
        if let Some(folders) = changes.folders {
            for folder in folders.iter().filter(|folder| folder.is_in(&self.chats)).collect::<BTreeSet<_>>() {
                let row = self.repo.read(&[], |view| view.header(folder))?;
                rows.push((
                    folder.name().into(),
                    row.filter(|row| row.header.groups.contains(&listed::<Session>())),
                ));
            }
        } else {
            let all = self.all_rows()?;
            rows.extend(
                self.known.keys().filter(|name| !all.contains_key(*name)).map(|name| (name.clone(), None)),
            );
            rows.extend(all.into_iter().map(|(name, row)| (name, Some(row))));
        }
        rows.into_iter().try_for_each(|(name, row)| self.compare(name, row))?;
        // Only now, so that after an error the same changes are looked at again.
        self.cursor = changes.cursor;
        Ok(())
    }

    fn compare(&mut self, name: Arc<str>, row: Option<Arc<Row>>) -> Result<()> {
        let before = match &row {
            Some(row) => self.known.insert(name, row.clone()),
            None => self.known.remove(&name),
        };
        let (change, row) = match (before, row) {
            (None, Some(row)) => (ChangeKind::Added, row),
            (Some(before), Some(row)) if before.header != row.header => (ChangeKind::Updated, row),
            (Some(before), None) => (ChangeKind::Removed, before),
            _ => return Ok(()),
        };
        let header = headers::decode(&row)?;
        self.ready.push_back(SessionChange {
            id: header.id.clone(),
            change,
            header: (change != ChangeKind::Removed).then_some(header),
        });
        Ok(())
    }

    fn all_rows(&self) -> Result<HashMap<Arc<str>, Arc<Row>>> {
        let rows = self
            .repo
            .read(&[], |view| view.scan(&Scan::new(self.chats.clone(), vec![listed::<Session>()])))?;
        Ok(rows.into_iter().map(|row| (row.name.clone(), row)).collect())
    }
}

impl Iterator for Subscription {
    type Item = Result<SessionChange>;

    fn next(&mut self) -> Option<Self::Item> {
        self.recv_timeout(FOREVER).transpose()
    }
}

/// A [`Subscription`] for async code.
pub struct ChangeStream {
    changes: Receiver<Result<SessionChange, Error>>,
    shared: Arc<Shared>,
    backend: Arc<dyn Backend>,
}

#[derive(Default)]
struct Shared {
    waker: Mutex<Option<Waker>>,
    is_dropped: AtomicBool,
}

impl futures_core::Stream for ChangeStream {
    type Item = Result<SessionChange>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        // Set first, so that a change sent after the look below still wakes the task.
        *sync::lock(&self.shared.waker) = Some(context.waker().clone());
        match self.changes.try_recv() {
            Err(TryRecvError::Empty) => Poll::Pending,
            change => Poll::Ready(change.ok()),
        }
    }
}

impl Drop for ChangeStream {
    fn drop(&mut self) {
        self.shared.is_dropped.store(true, Ordering::Release);
        self.backend.wake();
    }
}
