//! Stores a chat of any format: all of it the first time, and later what is new.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::{ImportEvent, ImportedChat};
use crate::backend::{Folder, Order, Staged, View};
use crate::error::{Damage, Error, Result};
use crate::formats::files::{ContentIds, Extras};
use crate::model::{Amendment, Conversation, NewMessage, Parent, Session, SessionId, Tokens, TraceHeader};
use crate::repo::chats::amendments::{self, Action};
use crate::repo::chats::messages::{self, Tip};
use crate::repo::chats::new_messages::NewMessages;
use crate::repo::chats::records::Record;
use crate::repo::chats::{files, sessions};
use crate::repo::documents;
use crate::repo::logs::{self, ALL, objects, readable};
use crate::repo::tx::Tx;
use crate::text::Json;

/// The key of the metadata that marks a message which an import has retracted, and may restore.
const INACTIVE: &str = "inactive_at_source";

/// The key of a session's metadata that tells whether its title is still the source's. It holds no text, which a purge
/// would have to erase.
const TITLE_HASH: &str = "title_at_source";

/// A chat that has been read and checked.
pub struct Prepared {
    /// The file and the line that it begins on.
    pub origin: (String, Option<u64>),
    pub format: &'static str,
    /// About what it adds to a commit.
    pub bytes: usize,
    pub session: Session,
    /// The first that exists becomes its parent.
    pub parents: Vec<Parent>,
    /// Whether its id follows from its content, so that it cannot have grown.
    pub is_fixed: bool,
    pub messages: NewMessages,
    /// The places of those that the source does not show.
    pub inactive: HashSet<usize>,
    /// The content of their attachments, by hash.
    pub attached: HashMap<String, Staged>,
    pub extras: Extras,
}

impl Prepared {
    pub fn ids(&self) -> impl Iterator<Item = &SessionId> {
        self.parents.iter().map(|parent| &parent.session).chain([&self.session.id])
    }

    pub fn store(self, tx: &mut Tx, last_created: &mut Timestamp) -> Result<ImportEvent> {
        let (id, folder) = (self.session.id.clone(), tx.repo().chat(&self.session.id)?);
        let (format, messages) = (self.format, self.messages.len());
        let is_new = !files::exists(tx, &folder)?;
        let stored = match Stored::read(tx, &folder, is_new || self.is_fixed) {
            // What is damaged there would be added a second time.
            Err(Error::Damaged(damage)) => {
                let problem = format!("its chat in the store is damaged, and is not added to: {damage}");
                return Ok(ImportEvent::Skipped(Damage::new(self.origin.0, self.origin.1, problem)));
            }
            stored => stored?,
        };
        let (added, has_grown) = match is_new || !self.is_fixed {
            true => self.add_to(tx, &folder, is_new.then_some(last_created), stored)?,
            false => (0, false),
        };
        Ok(ImportEvent::Stored(ImportedChat {
            id,
            format,
            messages,
            added,
            duplicate: !is_new && !has_grown,
        }))
    }

