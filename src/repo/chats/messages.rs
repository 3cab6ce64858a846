//! The messages of one conversation.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::ops::{Bound, RangeBounds};

use super::amendments::{self, Action, Amendments};
use super::files::{self, Chat};
use super::line::{self, StoredLine};
use super::new_messages::{NewMessages, interpret};
use super::stream::{Follower, MessageStream, Source, Which};
use crate::backend::{Folder, Key, Line, LogState, Order, Seqs, View, name_for};
use crate::error::{Error, Result};
use crate::limits;
use crate::model::{Amendment, Appended, Message, MessageId, NewMessage, SessionId};
use crate::repo::tx::Tx;
use crate::repo::{Locks, Page, Reads, Repo, Scope, Writes};
use crate::text::{self, Json};

/// The messages of one conversation: an append-only log. A body never changes in place.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # let chat = store.sessions().create(NewSession::new())?;
/// let messages = store.messages(&chat.id);
/// messages.append(NewMessage::user("Find me a train").external_id("slack-17"))?;
/// assert!(messages.append(NewMessage::user("Find me a train").external_id("slack-17"))?.duplicate);
///
/// messages.if_last_seq(1).append(NewMessage::assistant("There is none."))?;
/// messages.retract(2..)?;
/// messages.append(NewMessage::assistant("The 09:04 is direct."))?;
/// assert_eq!(messages.last(50)?.iter().map(|message| message.seq).collect::<Vec<_>>(), [1, 3]);
/// # Ok::<(), Error>(())
/// ```
pub struct Messages<'a, S = Repo> {
    pub(super) chat: Chat<'a, S>,
    pub(super) expected_seq: Option<u64>,
}

impl<'a, S: Scope> Messages<'a, S> {
    pub(crate) fn messages(scope: &'a S, id: SessionId) -> Self {
        Self { chat: Chat { scope, id }, expected_seq: None }
    }

    /// The same port, whose writes fail with [`Error::Conflict`] unless the last seq is `seq`; 0 for none.
    /// Repeating an append whose external ids are all stored is not a conflict.
    #[must_use]
    pub fn if_last_seq(&self, seq: u64) -> Self {
        Self { chat: self.chat.clone(), expected_seq: Some(seq) }
    }
}

impl<'a, S: Reads> Messages<'a, S> {
    /// Every message, oldest first.
    pub fn all(&self) -> Result<Page<Message>> {
        self.range(..)
    }

    /// The messages whose seq is in `seqs`, oldest first. To page, start after the last seq seen.
    pub fn range(&self, seqs: impl RangeBounds<u64>) -> Result<Page<Message>> {
        self.stream(seqs)?.gather(usize::MAX)
    }

