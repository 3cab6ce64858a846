//! Erases messages, and whatever in their chat may repeat them.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use jiff::Timestamp;
use serde::Serialize;

use super::amendments::{self, Action, Entry};
use super::line::StoredLine;
use super::messages::Messages;
use super::{files, records, summaries};
use crate::backend::{Erasure, Folder, Seqs, View};
use crate::error::Result;
use crate::model::{MessageId, Session, TITLE_CHARS, excerpt};
use crate::repo::logs::{self, ALL, restage};
use crate::repo::tx::{Tx, write_numbered};
use crate::repo::{Writes, documents};

/// Keeps a seq from being used again, and a redelivery from bringing the message back.
#[derive(Serialize)]
struct Tombstone<'a> {
    id: &'a Option<MessageId>,
    at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_id: &'a Option<String>,
    purged: bool,
}

impl<'f, S: Writes<'f>> Messages<'_, S> {
    /// Erases the messages in `seqs` from every file, with their attachments. Only their ids and times stay.
    ///
    /// What may repeat them goes too: the working memory, the summaries that cover them, all of the chat's drafts,
    /// trace bodies and imported records, and a title that was taken from one of them. Forks are chats of their own, and are not touched.
    pub fn purge(&self, seqs: impl RangeBounds<u64>) -> S::Out<()> {
        self.write_range(seqs, purge)
    }
}

pub fn purge(tx: &mut Tx, folder: &Folder, seqs: Seqs) -> Result<()> {
    let session = documents::load::<Session>(tx, folder)?;
    let title = session.as_ref().and_then(|session| session.value.title.clone());
    let (mut unused, mut used, mut is_title_purged) = (BTreeSet::new(), BTreeSet::new(), false);
    let log = restage(tx, folder, files::MESSAGES, ALL, |line, copy| {
        let stored = StoredLine::parse(line, folder)?;
        if !seqs.contains(&line.seq) {
            used.extend(stored.blobs());
            copy.extend_from_slice(line.json);
            return Ok(());
        }
        unused.extend(stored.blobs());
        let StoredLine { id, at, external_id, .. } = &stored;
        write_numbered(line.seq, &Tombstone { id, at: *at, external_id, purged: true }, copy)?;
        let message = stored.into_message(folder, |entry| tx.get(folder, entry));
        is_title_purged |= title.is_some()
            && message.is_ok_and(|message| excerpt(&message.content().text, TITLE_CHARS) == title);
        Ok(())
    })?;
    tx.attach(folder, files::MESSAGES, log)?;
    if tx.size(folder, files::AMENDMENTS)?.is_some() {
        logs::retain(tx, folder, files::AMENDMENTS, |entry: Entry| {
            entry.op != Action::Amend || !seqs.contains(&entry.from)
        })?;
    }
    records::erase(tx, folder)?;
    summaries::remove_covering(tx, folder, &seqs)?;
    let quoting = [tx.entries(folder, files::TRACE_BODIES)?, tx.entries(folder, files::DRAFTS)?].concat();
    let quoting = quoting.into_iter().map(|entry| entry.name);
    for entry in unused.difference(&used).cloned().chain(quoting).chain([files::WORKING_MEMORY.into()]) {
        tx.remove(folder, &entry)?;
    }
    if let Some(old) = session.filter(|_| is_title_purged) {
        documents::write(tx, folder, Some(&old), Session { title: None, ..old.value.clone() })?;
    }
    amendments::record(tx, folder, Action::Purge, seqs, None)?;
    tx.erase(folder, Erasure::Folder)
}
