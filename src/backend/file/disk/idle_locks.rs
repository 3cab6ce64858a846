//! Unlocked lock files, kept open: opening and closing one costs more than locking it.
//!
//! A forked child shares its parent's descriptors, and would keep alive a lock that the parent took on one of
//! them and was killed with. So a file that was open during a fork is never used again.

use std::fs;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{LazyLock, Mutex};

/// In the whole process, however many stores it has open.
const MOST_IDLE: usize = 48;

static IDLE: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicU64 = AtomicU64::new(0);
/// What `FORKS` was when this process began.
static INHERITED_BEFORE: AtomicU64 = AtomicU64::new(0);

/// Which file it is, who may use it again, and how many forks there had been before it was opened.
#[derive(Clone, Copy, PartialEq)]
pub struct Tag {
    path: u128,
    era: u64,
    forks: u64,
}

impl Tag {
    /// `None` if forks cannot be counted.
    pub fn now(path: &str, era: u64) -> Option<Self> {
        static ARE_FORKS_COUNTED: LazyLock<bool> = LazyLock::new(count_forks);
        let path = xxhash_rust::xxh3::xxh3_128(path.as_bytes());
        ARE_FORKS_COUNTED.then(|| Self { path, era, forks: FORKS.load(SeqCst) })
    }
}

#[expect(unsafe_code)]
fn count_forks() -> bool {
    extern "C" fn count() {
        FORKS.fetch_add(1, SeqCst);
    }
    extern "C" fn begin_child() {
        INHERITED_BEFORE.store(FORKS.fetch_add(1, SeqCst) + 1, SeqCst);
    }
    // Before and after, so that a file that another thread opens during the fork is outdated too.
    // SAFETY: the handlers only touch atomics, which is async-signal-safe.
    unsafe { libc::pthread_atfork(Some(count), Some(count), Some(begin_child)) == 0 }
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
        if self.file.is_some() && self.tag.forks < INHERITED_BEFORE.load(SeqCst) {
            std::mem::forget(self.file.take());
        }
    }
}
