//! LangGraph's checkpoints. A thread is a chat, and beside it an append-only log of records.
//!
//! Python hands over values as the graph's serializer wrote them, and gets the same bytes back.

mod cache;
mod chat;
mod encoder;
pub mod messages;
mod msgpack;
mod record;
mod rewriting;
mod thread;
mod transcripts;
mod values;
mod writing;

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use pyo3::prelude::*;
use sheafdb::{Lockable, Result, SessionTree, Store, Transaction};

pub use self::thread::refuse_purge_of_thread;

use self::cache::Cache;
use self::record::History;
use self::rewriting::Survives;
use self::thread::{Ids, Thread};
use self::values::Serialized;
use self::writing::{LOG_TAG, NewCheckpoint, NewWrites};
use crate::call::invalid;
use crate::errors::raised;
use crate::handles::{self, lock};

#[pyclass(frozen, module = "sheafdb._native")]
pub struct Checkpoints {
    store: Py<handles::Store>,
    /// The channel whose messages the chat shows.
    chat_channel: String,
    /// Only locked with the GIL, so a fork never finds it locked.
    cache: Mutex<Cache>,
}

#[derive(IntoPyObject)]
struct Loaded {
    id: String,
    parent: Option<String>,
    /// JSON.
    versions: String,
    values: Vec<(String, Serialized)>,
    state: Serialized,
    metadata: Serialized,
    writes: Vec<(String, String, Serialized)>,
}

type Keyed = Vec<(String, Serialized)>;

impl Checkpoints {
    /// A thread is locked before any of the store's folders.
    fn with<T: Send>(
        &self,
        py: Python,
        id: &str,
        work: impl FnOnce(&Store, &mut Thread) -> Result<T> + Send,
    ) -> PyResult<T> {
        let slot = lock(&self.cache).slot(id);
        let slot = slot.map_err(|error| raised(py, error))?;
        self.store.get().with(py, |store| {
            let mut thread = lock(&slot.thread);
            let outcome = work(store, &mut thread);
            slot.log_bytes.store(thread.log_bytes, Ordering::Relaxed);
            outcome
        })
    }

    fn read<T: Send>(
        &self,
        py: Python,
        id: &str,
        work: impl FnOnce(&Thread) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.with(py, id, |store, thread| {
            thread.catch_up(&store.messages(&thread.ids.log))?;
            work(thread)
        })
    }

    fn write<T: Send>(
        &self,
        py: Python,
        id: &str,
        also_locked: &[&(dyn Lockable + Sync)],
        work: impl FnOnce(&Transaction, &mut Thread) -> Result<T> + Send,
    ) -> PyResult<T> {
        self.with(py, id, |store, thread| {
            let Ids { chat, log } = thread.ids.clone();
            let locked =
                also_locked.iter().map(|&other| other as &dyn Lockable).chain([&chat as _, &log as _]);
            store.transaction(&locked.collect::<Vec<_>>(), |tx| {
                thread.catch_up(&tx.messages(&log))?;
                work(tx, thread)
            })
        })
    }

    fn retain(
        &self,
        py: Python,
        id: &str,
        survives: impl Fn(&thread::Space, &record::Checkpoint) -> bool + Sync,
    ) -> PyResult<()> {
        let tree = SessionTree(Ids::of(id).map_err(|error| raised(py, error))?.log);
        self.write(py, id, &[&tree], |tx, thread| {
            rewriting::retain(tx, thread, &survives as Survives, &self.chat_channel)
        })
    }
}

#[pymethods]
impl Checkpoints {
    #[new]
    fn new(store: Py<handles::Store>, chat_channel: String) -> Self {
        Self { store, chat_channel, cache: Mutex::default() }
    }

    fn put(&self, py: Python, thread: &str, new: NewCheckpoint) -> PyResult<Vec<String>> {
        self.write(py, thread, &[], |tx, thread| writing::put(tx, thread, new, &self.chat_channel))
    }

    fn put_writes(&self, py: Python, thread: &str, new: NewWrites) -> PyResult<()> {
        self.write(py, thread, &[], |tx, thread| writing::put_writes(tx, thread, new))
    }

