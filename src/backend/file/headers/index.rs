//! Serves listings from memory, and keeps them true to the files.
//!
//! No directory lock is taken. Commits name their folders in the ring, so a header that one has disturbed is
//! computed again.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, RwLock};

use super::listing::{Listing, Sources};
use super::snapshot::SnapshotFile;
use crate::backend::file::read::reader::Reader;
use crate::backend::file::shared::ring::RingPosition;
use crate::backend::file::shared::stripes;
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
    let engine = sources.engine;
    let snapshot = engine.snapshot(stripes::all(&engine.setup.config), &[])?;
    let now = &snapshot.moment;
    let Some(saved) = SnapshotFile::open(&engine.setup.root, &scan.collection, indexer.version) else {
        return Ok(None);
    };
    let mut since = saved.place();
    // After a restart of the machine, the snapshot of the last close is the best that there is.
    if since.generation != now.place.generation {
        since = RingPosition { generation: now.place.generation, ..RingPosition::default() };
    }
    let Some(mut changed) = now.changed_since(&since).filter(|_| !now.is_beneath_writer()) else {
        return Ok(None);
    };
    changed.extend(snapshot.overlay.folders.keys().cloned());
    changed.retain(|folder| folder.is_in(&scan.collection));
    changed.sort_unstable();
    changed.dedup();
    let reader = Reader::new(&engine.setup, &snapshot);
    let fresh = changed.iter().map(|folder| (folder.name(), (indexer.compute)(&reader, folder))).collect();
    let page = saved.page(&scan.widened(changed.len())).map(|rows| scan.overlay(rows, fresh));
    let is_undisturbed = engine.now()?.place == now.place;
    Ok(page.filter(|_| is_undisturbed))
}
