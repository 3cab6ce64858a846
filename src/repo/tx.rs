//! Locked folders with the writes queued so far. Reading through it sees those writes.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use super::Repo;
use crate::backend::{
    Change, Collection, Entry, Erasure, Folder, Key, Line, Lines, LogReader, LogState, MAX_SEQ, MemoryLog,
    Op, Order, Row, Scan, Seqs, Staged, Txn, View, check_entry,
};
use crate::error::{Error, Result};
use crate::{limits, text};

pub struct Tx<'a> {
    repo: &'a Repo,
    txn: Box<dyn Txn + 'a>,
    /// Sorted.
    locked: Vec<Folder>,
    changes: BTreeMap<Folder, Change>,
    /// How many writes have been queued, and the bytes of JSON in them.
    writes: usize,
    bytes: usize,
    now: OnceCell<Timestamp>,
    last_id: Cell<Option<Uuid>>,
    /// Queued lines in a form that can be searched, by path, with how many of their bytes it holds.
    queued_logs: RefCell<HashMap<String, (MemoryLog, usize)>>,
    after_commit: Vec<Box<dyn FnOnce() -> Result<()>>>,
}

/// Where an entry's content is to be found.
enum Source<'a> {
    Stored,
    Absent,
    Put(&'a [u8]),
    Staged(&'a Staged),
    /// Lines after those that are stored, if any are.
    Appended(&'a Lines, bool),
}

impl<'a> Tx<'a> {
    pub(super) fn new(repo: &'a Repo, txn: Box<dyn Txn + 'a>, locked: Vec<Folder>) -> Self {
        let (changes, now, last_id, queued_logs, after_commit) = Default::default();
        Self { repo, txn, locked, changes, writes: 0, bytes: 0, now, last_id, queued_logs, after_commit }
    }

    pub(super) fn commit(self) -> Result<()> {
        self.txn.commit(self.changes.into_values().collect())?;
        self.after_commit.into_iter().try_for_each(|action| action()).map_err(Error::outcome_unknown)
    }

    /// For work outside the backend that must not be done unless the commit is.
    pub(crate) fn after_commit(&mut self, action: impl FnOnce() -> Result<()> + 'static) {
        self.after_commit.push(Box::new(action));
    }

    pub(crate) fn repo(&self) -> &'a Repo {
        self.repo
    }

    pub(super) fn writes(&self) -> usize {
        self.writes
    }

    /// One time for the whole commit, in whole microseconds.
    pub(crate) fn now(&self) -> Timestamp {
        *self.now.get_or_init(|| {
            let now = self.repo.settings().clock.as_ref().map_or_else(|| self.txn.now(), |clock| clock());
            Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
        })
    }

    /// Ids count on from the commit's first, as RFC 9562 allows: randomness costs two system calls.
    pub(crate) fn new_id(&self) -> String {
        let next = self.last_id.get().map(|last| Uuid::from_u128(last.as_u128() + 1));
        self.repo.id_from(|| {
            let id =
                next.filter(|next| next.get_variant() == uuid::Variant::RFC4122).unwrap_or_else(Uuid::now_v7);
            self.last_id.set(Some(id));
            id
        })
    }

    pub(crate) fn create_folder(&mut self, folder: &Folder) -> Result<()> {
        self.change(folder).map(|change| change.create = true)
    }

    pub(crate) fn remove_folder(&mut self, folder: &Folder) -> Result<()> {
        self.queued_logs.get_mut().clear();
        self.change(folder).map(|change| *change = Change { remove: true, ..Change::new(folder.clone()) })
    }

    pub(crate) fn erase(&mut self, folder: &Folder, erasure: Erasure) -> Result<()> {
        self.change(folder).map(|change| change.erase = change.erase.max(erasure))
    }

    /// Removes an entry and leaves no copy of it. Says whether it was there.
    pub(crate) fn delete(&mut self, folder: &Folder, entry: &str) -> Result<bool> {
        if self.size(folder, entry)?.is_none() {
            return Ok(false);
        }
        self.remove(folder, entry)?;
        self.erase(folder, Erasure::Entries).map(|()| true)
    }

    /// The folders as they were before this commit.
    pub(crate) fn committed(&self) -> &dyn View {
        &*self.txn
    }

    pub(crate) fn put(&mut self, folder: &Folder, entry: &str, bytes: Vec<u8>) -> Result<()> {
        limits::check_bytes("a document", bytes.len(), limits::VALUE_BYTES)?;
        self.count(bytes.len())?;
        self.set(folder, entry, Op::Put(bytes))
    }

    pub(crate) fn attach(&mut self, folder: &Folder, entry: &str, content: Staged) -> Result<()> {
        self.set(folder, entry, Op::Attach(content))
    }

    pub(crate) fn remove(&mut self, folder: &Folder, entry: &str) -> Result<()> {
        self.set(folder, entry, Op::Remove)
    }

    /// Appends the line that `write` makes for the seq after `last_seq`, which is the log's last.
    pub(crate) fn append(
        &mut self,
        folder: &Folder,
        log: &str,
        last_seq: u64,
        write: impl FnOnce(u64, &mut Vec<u8>) -> Result<()>,
    ) -> Result<u64> {
        if last_seq >= MAX_SEQ {
            return Err(Error::TooLarge {
                what: format!("the next seq of {}", folder.join(log)),
                limit: MAX_SEQ.to_string(),
            });
        }
        if let Some(Op::Append(lines)) = self.change(folder)?.ops.get_mut(log) {
            let before = lines.bytes().len();
            let (seq, added) = (lines.push(write)?, lines.bytes().len() - before);
            return self.count(added).map(|()| seq);
        }
        let mut lines = Lines::starting_at(last_seq + 1);
        let seq = lines.push(write)?;
        self.count(lines.bytes().len())?;
        if !self.change(folder)?.ops.contains_key(log) {
            return self.set(folder, log, Op::Append(lines)).map(|()| seq);
        }
        // This commit has replaced the log already, so the line joins the replacement.
        let replaced = self.open(folder, log)?.unwrap_or_else(|| Box::new(io::empty()));
        let longer = self.repo.backend().stage(&mut replaced.chain(lines.bytes()))?;
        self.attach(folder, log, longer).map(|()| seq)
    }

    /// Appends an object, with `seq` put before its own fields.
    pub(crate) fn append_object(
        &mut self,
        folder: &Folder,
        log: &str,
        object: &impl Serialize,
    ) -> Result<u64> {
        let last_seq = self.log_state(folder, log)?.last_seq;
        self.append(folder, log, last_seq, |seq, line| write_numbered(seq, object, line))
    }

    fn set(&mut self, folder: &Folder, entry: &str, op: Op) -> Result<()> {
        check_entry(entry)?;
        if !self.queued_logs.get_mut().is_empty() {
            self.queued_logs.get_mut().remove(&folder.join(entry));
        }
        self.change(folder)?.ops.insert(entry.into(), op);
        Ok(())
    }

    fn count(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        limits::check_bytes("a commit", self.bytes, limits::COMMIT_BYTES)
    }

    fn change(&mut self, folder: &Folder) -> Result<&mut Change> {
        self.check_locked(folder)?;
        self.writes += 1;
        Ok(self.changes.entry(folder.clone()).or_insert_with(|| Change::new(folder.clone())))
    }

    pub(super) fn check_locked(&self, folder: &Folder) -> Result<()> {
        let unlocked =
            || Error::Invalid(format!("{} is not among what this transaction has locked", folder.path()));
        self.locked.binary_search(folder).map(drop).map_err(|_| unlocked())
    }

    fn source(&self, folder: &Folder, entry: &str) -> Result<Source<'_>> {
        self.check_locked(folder)?;
        let Some(change) = self.changes.get(folder) else { return Ok(Source::Stored) };
        Ok(match change.ops.get(entry) {
            None if !change.remove => Source::Stored,
            None | Some(Op::Remove) => Source::Absent,
            Some(Op::Put(bytes)) => Source::Put(bytes),
            Some(Op::Attach(staged)) => Source::Staged(staged),
            Some(Op::Append(lines)) => Source::Appended(lines, !change.remove),
        })
    }

    /// Whether a log's stored lines count, and the lines that this commit has for it.
    fn log_parts(&self, folder: &Folder, log: &str) -> Result<(bool, Option<MemoryLog>)> {
        let source = self.source(folder, log)?;
        if matches!(source, Source::Stored | Source::Absent) {
            return Ok((matches!(source, Source::Stored), None));
        }
        let (path, mut logs) = (folder.join(log), self.queued_logs.borrow_mut());
        let (queued, held_bytes) = logs.entry(path.clone()).or_default();
        if let Source::Appended(lines, has_stored) = source {
            let new = lines.bytes()[*held_bytes..].split(|&byte| byte == b'\n');
            let seqs = lines.seqs().skip(queued.state().count as usize);
            seqs.zip(new).for_each(|(seq, json)| queued.push(Line { seq, json }));
            *held_bytes = lines.bytes().len();
            return Ok((has_stored, Some(queued.clone())));
        }
        if *held_bytes == 0 {
            (*queued, *held_bytes) =
                (MemoryLog::load(&path, self.open(folder, log)?.expect("it has content"))?, 1);
        }
        Ok((false, Some(queued.clone())))
    }
}

