//! Writes a log anew from some of a thread's checkpoints, each of which stays exact.

use std::borrow::Cow;
use std::collections::HashMap;

use indexmap::IndexMap;
use jiter::JsonValue;
use sheafdb::{Error, NewSession, Result, Session, Transaction};

use super::chat;
use super::encoder::{Encoder, Places, list, text_of};
use super::record::{ChatChange, Checkpoint, Gap, Record, Writes};
use super::thread::{Ids, Space, Thread};
use super::values::{EDIT, Place, Value, array};
use super::writing::append;

/// LangGraph's own channels, which are never replayed.
const INTERNAL: [&str; 3] = ["__", "branch:", "join:"];

/// Erases the checkpoints that do not survive, with their writes and with the messages that the chat no longer shows.
pub fn retain(tx: &Transaction, old: &mut Thread, survives: Survives, chat_channel: &str) -> Result<()> {
    if old
        .spaces
        .values()
        .all(|space| space.checkpoints.values().all(|checkpoint| survives(space, checkpoint)))
    {
        return Ok(());
    }
    tx.sessions().delete(&old.ids.log)?;
    let mut new = Copy::run(tx, old, old.ids.clone(), survives)?;
    let (appended, retracted) = (old.chat.shown.clone(), old.chat.retracted.clone());
    new.chat = chat::Chat { shown: appended, retracted };
    chat::update(tx, &new, chat_channel)?.into_iter().for_each(|change| new.chat.apply(change));
    chat::purge(tx, &new.ids.chat, &mut new.chat)?;
    if new.tip.is_some() {
        let chat = Some(ChatChange { anew: true, appended: new.chat.shown.clone(), retracted: Vec::new() });
        append(tx, &mut new, Record { chat, ..Record::default() }, None)?;
    }
    *old = Thread::new(new.ids);
    Ok(())
}

pub fn copy(tx: &Transaction, source: &Thread, target: Ids, chat_channel: &str) -> Result<()> {
    if source.tip.is_none() {
        return Ok(());
    }
    if tx.sessions().get(&target.log)?.is_some() {
        return Err(Error::AlreadyExists { kind: "thread", id: target.chat.to_string() });
    }
    let Session { title, user, agent, .. } = tx.sessions().get(&source.ids.chat)?.unwrap_or_default();
    tx.sessions().get_or_create(Session {
        title,
        user,
        agent,
        ..NewSession::new().id(&target.chat).into()
    })?;
    let mut new = Copy::run(tx, source, target, &|_, _| true)?;
    append(tx, &mut new, Record::default(), Some(chat_channel))
}

pub type Survives<'a> = &'a dyn Fn(&Space, &Checkpoint) -> bool;

struct Copy<'a, 't> {
    tx: &'a Transaction<'t>,
    old: &'a Thread,
    new: Thread,
    survives: Survives<'a>,
    /// The new seq of each value that has been copied.
    moved: HashMap<Place, u64>,
}

impl<'a, 't> Copy<'a, 't> {
    fn run(tx: &'a Transaction<'t>, old: &'a Thread, ids: Ids, survives: Survives<'a>) -> Result<Thread> {
        let mut copy = Self { tx, old, new: Thread::new(ids), survives, moved: HashMap::new() };
        let all = old
            .spaces
            .iter()
            .flat_map(|(ns, space)| space.checkpoints.values().map(move |one| (ns, space, one)));
        let mut kept: Vec<_> = all.filter(|(_, space, checkpoint)| survives(space, checkpoint)).collect();
        // Ids ascend with time, so a value comes after those that it is an edit of.
        kept.sort_by_key(|(.., checkpoint)| &checkpoint.id);
        for (ns, space, checkpoint) in kept {
            copy.checkpoint(ns, space, checkpoint)?;
            copy.writes(ns, space, &checkpoint.id)?;
        }
        for (ns, space) in &old.spaces {
            // Their checkpoint is on its way.
            let mut early: Vec<_> =
                space.writes.keys().filter(|id| !space.checkpoints.contains_key(*id)).collect();
            early.sort();
            early.into_iter().try_for_each(|id| copy.writes(ns, space, id))?;
            copy.transcripts(ns, space)?;
        }
        Ok(copy.new)
    }

