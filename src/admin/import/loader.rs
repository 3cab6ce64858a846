//! Stores a chat of any format: all of it the first time, and later what is new.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use super::earlier::{Earlier, INACTIVE, SOURCE, SourceState, Version};
use super::{ImportEvent, ImportedChat};
use crate::backend::{Folder, Staged, View};
use crate::error::{Damage, Error, Result};
use crate::formats::files::{ContentIds, Extras};
use crate::model::{Conversation, NewMessage, Parent, Session, SessionId, TraceHeader};
use crate::repo::chats::amendments::{self, Action};
use crate::repo::chats::messages;
use crate::repo::chats::new_messages::NewMessages;
use crate::repo::chats::records::Record;
use crate::repo::chats::{files, sessions};
use crate::repo::tx::Tx;
use crate::repo::{documents, logs};
use crate::text::Json;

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
    /// `None` if its id follows from its content, so that it cannot change.
    pub version: Option<Version>,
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

    pub fn store(mut self, tx: &mut Tx, last_created: &mut Timestamp) -> Result<Vec<ImportEvent>> {
        let (id, folder) = (self.session.id.clone(), tx.repo().chat(&self.session.id)?);
        let mut outcome = ImportedChat {
            id,
            format: self.format,
            messages: self.messages.len(),
            added: 0,
            duplicate: true,
        };
        let (name, line) = self.origin.clone();
        let skipped = |problem: String| ImportEvent::Skipped(Damage::new(name, line, problem));
        let earlier = if !files::exists(tx, &folder)? {
            self.create(tx, &folder, last_created)?;
            outcome.duplicate = false;
            Earlier::default()
        } else if self.version.is_none() {
            return Ok(vec![ImportEvent::Stored(outcome)]);
        } else {
            match Earlier::read(tx, &folder, &outcome.id) {
                // What is damaged there would be added a second time.
                Err(Error::Damaged(damage)) => {
                    return Ok(vec![skipped(format!(
                        "its chat in the store is damaged, and is not added to: {damage}"
                    ))]);
                }
                earlier => earlier?,
            }
        };
        let unchanged = self.add_to(tx, &folder, earlier, &mut outcome)?;
        let problem = || {
            format!("the messages {unchanged:?} of {} have changed, but are too large to replace", outcome.id)
        };
        let warning = (!unchanged.is_empty()).then(problem).map(skipped);
        Ok(warning.into_iter().chain([ImportEvent::Stored(outcome)]).collect())
    }

    /// Returns the seqs of the messages that stay as they were, although the source has changed them.
    fn add_to(
        self,
        tx: &mut Tx,
        folder: &Folder,
        mut earlier: Earlier,
        outcome: &mut ImportedChat,
    ) -> Result<Vec<u64>> {
        let Self { messages, inactive, mut attached, extras, session, version, .. } = self;
        // An older export must not undo what a newer one has brought.
        let is_older = version < earlier.version();
        let is_newer = earlier.version().is_some_and(|stored| version > Some(stored));
        let mut seq = earlier.last_seq;
        let mut at = Some(session.created_at).filter(|&at| at != Timestamp::UNIX_EPOCH);
        let mut is_shown = BTreeMap::new();
        let mut bodies = HashMap::new();
        let mut new_and_inactive = Vec::new();
        for (place, mut message) in messages.into_messages().enumerate() {
            // A message without a time is as old as the one before it.
            at = message.at.or(at);
            if let Some(&old) = message.external_id.as_ref().and_then(|id| earlier.messages.get(id)) {
                if is_newer
                    && old <= earlier.last_seq
                    && is_shown.insert(old, !inactive.contains(&place)).is_none()
                {
                    bodies.insert(old, message.body);
                }
                continue;
            }
            seq += 1;
            earlier.messages.extend(message.external_id.clone().map(|id| (id, seq)));
            if is_older || inactive.contains(&place) {
                message.metadata.insert(INACTIVE.into(), Json::new(&true)?);
                new_and_inactive.push(seq);
            }
            attach(tx, folder, &message, &mut attached)?;
            messages::append_unchecked(tx, folder, seq, NewMessage { at, ..message })?;
        }
        for run in new_and_inactive.chunk_by(|a, b| a + 1 == *b) {
            // With the source's time, or pruning would take the chat for one in use.
            amendments::record_at(
                tx,
                folder,
                at.unwrap_or(tx.now()),
                Action::Retract,
                run[0]..=run[run.len() - 1],
                None,
            )?;
        }
        let has_new_records = add_records(tx, folder, extras.records, &earlier)?;
        add_usage(tx, folder, extras.usage, std::mem::take(&mut earlier.traces))?;
        outcome.added = (seq - earlier.last_seq) as usize;
        outcome.duplicate &= outcome.added == 0 && !has_new_records && !is_newer;
        let Some(version) = version.filter(|_| is_newer) else { return Ok(Vec::new()) };
        for &old in extras
            .replaced
            .iter()
            .filter_map(|id| earlier.messages.get(id))
            .filter(|&&old| old <= earlier.last_seq)
        {
            is_shown.entry(old).or_insert(false);
        }
        earlier.follow_branch(tx, folder, &is_shown)?;
        earlier.follow_title(tx, folder, session.title, version)?;
        super::earlier::follow_bodies(tx, folder, bodies)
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
        if let Some(version) = self.version {
            session.metadata.insert(SOURCE.into(), Json::new(&SourceState::new(&session.title, version))?);
        }
        let imported = std::mem::take(&mut self.extras.fields);
        documents::write(tx, folder, None, Conversation { imported, ..sessions::conversation_of(&session) })?;
        documents::write(tx, folder, None, session).map(drop)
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

/// Says whether any was new. After a purge only their ids are kept, since they may repeat what was purged.
fn add_records(tx: &mut Tx, folder: &Folder, records: Vec<Json>, earlier: &Earlier) -> Result<bool> {
    let mut ids = ContentIds::default();
    let mut has_added = false;
    for record in records {
        let external_id = ids.next(record.as_str());
        if !earlier.records.contains(&external_id) {
            let record = (!earlier.has_purge).then_some(record);
            tx.append_object(folder, files::RECORDS, &Record { external_id, record })?;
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
