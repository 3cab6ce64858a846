//! Reads messages, one at a time.

use std::time::{Duration, Instant};

use super::amendments::Amendments;
use super::files;
use super::line::{StoredLine, bare_message};
use crate::backend::{Cursor, Folder, LogReader, Order, Seqs, View};
use crate::error::Result;
use crate::model::{Message, SessionId};
use crate::repo::logs::is_fatal;
use crate::repo::{Page, Reads, Repo};

/// Which messages a read is after.
#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    Visible,
    Retracted,
}

/// Messages as they were when the stream began; it holds no lock.
///
/// An [`Error::Damaged`](crate::Error::Damaged) item reports one bad line, and the stream goes on. Any other error ends it.
pub struct MessageStream<'a, S = Repo> {
    scope: &'a S,
    source: Source,
    /// About how many messages there are.
    expected: u64,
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
        let lines = Some(view.read_log(folder, files::MESSAGES, seqs, order)?);
        Ok(Self { folder: folder.clone(), lines, amendments, which, scratch: String::new() })
    }

    /// The messages that are not retracted, for a caller that holds the folder's lock throughout.
    pub fn visible<'v>(
        view: &'v dyn View,
        folder: &Folder,
        seqs: Seqs,
        order: Order,
    ) -> Result<impl Iterator<Item = Result<Message>> + use<'v>> {
        let mut source = Self::open(view, folder, seqs, order, Which::Visible)?;
        Ok(std::iter::from_fn(move || source.next_message(|folder, entry| view.get(folder, entry))))
    }

    /// As [`visible`](Self::visible), from the end in ever longer stretches, so that older amendments are read only
    /// when their messages are reached.
    pub fn newest_first<'v>(
        view: &'v dyn View,
        folder: &'v Folder,
        last_seq: u64,
    ) -> impl Iterator<Item = Result<Message>> + 'v {
        let lengths = std::iter::successors(Some(256u64), |length| Some(length.saturating_mul(8)));
        let stretches = lengths.scan(u64::MAX, move |last, length| {
            let first = last_seq.saturating_sub(length) + 1;
            (*last > 0).then(|| first..=std::mem::replace(last, first - 1))
        });
        stretches.flat_map(|seqs| {
            let (messages, error) = match Self::visible(view, folder, seqs, Order::Descending) {
                Ok(messages) => (Some(messages), None),
                Err(error) => (None, Some(Err(error))),
            };
            messages.into_iter().flatten().chain(error)
        })
    }

    pub fn within<S>(self, scope: &S) -> MessageStream<'_, S> {
        MessageStream { scope, source: self, expected: 0 }
    }

    fn next_message(
        &mut self,
        fetch: impl Fn(&Folder, &str) -> Result<Option<Vec<u8>>>,
    ) -> Option<Result<Message>> {
        if let Some(damage) = self.amendments.damage.pop() {
            return Some(Err(damage.into()));
        }
        let lines = self.lines.as_mut()?;
        let is_pristine = lines.is_pristine();
        let mut message = loop {
            let line = match lines.next_line().transpose()? {
                Ok(line) if self.amendments.hides(line.seq) != (self.which == Which::Retracted) => continue,
                Ok(line) => line,
                Err(error) => break Err(error),
            };
            if is_pristine && let Some(mut message) = bare_message(&line) {
                self.amendments.apply_to(&mut message);
                return Some(Ok(message));
            }
            let quick = is_pristine.then(|| StoredLine::parse_pristine(&line, &mut self.scratch)).flatten();
            match quick.map_or_else(|| StoredLine::parse(&line, &self.folder), Ok) {
                Ok(line) if line.purged => {}
                line => {
                    break line.and_then(|line| {
                        line.into_message(&self.folder, |entry| fetch(&self.folder, entry))
                    });
                }
            }
        };
        message.iter_mut().for_each(|message| self.amendments.apply_to(message));
        self.lines.take_if(|_| is_fatal(&message));
        Some(message)
    }
}

impl<S: Reads> MessageStream<'_, S> {
    /// A person may have given a line any seq.
    const MOST_EXPECTED: u64 = 1 << 16;

    pub(super) fn expecting(self, count: u64) -> Self {
        Self { expected: count.min(Self::MOST_EXPECTED), ..self }
    }

    pub(super) fn gather(self, limit: usize) -> Result<Page<Message>> {
        Page { items: Vec::with_capacity(limit.min(self.expected as usize)), ..Page::default() }
            .filled(self, limit)
    }
}

impl<S: Reads> Iterator for MessageStream<'_, S> {
    type Item = Result<Message>;

    fn next(&mut self) -> Option<Self::Item> {
        self.source.next_message(|folder, entry| {
            self.scope.read(std::slice::from_ref(folder), |view| view.get(folder, entry))
        })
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

    pub(crate) fn new(repo: Repo, id: SessionId, after: u64) -> Self {
        Self { repo, id, after, cursor: None }
    }

    /// The next messages, waiting up to `timeout` for the first. It fails if the chat is deleted.
    pub fn wait(&mut self, timeout: Duration) -> Result<Page<Message>> {
        let (began, folder, mut wait) = (Instant::now(), self.repo.chat(&self.id)?, Duration::ZERO);
        loop {
            self.cursor = Some(self.repo.backend().changes(self.cursor, wait)?.cursor);
            let (last_seq, upto, source) = self.repo.read(std::slice::from_ref(&folder), |view| {
                files::require(view, &folder, &self.id)?;
                let last_seq = view.log_state(&folder, files::MESSAGES)?.last_seq;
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
