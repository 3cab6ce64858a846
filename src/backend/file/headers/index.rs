//! Serves listings from memory, and keeps them true to the files.
//!
//! No directory lock is taken. Writers announce a folder in the ring before they change it, so a header
//! that was computed meanwhile is known to be doubtful, and is computed again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, RwLock};

use super::listing::{Listing, Sources};
use super::snapshot::SnapshotFile;
use crate::backend::file::reader::Reader;
use crate::backend::{Collection, Folder, Indexer, Row, Scan, Schema};
use crate::error::Result;
use crate::sync;

pub struct Index {
    schema: Arc<dyn Schema>,
    /// `None` until a collection's first listing.
    listings: RwLock<HashMap<Collection, Arc<Mutex<Option<Listing>>>>>,
}

impl Index {
    pub fn new(schema: Arc<dyn Schema>) -> Self {
        Self { schema, listings: RwLock::default() }
    }

    pub fn scan(&self, sources: Sources, scan: &Scan) -> Result<Vec<Arc<Row>>> {
        if scan.cached
            && sync::lock(&self.slot(&scan.collection)).is_none()
            && let Some(indexer) = self.schema.indexer(&scan.collection)
            && let Some(page) = saved_page(sources, indexer, scan)?
        {
            return Ok(page);
        }
        self.with_listing(sources, &scan.collection, |listing| listing.page(sources, scan))
    }

    pub fn header(&self, sources: Sources, folder: &Folder) -> Result<Option<Arc<Row>>> {
        self.with_listing(sources, &folder.collection(), |listing| listing.row(sources, folder.name()))
    }

    /// Compares every header in memory with its files.
    pub fn refresh(&self, sources: Sources) -> Result<()> {
        self.each_listing(|listing| listing.refresh(sources))
    }

    pub fn close(&self, sources: Sources) -> Result<()> {
        self.each_listing(|listing| listing.save_if_worthwhile(sources))
    }

    fn each_listing(&self, mut visit: impl FnMut(&mut Listing) -> Result<()>) -> Result<()> {
        let slots: Vec<_> = sync::read(&self.listings).values().cloned().collect();
        slots.iter().try_for_each(|slot| sync::lock(slot).as_mut().map_or(Ok(()), &mut visit))
    }

    fn with_listing<T: Default>(
        &self,
        sources: Sources,
        collection: &Collection,
        read: impl FnOnce(&mut Listing) -> Result<T>,
    ) -> Result<T> {
        let slot = self.slot(collection);
        let mut slot = sync::lock(&slot);
        if slot.is_none() {
            *slot = self
                .schema
                .indexer(collection)
                .map(|indexer| Listing::load(sources, collection, indexer))
                .transpose()?;
        }
        slot.as_mut().map_or_else(|| Ok(T::default()), read)
    }

    fn slot(&self, collection: &Collection) -> Arc<Mutex<Option<Listing>>> {
        let known = sync::read(&self.listings).get(collection).cloned();
        known.unwrap_or_else(|| sync::write(&self.listings).entry(collection.clone()).or_default().clone())
    }
}

/// A page from the snapshot, with what Sheaf has changed since as far as the ring remembers.
fn saved_page(sources: Sources, indexer: Indexer, scan: &Scan) -> Result<Option<Vec<Arc<Row>>>> {
    let (engine, now) = (sources.engine, sources.engine.snapshot()?);
    let Some(saved) = SnapshotFile::open(&engine.root, &scan.collection, indexer.version) else {
        return Ok(None);
    };
    let Some((control, state)) = now.live.as_ref().filter(|(_, state)| !state.is_applying()) else {
        return Ok(None);
    };
    let mut changed = match control.state.changed(saved.place(), state.ring_position()) {
        Some(changed) => changed,
        // After a restart of the machine, the snapshot of the last close is the best that there is.
        None if saved.place().generation != state.head.generation => {
            let start =
                crate::backend::file::shared::state::RingPosition { offset: 0, ..state.ring_position() };
            let Some(changed) = control.state.changed(start, state.ring_position()) else { return Ok(None) };
            changed
        }
        None => return Ok(None),
    };
    changed.retain(|folder| folder.is_in(&scan.collection));
    changed.sort_unstable();
    changed.dedup();
    let reader =
        Reader { root: &engine.root, summary_cache: now.summary_cache(), generation: None, note: &|_| {} };
    let fresh = changed.iter().map(|folder| (folder.name(), (indexer.compute)(&reader, folder))).collect();
    let page = saved.page(&scan.widened(changed.len())).map(|rows| scan.overlay(rows, fresh));
    let is_undisturbed =
        control.state.read().is_some_and(|after| after.head.ring_claimed == state.head.ring_claimed);
    Ok(page.filter(|_| is_undisturbed))
}
