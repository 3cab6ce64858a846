//! Adds checkpoints and writes to a thread's log.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use sheafdb::{Json, MessageId, NewMessage, NewSession, Object, Result, Transaction};

use super::chat;
use super::encoder::{Encoder, Places};
use super::record::{Checkpoint, Record, TranscriptPart, Writes};
use super::thread::{Ids, Space, Thread};
use super::transcripts;
use super::values::{Serialized, TRANSCRIPT};
use crate::call::{invalid, parse};

/// The tag by which the logs of all threads are listed.
pub const LOG_TAG: &str = "langgraph-checkpoints";

type Incoming = Serialized<PyBackedBytes>;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct NewCheckpoint {
    ns: String,
    id: String,
    parent: Option<String>,
    run_id: Option<String>,
    /// JSON.
    versions: String,
    new_versions: HashSet<String>,
    /// A value is `None` if the caller hopes that the parent has it.
    values: Vec<(String, Option<Incoming>)>,
    transcripts: Vec<(String, transcripts::Write)>,
    state: Incoming,
    metadata: Incoming,
}

/// Returns the channels whose values are needed after all; then nothing is written.
pub fn put(
    tx: &Transaction,
    thread: &mut Thread,
    new: NewCheckpoint,
    chat_channel: &str,
) -> Result<Vec<String>> {
    let versions: Object = parse("channel_versions", &new.versions)?;
    let parent =
        new.parent.as_deref().and_then(|id| thread.checkpoint(&new.ns, Some(id))).map(|(_, parent)| parent);
    let is_unchanged = |channel: &String| {
        let before = parent.and_then(|parent| parent.versions.get(channel));
        !new.new_versions.contains(channel) && before.is_some() && before == versions.get(channel)
    };
    let inherited =
        parent.into_iter().flat_map(|parent| &parent.places).filter(|(channel, _)| is_unchanged(channel));
    let mut places: Places = inherited.map(|(channel, seq)| (channel.clone(), *seq)).collect();
    let lacking =
        new.values.iter().filter(|(channel, value)| value.is_none() && !places.contains_key(channel));
    let lacking: Vec<_> = lacking.map(|(channel, _)| channel.clone()).collect();
    if !lacking.is_empty() {
        return Ok(lacking);
    }

    let (encoder, mut values) = (thread.encoder(&new.ns, new.parent.as_deref()), IndexMap::new());
    for (channel, value) in new.values.iter().filter_map(|(channel, value)| Some((channel, value.as_ref()?)))
    {
        values.insert(channel.clone(), encoder.encode(channel, value)?);
    }
    for (channel, write) in &new.transcripts {
        let pointer = HashMap::from([(TRANSCRIPT, (&write.transcript_id, write.head))]);
        values.insert(channel.clone(), Json::new(&pointer)?.into());
    }
    places.retain(|channel, _| !values.contains_key(channel));
    let transcripts = transcript_parts(thread, &new, parent)?;

    let newest = thread.checkpoint("", None).map(|(_, newest)| &*newest.id);
    let is_newest = new.ns.is_empty() && newest.is_none_or(|newest| newest <= &*new.id);
    let changes_chat = is_newest && !(newest == new.parent.as_deref() && is_unchanged(&chat_channel.into()));
    let whole = Encoder::whole(&thread.values);
    let (state, metadata) = (whole.encode("", &new.state)?, whole.encode("", &new.metadata)?);
    // A checkpoint that is put again still needs what stands in for its deleted ancestors.
    let stored = thread.checkpoint(&new.ns, Some(&new.id)).filter(|(_, stored)| stored.parent == new.parent);
    let gap = stored.and_then(|(_, stored)| stored.gap.clone());
    let NewCheckpoint { ns, id, parent, run_id, .. } = new;
    let checkpoint = Checkpoint { id, parent, run_id, versions, values, places, state, metadata, gap };
    let record = Record { ns, checkpoint: Some(checkpoint), transcripts, ..Record::default() };
    append(tx, thread, record, changes_chat.then_some(chat_channel)).map(|()| Vec::new())
}

