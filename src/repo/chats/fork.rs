//! Copies the beginning of a chat into a new one.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::amendments::Entry;
use super::line::StoredLine;
use super::{files, sessions, summaries};
use crate::backend::{Folder, Order, View};
use crate::error::{Error, Result};
use crate::model::{Conversation, ForkPoint, Session, SessionId, SessionStatus, Summary};
use crate::repo::logs::objects;
use crate::repo::logs::restage;
use crate::repo::tx::Tx;
use crate::repo::{documents, slot};

pub fn fork(tx: &mut Tx, id: &SessionId, at: Option<u64>, new_id: SessionId) -> Result<Session> {
    let (from, to) = (tx.repo().chat(id)?, tx.repo().chat(&new_id)?);
    let original = documents::read::<Session>(tx, &from)?.ok_or_else(|| Error::not_found("session", id))?;
    let last_seq = tx.log_state(&from, files::MESSAGES)?.last_seq;
    let seq = at.unwrap_or(last_seq);
    if seq > last_seq {
        return Err(Error::Invalid(format!("chat {id:?} has no message {seq}; its last is {last_seq}")));
    }
    if files::exists(tx, &to)? {
        return Err(Error::exists("session", new_id));
    }
    let conversation =
        documents::read::<Conversation>(tx, &from)?.unwrap_or_else(|| sessions::conversation_of(&original));
    let created_at = Timestamp::UNIX_EPOCH;
    copy_messages(tx, &from, &to, seq)?;
    for entry in summaries::numbers(tx, &from)?.into_iter().map(summaries::entry) {
        if let Some(summary) =
            slot::load::<Summary>(tx, &from, &entry)?.filter(|summary| summary.value.to <= seq)
        {
            slot::store(tx, &to, &entry, None, &summary.value)?;
        }
    }
    documents::write(tx, &to, None, Conversation { id: new_id.clone(), created_at, ..conversation })?;
    let session = Session {
        id: new_id,
        status: SessionStatus::Active,
        pinned: false,
        archived: false,
        parent: None,
        forked_from: Some(ForkPoint { session: id.clone(), seq }),
        created_at,
        ended_at: None,
        ..original
    };
    documents::write(tx, &to, None, session)
}

/// The lines are copied as they are, so seqs, ids and unknown fields stay.
fn copy_messages(tx: &mut Tx, from: &Folder, to: &Folder, last: u64) -> Result<()> {
    if last == 0 {
        return Ok(());
    }
    let mut blobs = BTreeSet::new();
    let messages = restage(tx, from, files::MESSAGES, 1..=last, |line, copy| {
        blobs.extend(StoredLine::parse(line, from)?.blobs());
        copy.extend_from_slice(line.json);
        Ok(())
    })?;
    let amendments = objects::<Entry>(tx, from, files::AMENDMENTS, 1..=u64::MAX, Order::Ascending)?
        .collect::<Result<Vec<_>>>()?;
    tx.attach(to, files::MESSAGES, messages)?;
    for entry in amendments.into_iter().filter(|entry| entry.from <= last) {
        let entry = Entry { to: entry.to.min(last), last_message: entry.last_message.min(last), ..entry };
        tx.append_object(to, files::AMENDMENTS, &entry)?;
    }
    for blob in blobs {
        if let Some(mut content) = tx.open(from, &blob)? {
            let copy = tx.repo().backend().stage(&mut content)?;
            tx.attach(to, &blob, copy)?;
        }
    }
    Ok(())
}
