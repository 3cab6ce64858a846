//! Unlocked lock files, kept open: opening and closing one costs more than locking it.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use crate::backend::forks::Forks;

/// In the whole process, however many stores it has open.
const MOST_IDLE: usize = 48;

static IDLE: AtomicUsize = AtomicUsize::new(0);

/// Which file it is, who may use it again, and how many forks there had been before it was opened.
#[derive(Clone, Copy, PartialEq)]
pub struct Tag {
    path: u128,
    generation: u64,
    forks: Forks,
}

impl Tag {
    /// `None` if forks cannot be counted.
    pub fn now(path: &str, generation: u64) -> Option<Self> {
        Some(Self { path: xxhash_rust::xxh3::xxh3_128(path.as_bytes()), generation, forks: Forks::now()? })
    }
}

/// The mutex is only ever tried, as a fork may leave it locked.
#[derive(Default)]
pub struct IdleLocks(Mutex<Vec<Idle>>);

struct Idle {
    tag: Tag,
    file: Option<fs::File>,
}

impl IdleLocks {
    pub fn take(&self, tag: Tag) -> Option<fs::File> {
        let mut idle = self.0.try_lock().ok()?;
        let at = idle.iter().rposition(|idle| idle.tag == tag)?;
        idle.remove(at).file.take()
    }

    pub fn keep(&self, tag: Tag, file: fs::File) {
        let Ok(mut idle) = self.0.try_lock() else { return };
        idle.push(Idle { tag, file: Some(file) });
        if IDLE.fetch_add(1, SeqCst) >= MOST_IDLE {
            idle.remove(0);
        }
    }
}

impl Drop for Idle {
    fn drop(&mut self) {
        IDLE.fetch_sub(1, SeqCst);
        // A child may have closed what it inherited, and the number may now be another file's.
        if self.file.is_some() && self.tag.forks.is_inherited() {
            std::mem::forget(self.file.take());
        }
    }
}