    /// As [`range`](Self::range), one message at a time.
    pub fn stream(&self, seqs: impl RangeBounds<u64>) -> Result<MessageStream<'a, S>> {
        self.open(|_| inclusive(&seqs), Order::Ascending, Which::Visible)
    }

    /// The newest `count` messages, oldest first. The cost does not grow with the conversation.
    pub fn last(&self, count: usize) -> Result<Page<Message>> {
        // The window widens only if retractions fill it, so that older amendments need not be read.
        let mut window = (count as u64).saturating_mul(2).max(1);
        loop {
            let first = Cell::new(1);
            let newest = |last_seq: u64| {
                first.set(last_seq.saturating_sub(window) + 1);
                first.get()..=u64::MAX
            };
            let page = self.open(newest, Order::Descending, Which::Visible)?.gather(count)?;
            if page.len() == count || first.get() == 1 {
                return Ok(page.reversed());
            }
            window = window.saturating_mul(8);
        }
    }

    /// The retracted messages, oldest first.
    pub fn retracted(&self) -> Result<Page<Message>> {
        self.retracted_among(..)
    }

    /// The retracted messages whose seq is in `seqs`, oldest first.
    pub fn retracted_among(&self, seqs: impl RangeBounds<u64>) -> Result<Page<Message>> {
        Page::gather(self.open(|_| inclusive(&seqs), Order::Ascending, Which::Retracted)?, usize::MAX)
    }

    /// The message with this id, unless it is retracted.
    pub fn get(&self, id: impl Into<MessageId>) -> Result<Option<Message>> {
        self.get_by(Key::Id, id.into().as_str())
    }

    /// The message with this external id, unless it is retracted.
    pub fn get_by_external_id(&self, external_id: &str) -> Result<Option<Message>> {
        self.get_by(Key::ExternalId, external_id)
    }

    /// The highest seq so far, retracted or not; 0 if there is none.
    pub fn last_seq(&self) -> Result<u64> {
        self.read(highest_used)
    }

    fn get_by(&self, key: Key, value: &str) -> Result<Option<Message>> {
        let found = self.read(|view, folder, _| find(view, folder, key, value))?;
        Ok(found.filter(|(_, is_hidden)| !is_hidden).map(|(message, _)| message))
    }

    fn open(&self, seqs: impl Fn(u64) -> Seqs, order: Order, which: Which) -> Result<MessageStream<'a, S>> {
        let source = self.read(|view, folder, last_seq| {
            let seqs = seqs(last_seq);
            let most = last_seq.min(*seqs.end()).saturating_sub(seqs.start().saturating_sub(1));
            Source::open(view, folder, seqs, order, which).map(|source| (source, most))
        });
        source.map(|(source, most)| source.within(self.chat.scope).expecting(most))
    }

    /// Runs `op` with the last seq, if the chat exists.
    pub(crate) fn read<T>(&self, op: impl Fn(&dyn View, &Folder, u64) -> Result<T>) -> Result<T> {
        let (Chat { scope, id }, folder) = (&self.chat, self.chat.folder()?);
        scope.read(std::slice::from_ref(&folder), |view| {
            op(view, &folder, log_of(view, &folder, id)?.last_seq)
        })
    }
}

impl Messages<'_> {
    /// Follows the messages after `seq` as they arrive.
    pub fn follow(&self, seq: u64) -> Follower {
        Follower::new(self.chat.scope.clone(), self.chat.id.clone(), seq)
    }
}

impl<'f, S: Writes<'f>> Messages<'_, S> {
    /// Appends a message. It fails if the chat does not exist, or if the message's own id is taken.
    pub fn append(&self, message: NewMessage) -> S::Out<Appended> {
        self.write(|tx, tip| Ok(append(tx, tip, vec![message])?.remove(0)))
    }

    /// Appends messages in one commit: all of them, or none. It stops reading `messages`, and fails, once they are
    /// past [`COMMIT_BYTES`](limits::COMMIT_BYTES) with their envelopes; repeats count too.
    pub fn append_all(&self, messages: impl IntoIterator<Item = NewMessage>) -> S::Out<Vec<Appended>> {
        let messages = NewMessages::collect(self.chat.scope.repo(), messages);
        self.write(|tx, tip| append(tx, tip, messages?.into_messages()))
    }

    /// Changes a message's token count, compressed text or metadata.
    pub fn amend(&self, seq: u64, amendment: Amendment) -> S::Out<()> {
        self.write(move |tx, tip| {
            tip.check_expected()?;
            let mut lines = tx.read_log(&tip.folder, files::MESSAGES, seq..=seq, Order::Ascending)?;
            let is_present = loop {
                match lines.next_line() {
                    Err(Error::Damaged(_)) => {}
                    line => {
                        break line?
                            .map(|line| StoredLine::parse(&line, &tip.folder))
                            .transpose()?
                            .is_some_and(|line| !line.purged);
                    }
                }
            };
            if !is_present {
                return Err(Error::not_found("message", seq));
            }
            amendments::record(tx, &tip.folder, Action::Amend, seq..=seq, Some(amendment))
        })
    }

    /// Hides the messages in `seqs`, to regenerate or undo. Later messages are not affected, even if the range
    /// is open.
    pub fn retract(&self, seqs: impl RangeBounds<u64>) -> S::Out<()> {
        self.write_range(seqs, |tx, folder, seqs| amendments::record(tx, folder, Action::Retract, seqs, None))
    }

    /// Shows retracted messages again.
    pub fn restore(&self, seqs: impl RangeBounds<u64>) -> S::Out<()> {
        self.write_range(seqs, |tx, folder, seqs| amendments::record(tx, folder, Action::Restore, seqs, None))
    }

    /// Runs `op` on the part of `seqs` that has been used, if there is any.
    pub(crate) fn write_range(
        &self,
        seqs: impl RangeBounds<u64>,
        op: fn(&mut Tx, &Folder, Seqs) -> Result<()>,
    ) -> S::Out<()> {
        let seqs = inclusive(&seqs);
        self.write(move |tx, tip| {
            tip.check_expected()?;
            let seqs = *seqs.start()..=tip.last_seq.min(*seqs.end());
            if seqs.is_empty() { Ok(()) } else { op(tx, &tip.folder, seqs) }
        })
    }

    pub(crate) fn write<T: Send + 'static>(
        &self,
        op: impl FnOnce(&mut Tx, &Tip) -> Result<T> + Send + 'f,
    ) -> S::Out<T> {
        let (id, folder, expected_seq) = (self.chat.id.clone(), self.chat.folder(), self.expected_seq);
        self.chat.scope.write(folder.clone().map(Locks::of), move |tx| {
            op(tx, &Tip { expected_seq, ..Tip::of(tx, folder?, id)? })
        })
    }
}

