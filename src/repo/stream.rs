//! Reads logs as typed items, one at a time.

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::amendments::Amendments;
use super::line::{StoredLine, fetch_body};
use super::{Page, Reads, Repo, chat, slot};
use crate::backend::{Cursor, Folder, Line, LogReader, Order, Seqs, View};
use crate::error::{Damage, Error, Result};
use crate::model::{Message, SessionId};
use crate::text;

/// The lines of a log, each as a `T`. Damage is an error among them; any other error is the last item.
pub fn objects<T: DeserializeOwned>(
    view: &dyn View,
    folder: &Folder,
    log: &str,
    seqs: Seqs,
    order: Order,
) -> Result<impl Iterator<Item = Result<T>> + Send + use<T>> {
    let (mut reader, path) = (Some(view.read_log(folder, log, seqs, order)?), folder.join(log));
    Ok(std::iter::from_fn(move || {
        let item = reader.as_mut()?.next_line().transpose()?.and_then(|line| {
            let damage =
                |error| Damage::new(&path, None, format!("seq {}: {}", line.seq, text::reason(&error)));
            Ok(slot::parse(line.json).map_err(damage)?)
        });
        reader.take_if(|_| is_fatal(&item));
        Some(item)
    }))
}

fn is_fatal<T>(item: &Result<T>) -> bool {
    item.as_ref().is_err_and(|error| !matches!(error, Error::Damaged(_)))
}

/// Which messages a read is after.
#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    Visible,
    Retracted,
}

/// Messages as they were when the stream began; it holds no lock.
///
/// An [`Error::Damaged`] item reports one bad line, and the stream goes on. Any other error ends it.
pub struct MessageStream<'a, S = Repo> {
    scope: &'a S,
    source: Source,
}

/// A stream without the scope from which it fetches long bodies.
pub struct Source {
    folder: Folder,
    lines: Option<Box<dyn LogReader>>,
    amendments: Amendments,
    which: Which,
    scratch: String,
}

impl Source {
    pub fn open(view: &dyn View, folder: &Folder, seqs: Seqs, order: Order, which: Which) -> Result<Self> {
        let amendments = Amendments::load(view, folder, *seqs.start())?;
        let lines = Some(view.read_log(folder, chat::MESSAGES, seqs, order)?);
        Ok(Self { folder: folder.clone(), lines, amendments, which, scratch: String::new() })
    }

    pub fn within<S>(self, scope: &S) -> MessageStream<'_, S> {
        MessageStream { scope, source: self }
    }

    fn next_line(&mut self) -> Option<Result<StoredLine>> {
        if let Some(damage) = self.amendments.damage.pop() {
            return Some(Err(damage.into()));
        }
        let lines = self.lines.as_mut()?;
        let is_pristine = lines.is_pristine();
        let mut parse = |line: Line| {
            let quick = is_pristine.then(|| StoredLine::parse_pristine(&line, &mut self.scratch)).flatten();
            quick.map_or_else(|| StoredLine::parse(&line, &self.folder), Ok)
        };
        loop {
            match lines.next_line().transpose()? {
                Ok(line) if self.amendments.hides(line.seq) != (self.which == Which::Retracted) => {}
                line => match line.and_then(&mut parse) {
                    Ok(line) if line.purged => {}
                    line => return Some(line),
                },
            }
        }
    }
}

impl<S: Reads> Iterator for MessageStream<'_, S> {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        let (line, folder) = (self.source.next_line()?, &self.source.folder);
        let fetch = |seq, hash: &str| {
            self.scope.read(std::slice::from_ref(folder), |view| fetch_body(view, folder, seq, hash))
        };
        let mut message = line.and_then(|line| line.into_message(fetch));
        message.iter_mut().for_each(|message| self.source.amendments.apply_to(message));
        self.source.lines.take_if(|_| is_fatal(&message));
        Some(message)
    }
}

/// Delivers each new message of a chat once, from whatever process or editor it comes.
pub struct Follower {
    repo: Repo,
    id: SessionId,
    after: u64,
    cursor: Option<Cursor>,
}

impl Follower {
    /// Events only hurry it: it reads the log at least this often.
    const LONGEST_WAIT: Duration = Duration::from_secs(1);
    const MOST_MESSAGES: u64 = 1024;

    pub(super) fn new(repo: Repo, id: SessionId, after: u64) -> Self {
        Self { repo, id, after, cursor: None }
    }

    /// The next messages, waiting up to `timeout` for the first. It fails if the chat is deleted.
    pub fn wait(&mut self, timeout: Duration) -> Result<Page<Message>> {
        let (began, folder, mut wait) = (Instant::now(), self.repo.chat(&self.id)?, Duration::ZERO);
        loop {
            self.cursor = Some(self.repo.backend().changes(self.cursor, wait)?.cursor);
            let (last_seq, upto, source) = self.repo.read(std::slice::from_ref(&folder), |view| {
                chat::require(view, &folder, &self.id)?;
                let last_seq = view.log_state(&folder, chat::MESSAGES)?.last_seq;
                let upto = last_seq.min(self.after.saturating_add(Self::MOST_MESSAGES));
                let open =
                    || Source::open(view, &folder, self.after + 1..=upto, Order::Ascending, Which::Visible);
                Ok((last_seq, upto, (upto > self.after).then(open).transpose()?))
            })?;
            // A log that is shorter than before is not followed back: an editor may be halfway through saving it.
            self.after = self.after.max(upto);
            let page =
                Page::gather(source.into_iter().flat_map(|source| source.within(&self.repo)), usize::MAX)?;
            if !page.items.is_empty() || !page.damage.is_empty() || began.elapsed() >= timeout {
                return Ok(page);
            }
            wait = if upto < last_seq {
                Duration::ZERO
            } else {
                timeout.saturating_sub(began.elapsed()).min(Self::LONGEST_WAIT)
            };
        }
    }
}