    /// With `last_created`, it makes the chat. Returns how many messages were new, and whether anything was.
    fn add_to(
        mut self,
        tx: &mut Tx,
        folder: &Folder,
        last_created: Option<&mut Timestamp>,
        mut stored: Stored,
    ) -> Result<(usize, bool)> {
        let is_new = last_created.is_some();
        let last_seq = match last_created {
            Some(last_created) => self.create(tx, folder, last_created).map(|()| 0)?,
            None => Tip::of(tx, folder.clone(), self.session.id.clone())?.last_seq,
        };
        let Self { messages, inactive, mut attached, extras, session, .. } = self;
        let mut seq = last_seq;
        let mut at = Some(session.created_at).filter(|&at| at != Timestamp::UNIX_EPOCH);
        // Whether each message that was there before is to be shown.
        let mut states = BTreeMap::new();
        let mut new_and_inactive = Vec::new();
        for (place, mut message) in messages.into_messages().enumerate() {
            // A message without a time is as old as the one before it.
            at = message.at.or(at);
            match message.external_id.as_ref().and_then(|id| stored.messages.get(id)) {
                Some(&old) if old <= last_seq => _ = states.insert(old, !inactive.contains(&place)),
                Some(_) => {}
                None => {
                    seq += 1;
                    stored.messages.extend(message.external_id.clone().map(|id| (id, seq)));
                    if inactive.contains(&place) {
                        message.metadata.insert(INACTIVE.into(), Json::new(&true)?);
                        new_and_inactive.push(seq);
                    }
                    attach(tx, folder, &message, &mut attached)?;
                    messages::append_unchecked(tx, folder, seq, NewMessage { at, ..message })?;
                }
            }
        }
        for run in new_and_inactive.chunk_by(|a, b| a + 1 == *b) {
            amendments::record(tx, folder, Action::Retract, run[0]..=run[run.len() - 1], None)?;
        }
        let has_grown = add_records(tx, folder, extras.records, &stored.records)? || seq > last_seq;
        // Otherwise the source may be an older copy, and must not undo what a newer one has brought.
        if has_grown {
            for old in extras
                .replaced
                .iter()
                .filter_map(|id| stored.messages.get(id))
                .filter(|&&old| old <= last_seq)
            {
                states.entry(*old).or_insert(false);
            }
            follow_source(tx, folder, &states)?;
            if !is_new {
                follow_title(tx, folder, &session)?;
            }
        }
        add_usage(tx, folder, extras.usage, stored.traces)?;
        Ok(((seq - last_seq) as usize, has_grown))
    }

    fn create(&mut self, tx: &mut Tx, folder: &Folder, last_created: &mut Timestamp) -> Result<()> {
        let mut session = self.session.clone();
        if session.created_at == Timestamp::UNIX_EPOCH {
            // A microsecond apart, so that listings and exports keep the file's order.
            *last_created = tx.now().max(*last_created + SignedDuration::from_micros(1));
            session.created_at = *last_created;
        }
        for parent in &self.parents {
            if session.parent.is_none()
                && tx.size(&tx.repo().chat(&parent.session)?, files::SESSION)?.is_some()
            {
                session.parent = Some(parent.clone());
            }
        }
        if let Some(absent) = self.parents.last().filter(|_| session.parent.is_none()) {
            session.metadata.insert("parent_at_source".into(), absent.session.as_str().into());
        }
        if !self.is_fixed {
            session.metadata.insert(TITLE_HASH.into(), hash_of(&session.title));
        }
        let imported = std::mem::take(&mut self.extras.fields);
        documents::write(tx, folder, None, Conversation { imported, ..sessions::conversation_of(&session) })?;
        documents::write(tx, folder, None, session).map(drop)
    }
}

/// What earlier imports have brought.
#[derive(Default)]
struct Stored {
    /// The seq of each external id.
    messages: HashMap<String, u64>,
    records: HashSet<String>,
    /// The output tokens of each trace.
    traces: HashMap<String, u64>,
}

impl Stored {
    fn read(view: &dyn View, folder: &Folder, is_empty: bool) -> Result<Self> {
        #[derive(Deserialize)]
        struct Line {
            seq: u64,
            id: Option<String>,
            external_id: Option<String>,
            #[serde(default)]
            tokens: Tokens,
        }
        let mut stored = Self::default();
        if is_empty {
            return Ok(stored);
        }
        let lines = |log| objects::<Line>(view, folder, log, ALL, Order::Ascending);
        for line in lines(files::MESSAGES)? {
            let Line { seq, external_id, .. } = line?;
            stored.messages.extend(external_id.map(|id| (id, seq)));
        }
        for line in readable(lines(files::RECORDS)?) {
            stored.records.extend(line?.external_id);
        }
        for line in readable(lines(files::TRACES)?) {
            let Line { id, tokens, .. } = line?;
            stored.traces.extend(id.map(|id| (id, tokens.output)));
        }
        Ok(stored)
    }
}

fn attach(
    tx: &mut Tx,
    folder: &Folder,
    message: &NewMessage,
    staged: &mut HashMap<String, Staged>,
) -> Result<()> {
    for (hash, content) in message.attachments.iter().filter_map(|file| staged.remove_entry(&file.blake3)) {
        tx.attach(folder, &files::blob(&hash)?, content)?;
    }
    Ok(())
}

