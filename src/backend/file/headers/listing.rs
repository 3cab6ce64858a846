//! The headers of one collection, and what is known of their freshness.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::snapshot::{Draft, SnapshotFile};
use super::stamps::{self, DOUBTFUL};
use crate::backend::feed::Feed;
use crate::backend::file::disk::{LockMode, paths};
use crate::backend::file::engine::Engine;
use crate::backend::file::read::reader::Reader;
use crate::backend::file::read::snapshot::{Moment, Snapshot};
use crate::backend::file::shared::lock::{Lock, unless_busy};
use crate::backend::file::shared::ring::RingPosition;
use crate::backend::file::shared::stripes;
use crate::backend::table::Table;
use crate::backend::{Collection, Folder, Indexer, Row, Scan};
use crate::error::Result;

/// After this many rounds with writers getting in between, they are held up if that can be done without waiting.
const UNLOCKED_ROUNDS: usize = 8;
/// How often a page is checked against its files before it is served as it is.
const PAGE_ROUNDS: usize = 8;
const FOLDERS_PER_THREAD: usize = 2048;

type Names = Vec<Arc<str>>;

#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub engine: &'a Engine,
    /// Folders that were changed from outside.
    pub feed: &'a Feed,
    /// Whether a watcher fills the feed.
    pub is_watched: bool,
}

pub struct Listing {
    collection: Collection,
    indexer: Indexer,
    table: Table,
    /// For every folder, listed or not, the digest of the stamps that its header was computed from.
    digests: HashMap<Arc<str>, u64>,
    /// Folders that no page would show to be out of date: without a header, or with a doubtful one.
    unsettled: HashSet<Arc<str>>,
    directory_digest: u64,
    /// How much of the ring and of the feed is accounted for; `None` if everything must be checked.
    seen: Option<(RingPosition, u64)>,
    is_loaded: bool,
    unsaved_changes: usize,
    saved_at: Instant,
}

impl Listing {
    pub fn load(sources: Sources, collection: &Collection, indexer: Indexer) -> Result<Self> {
        let saved = SnapshotFile::open(&sources.engine.setup.root, collection, indexer.version);
        let mut rows = saved.map(|saved| saved.rows()).unwrap_or_default();
        let mut digests = HashMap::with_capacity(rows.len());
        rows.retain(|(row, digest)| digests.insert(row.name.clone(), *digest).is_none());
        let mut listing = Self {
            collection: collection.clone(),
            indexer,
            table: Table::from_rows(rows.into_iter().map(|(row, _)| row).collect()),
            digests,
            unsettled: HashSet::new(),
            directory_digest: DOUBTFUL,
            seen: None,
            is_loaded: false,
            unsaved_changes: 0,
            saved_at: Instant::now(),
        };
        listing.catch_up(sources, Vec::new())?;
        listing.is_loaded = true;
        // A process that is killed later should not have done this for nothing.
        let _ = listing.save_if_worthwhile(sources);
        Ok(listing)
    }

    pub fn page(&mut self, sources: Sources, scan: &Scan) -> Result<Vec<Arc<Row>>> {
        if sources.is_watched || scan.cached || scan.trusts_files {
            self.catch_up(sources, self.provisional())?;
            return Ok(self.table.scan(scan));
        }
        let mut doubted = self.added_or_removed(sources)?;
        doubted.extend(self.unsettled.iter().cloned());
        let mut checked: HashSet<Arc<str>> = doubted.iter().cloned().collect();
        self.catch_up(sources, doubted)?;
        for _ in 0..PAGE_ROUNDS {
            let page = self.table.scan(scan);
            let unchecked =
                page.iter().map(|row| row.name.clone()).filter(|name| checked.insert(name.clone()));
            let edited = self.outdated(sources, unchecked.collect());
            if edited.is_empty() {
                return Ok(page);
            }
            self.catch_up(sources, edited)?;
        }
        self.refresh(sources).map(|()| self.table.scan(scan))
    }

    pub fn row(&mut self, sources: Sources, name: &str) -> Result<Option<Arc<Row>>> {
        self.catch_up(sources, vec![name.into()]).map(|()| self.table.get(name).cloned())
    }

    pub fn refresh(&mut self, sources: Sources) -> Result<()> {
        self.seen = None;
        self.catch_up(sources, Vec::new())
    }

