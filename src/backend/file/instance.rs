//! Everything that one process holds of an open store.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::commit::group::Committer;
use super::disk::paths;
use super::engine::Engine;
use super::headers::index::Index;
use super::headers::listing::Sources;
use super::shared::files::Setup;
use super::shared::ring::RingPosition;
use super::timer::Timer;
use super::watch::{Watched, Watcher};
use crate::backend::feed::Feed;
use crate::backend::{Changes, Cursor};
use crate::error::{Result, log_failure};
use crate::sync;

/// How often a follower looks at the ring when no watcher wakes it.
const RING_POLL: Duration = Duration::from_millis(20);
/// With a watcher it still looks this often, in case every event was dropped.
const WATCHED_RING_POLL: Duration = Duration::from_secs(1);

pub struct Instance {
    pub engine: Arc<Engine>,
    pub index: Arc<Index>,
    /// The folders that were changed from outside.
    pub feed: Arc<Feed>,
    pub committer: Committer,
    pub timer: Timer,
    /// The folders that commits have changed, copied from the ring: a place in the ring is too large for a cursor.
    commits: Feed,
    copied_up_to: Mutex<Option<RingPosition>>,
    /// Tells this instance's cursors from those that a forked child has inherited.
    id: u64,
    watcher: Option<Watcher>,
}

impl Instance {
    pub fn open(setup: Setup) -> Result<Self> {
        let engine = Arc::new(Engine::open(setup)?);
        log_failure("tidying up after a killed writer", engine.tidy());
        let index = Arc::new(Index::new(engine.setup.schema.clone()));
        let feed = Arc::<Feed>::default();
        let watcher = engine.setup.config.watch.then(|| watch(&engine, &index, &feed)).transpose()?;
        Ok(Self {
            id: engine.setup.root.disk().random(),
            engine,
            index,
            feed,
            committer: Committer::default(),
            timer: Timer::default(),
            commits: Feed::default(),
            copied_up_to: Mutex::default(),
            watcher,
        })
    }

    pub fn sources(&self) -> Sources<'_> {
        Sources { engine: &self.engine, feed: &self.feed, is_watched: self.watcher.is_some() }
    }

    pub fn changes(&self, after: Option<Cursor>, wait: Duration) -> Result<Changes> {
        let began = Instant::now();
        loop {
            self.copy_from_ring()?;
            let Some(Cursor([id, commits_seen, edits_seen])) = after else {
                let cursor = Cursor([self.id, self.commits.end(), self.feed.end()]);
                return Ok(Changes { cursor, folders: Some(Vec::new()) });
            };
            let (commits_end, committed) = self.commits.since(commits_seen);
            let (edits_end, edited) = self.feed.since(edits_seen);
            let cursor = Cursor([self.id, commits_end, edits_end]);
            let left = wait.saturating_sub(began.elapsed());
            if Some(cursor) != after || left.is_zero() {
                let folders = committed.zip(edited).filter(|_| id == self.id);
                return Ok(Changes {
                    cursor,
                    folders: folders.map(|(committed, edited)| [committed, edited].concat()),
                });
            }
            let poll = if self.watcher.is_some() { WATCHED_RING_POLL } else { RING_POLL };
            self.feed.wait(edits_seen, left.min(poll));
        }
    }

    fn copy_from_ring(&self) -> Result<()> {
        let mut copied_up_to = sync::lock(&self.copied_up_to);
        let now = self.engine.now()?;
        match copied_up_to.replace(now.place.clone()).map(|from| now.changed_since(&from)) {
            Some(Some(folders)) => self.commits.publish(folders),
            Some(None) => self.commits.lose_track(),
            None => {}
        }
        Ok(())
    }
}

fn watch(engine: &Arc<Engine>, index: &Arc<Index>, feed: &Arc<Feed>) -> Result<Watcher> {
    let Setup { root, schema, .. } = engine.setup.clone();
    let (engine, index, polled) = (engine.clone(), index.clone(), feed.clone());
    let mut seen = None;
    let poll = Box::new(move || {
        drop(index.refresh(Sources { engine: &engine, feed: &polled, is_watched: true }));
        // No event tells followers of commits either.
        let place = engine.now().ok().map(|now| now.place);
        if seen != place {
            seen = place;
            polled.wake();
        }
    });
    Watcher::start(Watched { root, schema, feed: feed.clone(), poll })
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.watcher = None;
        self.timer.stop();
        // A store that was removed meanwhile must not be made again.
        if matches!(self.engine.setup.root.stat(paths::MARKER), Ok(Some(_))) {
            log_failure("a checkpoint", self.engine.close());
            // Without a snapshot the next open is slower, nothing else.
            let _ = self.index.close(self.sources());
        }
    }
}
