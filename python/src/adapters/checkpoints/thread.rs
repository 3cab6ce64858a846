//! A thread in memory: what its log says, indexed.

use std::collections::{BTreeMap, HashMap};

use sheafdb::{Damage, Error, MessageId, Messages, Reads, Result, SessionId, Store};

use super::chat::Chat;
use super::encoder::{Encoder, Places, refuse_pickle};
use super::record::{Checkpoint, History, Record};
use super::transcripts::Transcripts;
use super::values::{Serialized, Value, Values};
use crate::call::invalid;

/// A thread's log is a sub-session of its chat, so that deleting the chat leaves no copy of what was said.
const LOG_SUFFIX: &str = "#checkpoints";

#[derive(Clone)]
pub struct Ids {
    pub chat: SessionId,
    pub log: SessionId,
}

impl Ids {
    pub fn of(thread: &str) -> Result<Self> {
        if thread.ends_with(LOG_SUFFIX) {
            return Err(invalid(format!(
                "a thread's id cannot end in {LOG_SUFFIX:?}, which names a thread's log"
            )));
        }
        Ok(Self { chat: thread.into(), log: format!("{thread}{LOG_SUFFIX}").into() })
    }

    pub fn thread_of(log: &SessionId) -> Option<&str> {
        log.as_str().strip_suffix(LOG_SUFFIX)
    }
}

/// The text would look erased, and stay in the checkpoints.
pub fn refuse_purge_of_thread(store: &Store, chat: &SessionId) -> Result<()> {
    // An id that is too long for the suffix is no thread's.
    match store.sessions().header(format!("{chat}{LOG_SUFFIX}")) {
        Ok(None) | Err(Error::TooLarge { .. }) => Ok(()),
        Ok(Some(_)) => Err(invalid(format!(
            "chat {chat:?} is a LangGraph thread, whose checkpoints hold its text too; use `delete_thread`"
        ))),
        Err(error) => Err(error),
    }
}

pub struct Thread {
    pub ids: Ids,
    /// The last record that was applied. If the log does not have it, all is read again.
    pub tip: Option<(u64, MessageId)>,
    pub log_bytes: usize,
    pub values: Values,
    pub spaces: BTreeMap<String, Space>,
    pub chat: Chat,
    /// Each channel's newest value in the root graph, and in any subgraph.
    newest: [Places; 2],
}

/// The root graph's part of a thread, or a subgraph's.
#[derive(Default)]
pub struct Space {
    pub checkpoints: BTreeMap<String, Checkpoint>,
    /// By checkpoint, which may arrive after them.
    pub writes: HashMap<String, TaskWrites>,
    pub transcripts: Transcripts,
}

/// Each channel and value by path, task and index: the order in which LangGraph applies them.
pub type TaskWrites = BTreeMap<(String, String, i64), (String, Value)>;

impl Space {
    /// Without an id, the newest.
    pub fn checkpoint(&self, id: Option<&str>) -> Option<&Checkpoint> {
        id.map_or_else(|| self.checkpoints.values().next_back(), |id| self.checkpoints.get(id))
    }

    /// The task, the channel and the value of each write after a checkpoint.
    pub fn writes(
        &self,
        checkpoint: &str,
    ) -> impl DoubleEndedIterator<Item = (&String, &String, &Value)> + use<'_> {
        self.writes
            .get(checkpoint)
            .into_iter()
            .flatten()
            .map(|((_, task, _), (channel, value))| (task, channel, value))
    }

    /// Nearest first. The bound is for a checkpoint that is its own ancestor.
    pub fn ancestors<'a>(&'a self, of: &'a Checkpoint) -> impl Iterator<Item = &'a Checkpoint> {
        let next = |checkpoint: &&'a Checkpoint| self.checkpoints.get(checkpoint.ancestor()?);
        std::iter::successors(next(&of), next).take(self.checkpoints.len() - 1)
    }
}

impl Thread {
    pub fn new(ids: Ids) -> Self {
        let (tip, log_bytes, values, spaces, chat, newest) = Default::default();
        Self { ids, tip, log_bytes, values, spaces, chat, newest }
    }