    fn get(&self, py: Python, thread: &str, ns: &str, id: Option<&str>) -> PyResult<Option<Loaded>> {
        self.read(py, thread, |thread| {
            let Some((space, checkpoint)) = thread.checkpoint(ns, id) else { return Ok(None) };
            let mut values = Vec::new();
            for channel in checkpoint.places.keys() {
                let value =
                    thread.value(checkpoint, channel)?.map(|value| thread.serialized(value)).transpose()?;
                values.extend(value.map(|value| (channel.clone(), value)));
            }
            let write = |(task, channel, value): (&String, &String, _)| {
                Ok((task.clone(), channel.clone(), thread.serialized(value)?))
            };
            Ok(Some(Loaded {
                id: checkpoint.id.clone(),
                parent: checkpoint.parent.clone(),
                versions: serde_json::to_string(&checkpoint.versions).map_err(invalid)?,
                values,
                state: thread.serialized(&checkpoint.state)?,
                metadata: thread.serialized(&checkpoint.metadata)?,
                writes: space.writes(&checkpoint.id).map(write).collect::<Result<_>>()?,
            }))
        })
    }

    fn threads(&self, py: Python) -> PyResult<Vec<String>> {
        self.store.get().with(py, |store| {
            let logs = store.sessions().headers().any_depth().tag(LOG_TAG).fetch()?;
            Ok(logs.iter().filter_map(|log| Ids::thread_of(&log.id)).map(String::from).collect())
        })
    }

    /// The id, the namespace and the metadata of each checkpoint that is asked for.
    fn list(
        &self,
        py: Python,
        thread: &str,
        ns: Option<&str>,
        id: Option<&str>,
        before: Option<&str>,
    ) -> PyResult<Vec<(String, String, Serialized)>> {
        self.read(py, thread, |thread| {
            let spaces = thread.spaces.iter().filter(|(name, _)| ns.is_none_or(|ns| ns == *name));
            spaces
                .flat_map(|(ns, space)| space.checkpoints.values().map(move |checkpoint| (ns, checkpoint)))
                .filter(|(_, one)| {
                    id.is_none_or(|id| id == one.id) && before.is_none_or(|before| *one.id < *before)
                })
                .map(|(ns, one)| Ok((one.id.clone(), ns.clone(), thread.serialized(&one.metadata)?)))
                .collect()
        })
    }

    /// A channel's seed, in a list, and its writes by task.
    fn history(
        &self,
        py: Python,
        thread: &str,
        ns: &str,
        id: Option<&str>,
        channel: &str,
    ) -> PyResult<(Vec<Serialized>, Keyed)> {
        self.read(py, thread, |thread| {
            let Some(checkpoint) = thread.checkpoint(ns, id) else { return Ok(Default::default()) };
            let History { seed, writes } =
                thread.history(checkpoint, channel, |_| false)?.try_map(|value| thread.serialized(value))?;
            Ok((seed, writes))
        })
    }

    /// The entries by message id, and whether there are later ones.
    fn transcript(
        &self,
        py: Python,
        thread: &str,
        ns: &str,
        id: &str,
        head: usize,
    ) -> PyResult<(Keyed, bool)> {
        self.read(py, thread, |thread| {
            let empty = thread::Space::default();
            let (entries, has_later) = thread.spaces.get(ns).unwrap_or(&empty).transcripts.read(id, head)?;
            let entries =
                entries.into_iter().map(|(message, value)| Ok((message.clone(), thread.serialized(value)?)));
            Ok((entries.collect::<Result<_>>()?, has_later))
        })
    }

    /// It reads nothing, so a damaged thread can be deleted too.
    fn delete_thread(&self, py: Python, thread: &str) -> PyResult<()> {
        self.with(py, thread, |store, thread| {
            let Ids { chat, log } = thread.ids.clone();
            *thread = Thread::new(thread.ids.clone());
            store.transaction(&[&SessionTree(chat.clone()), &SessionTree(log.clone())], |tx| {
                // A chat without a log is not a thread, and is someone else's to delete.
                if tx.sessions().delete(&log)? {
                    tx.sessions().delete(&chat)?;
                }
                Ok(())
            })
        })
    }

    fn delete_runs(&self, py: Python, thread: &str, runs: HashSet<String>) -> PyResult<()> {
        self.retain(py, thread, |_, checkpoint| {
            checkpoint.run_id.as_ref().is_none_or(|run| !runs.contains(run))
        })
    }

    fn keep_latest(&self, py: Python, thread: &str) -> PyResult<()> {
        self.retain(py, thread, |space, checkpoint| {
            space.checkpoint(None).is_some_and(|newest| newest.id == checkpoint.id)
        })
    }

    fn copy_thread(&self, py: Python, source: &str, target: &str) -> PyResult<()> {
        let target = Ids::of(target).map_err(|error| raised(py, error))?;
        self.write(py, source, &[&target.chat, &target.log], |tx, source| {
            rewriting::copy(tx, source, target.clone(), &self.chat_channel)
        })
    }
}
