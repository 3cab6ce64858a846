//! The headers of one collection, and what is known of their freshness.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::snapshot::{Draft, SnapshotFile};
use super::stamps::{self, DOUBTFUL};
use crate::backend::feed::Feed;
use crate::backend::file::disk::paths;
use crate::backend::file::engine::{Engine, Snapshot};
use crate::backend::file::reader::Reader;
use crate::backend::file::shared::state::RingPosition;
use crate::backend::table::Table;
use crate::backend::{Collection, Indexer, Row, Scan};
use crate::error::{Error, Result};

/// After this many rounds with writers getting in between, one round is made with writers held up.
const UNLOCKED_ROUNDS: usize = 3;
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
        let saved = SnapshotFile::open(&sources.engine.root, collection, indexer.version);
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
        if sources.is_watched || scan.cached {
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
        if sources.engine.is_read_only() {
            return Ok(());
        }
        self.catch_up(sources, Vec::new())?;
        let rows = self.digests.len();
        let is_affordable = self.saved_at.elapsed() > Duration::from_micros(20 * rows as u64);
        if self.unsaved_changes == 0 || !(is_affordable || self.unsaved_changes * 64 > rows) {
            return Ok(());
        }
        let draft = Draft::begin(&sources.engine.root, &self.collection)?;
        self.catch_up(sources, Vec::new())?;
        let rows =
            self.table.rows().map(|row| (&**row, self.digests.get(&row.name).copied().unwrap_or(DOUBTFUL)));
        draft.finish(self.indexer.version, self.seen.unwrap_or_default().0, rows)?;
        (self.unsaved_changes, self.saved_at) = (0, Instant::now());
        Ok(())
    }

    /// Accounts for every commit so far, and checks the folders in `doubted` against their files.
    fn catch_up(&mut self, sources: Sources, mut doubted: Names) -> Result<()> {
        let engine = sources.engine;
        for round in 0.. {
            let mut now = engine.snapshot()?;
            let mut stillness = None;
            if round >= UNLOCKED_ROUNDS || is_applying(&now) {
                (now, stillness) = hold_writers(engine).map(|(now, lock)| (now, Some(lock)))?;
            }
            if now.unrecovered != 0 {
                return Err(Error::NeedsRecovery);
            }
            let (place, position) = (now.place, sources.feed.end());
            if self.seen == Some((place, position)) && doubted.is_empty() {
                break;
            }
            // Taken, so that an error below leaves everything to be checked.
            let changed =
                self.seen.take().map(|seen| self.changed_since(sources, &now, seen)).transpose()?.flatten();
            if changed.is_none() {
                // Checking everything is too slow to hold writers up for, unless they outrun the ring for good.
                stillness = stillness.filter(|_| round >= 2 * UNLOCKED_ROUNDS);
                doubted.extend(self.every_folder(sources)?);
            }
            let changed: HashSet<_> = changed.into_iter().flatten().collect();
            let edited = self.outdated(sources, std::mem::take(&mut doubted));
            let differing = self.compute(
                sources,
                &now,
                changed.iter().chain(edited.iter().filter(|name| !changed.contains(*name))),
            );
            if self.is_loaded {
                // Followers have not heard of what only the stamps told.
                let unheard = differing.into_iter().filter(|&name| !changed.contains(name));
                sources.feed.publish(unheard.map(|name| self.collection.folder(name)));
            }
            self.seen = Some((place, position));
            if stillness.is_some() || now.live.is_none() || (changed.is_empty() && edited.is_empty()) {
                break;
            }
        }
        Ok(())
    }

    /// The names of the folders that the ring or the feed has had since, if both still know.
    fn changed_since(
        &self,
        sources: Sources,
        now: &Snapshot,
        seen: (RingPosition, u64),
    ) -> Result<Option<Names>> {
        let folders = now
            .changed_since(seen.0)
            .zip(sources.feed.since(seen.1).1)
            .map(|(committed, edited)| committed.into_iter().chain(edited));
        Ok(folders.map(|folders| {
            folders
                .filter(|folder| folder.is_in(&self.collection))
                .map(|folder| folder.name().into())
                .collect()
        }))
    }

    /// Returns the names whose header came out different.
    fn compute<'a>(
        &mut self,
        sources: Sources,
        now: &Snapshot,
        names: impl Iterator<Item = &'a Arc<str>>,
    ) -> Vec<&'a str> {
        let (root, inputs) = (&sources.engine.root, self.indexer.inputs);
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
            let reader = Reader { root, summary_cache: now.summary_cache(), generation: None, note: &note };
            let header = (self.indexer.compute)(&reader, &folder);
            let is_present = header.is_some() || root.is_dir(folder.path()).unwrap_or(true);
            (name, is_present.then(|| stamps::combine(used.get(), |input| digests[input])), header)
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
            stamps::digest(&sources.engine.root, &[self.collection.path(), "/", name, "/", input].concat())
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
            stamps::digest(&sources.engine.root, self.collection.path()),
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
        let (root, path) = (&sources.engine.root, self.collection.path());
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

fn is_applying(now: &Snapshot) -> bool {
    now.live.as_ref().is_some_and(|(_, state)| state.is_applying())
}

/// Waits for a moment at which no commit is half applied, and keeps it so while the lock lives.
fn hold_writers(engine: &Engine) -> Result<(Snapshot, crate::backend::file::shared::lock::Lock)> {
    if !engine.is_read_only() {
        let mut flusher = engine.flusher()?;
        flusher.catch_up(&mut [])?;
        return Ok((Snapshot::of(flusher.control, flusher.state), flusher.lock));
    }
    let lock = engine.lock(paths::FLUSH_LOCK)?;
    let (control, state) =
        engine.state_under_lock()?.filter(|(_, state)| !state.is_applying()).ok_or(Error::NeedsRecovery)?;
    Ok((Snapshot::of(control, state), lock))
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