    /// Applies what has been logged since the last call, by any process.
    pub fn catch_up(&mut self, log: &Messages<impl Reads>) -> Result<()> {
        if self.tip.is_some() && self.read(log).is_ok_and(|is_continued| is_continued) {
            return Ok(());
        }
        *self = Self::new(self.ids.clone());
        match self.read(log) {
            Ok(_) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Any damage is an error: to pass over a record would serve an older state as the newest.
    fn read(&mut self, log: &Messages<impl Reads>) -> Result<bool> {
        let mut records = log.stream(self.tip.as_ref().map_or(1, |(seq, _)| *seq)..)?;
        if self.tip.is_some() && records.next().transpose()?.map(|first| (first.seq, first.id)) != self.tip {
            return Ok(false);
        }
        for message in records {
            let message = message?;
            let record = message
                .body
                .parse()
                .map_err(|error| self.damage(format!("record {}: {error}", message.seq)))?;
            self.apply(message.seq, record);
            self.log_bytes += message.body.as_str().len();
            self.tip = Some((message.seq, message.id));
        }
        Ok(true)
    }

    pub fn apply(&mut self, seq: u64, Record { ns, checkpoint, writes, transcripts, chat }: Record) {
        let newest = &mut self.newest[usize::from(!ns.is_empty())];
        let space = self.spaces.entry(ns).or_default();
        if let Some(mut checkpoint) = checkpoint {
            for (channel, value) in std::mem::take(&mut checkpoint.values) {
                checkpoint.places.insert(channel.clone(), seq);
                newest.insert(channel.clone(), seq);
                self.values.insert(seq, channel, value);
            }
            space.checkpoints.insert(checkpoint.id.clone(), checkpoint);
        }
        if let Some(new) = writes {
            let writes = space.writes.entry(new.checkpoint).or_default();
            for (index, channel, value) in new.values {
                // An error or an interrupt replaces the task's last one, whatever path that was given.
                if index < 0 {
                    writes.retain(|(_, task, old), _| (task, *old) != (&new.task, index));
                }
                writes.insert((new.path.clone(), new.task.clone(), index), (channel, value));
            }
        }
        transcripts.into_iter().for_each(|part| space.transcripts.apply(part));
        chat.into_iter().for_each(|change| self.chat.apply(change));
    }

    pub fn checkpoint(&self, ns: &str, id: Option<&str>) -> Option<(&Space, &Checkpoint)> {
        let space = self.spaces.get(ns)?;
        Some((space, space.checkpoint(id)?))
    }

    /// For values that follow the checkpoint `after`.
    pub fn encoder(&self, ns: &str, after: Option<&str>) -> Encoder<'_> {
        let near =
            after.and_then(|id| self.checkpoint(ns, Some(id))).map(|(_, checkpoint)| &checkpoint.places);
        Encoder::new(&self.values, near.into_iter().chain(&self.newest).collect())
    }

    pub fn value(&self, checkpoint: &Checkpoint, channel: &str) -> Result<Option<&Value>> {
        let find = |&seq| {
            self.values.get(seq, channel).ok_or_else(|| self.damage(format!("record {seq} is missing")))
        };
        checkpoint.places.get(channel).map(find).transpose()
    }

    pub fn serialized(&self, value: &Value) -> Result<Serialized> {
        let problem = || self.damage("a value is malformed, or builds on a record that is missing".into());
        let serialized = self.values.serialized(value).ok_or_else(problem)?;
        refuse_pickle(&serialized.0).map(|()| serialized)
    }

    /// What a checkpoint's ancestors hold for a channel: back to its last value, or to one that `is_end`.
    pub fn history<'a>(
        &'a self,
        (space, checkpoint): (&'a Space, &'a Checkpoint),
        channel: &str,
        is_end: impl Fn(&Checkpoint) -> bool,
    ) -> Result<History<&'a Value>> {
        let (mut writes, mut current, mut ancestors) = (Vec::new(), checkpoint, space.ancestors(checkpoint));
        let seed = loop {
            if let Some(lost) = current.gap.as_ref().and_then(|gap| gap.channels.get(channel)) {
                writes.extend(lost.writes.iter().rev().map(|(task, value)| (task.clone(), value)));
                if let Some(seed) = lost.seed.first() {
                    break Some(seed);
                }
            }
            let Some(ancestor) = ancestors.next().filter(|ancestor| !is_end(ancestor)) else { break None };
            let own = space.writes(&ancestor.id).rev().filter(|(_, written, _)| *written == channel);
            writes.extend(own.map(|(task, _, value)| (task.clone(), value)));
            if let Some(seed) = self.value(ancestor, channel)? {
                break Some(seed);
            }
            current = ancestor;
        };
        writes.reverse();
        Ok(History { seed: seed.into_iter().collect(), writes })
    }

    pub fn damage(&self, problem: String) -> Error {
        Damage::new(self.ids.log.as_str(), None, problem).into()
    }
}
