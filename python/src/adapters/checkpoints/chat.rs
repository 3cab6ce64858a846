//! Keeps a thread's chat in step with the messages of its newest checkpoint, for people and for search.
//! LangGraph is never served from the chat.

use std::borrow::Cow;

use indexmap::IndexMap;
use rmpv::ValueRef;
use sheafdb::{Error, NewMessage, NewSession, Result, SessionId, Transaction};
use xxhash_rust::xxh3::xxh3_64;

use super::encoder::{Encoder, text_of};
use super::msgpack::{self, MODEL, SNAPSHOT, Shape};
use super::record::ChatChange;
use super::thread::Thread;
use super::values::Value;

/// The id of the `RemoveMessage` that removes all.
const REMOVE_ALL: &str = "__remove_all__";

/// The messages that the saver has put in the chat. It touches no others.
#[derive(Default)]
pub struct Chat {
    /// Each seq, with a hash of the message.
    pub shown: Vec<(u64, u64)>,
    pub retracted: Vec<u64>,
}

impl Chat {
    pub fn apply(&mut self, ChatChange { anew, retracted, appended }: ChatChange) {
        if anew {
            *self = Self::default();
        }
        self.shown.retain(|(seq, _)| retracted.binary_search(seq).is_err());
        self.shown.extend(appended);
        self.retracted.extend(retracted);
    }
}

/// Retracts what is no longer among the messages in `channel`, and appends from the first that is new.
pub fn update(tx: &Transaction, thread: &Thread, channel: &str) -> Result<Option<ChatChange>> {
    let (id, mut change) = (&thread.ids.chat, ChatChange::default());
    if matches!(tx.messages(id).last_seq(), Err(Error::NotFound { .. })) {
        tx.sessions().create(NewSession::new().id(id))?;
        change.anew = true;
    }
    let (mut shown, mut new) = (if change.anew { &[] } else { &thread.chat.shown[..] }, Vec::new());
    for packed in messages(thread, channel)? {
        // 53 bits, so that tools whose numbers are floats can rewrite the log.
        let hash = xxh3_64(&packed) >> 11;
        match new.is_empty().then(|| shown.iter().position(|(_, old)| *old == hash)).flatten() {
            Some(place) => {
                change.retracted.extend(shown[..place].iter().map(|(seq, _)| seq));
                shown = &shown[place + 1..];
            }
            None => new.extend(message(thread, &packed).map(|message| (hash, message))),
        }
    }
    change.retracted.extend(shown.iter().map(|(seq, _)| seq));
    ranges(&change.retracted).try_for_each(|seqs| tx.messages(id).retract(seqs))?;
    let (hashes, new): (Vec<_>, Vec<_>) = new.into_iter().unzip();
    change.appended =
        tx.messages(id).append_all(new)?.iter().map(|new| new.message.seq).zip(hashes).collect();
    Ok((change.anew || !change.retracted.is_empty() || !change.appended.is_empty()).then_some(change))
}

/// Erases what the saver has retracted.
pub fn purge(tx: &Transaction, id: &SessionId, chat: &mut Chat) -> Result<()> {
    chat.retracted.sort_unstable();
    ranges(&std::mem::take(&mut chat.retracted)).try_for_each(|seqs| tx.messages(id).purge(seqs))
}

fn ranges(seqs: &[u64]) -> impl Iterator<Item = std::ops::RangeInclusive<u64>> {
    seqs.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..=run[run.len() - 1])
}

/// The packed messages of the newest checkpoint, in whichever kind of channel.
fn messages<'a>(thread: &'a Thread, channel: &str) -> Result<Vec<Cow<'a, [u8]>>> {
    let Some(newest @ (space, checkpoint)) = thread.checkpoint("", None) else { return Ok(Vec::new()) };
    if let Some(items) =
        checkpoint.places.get(channel).and_then(|&seq| thread.values.items(seq, channel, Shape::List))
    {
        return Ok(items);
    }
    let whole = |value: &'a Value| -> Result<Vec<_>> {
        if let Some((id, head)) = value.pointer() {
            let (entries, _) = space.transcripts.read(&id, head)?;
            return Ok(entries.into_iter().filter_map(|(_, entry)| thread.values.packed(entry)).collect());
        }
        Ok(match thread.values.packed(value) {
            Some(Cow::Borrowed(packed)) => several(packed).into_iter().map(Cow::from).collect(),
            Some(Cow::Owned(packed)) => {
                several(&packed).into_iter().map(|item| item.to_vec().into()).collect()
            }
            None => Vec::new(),
        })
    };
    if let Some(value) = thread.value(checkpoint, channel)? {
        return whole(value);
    }
    if !checkpoint.versions.contains_key(channel) {
        return Ok(Vec::new());
    }
    // A delta channel. Its reducer is not known here, so it is taken to work like `add_messages`.
    let (history, mut by_id) = (thread.history(newest, channel, |_| false)?, IndexMap::new());
    let values = history.seed.into_iter().chain(history.writes.into_iter().map(|(_, value)| value));
    for (place, packed) in values.map(whole).collect::<Result<Vec<_>>>()?.into_iter().flatten().enumerate() {
        let [kind, id] = fields(&packed, ["type", "id"]);
        let key = id.map(String::from).ok_or(place);
        match (kind, id) {
            (Some("remove"), Some(REMOVE_ALL)) => by_id.clear(),
            (Some("remove"), _) => drop(by_id.shift_remove(&key)),
            _ => drop(by_id.insert(key, packed)),
        }
    }
    Ok(by_id.into_values().collect())
}

/// The messages in a snapshot, in a list, or one by itself.
fn several(packed: &[u8]) -> Vec<&[u8]> {
    match msgpack::read(packed) {
        Some(ValueRef::Ext(SNAPSHOT, snapshot)) => several(snapshot),
        _ => {
            msgpack::list(packed).filter(|_| role_and_text(packed).is_none()).unwrap_or_else(|| vec![packed])
        }
    }
}

/// LangChain's `("user", "Hello")`.
fn role_and_text(packed: &[u8]) -> Option<(&str, &str)> {
    let [role, text] = msgpack::list(packed)?[..] else { return None };
    let role = match msgpack::text(role)? {
        "human" | "user" => "user",
        "ai" | "assistant" => "assistant",
        "system" => "system",
        _ => return None,
    };
    Some((role, msgpack::text(text)?))
}

/// Text fields of a model or a dict.
fn fields<'a, const N: usize>(packed: &'a [u8], names: [&str; N]) -> [Option<&'a str>; N] {
    let dict = match msgpack::read(packed) {
        Some(ValueRef::Ext(MODEL, payload)) => msgpack::model(payload).map(|(.., fields)| fields),
        _ => Some(packed),
    };
    let all = dict.and_then(msgpack::fields).unwrap_or_default();
    names.map(|name| all.iter().find(|(key, _)| *key == name).and_then(|(_, value)| msgpack::text(value)))
}

/// System messages are left out. Graphs rewrite them at each turn, and all that follows would be appended again.
fn message(thread: &Thread, packed: &[u8]) -> Option<NewMessage> {
    if let Some((role, text)) = role_and_text(packed).or_else(|| Some(("unknown", msgpack::text(packed)?))) {
        return (role != "system").then(|| NewMessage::text(role.into(), text));
    }
    if fields(packed, ["type", "role"]).contains(&Some("system")) {
        return None;
    }
    let body = text_of(&Encoder::whole(&thread.values).unpack("", packed, 0)?).ok()?;
    body.as_str().starts_with('{').then(|| NewMessage::new(body))
}
