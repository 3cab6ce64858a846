use std::collections::HashSet;
use std::marker::PhantomData;

use jiff::Timestamp;
use serde::Serialize;

use super::items::{Value, readable_json};
use crate::backend::{Erasure, Folder, Key, Order, Seqs, View, name_for};
use crate::error::{Error, Result};
use crate::model::{ItemId, LogEntry, LogInfo};
use crate::repo::logs::{self, ALL, objects};
use crate::repo::tx::{Tx, write_numbered};
use crate::repo::{Document, Documents, List, Locks, Page, Reads, Repo, Scope, Writes, documents, slot};
use crate::text::Json;

pub const ENTRIES: &str = "entries.jsonl";

/// An application's own append-only log. One that was never appended to is empty.
pub struct OwnLog<'a, T, S = Repo> {
    logs: Documents<'a, LogInfo, S>,
    name: ItemId,
    value: PhantomData<fn() -> T>,
}

#[derive(Serialize)]
struct NewLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    external_id: Option<&'a str>,
    at: Timestamp,
    value: Json,
}

impl<'a, T: Value, S: Scope> OwnLog<'a, T, S> {
    pub(super) fn new(logs: Documents<'a, LogInfo, S>, name: ItemId) -> Self {
        Self { logs, name, value: PhantomData }
    }
}

impl<'a, T: Value, S: Reads> OwnLog<'a, T, S> {
    /// Lists the entries, oldest first.
    pub fn list(&self) -> List<'a, LogEntry<T>> {
        let (scope, folder) = (self.logs.scope, self.logs.folder(self.name.as_str()));
        List::by_seq(move |first| open(scope, folder, first..=u64::MAX, Order::Ascending), |entry| entry.seq)
    }

    /// The newest `count` entries, oldest first.
    pub fn last(&self, count: usize) -> Result<Page<LogEntry<T>>> {
        let newest_first =
            open(self.logs.scope, self.logs.folder(self.name.as_str()), ALL, Order::Descending)?;
        Page::gather(newest_first, count).map(Page::reversed)
    }

    /// The entry with this key.
    pub fn get(&self, key: &str) -> Result<Option<LogEntry<T>>> {
        let folder = self.logs.folder(self.name.as_str())?;
        self.logs.scope.read(std::slice::from_ref(&folder), |view| {
            logs::find(view, &folder, ENTRIES, Key::ExternalId, key)
        })
    }
}

impl<'f, T: Value, S: Writes<'f>> OwnLog<'_, T, S> {
    /// Appends a value.
    pub fn append(&self, value: T) -> S::Out<LogEntry<T>> {
        self.write(|tx, folder, last_seq| append(tx, folder, last_seq, None, value))
    }

    /// Appends a value unless its key is in the log. Returns the key's entry, and whether it is new.
    pub fn append_keyed(&self, key: impl Into<String>, value: T) -> S::Out<(LogEntry<T>, bool)> {
        let key = key.into();
        self.write(|tx, folder, last_seq| match logs::find(tx, folder, ENTRIES, Key::ExternalId, &key)? {
            Some(stored) => Ok((stored, false)),
            None => append(tx, folder, last_seq, Some(key), value).map(|entry| (entry, true)),
        })
    }

    /// Replaces all entries at once with what `change` leaves of them; the rest is erased. An entry keeps its
    /// seq as long as the seqs ascend. One that is new or out of order gets a new one, as do those after it.
    pub fn rewrite(&self, change: impl FnOnce(&mut Vec<LogEntry<T>>) + Send + 'f) -> S::Out<()> {
        self.write(|tx, folder, last_seq| {
            let mut entries = objects(tx, folder, ENTRIES, ALL, Order::Ascending)?.collect::<Result<_>>()?;
            change(&mut entries);
            let (mut bytes, mut seq, mut keys) = (Vec::new(), 0, HashSet::new());
            for LogEntry { seq: old_seq, key, at, value } in &entries {
                if let Some(key) = key.as_ref().filter(|&key| !keys.insert(key)) {
                    return Err(Error::exists("key", key));
                }
                seq = if (seq + 1..=last_seq).contains(old_seq) { *old_seq } else { seq.max(last_seq) + 1 };
                let at = if *at == Timestamp::UNIX_EPOCH { tx.now() } else { *at };
                write_numbered(seq, &new_line(key.as_deref(), at, value)?, &mut bytes)?;
                bytes.push(b'\n');
            }
            let staged = tx.repo().backend().stage(&mut &bytes[..])?;
            tx.attach(folder, ENTRIES, staged)?;
            tx.erase(folder, Erasure::Entries)?;
            let old = slot::load::<LogInfo>(tx, folder, LogInfo::FILE)?;
            let info = old.as_ref().map(|old| old.value.clone()).unwrap_or_default();
            slot::store(
                tx,
                folder,
                LogInfo::FILE,
                old.as_ref(),
                &LogInfo { rewritten_through: last_seq, ..info },
            )
        })
    }

    /// Runs `op` with the highest seq so far, on a log that exists.
    fn write<R: Send + 'static>(
        &self,
        op: impl FnOnce(&mut Tx, &Folder, u64) -> Result<R> + Send + 'f,
    ) -> S::Out<R> {
        let id = self.name.clone();
        self.logs.write_to(self.name.as_str(), Ok(Locks::default()), move |tx, folder| {
            let info = match documents::read::<LogInfo>(tx, folder)? {
                Some(info) => info,
                None => documents::write(tx, folder, None, LogInfo { id, ..LogInfo::default() })?,
            };
            op(tx, folder, tx.log_state(folder, ENTRIES)?.last_seq.max(info.rewritten_through))
        })
    }
}

fn open<T: Value, S: Reads>(
    scope: &S,
    folder: Result<Folder>,
    seqs: Seqs,
    order: Order,
) -> Result<impl Iterator<Item = Result<LogEntry<T>>> + use<T, S>> {
    let folder = folder?;
    scope.read(std::slice::from_ref(&folder), |view| objects(view, &folder, ENTRIES, seqs.clone(), order))
}

fn append<T: Value>(
    tx: &mut Tx,
    folder: &Folder,
    last_seq: u64,
    key: Option<String>,
    value: T,
) -> Result<LogEntry<T>> {
    let line = new_line(key.as_deref(), tx.now(), &value)?;
    let seq = tx.append(folder, ENTRIES, last_seq, |seq, bytes| write_numbered(seq, &line, bytes))?;
    Ok(LogEntry { seq, at: tx.now(), key, value })
}

fn new_line<'a, T: Value>(key: Option<&'a str>, at: Timestamp, value: &T) -> Result<NewLine<'a>> {
    key.map(name_for).transpose()?;
    Ok(NewLine { external_id: key, at, value: readable_json(value)? })
}