/// Says whether any was new.
fn add_records(tx: &mut Tx, folder: &Folder, records: Vec<Json>, stored: &HashSet<String>) -> Result<bool> {
    let mut ids = ContentIds::default();
    let mut has_added = false;
    for record in records {
        let external_id = ids.next(record.as_str());
        if !stored.contains(&external_id) {
            tx.append_object(folder, files::RECORDS, &Record { external_id, record: Some(record) })?;
            has_added = true;
        }
    }
    Ok(has_added)
}

/// A reply that was still being written at the last import has cost more since.
fn add_usage(
    tx: &mut Tx,
    folder: &Folder,
    usage: Vec<TraceHeader>,
    mut stored: HashMap<String, u64>,
) -> Result<()> {
    let has_risen =
        |header: &&TraceHeader| stored.get(header.id.as_str()).is_some_and(|&old| old < header.tokens.output);
    let risen: HashSet<_> = usage.iter().filter(has_risen).map(|header| header.id.to_string()).collect();
    if !risen.is_empty() {
        logs::retain(tx, folder, files::TRACES, |header: TraceHeader| !risen.contains(header.id.as_str()))?;
        stored.retain(|id, _| !risen.contains(id));
    }
    // Of two counts under one id, the later stands.
    let mut new = Vec::from_iter(
        usage.into_iter().rev().filter(|header| stored.insert(header.id.to_string(), 0).is_none()),
    );
    while let Some(header) = new.pop() {
        tx.append_object(folder, files::TRACES, &TraceHeader { body_expired: true, ..header })?;
    }
    Ok(())
}

/// Unless the user has given the chat a title of their own, or a purge has taken it away.
fn follow_title(tx: &mut Tx, folder: &Folder, source: &Session) -> Result<()> {
    let Some(old) = documents::load::<Session>(tx, folder)? else { return Ok(()) };
    let mut session = old.value.clone();
    if session.title == source.title || session.metadata.get(TITLE_HASH) != Some(&hash_of(&session.title)) {
        return Ok(());
    }
    session.title = source.title.clone();
    session.metadata.insert(TITLE_HASH.into(), hash_of(&session.title));
    documents::write(tx, folder, Some(&old), session).map(drop)
}

fn hash_of(title: &Option<String>) -> Json {
    blake3::hash(title.as_deref().unwrap_or_default().as_bytes()).to_hex()[..8].into()
}

/// Retracts the messages that the source no longer shows, and restores those that it shows again. What the user has
/// retracted or restored in the store stays so.
fn follow_source(tx: &mut Tx, folder: &Folder, states: &BTreeMap<u64, bool>) -> Result<()> {
    if states.is_empty() {
        return Ok(());
    }
    let marked = marked_inactive(tx, folder)?;
    for (&seq, &is_shown) in states.iter().filter(|(seq, is_shown)| marked.contains(seq) == **is_shown) {
        let mark = if is_shown { Json::default() } else { Json::new(&true)? };
        let set = Amendment { metadata: [(INACTIVE.into(), mark)].into(), ..Amendment::default() };
        amendments::record(tx, folder, Action::Amend, seq..=seq, Some(set))?;
        amendments::record(
            tx,
            folder,
            if is_shown { Action::Restore } else { Action::Retract },
            seq..=seq,
            None,
        )?;
    }
    Ok(())
}

fn marked_inactive(view: &dyn View, folder: &Folder) -> Result<HashSet<u64>> {
    #[derive(Deserialize)]
    struct Line {
        seq: u64,
        #[serde(default)]
        metadata: crate::text::Object,
    }
    let mut marked = HashSet::new();
    for line in readable(objects::<Line>(view, folder, files::MESSAGES, ALL, Order::Ascending)?) {
        let Line { seq, metadata } = line?;
        marked.extend(metadata.contains_key(INACTIVE).then_some(seq));
    }
    for entry in
        readable(objects::<amendments::Entry>(view, folder, files::AMENDMENTS, ALL, Order::Ascending)?)
    {
        let entry = entry?;
        match entry.set.as_ref().and_then(|set| set.metadata.get(INACTIVE)) {
            Some(mark) if mark.is_null() => drop(marked.remove(&entry.from)),
            Some(_) => drop(marked.insert(entry.from)),
            None => {}
        }
    }
    Ok(marked)
}
