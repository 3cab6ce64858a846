//! Tells followers within one process which folders changed.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex};
use std::time::Duration;

use super::Folder;
use crate::sync;

/// A follower further behind than this rescans.
const KEPT: usize = 16_384;

/// How far a follower has read. Only the backend that made it knows what the numbers mean.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Cursor(pub [u64; 3]);

/// What changed since a cursor.
#[derive(Debug)]
pub struct Changes {
    /// Where to go on from.
    pub cursor: Cursor,
    /// The folders, or `None` if the backend has lost track and the follower must rescan.
    pub folders: Option<Vec<Folder>>,
}

#[derive(Default)]
pub struct Feed {
    recent: Mutex<Recent>,
    moved: Condvar,
}

#[derive(Default)]
struct Recent {
    /// The position after the last event.
    end: u64,
    /// `None` only wakes followers.
    events: VecDeque<Option<Folder>>,
    waiting: usize,
}

impl Feed {
    pub fn publish(&self, folders: impl IntoIterator<Item = Folder>) {
        self.record(|recent| folders.into_iter().for_each(|folder| recent.push(Some(folder))));
    }

    pub fn wake(&self) {
        self.record(|recent| recent.push(None));
    }

    /// Makes every follower rescan.
    pub fn lose_track(&self) {
        self.record(|recent| {
            recent.events.clear();
            recent.end += 1;
        });
    }

    pub fn end(&self) -> u64 {
        sync::lock(&self.recent).end
    }

    /// Returns when something has happened after `position`, or `wait` has passed.
    pub fn wait(&self, position: u64, wait: Duration) {
        let mut recent = sync::lock(&self.recent);
        recent.waiting += 1;
        sync::wait_until(&self.moved, recent, wait, |recent| recent.end != position).waiting -= 1;
    }

    /// The present position, and the folders since `position` if they are still known.
    pub fn since(&self, position: u64) -> (u64, Option<Vec<Folder>>) {
        let recent = sync::lock(&self.recent);
        let first =
            recent.end.checked_sub(position).and_then(|new| recent.events.len().checked_sub(new as usize));
        (recent.end, first.map(|first| recent.events.range(first..).flatten().cloned().collect()))
    }

    fn record(&self, change: impl FnOnce(&mut Recent)) {
        let mut recent = sync::lock(&self.recent);
        change(&mut recent);
        if recent.waiting > 0 {
            self.moved.notify_all();
        }
    }
}

impl Recent {
    fn push(&mut self, event: Option<Folder>) {
        if self.events.len() == KEPT {
            self.events.pop_front();
        }
        self.events.push_back(event);
        self.end += 1;
    }
}