    fn checkpoint(&mut self, ns: &str, space: &'a Space, old: &'a Checkpoint) -> Result<()> {
        let survives = |checkpoint: &Checkpoint| (self.survives)(space, checkpoint);
        let ancestor =
            space.ancestors(old).find(|ancestor| survives(ancestor)).map(|ancestor| ancestor.id.clone());
        let encoder = self.new.encoder(ns, ancestor.as_deref());
        let (mut values, mut places, mut channels) = (IndexMap::new(), Places::new(), IndexMap::new());
        for (channel, seq) in &old.places {
            if let Some(seq) = self.moved.get(&(*seq, channel.clone())) {
                places.insert(channel.clone(), *seq);
            } else if let Some(value) = self.old.value(old, channel)? {
                values.insert(channel.clone(), self.value(&encoder, channel, value)?);
            }
        }
        let is_replayed = |channel: &&String| {
            !old.places.contains_key(*channel) && !INTERNAL.iter().any(|prefix| channel.starts_with(prefix))
        };
        for channel in old.versions.keys().filter(is_replayed) {
            let lost = self.old.history((space, old), channel, survives)?;
            if !lost.seed.is_empty() || !lost.writes.is_empty() {
                channels.insert(channel.clone(), lost.try_map(|value| self.value(&encoder, channel, value))?);
            }
        }
        let copied: Vec<_> = values.keys().map(|channel| (old.places[channel], channel.clone())).collect();
        let gap = (ancestor != old.parent).then_some(Gap { ancestor, channels });
        let checkpoint = Some(Checkpoint { values, places, gap, ..old.clone() });
        let seq = self.append(Record { ns: ns.into(), checkpoint, ..Record::default() })?;
        self.moved.extend(copied.into_iter().map(|place| (place, seq)));
        Ok(())
    }

    fn writes(&mut self, ns: &str, space: &Space, checkpoint: &str) -> Result<()> {
        let all: Vec<_> = space.writes.get(checkpoint).into_iter().flatten().collect();
        for of_task in all.chunk_by(|(a, _), (b, _)| (&a.0, &a.1) == (&b.0, &b.1)) {
            let ((path, task, _), encoder) = (of_task[0].0.clone(), self.new.encoder(ns, Some(checkpoint)));
            let values = of_task.iter().map(|((.., index), (channel, value))| {
                Ok((*index, channel.clone(), self.value(&encoder, channel, value)?))
            });
            let writes =
                Writes { checkpoint: checkpoint.into(), task, path, values: values.collect::<Result<_>>()? };
            self.append(Record { ns: ns.into(), writes: Some(writes), ..Record::default() })?;
        }
        Ok(())
    }

    fn transcripts(&mut self, ns: &str, space: &Space) -> Result<()> {
        let copied = self.new.spaces.get(ns).into_iter().flat_map(|space| space.checkpoints.values());
        let values = copied.flat_map(|checkpoint| {
            let own =
                checkpoint.places.iter().filter_map(|(channel, seq)| self.new.values.get(*seq, channel));
            own.chain(checkpoint.gap.iter().flat_map(|gap| gap.channels.values()).flat_map(|lost| &lost.seed))
        });
        for part in space.transcripts.reached_by(values.filter_map(Value::pointer)) {
            self.append(Record { ns: ns.into(), transcripts: vec![part], ..Record::default() })?;
        }
        Ok(())
    }

    /// The same edits if what they build on has been copied, and otherwise new ones.
    fn value(&self, encoder: &Encoder, channel: &str, value: &Value) -> Result<Value> {
        if !value.json.as_str().contains(EDIT) {
            return Ok(value.json.clone().into());
        }
        match JsonValue::parse(value.json.as_str().as_bytes(), false)
            .ok()
            .and_then(|json| self.renumbered(&json))
        {
            Some(json) => text_of(&json).map(Value::from),
            None => encoder.encode(channel, &self.old.serialized(value)?),
        }
    }

    fn renumbered<'j>(&self, json: &JsonValue<'j>) -> Option<JsonValue<'j>> {
        let field = |(key, value): &(Cow<'j, str>, JsonValue<'j>)| match array(value) {
            Some([JsonValue::Int(seq), name @ JsonValue::Str(channel)]) if key == EDIT => {
                let seq = self.moved.get(&(*seq as u64, channel.to_string()))?;
                Some((key.clone(), list([JsonValue::Int(*seq as i64), name.clone()])))
            }
            _ => Some((key.clone(), self.renumbered(value)?)),
        };
        Some(match json {
            JsonValue::Array(items) => {
                list(items.iter().map(|item| self.renumbered(item)).collect::<Option<Vec<_>>>()?)
            }
            JsonValue::Object(fields) => {
                JsonValue::Object(fields.iter().map(field).collect::<Option<Vec<_>>>()?.into())
            }
            scalar => scalar.clone(),
        })
    }

    fn append(&mut self, record: Record) -> Result<u64> {
        append(self.tx, &mut self.new, record, None)?;
        self.tx.messages(&self.new.ids.log).last_seq()
    }
}
