//! Counts forks. A child shares its parent's descriptors, and would keep alive a lock that the parent took through
//! one of them and was killed with. So a descriptor that was open during a fork is never used again.

#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

static FORKS: AtomicU64 = AtomicU64::new(0);
/// What `FORKS` was when this process began.
static INHERITED_BEFORE: AtomicU64 = AtomicU64::new(0);

/// How many forks there had been at some moment.
#[derive(Clone, Copy, PartialEq)]
pub struct Forks(u64);

impl Forks {
    /// `None` if they cannot be counted.
    pub fn now() -> Option<Self> {
        static ARE_COUNTED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(start_counting);
        ARE_COUNTED.then(|| Self(FORKS.load(SeqCst)))
    }

    /// Whether that moment was in an ancestor of this process.
    pub fn is_inherited(self) -> bool {
        self.0 < INHERITED_BEFORE.load(SeqCst)
    }
}

#[cfg(not(target_os = "linux"))]
fn start_counting() -> bool {
    false
}

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
fn start_counting() -> bool {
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
