//! How a backend is set up.

use std::time::Duration;

/// What a handle may do to a store.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Access {
    /// Read and write, creating the store if it is missing.
    #[default]
    Create,
    /// Read and write a store that exists.
    Write,
    /// Read a store that exists. Nothing is created or changed, not even a cache.
    ReadOnly,
}

/// What a commit survives once it has returned.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Durability {
    /// Every commit survives `kill -9` and a power cut.
    #[default]
    Durable,
    /// A commit of a single log line is not flushed. It survives `kill -9`; a power cut may lose the last
    /// second of such lines, and damages nothing older. All other commits are durable.
    Buffered,
}

#[derive(Debug, Clone)]
pub struct Config {
    pub access: Access,
    pub durability: Durability,
    /// The handle is for reading, so it leaves recovery to others when that would mean taking a writer for dead.
    pub is_for_reading: bool,
    pub watch: bool,
    pub lock_timeout: Duration,
    pub tuning: Tuning,
}

/// Sizes that only tests change, to reach rare paths quickly.
#[derive(Debug, Clone)]
pub struct Tuning {
    /// At most 128, and the same in every process.
    pub stripes: u32,
    pub journal_min_bytes: u64,
    pub journal_max_bytes: u64,
    pub ring_bytes: u64,
    pub summary_buckets: u64,
    /// How old the oldest commit may get before a checkpoint. `None` also means no background thread.
    pub checkpoint_after: Option<Duration>,
    /// A checkpoint of more files and directories than this flushes the file system instead.
    pub flush_one_by_one: usize,
}

impl Default for Config {
    fn default() -> Self {
        let tuning = Tuning {
            stripes: 128,
            journal_min_bytes: 64 << 10,
            journal_max_bytes: 16 << 20,
            ring_bytes: 256 << 10,
            summary_buckets: 1024,
            checkpoint_after: Some(Duration::from_secs(1)),
            flush_one_by_one: 256,
        };
        let (access, durability) = Default::default();
        Self {
            access,
            durability,
            is_for_reading: false,
            watch: false,
            lock_timeout: Duration::from_secs(30),
            tuning,
        }
    }
}