    /// Saves a snapshot if the time that it takes is repaid, or is small beside the time since the last.
    pub fn save_if_worthwhile(&mut self, sources: Sources) -> Result<()> {
        if sources.engine.setup.is_read_only() || sources.engine.now()?.is_beneath_writer() {
            return Ok(());
        }
        self.catch_up(sources, Vec::new())?;
        let rows = self.digests.len();
        let is_affordable = self.saved_at.elapsed() > Duration::from_micros(20 * rows as u64);
        if self.unsaved_changes == 0 || !(is_affordable || self.unsaved_changes * 64 > rows) {
            return Ok(());
        }
        let draft = Draft::begin(&sources.engine.setup.root, &self.collection)?;
        self.catch_up(sources, Vec::new())?;
        let rows =
            self.table.rows().map(|row| (&**row, self.digests.get(&row.name).copied().unwrap_or(DOUBTFUL)));
        draft.finish(self.indexer.version, &self.seen.clone().unwrap_or_default().0, rows)?;
        (self.unsaved_changes, self.saved_at) = (0, Instant::now());
        Ok(())
    }

    /// Accounts for every commit so far, and checks the folders in `doubted` against their files.
    fn catch_up(&mut self, sources: Sources, mut doubted: Names) -> Result<()> {
        let engine = sources.engine;
        let everything = stripes::all(&engine.setup.config);
        let mut stillness = None;
        for round in 0.. {
            if round >= UNLOCKED_ROUNDS && stillness.is_none() {
                stillness = hold_up_writers(engine)?;
            }
            let now = engine.settled(everything)?;
            let reached = (now.place.clone(), sources.feed.end());
            if self.seen.as_ref() == Some(&reached) && doubted.is_empty() {
                break;
            }
            // Taken, so that an error below leaves everything to be checked.
            let changed = self.seen.take().and_then(|seen| self.changed_since(sources, &now, &seen));
            let snapshot = now.snapshot(&engine.setup, everything)?;
            let mut changed: HashSet<_> = match changed {
                Some(changed) => changed.into_iter().collect(),
                None => {
                    // Checking everything is too slow to hold writers up for, unless they outrun the ring for good.
                    stillness = stillness.filter(|_| round >= 2 * UNLOCKED_ROUNDS);
                    doubted.extend(self.every_folder(sources)?);
                    self.names_among(snapshot.overlay.folders.keys()).collect()
                }
            };
            let edited = self.outdated(sources, std::mem::take(&mut doubted));
            let edited: Names = edited.into_iter().filter(|name| !changed.contains(name)).collect();
            let differing = self.compute(sources, &snapshot, changed.iter().chain(&edited));
            if self.is_loaded {
                // Followers have not heard of what only the stamps told.
                let unheard = differing.into_iter().filter(|&name| !changed.contains(name));
                sources.feed.publish(unheard.map(|name| self.collection.folder(name)));
            }
            self.seen = Some(reached);
            changed.extend(edited);
            let is_computed = |name| changed.contains(&name);
            let is_disturbed = |since: Vec<Folder>| self.names_among(&since).any(is_computed);
            // No lock holds up a writer on another mount.
            if changed.is_empty()
                || snapshot.moment.is_beneath_writer()
                || !engine.now()?.changed_since(&snapshot.moment.place).is_none_or(is_disturbed)
            {
                break;
            }
        }
        Ok(())
    }

    /// The names of the folders that the ring or the feed has had since, if both still know.
    fn changed_since(&self, sources: Sources, now: &Moment, seen: &(RingPosition, u64)) -> Option<Names> {
        let committed = now.changed_since(&seen.0)?;
        let edited = sources.feed.since(seen.1).1?;
        Some(self.names_among(committed.iter().chain(&edited)).collect())
    }