fn transcript_parts(
    thread: &Thread,
    new: &NewCheckpoint,
    parent: Option<&Checkpoint>,
) -> Result<Vec<TranscriptPart>> {
    let empty = Space::default();
    let space = thread.spaces.get(&new.ns).unwrap_or(&empty);
    let pointer = |checkpoint: Option<&Checkpoint>, channel| -> Result<_> {
        let value = checkpoint.map(|checkpoint| thread.value(checkpoint, channel)).transpose()?;
        Ok(value.flatten().and_then(|value| value.pointer()))
    };
    let (mut heads, mut written, mut parts) = (HashMap::new(), HashSet::new(), Vec::new());
    for (channel, _) in &new.transcripts {
        heads.extend(pointer(parent, channel)?);
    }
    for (channel, write) in &new.transcripts {
        if let stored @ Some(_) = space.checkpoints.get(&new.id) {
            space.transcripts.check_replay(write, pointer(stored, channel)?)?;
        } else if written.insert(&write.transcript_id) {
            let is_new_version = new.new_versions.contains(channel);
            parts.extend(space.transcripts.admit(
                write,
                is_new_version,
                &heads,
                &Encoder::whole(&thread.values),
            )?);
        } else {
            return Err(invalid(format!(
                "transcript {} is written twice in one checkpoint",
                write.transcript_id
            )));
        }
    }
    Ok(parts)
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct NewWrites {
    ns: String,
    checkpoint: String,
    task: String,
    path: String,
    values: Vec<(i64, String, Incoming)>,
}

/// The first write with an index stands, unless the index is negative.
pub fn put_writes(tx: &Transaction, thread: &mut Thread, new: NewWrites) -> Result<()> {
    let NewWrites { ns, checkpoint, task, path, values } = new;
    let stored = thread.spaces.get(&ns).and_then(|space| space.writes.get(&checkpoint));
    let stored = stored.into_iter().flat_map(|writes| writes.keys()).filter(|(_, by, _)| *by == task);
    let (stored, encoder): (HashSet<_>, _) =
        (stored.map(|(.., index)| *index).collect(), thread.encoder(&ns, Some(&checkpoint)));
    let values = values.into_iter().filter(|(index, ..)| *index < 0 || !stored.contains(index));
    let values = values
        .map(|(index, channel, value)| encoder.encode(&channel, &value).map(|value| (index, channel, value)));
    let values = values.collect::<Result<Vec<_>>>()?;
    if values.is_empty() {
        return Ok(());
    }
    append(
        tx,
        thread,
        Record { ns, writes: Some(Writes { checkpoint, task, path, values }), ..Record::default() },
        None,
    )
}

/// Logs a record and applies it, and with a channel brings the chat in step.
pub fn append(
    tx: &Transaction,
    thread: &mut Thread,
    mut record: Record,
    chat_channel: Option<&str>,
) -> Result<()> {
    let Ids { chat, log } = thread.ids.clone();
    if thread.tip.is_none() {
        tx.sessions().get_or_create(NewSession::new().id(&chat))?;
        tx.sessions().get_or_create(NewSession::new().id(&log).parent(&chat).tag(LOG_TAG))?;
    }
    let seq = tx.messages(&log).last_seq()? + 1;
    // No log has this tip. If anything fails from here on, the thread is read again.
    thread.tip = Some((seq, MessageId::default()));
    thread.apply(seq, record.clone());
    if let Some(change) = chat_channel.map(|channel| chat::update(tx, thread, channel)).transpose()?.flatten()
    {
        thread.chat.apply(change.clone());
        record.chat = Some(change);
    }
    let stored = tx.messages(&log).append(NewMessage::from_body(&record)?.role("checkpoint"))?.message;
    thread.log_bytes += stored.body.as_str().len();
    thread.tip = Some((seq, stored.id));
    Ok(())
}