/// Writes `object` as a line of a log.
pub fn write_numbered(seq: u64, object: &impl Serialize, line: &mut Vec<u8>) -> Result<()> {
    let start = line.len();
    line.extend_from_slice(b"{\"seq\":");
    let fields = serde_json::to_writer(&mut *line, &seq).map(|()| line.len());
    let fields = fields.and_then(|fields| serde_json::to_writer(&mut *line, object).map(|()| fields));
    let fields = fields.map_err(|error| Error::Invalid(format!("the value is not JSON: {error}")))?;
    line[fields] = b',';
    limits::check_bytes("a line", line.len() - start, limits::VALUE_BYTES)?;
    text::check_depth(&line[start..], 3)
}

impl View for Tx<'_> {
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>> {
        if matches!(self.source(folder, entry)?, Source::Stored) {
            return self.txn.get(folder, entry);
        }
        let (Some(mut content), mut bytes) = (self.open(folder, entry)?, Vec::new()) else { return Ok(None) };
        content.read_to_end(&mut bytes).map_err(|cause| Error::io(folder.join(entry), cause))?;
        Ok(Some(bytes))
    }

    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>> {
        Ok(match self.source(folder, entry)? {
            Source::Stored => self.txn.size(folder, entry)?,
            Source::Absent => None,
            Source::Put(bytes) => Some(bytes.len() as u64),
            Source::Staged(staged) => Some(staged.size),
            Source::Appended(lines, has_stored) => {
                let stored = if has_stored { self.txn.size(folder, entry)? } else { None };
                Some(stored.unwrap_or(0) + lines.bytes().len() as u64)
            }
        })
    }

    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let copy = |bytes: &[u8]| io::Cursor::new(bytes.to_vec());
        Ok(match self.source(folder, entry)? {
            Source::Stored => self.txn.open(folder, entry)?,
            Source::Absent => None,
            Source::Put(bytes) => Some(Box::new(copy(bytes))),
            Source::Staged(staged) => Some(staged.bytes.open()?),
            Source::Appended(lines, has_stored) => {
                let stored = if has_stored { self.txn.open(folder, entry)? } else { None };
                Some(Box::new(stored.unwrap_or_else(|| Box::new(io::empty())).chain(copy(lines.bytes()))))
            }
        })
    }

    fn entries(&self, folder: &Folder, directory: &str) -> Result<Vec<Entry>> {
        self.check_locked(folder)?;
        let Some(change) = self.changes.get(folder) else { return self.txn.entries(folder, directory) };
        let mut entries = if change.remove { Vec::new() } else { self.txn.entries(folder, directory)? };
        entries.retain(|entry| !change.ops.contains_key(&entry.name));
        let prefix = if directory.is_empty() { String::new() } else { format!("{directory}/") };
        for name in change.ops.keys().filter(|name| name.starts_with(&prefix)) {
            entries.extend(self.size(folder, name)?.map(|size| Entry { name: name.clone(), size }));
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState> {
        match self.source(folder, log)? {
            Source::Stored => self.txn.log_state(folder, log),
            Source::Appended(lines, true) => Ok(lines.added_to(self.txn.log_state(folder, log)?)),
            Source::Appended(lines, false) => Ok(lines.added_to(LogState::default())),
            _ => Ok(self.log_parts(folder, log)?.1.unwrap_or_default().state()),
        }
    }

    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        let (has_stored, queued) = self.log_parts(folder, log)?;
        let queued = queued.map(|queued| queued.read(&seqs, order));
        let stored = has_stored.then(|| self.txn.read_log(folder, log, seqs, order)).transpose()?;
        let (first, then) = if order == Order::Ascending { (stored, queued) } else { (queued, stored) };
        Ok(Box::new(Joined { first, then }))
    }

    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>> {
        let (has_stored, queued) = self.log_parts(folder, log)?;
        let stored = if has_stored { self.txn.find(folder, log, key, value)? } else { None };
        Ok(stored.or_else(|| queued?.find(key, value)))
    }

    fn folders(&self, collection: &Collection) -> Result<Vec<String>> {
        let mut names = self.txn.folders(collection)?;
        names.retain(|name| self.changes.get(&collection.folder(name)).is_none_or(|change| !change.remove));
        let created = self.changes.values().filter(|change| change.create && change.folder.is_in(collection));
        names.extend(created.map(|change| change.folder.name().to_owned()));
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Arc<Row>>> {
        let Some(indexer) = self.repo.backend().schema().indexer(&scan.collection) else {
            return Ok(Vec::new());
        };
        let changed = self.changes.keys().filter(|folder| folder.is_in(&scan.collection));
        let fresh: Vec<_> = changed.map(|folder| (folder.name(), (indexer.compute)(self, folder))).collect();
        Ok(scan.overlay(self.txn.scan(&scan.widened(fresh.len()))?, fresh))
    }

    fn header(&self, folder: &Folder) -> Result<Option<Arc<Row>>> {
        match self
            .repo
            .backend()
            .schema()
            .indexer(&folder.collection())
            .filter(|_| self.changes.contains_key(folder))
        {
            Some(indexer) => {
                Ok((indexer.compute)(self, folder).map(|header| Row::new(folder.name(), header)))
            }
            None => self.txn.header(folder),
        }
    }
}

struct Joined {
    first: Option<Box<dyn LogReader>>,
    then: Option<Box<dyn LogReader>>,
}

impl LogReader for Joined {
    fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        match self.first.as_mut().map_or(Ok(None), |first| first.next_line())? {
            None => self.then.as_mut().map_or(Ok(None), |then| then.next_line()),
            line => Ok(line),
        }
    }
}
