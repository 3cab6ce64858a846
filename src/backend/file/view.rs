//! Locked folders: a view of them, and the commit that ends it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;

use super::commit::abandoned;
use super::commit::group::Job;
use super::commit::prepare::Preparer;
use super::engine::LockGuard;
use super::headers::stamps;
use super::instance::Instance;
use super::journal::file::Encoded;
use super::journal::record::{Hash, Record};
use super::log::{Rewrite, rewrite};
use super::reader::Reader;
use crate::backend::{
    Change, Collection, Entry, Erasure, Folder, Key, LogReader, LogState, Order, Row, Scan, Seqs, Txn, View,
};
use crate::error::{Error, Result};

pub struct Locked<'a> {
    pub instance: &'a Instance,
    pub guard: LockGuard,
    /// For a writer: the documents read so far, so that a person's edit since is not overwritten.
    pub seen: Option<RefCell<HashMap<String, Option<Hash>>>>,
}

impl Locked<'_> {
    fn reader(&self) -> Reader<'_> {
        let (engine, snapshot) = (&self.instance.engine, &self.guard.snapshot);
        let generation = snapshot.generation().filter(|_| !engine.is_read_only());
        Reader { root: &engine.root, summary_cache: snapshot.summary_cache(), generation, note: &|_| {} }
    }
}

impl View for Locked<'_> {
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>> {
        let bytes = self.reader().get(folder, entry)?;
        if let Some(seen) = &self.seen {
            let hash = || bytes.as_ref().map(|bytes| blake3::hash(bytes).into());
            seen.borrow_mut().entry(folder.join(entry)).or_insert_with(hash);
        }
        Ok(bytes)
    }

    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>> {
        self.reader().size(folder, entry)
    }

    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>> {
        self.reader().open(folder, entry)
    }

    fn entries(&self, folder: &Folder, directory: &str) -> Result<Vec<Entry>> {
        self.reader().entries(folder, directory)
    }

    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState> {
        self.reader().log_state(folder, log)
    }

    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        self.reader().read_log(folder, log, seqs, order)
    }

    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>> {
        self.reader().find(folder, log, key, value)
    }

    fn stamp(&self, folder: &Folder, entry: &str) -> Option<u64> {
        let digest = stamps::digest(&self.instance.engine.root, &folder.join(entry));
        (digest != stamps::DOUBTFUL).then_some(digest)
    }

    fn folders(&self, collection: &Collection) -> Result<Vec<String>> {
        self.reader().folders(collection)
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Arc<Row>>> {
        self.instance.index.scan(self.instance.sources(), scan)
    }

    fn header(&self, folder: &Folder) -> Result<Option<Arc<Row>>> {
        self.instance.index.header(self.instance.sources(), folder)
    }
}

impl Txn for Locked<'_> {
    fn commit(mut self: Box<Self>, changes: Vec<Change>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let (instance, seen) = (self.instance, self.seen.take().unwrap_or_default().into_inner());
        let (engine, snapshot) = (&instance.engine, &self.guard.snapshot);
        let generation = snapshot.generation().ok_or(Error::ReadOnly)?;
        let mend = |folder: &Folder, path: &str, aside_from| {
            let rewrite = || rewrite(&engine.root, path, Rewrite { aside_from, ..Rewrite::default() });
            engine.flusher()?.mend(std::slice::from_ref(folder), rewrite)
        };
        if changes.iter().any(|change| change.remove || change.erase == Erasure::Folder) {
            abandoned::remove_noted(&engine.root, &engine.config, self.guard.stripes)?;
        }
        let preparer = Preparer {
            root: &engine.root,
            summary_cache: snapshot.summary_cache(),
            seen: &seen,
            mend: &mend,
        };
        let (folders, prepared) = preparer.prepare(changes)?;
        let record = Record { stripes: self.guard.stripes, time_ns: engine.root.disk().now_ns(), folders };
        let job = Job { encoded: Encoded::new(&record)?, record, prepared, generation };
        let outcome = instance.committer.commit(engine, job);
        instance.timer.arm(engine);
        outcome
    }
}
