//! Everything that one process holds of an open store.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::commit::group::Committer;
use super::commit::staging::Stager;
use super::commit::timer::Timer;
use super::disk::paths;
use super::disk::root::Root;
use super::engine::{Engine, log_failure};
use super::headers::index::Index;
use super::headers::listing::Sources;
use super::shared::state::RingPosition;
use super::watch::{Watched, Watcher};
use crate::backend::config::Config;
use crate::backend::feed::Feed;
use crate::backend::{Changes, Cursor, Schema};
use crate::error::Result;

/// How often a follower looks at the ring when no watcher wakes it.
const RING_POLL: Duration = Duration::from_millis(20);
/// With a watcher it still looks this often, in case every event was dropped.
const WATCHED_RING_POLL: Duration = Duration::from_secs(1);

pub struct Instance {
    pub engine: Arc<Engine>,
    pub index: Arc<Index>,
    pub feed: Arc<Feed>,
    pub committer: Committer,
    pub stager: Stager,
    pub timer: Timer,
    watcher: Option<Watcher>,
}

impl Instance {
    pub fn open(root: Root, config: Config, schema: &Arc<dyn Schema>) -> Result<Self> {
        let engine = Arc::new(Engine::open(root.clone(), config)?);
        let (index, feed) = (Arc::new(Index::new(schema.clone())), Arc::<Feed>::default());
        let watch = || {
            let (engine, index, polled) = (engine.clone(), index.clone(), feed.clone());
            let mut seen = None;
            let poll = Box::new(move || {
                drop(index.refresh(Sources { engine: &engine, feed: &polled, is_watched: true }));
                // No event tells followers of commits either.
                let place = engine.snapshot().ok().map(|now| now.place);
                if std::mem::replace(&mut seen, place) != place {
                    polled.wake();
                }
            });
            Watcher::start(Watched { root, schema: schema.clone(), feed: feed.clone(), poll })
        };
        let watcher = engine.config.watch.then(watch).transpose()?;
        let (committer, stager, timer) = Default::default();
        Ok(Self { engine, index, feed, committer, stager, timer, watcher })
    }

    pub fn sources(&self) -> Sources<'_> {
        Sources { engine: &self.engine, feed: &self.feed, is_watched: self.watcher.is_some() }
    }

    /// Commits are read from the ring, and everything else from the feed.
    pub fn changes(&self, after: Option<Cursor>, wait: Duration) -> Result<Changes> {
        let began = Instant::now();
        loop {
            let now = self.engine.snapshot()?;
            let place = now.place;
            let cursor_at = |position| Cursor([place.generation, place.offset, position]);
            let Some(Cursor([generation, offset, position])) = after else {
                return Ok(Changes { cursor: cursor_at(self.feed.end()), folders: Some(Vec::new()) });
            };
            let ((end, edited), left) = (self.feed.since(position), wait.saturating_sub(began.elapsed()));
            if Some(cursor_at(end)) != after || left.is_zero() {
                let committed = now.changed_since(RingPosition { generation, offset });
                let folders = committed.zip(edited).map(|(committed, edited)| [committed, edited].concat());
                return Ok(Changes { cursor: cursor_at(end), folders });
            }
            self.feed
                .wait(position, left.min(if self.watcher.is_some() { WATCHED_RING_POLL } else { RING_POLL }));
        }
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.watcher = None;
        let has_committed = self.timer.stop();
        // A store that was removed meanwhile must not be made again.
        if !matches!(self.engine.root.stat(paths::MARKER), Ok(Some(_))) {
            return;
        }
        // A writer that exits without closing leaves its records, and a recovery would replay them at any later time.
        let has_records = || {
            self.engine
                .snapshot()
                .is_ok_and(|now| now.live.is_some_and(|(_, state)| !state.tail.end.is_start()))
        };
        if has_committed || (!self.engine.is_read_only() && has_records()) {
            log_failure(self.engine.checkpoint_and_shrink());
        }
        // Without a snapshot the next open is slower, nothing else.
        let _ = self.index.close(self.sources());
    }
}