    fn names_among<'a>(
        &self,
        folders: impl IntoIterator<Item = &'a Folder>,
    ) -> impl Iterator<Item = Arc<str>> {
        folders.into_iter().filter(|folder| folder.is_in(&self.collection)).map(|folder| folder.name().into())
    }

    /// Returns the names whose header came out different.
    fn compute<'a>(
        &mut self,
        sources: Sources,
        snapshot: &Snapshot,
        names: impl Iterator<Item = &'a Arc<str>>,
    ) -> Vec<&'a str> {
        let (root, inputs) = (&sources.engine.setup.root, self.indexer.inputs);
        let computed = in_parallel(&names.collect::<Vec<_>>(), |&name| {
            let (folder, used) = (self.collection.folder(name), Cell::new(0));
            // The stamps come first: an edit during the read then shows as a difference.
            let digests: Vec<_> =
                inputs.iter().map(|input| stamps::digest(root, &folder.join(input))).collect();
            let note = |entry: &str| {
                used.set(
                    used.get() | inputs.iter().position(|input| *input == entry).map_or(0, |at| 1 << at),
                );
            };
            let reader = Reader { setup: &sources.engine.setup, snapshot, note: &note };
            let header = (self.indexer.compute)(&reader, &folder);
            let is_present = header.is_some() || root.is_dir(folder.path()).unwrap_or(true);
            // The stamps say nothing of a header that did not come from the files alone.
            let is_overlaid = snapshot.overlay.folders.contains_key(&folder);
            let digest =
                if is_overlaid { DOUBTFUL } else { stamps::combine(used.get(), |input| digests[input]) };
            (name, is_present.then_some(digest), header)
        });
        let mut differing = Vec::new();
        for (name, digest, header) in computed {
            let digest = digest.map(|digest| {
                if header.as_ref().is_some_and(|header| header.provisional) { DOUBTFUL } else { digest }
            });
            if digest.is_some_and(|digest| digest == DOUBTFUL || header.is_none()) {
                self.unsettled.insert(name.clone());
            } else {
                self.unsettled.remove(name);
            }
            let before = match digest {
                Some(digest) => self.digests.insert(name.clone(), digest),
                None => self.digests.remove(name),
            };
            let differs = self.table.set(name, header);
            differing.extend(differs.then_some(&**name));
            self.unsaved_changes += usize::from(differs || before != digest);
        }
        differing
    }

    /// Those of `names` whose files are not as they were. A known folder that is gone is among them.
    fn outdated(&self, sources: Sources, names: Names) -> Names {
        let is_outdated = |name: &Arc<str>| match self.digests.get(name) {
            Some(_) if self.table.get(name).is_none() => true,
            Some(&kept) => stamps::differ(kept, self.digest_like(kept, sources, name)),
            None => true,
        };
        let verdicts = in_parallel(&names, is_outdated);
        names
            .into_iter()
            .zip(verdicts)
            .filter_map(|(name, is_outdated)| is_outdated.then_some(name))
            .collect()
    }

    /// The present digest of the inputs that `kept` was taken from.
    fn digest_like(&self, kept: u64, sources: Sources, name: &str) -> u64 {
        stamps::combine(kept as stamps::Inputs, |input| {
            let Some(input) = self.indexer.inputs.get(input) else { return DOUBTFUL };
            stamps::digest(
                &sources.engine.setup.root,
                &[self.collection.path(), "/", name, "/", input].concat(),
            )
        })
    }

    fn provisional(&self) -> Names {
        // Without this shortcut a burst of writes would be walked through on every listing.
        if !self.table.has_provisional() {
            return Vec::new();
        }
        self.unsettled
            .iter()
            .filter(|name| self.table.get(name).is_some_and(|row| row.header.provisional))
            .cloned()
            .collect()
    }

    fn added_or_removed(&mut self, sources: Sources) -> Result<Names> {
        if !stamps::differ(
            self.directory_digest,
            stamps::digest(&sources.engine.setup.root, self.collection.path()),
        ) {
            return Ok(Vec::new());
        }
        let (_, added_or_removed) = self.compare_directory(sources)?;
        Ok(added_or_removed)
    }

    fn every_folder(&mut self, sources: Sources) -> Result<Names> {
        self.compare_directory(sources).map(|(kept, others)| kept.into_iter().chain(others).collect())
    }

    /// The known folders that are still there, and those that are new or gone.
    fn compare_directory(&mut self, sources: Sources) -> Result<(Names, Names)> {
        let (root, path) = (&sources.engine.setup.root, self.collection.path());
        let (digest, mut kept, mut others) = (stamps::digest(root, path), Vec::new(), Vec::new());
        for name in root.list_dirs(path)? {
            match self.digests.get_key_value(&*name) {
                Some((known, _)) => kept.push(known.clone()),
                None => others.push(name.into()),
            }
        }
        // A directory that changes while it is read may list a name twice.
        kept.sort_unstable_by_key(|name| name.as_ptr());
        kept.dedup_by_key(|name| name.as_ptr());
        if kept.len() < self.digests.len() {
            let is_gone =
                |name: &&Arc<str>| kept.binary_search_by_key(&name.as_ptr(), |kept| kept.as_ptr()).is_err();
            others.extend(self.digests.keys().filter(is_gone).cloned());
        }
        self.directory_digest = digest;
        Ok((kept, others))
    }
}

/// While the lock lives, no commit begins. Those under way end by themselves, or stay as they are.
fn hold_up_writers(engine: &Engine) -> Result<Option<Lock>> {
    unless_busy(engine.setup.locks(None).acquire(
        paths::JOURNAL_LOCK,
        LockMode::Exclusive,
        Duration::from_millis(5),
    ))
}

fn in_parallel<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    if items.len() < 2 * FOLDERS_PER_THREAD {
        return items.iter().map(work).collect();
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(8);
    std::thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads).max(FOLDERS_PER_THREAD));
        let workers: Vec<_> =
            shares.map(|share| scope.spawn(|| share.iter().map(&work).collect::<Vec<_>>())).collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
