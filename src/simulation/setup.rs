//! Opens a store on the simulated machine.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::disk::Process;
use super::model::TRACE_BODIES;
use crate::backend::config::{Config, Tuning};
use crate::backend::file::FileBackend;
use crate::backend::file::disk::Disk;
use crate::{Layout, Result, Store, Timestamp};

/// How the store broke a promise.
pub type Verdict<T = ()> = std::result::Result<T, String>;

/// Small, so that journals fill, rings wrap, and chats share locks.
pub fn config() -> Config {
    let tuning = Tuning {
        stripes: 4,
        journal_min_bytes: 5 << 10,
        journal_max_bytes: 9 << 10,
        ring_bytes: 256,
        summary_buckets: 1,
        checkpoint_after: None,
        flush_one_by_one: 100,
    };
    Config { tuning, lock_timeout: Duration::from_secs(60), ..Config::default() }
}

pub fn open(process: &Process, config: Config) -> Result<Store> {
    let backend =
        FileBackend::open_on(Arc::new(process.clone()), Path::new("store"), config, Arc::new(Layout))?;
    // With the machine's own time and ids, a seed decides every byte.
    let (for_clock, for_ids) = (process.clone(), process.clone());
    Store::options()
        .clock(move || Timestamp::from_nanosecond(for_clock.now_ns().into()).unwrap())
        .ids(move || format!("{:016x}", for_ids.random()))
        .trace_bodies(TRACE_BODIES)
        .open_backend(Arc::new(backend))
}
