//! A backend that keeps everything in this process and forgets it at the end.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};
use std::sync::{Arc, Condvar, Mutex, RwLock};
use std::time::Duration;

use super::feed::Feed;
use super::table::Table;
use super::{
    Backend, Change, Changes, Collection, Cursor, Entry, EntryKind, Folder, Key, LogReader, LogState,
    MemoryLog, Op, Order, Row, Scan, Schema, Seqs, Staged, StagedBytes, Txn, View,
};
use crate::error::{Error, Result};
use crate::sync;

pub struct MemoryBackend {
    schema: Arc<dyn Schema>,
    lock_timeout: Duration,
    folders: RwLock<BTreeMap<Folder, BTreeMap<String, Content>>>,
    /// Held for a whole commit, so that no listing shows part of one.
    headers: Mutex<HashMap<Collection, Table>>,
    /// How many readers hold each locked folder; none means that a writer does.
    holders: Mutex<HashMap<Folder, usize>>,
    unlocked: Condvar,
    feed: Feed,
}

#[derive(Clone)]
enum Content {
    Bytes(Arc<[u8]>),
    Log(MemoryLog),
}

enum Step {
    Set(Option<Content>),
    Append(super::Lines),
}

impl StagedBytes for Arc<[u8]> {
    fn open(&self) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(io::Cursor::new(self.clone())))
    }
}

impl MemoryBackend {
    pub fn new(schema: Arc<dyn Schema>, lock_timeout: Duration) -> Self {
        let (folders, headers, holders, unlocked, feed) = Default::default();
        Self { schema, lock_timeout, folders, headers, holders, unlocked, feed }
    }

    fn acquire(&self, folders: &[Folder], readers: usize) -> Result<Held<'_>> {
        let folders: HashSet<Folder> = folders.iter().cloned().collect();
        let are_free = |holders: &HashMap<Folder, usize>| match readers {
            0 => !folders.iter().chain([&everything()]).any(|folder| holders.contains_key(folder)),
            _ if folders.contains(&everything()) => holders.values().all(|&held| held > 0),
            _ => folders.iter().all(|folder| holders.get(folder) != Some(&0)),
        };
        let mut holders =
            sync::wait_until(&self.unlocked, sync::lock(&self.holders), self.lock_timeout, are_free);
        if !are_free(&holders) {
            return Err(Error::Busy(format!("{folders:?} stayed locked for {:?}", self.lock_timeout)));
        }
        for folder in &folders {
            *holders.entry(folder.clone()).or_default() += readers;
        }
        Ok(Held { backend: self, folders })
    }
}

/// Is held by a view of all folders.
fn everything() -> Folder {
    Folder::at("")
}

impl Backend for MemoryBackend {
    fn schema(&self) -> &dyn Schema {
        &*self.schema
    }

    fn view(&self, folders: &[Folder]) -> Result<Box<dyn View + '_>> {
        Ok(Box::new(self.acquire(folders, 1)?))
    }

    fn view_all(&self) -> Result<Box<dyn View + '_>> {
        self.view(&[everything()])
    }

    fn lock(&self, folders: &[Folder]) -> Result<Box<dyn Txn + '_>> {
        Ok(Box::new(self.acquire(folders, 0)?))
    }

    fn stage(&self, content: &mut dyn Read) -> Result<Staged> {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes).map_err(|cause| Error::io("the content to store", cause))?;
        let (size, hash) = (bytes.len() as u64, blake3::hash(&bytes).into());
        Ok(Staged { size, hash, bytes: Arc::new(Arc::<[u8]>::from(bytes)) })
    }

    fn changes(&self, after: Option<Cursor>, wait: Duration) -> Result<Changes> {
        if let Some(Cursor([position, ..])) = after {
            self.feed.wait(position, wait);
        }
        let (end, folders) = self.feed.since(after.map_or_else(|| self.feed.end(), |cursor| cursor.0[0]));
        Ok(Changes { cursor: Cursor([end, 0, 0]), folders })
    }

    fn wake(&self) {
        self.feed.wake();
    }

    fn collections(&self) -> Result<Vec<Collection>> {
        let all: std::collections::BTreeSet<_> =
            sync::read(&self.folders).keys().map(Folder::collection).collect();
        Ok(all.into_iter().collect())
    }
}

struct Held<'a> {
    backend: &'a MemoryBackend,
    folders: HashSet<Folder>,
}