/// The end of a locked conversation.
pub struct Tip {
    pub id: SessionId,
    pub folder: Folder,
    pub last_seq: u64,
    pub expected_seq: Option<u64>,
}

impl Tip {
    pub fn of(view: &dyn View, folder: Folder, id: SessionId) -> Result<Self> {
        Self::after(view, log_of(view, &folder, &id)?, folder, id)
    }

    /// For a conversation that this commit may be about to make.
    pub fn of_any(view: &dyn View, folder: Folder, id: SessionId) -> Result<Self> {
        Self::after(view, view.log_state(&folder, files::MESSAGES)?, folder, id)
    }

    fn after(view: &dyn View, log: LogState, folder: Folder, id: SessionId) -> Result<Self> {
        let last_seq =
            if log.is_pristine { log.last_seq } else { highest_used(view, &folder, log.last_seq)? };
        Ok(Self { last_seq, id, folder, expected_seq: None })
    }

    fn check_expected(&self) -> Result<()> {
        let Self { id, last_seq, .. } = self;
        match self.expected_seq.filter(|expected| expected != last_seq) {
            Some(expected) => {
                Err(Error::Conflict(format!("the last seq of chat {id:?} is {last_seq}, not {expected}")))
            }
            None => Ok(()),
        }
    }
}

/// The state of the chat's log, if the chat exists.
fn log_of(view: &dyn View, folder: &Folder, id: &SessionId) -> Result<LogState> {
    let log = view.log_state(folder, files::MESSAGES)?;
    if log.last_seq == 0 { files::require(view, folder, id).map(|()| log) } else { Ok(log) }
}

/// A person or a repair may have taken the last lines out. If their seqs were used again, a retraction of one of
/// them would hide the new message.
fn highest_used(view: &dyn View, folder: &Folder, last_in_log: u64) -> Result<u64> {
    Ok(last_in_log.max(amendments::last_concerned(view, folder)?))
}

/// Refuses a message that could not be stored whatever the chat holds.
pub fn check(new: &NewMessage) -> Result<()> {
    check_body(&new.body)?;
    new.read_as.iter().try_for_each(check_body)?;
    new.id.assigned().into_iter().chain(new.external_id.as_deref()).try_for_each(|id| name_for(id).map(drop))
}

