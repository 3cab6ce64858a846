//! Folders as the layers above see them: a view, and the commit that ends a transaction.

use std::cell::{OnceCell, RefCell};
use std::io::Read;
use std::sync::Arc;

use super::access::LockGuard;
use super::commit::prepare::Seen;
use super::commit::run;
use super::instance::Instance;
use super::read::reader::Reader;
use super::read::snapshot::Snapshot;
use super::shared::stripes;
use crate::backend::{
    Change, Collection, Entry, Folder, Key, LogReader, LogState, Order, Row, Scan, Seqs, Txn, View,
};
use crate::error::{Error, Result};

pub struct FolderView<'a> {
    instance: &'a Instance,
    basis: Basis<'a>,
    /// For a writer: the documents read so far, so that a person's edit since is not overwritten.
    seen: Option<RefCell<Seen>>,
}

enum Basis<'a> {
    Locked(LockGuard),
    /// The caller sees to it that no commit came in between.
    Lent(&'a Snapshot),
    /// Any folder, as of the first look at one.
    Unlocked(OnceCell<Snapshot>),
}

impl<'a> FolderView<'a> {
    pub fn locked(instance: &'a Instance, guard: LockGuard) -> Self {
        Self { instance, basis: Basis::Locked(guard), seen: None }
    }

    pub fn to_write(instance: &'a Instance, guard: LockGuard) -> Self {
        Self { seen: Some(RefCell::default()), ..Self::locked(instance, guard) }
    }

    pub fn lent(instance: &'a Instance, snapshot: &'a Snapshot) -> Self {
        Self { instance, basis: Basis::Lent(snapshot), seen: None }
    }

    pub fn unlocked(instance: &'a Instance) -> Self {
        Self { instance, basis: Basis::Unlocked(OnceCell::new()), seen: None }
    }

    fn reader(&self) -> Result<Reader<'_>> {
        let snapshot = match &self.basis {
            Basis::Locked(guard) => &guard.snapshot,
            Basis::Lent(snapshot) => snapshot,
            Basis::Unlocked(taken) => match taken.get() {
                Some(snapshot) => snapshot,
                None => self.snapshot_of_all().map(|snapshot| taken.get_or_init(|| snapshot))?,
            },
        };
        Ok(Reader::new(&self.instance.engine.setup, snapshot))
    }

    fn snapshot_of_all(&self) -> Result<Snapshot> {
        let engine = &self.instance.engine;
        engine.snapshot(stripes::all(&engine.setup.config), &[])
    }
}

impl View for FolderView<'_> {
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>> {
        let bytes = self.reader()?.get(folder, entry)?;
        if let Some(seen) = &self.seen {
            let hash = || bytes.as_ref().map(|bytes| blake3::hash(bytes).into());
            seen.borrow_mut().entry(folder.join(entry)).or_insert_with(hash);
        }
        Ok(bytes)
    }

    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>> {
        self.reader()?.size(folder, entry)
    }

    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>> {
        self.reader()?.open(folder, entry)
    }

    fn entries(&self, folder: &Folder, directory: &str) -> Result<Vec<Entry>> {
        self.reader()?.entries(folder, directory)
    }

    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState> {
        self.reader()?.log_state(folder, log)
    }

    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        self.reader()?.read_log(folder, log, seqs, order)
    }

    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>> {
        self.reader()?.find(folder, log, key, value)
    }

    fn stamp(&self, folder: &Folder, entry: &str) -> Option<u64> {
        self.reader().ok()?.stamp(folder, entry)
    }

    fn modified(&self, folder: &Folder, entry: &str) -> Option<jiff::Timestamp> {
        let stat = self.reader().ok()?.file(folder, entry).ok()??.stat().ok()?;
        jiff::Timestamp::from_nanosecond(stat.stamp.modified_ns.into()).ok()
    }

    fn folders(&self, collection: &Collection) -> Result<Vec<String>> {
        Reader::new(&self.instance.engine.setup, &self.snapshot_of_all()?).folders(collection)
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Arc<Row>>> {
        self.instance.index.scan(self.instance.sources(), scan)
    }

    fn header(&self, folder: &Folder) -> Result<Option<Arc<Row>>> {
        self.instance.index.header(self.instance.sources(), folder)
    }
}

impl Txn for FolderView<'_> {
    fn commit(self: Box<Self>, changes: Vec<Change>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let (Basis::Locked(guard), Some(seen)) = (&self.basis, &self.seen) else {
            return Err(Error::ReadOnly);
        };
        let (files, _) = guard.snapshot.moment.as_live().ok_or(Error::ReadOnly)?;
        let outcome = run::commit(files, &self.instance.committer, guard.stripes, &seen.borrow(), changes);
        self.instance.timer.arm(&self.instance.engine);
        outcome
    }
}