impl Held<'_> {
    /// Stricter than it need be, so that tests catch a port that reads what it has not locked.
    fn assert_held(&self, folder: &Folder) {
        assert!(
            self.folders.contains(folder) || self.folders.contains(&everything()),
            "{folder:?} is used without its lock"
        );
    }

    fn content(&self, folder: &Folder, entry: &str) -> Option<Content> {
        self.assert_held(folder);
        sync::read(&self.backend.folders).get(folder)?.get(entry).cloned()
    }

    fn log(&self, folder: &Folder, entry: &str) -> Result<MemoryLog> {
        match self.content(folder, entry) {
            Some(Content::Log(log)) => Ok(log),
            Some(Content::Bytes(bytes)) => MemoryLog::load(&folder.join(entry), &*bytes),
            None => Ok(MemoryLog::default()),
        }
    }

    /// Does all that can fail, so that the commit itself cannot.
    fn prepare(&self, change: &mut Change) -> Result<Vec<(String, Step)>> {
        self.assert_held(&change.folder);
        let exists = !change.remove && sync::read(&self.backend.folders).contains_key(&change.folder);
        if !exists && !change.create && !change.ops.is_empty() {
            return Err(change.absent_folder());
        }
        let (folder, collection) = (&change.folder, change.folder.collection());
        let content = |entry: &str, bytes: Arc<[u8]>| match self.backend.schema.kind(&collection, entry) {
            EntryKind::Log => MemoryLog::load(&folder.join(entry), &*bytes).map(Content::Log),
            _ => Ok(Content::Bytes(bytes)),
        };
        let steps = std::mem::take(&mut change.ops).into_iter().map(|(entry, op)| {
            let step = match op {
                Op::Put(bytes) => Step::Set(Some(content(&entry, bytes.into())?)),
                Op::Attach(staged) => {
                    let bytes = staged.downcast::<Arc<[u8]>>().ok_or_else(Staged::foreign)?;
                    Step::Set(Some(content(&entry, (*bytes).clone())?))
                }
                Op::Append(lines) => Step::Append(lines),
                Op::Remove => Step::Set(None),
            };
            Ok((entry, step))
        });
        steps.collect()
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        let mut holders = sync::lock(&self.backend.holders);
        for folder in &self.folders {
            match holders.get_mut(folder) {
                Some(readers) if *readers > 1 => *readers -= 1,
                _ => drop(holders.remove(folder)),
            }
        }
        self.backend.unlocked.notify_all();
    }
}

impl Content {
    fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Log(log) => log.size(),
        }
    }

    fn bytes(self) -> Arc<[u8]> {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Log(log) => log.bytes().into(),
        }
    }
}

impl View for Held<'_> {
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.content(folder, entry).map(|content| content.bytes().to_vec()))
    }

    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>> {
        Ok(self.content(folder, entry).as_ref().map(Content::size))
    }

    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>> {
        self.content(folder, entry).map(|content| content.bytes().open()).transpose()
    }

    fn entries(&self, folder: &Folder, directory: &str) -> Result<Vec<Entry>> {
        self.assert_held(folder);
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        let folders = sync::read(&self.backend.folders);
        let from_prefix = folders.get(folder).into_iter().flat_map(|entries| entries.range(prefix.clone()..));
        let below = from_prefix.take_while(|(name, _)| name.starts_with(&prefix));
        Ok(below.map(|(name, content)| Entry { name: name.clone(), size: content.size() }).collect())
    }

    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState> {
        Ok(self.log(folder, log)?.state())
    }

    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        Ok(self.log(folder, log)?.read(&seqs, order))
    }

    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.log(folder, log)?.find(key, value))
    }

    fn folders(&self, collection: &Collection) -> Result<Vec<String>> {
        let (folders, first) = (sync::read(&self.backend.folders), collection.folder(""));
        let below =
            folders.range(first.clone()..).take_while(|(folder, _)| folder.path().starts_with(first.path()));
        Ok(below
            .filter(|(folder, _)| folder.is_in(collection))
            .map(|(folder, _)| folder.name().into())
            .collect())
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Arc<Row>>> {
        Ok(sync::lock(&self.backend.headers)
            .get(&scan.collection)
            .map(|table| table.scan(scan))
            .unwrap_or_default())
    }

    fn header(&self, folder: &Folder) -> Result<Option<Arc<Row>>> {
        let headers = sync::lock(&self.backend.headers);
        Ok(headers.get(&folder.collection()).and_then(|table| table.get(folder.name())).cloned())
    }
}

impl Txn for Held<'_> {
    fn commit(self: Box<Self>, mut changes: Vec<Change>) -> Result<()> {
        let steps = changes.iter_mut().map(|change| self.prepare(change)).collect::<Result<Vec<_>>>()?;
        let mut headers = sync::lock(&self.backend.headers);
        let mut folders = sync::write(&self.backend.folders);
        for (change, steps) in changes.iter().zip(steps) {
            if change.remove {
                folders.remove(&change.folder);
            }
            if change.create {
                folders.entry(change.folder.clone()).or_default();
            }
            let Some(entries) = folders.get_mut(&change.folder) else { continue };
            for (entry, step) in steps {
                match step {
                    Step::Set(Some(content)) => drop(entries.insert(entry, content)),
                    Step::Set(None) => drop(entries.remove(&entry)),
                    Step::Append(lines) => {
                        match entries.entry(entry).or_insert(Content::Log(MemoryLog::default())) {
                            Content::Log(log) => lines.iter().for_each(|line| log.push(line)),
                            Content::Bytes(bytes) => *bytes = [bytes, lines.bytes()].concat().into(),
                        }
                    }
                }
            }
        }
        drop(folders);
        for Change { folder, .. } in &changes {
            if let Some(indexer) = self.backend.schema.indexer(&folder.collection()) {
                headers
                    .entry(folder.collection())
                    .or_default()
                    .set(folder.name(), (indexer.compute)(&*self, folder));
            }
        }
        drop(headers);
        self.backend.feed.publish(changes.into_iter().map(|change| change.folder));
        Ok(())
    }
}
