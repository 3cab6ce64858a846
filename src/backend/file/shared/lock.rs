//! Kernel locks, with a timeout.
//!
//! They are taken in this order: directory locks by ascending stripe, the flush lock, the journal lock.

use std::time::{Duration, Instant};

use crate::backend::Folder;
use crate::backend::config::{Access, Config};
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Handle, Root};
use crate::backend::file::disk::{LockMode, OpenMode};
use crate::error::{Error, Result};

/// A set of directory locks: each folder maps to one bit.
pub type Stripes = u128;

pub fn stripes_of(folders: &[Folder], config: &Config) -> Stripes {
    let stripe =
        |folder: &Folder| xxhash_rust::xxh3::xxh3_64(folder.path().as_bytes()) % config.tuning.stripes as u64;
    folders.iter().fold(0, |stripes, folder| stripes | 1 << stripe(folder))
}

pub fn lock_stripes(
    root: &Root,
    config: &Config,
    stripes: Stripes,
    mode: LockMode,
    open_id: Option<u64>,
) -> Result<Vec<Lock>> {
    lock_files(stripes).map(|path| Lock::acquire(root, config, &path, mode, open_id)).collect()
}

/// `None` at once if one of them is taken.
pub fn try_lock_stripes(
    root: &Root,
    config: &Config,
    stripes: Stripes,
    mode: LockMode,
) -> Result<Option<Vec<Lock>>> {
    let attempt = |path: String| {
        let mut lock = Lock::open(root, config, &path, None)?;
        Ok(lock.try_acquire(mode)?.then_some(lock))
    };
    lock_files(stripes).map(attempt).collect()
}

fn lock_files(stripes: Stripes) -> impl Iterator<Item = String> {
    let without_lowest = |left: &Stripes| Some(left & left.wrapping_sub(1));
    let remainders = std::iter::successors(Some(stripes), without_lowest).take_while(|left| *left != 0);
    remainders.map(|left| paths::stripe_lock(left.trailing_zeros()))
}

/// A lock file, which is unlocked when dropped.
pub struct Lock {
    /// `None` in a read-only store that no writer has ever opened.
    file: Option<Handle>,
    held: bool,
}

impl Lock {
    /// With the open_id of a [`EngineFiles`](super::files::EngineFiles), the file need not be opened anew. The caller must
    /// then see, once it has the lock, that this control is still current.
    pub fn open(root: &Root, config: &Config, path: &str, open_id: Option<u64>) -> Result<Self> {
        let file = match config.access {
            Access::ReadOnly => root.open_if_present(path, OpenMode::Read)?,
            _ => Some(open_id.map_or_else(|| root.ensure(path), |open_id| root.open_lock(path, open_id))?),
        };
        Ok(Self { file, held: false })
    }

    pub fn acquire(
        root: &Root,
        config: &Config,
        path: &str,
        mode: LockMode,
        open_id: Option<u64>,
    ) -> Result<Self> {
        let (mut lock, mut wait) = (Self::open(root, config, path, open_id)?, Wait::new(root, config));
        while !lock.try_acquire(mode)? {
            wait.pause(path)?;
        }
        Ok(lock)
    }

    pub fn try_acquire(&mut self, mode: LockMode) -> Result<bool> {
        self.held = self.file.as_ref().map_or(Ok(true), |file| file.try_lock(mode))?;
        Ok(self.held)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile has the descriptor too.
        if let Some(file) = self.file.take().filter(|file| !self.held || file.unlock().is_ok()) {
            file.close_lock();
        }
    }
}

/// Waits by polling, since `flock` has no timeout.
pub struct Wait<'a> {
    root: &'a Root,
    timeout: Duration,
    began: Option<Instant>,
}

impl<'a> Wait<'a> {
    /// Most holders are done within one flush of a fast disk, which is less than the shortest sleep.
    const YIELDING: Duration = Duration::from_micros(200);
    const LONGEST_SLEEP: Duration = Duration::from_millis(1);

    pub fn new(root: &'a Root, config: &Config) -> Self {
        Self { root, timeout: config.lock_timeout, began: None }
    }

    /// Lets a moment pass, or fails if `lock` has been waited for too long.
    pub fn pause(&mut self, lock: &str) -> Result<()> {
        let waited = self.began.get_or_insert_with(Instant::now).elapsed();
        if waited > self.timeout {
            let lock = self.root.path().join(lock);
            return Err(Error::Busy(format!("{} stayed locked for {:?}", lock.display(), self.timeout)));
        }
        let sleep =
            if waited < Self::YIELDING { Duration::ZERO } else { (waited / 8).min(Self::LONGEST_SLEEP) };
        self.root.disk().pause(sleep);
        Ok(())
    }
}