pub fn check_body(body: &Json) -> Result<()> {
    let body = body.as_str();
    limits::check_bytes("a message", body.len(), limits::VALUE_BYTES)?;
    if !body.starts_with('{') {
        return Err(Error::Invalid("a message body must be a JSON object".into()));
    }
    text::check_depth(body.as_bytes(), 0)
}

pub fn append(
    tx: &mut Tx,
    tip: &Tip,
    messages: impl IntoIterator<Item = NewMessage>,
) -> Result<Vec<Appended>> {
    let messages = messages.into_iter();
    // Everything is decided before anything is queued, so that a refusal leaves a transaction usable.
    let (mut outcomes, mut seq) = (Vec::<Appended>::with_capacity(messages.size_hint().0), tip.last_seq);
    let (mut external_ids, mut chosen_ids) = (HashMap::<String, usize>::new(), HashSet::new());
    for new in messages {
        check(&new)?;
        if let Some(external_id) = &new.external_id {
            let stored = match external_ids.get(external_id) {
                Some(&earlier) => Some(outcomes[earlier].message.clone()),
                None => find(tx, &tip.folder, Key::ExternalId, external_id)?.map(|(message, _)| message),
            };
            if let Some(message) = stored {
                outcomes.push(Appended { message, duplicate: true });
                continue;
            }
            external_ids.insert(external_id.clone(), outcomes.len());
        }
        if let Some(id) = new.id.assigned()
            && (!chosen_ids.insert(id.to_owned())
                || tx.find(&tip.folder, files::MESSAGES, Key::Id, id)?.is_some())
        {
            return Err(Error::exists("message", id));
        }
        seq += 1;
        outcomes.push(Appended { message: complete(tx, seq, new), duplicate: false });
    }
    if outcomes.is_empty() || seq > tip.last_seq {
        tip.check_expected()?;
    }
    outcomes
        .iter()
        .filter(|outcome| !outcome.duplicate)
        .try_for_each(|outcome| line::append(tx, &tip.folder, &outcome.message))?;
    Ok(outcomes)
}

/// Appends a message that is checked already and is no repeat. Unlike [`append`], it does not keep it to return.
pub fn append_unchecked(tx: &mut Tx, folder: &Folder, seq: u64, new: NewMessage) -> Result<()> {
    let message = complete(tx, seq, new);
    line::append(tx, folder, &message)
}

fn complete(tx: &Tx, seq: u64, mut new: NewMessage) -> Message {
    let role = interpret(tx.repo(), &mut new);
    let NewMessage { body, sender, turn, external_id, token_count, read_as, metadata, attachments, .. } = new;
    let id = if new.id.assigned().is_some() { new.id } else { tx.new_id().into() };
    let bare = Message::bare(seq, id, new.at.unwrap_or_else(|| tx.now()), role, body);
    Message { sender, turn, external_id, token_count, attachments, metadata, read_as, ..bare }
}

/// The message with a key, and whether it is hidden.
pub fn find(view: &dyn View, folder: &Folder, key: Key, value: &str) -> Result<Option<(Message, bool)>> {
    let Some(json) = view.find(folder, files::MESSAGES, key, value)? else { return Ok(None) };
    let line =
        StoredLine::parse(&Line { seq: crate::backend::seq_of(&json).unwrap_or(0), json: &json }, folder)?;
    let (amendments, is_purged) = (Amendments::load(view, folder, line.seq)?, line.purged);
    let mut message = line.into_message(folder, |entry| view.get(folder, entry))?;
    amendments.apply_to(&mut message);
    let is_hidden = is_purged || amendments.hides(message.seq);
    Ok(Some((message, is_hidden)))
}

pub fn inclusive(seqs: &impl RangeBounds<u64>) -> Seqs {
    let first = match seqs.start_bound() {
        Bound::Included(&first) => first,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 1,
    };
    let last = match seqs.end_bound() {
        Bound::Included(&last) => last,
        Bound::Excluded(&after) => after.saturating_sub(1),
        Bound::Unbounded => u64::MAX,
    };
    first.max(1)..=last
}
