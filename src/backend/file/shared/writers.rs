//! The handles that write to a store. Each has a directory in `.sheaf/staging/`, named for its mount.
//!
//! On one mount a lock in that directory shows that the writer lives. A shared folder, as Docker Desktop and WSL
//! have, passes on no locks and no memory. So a writer also changes a plain file every second: its heartbeat.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::backend::file::disk::paths::STAGING;
use crate::backend::file::disk::root::{Handle, Root, join};
use crate::backend::file::disk::{FileKind, LockMode, Mount, OpenMode};
use crate::error::{Error, Result};

const LOCK: &str = "lock";
/// It holds the generation that the writer vouches for, and then what changes.
const HEARTBEAT: &str = "heartbeat";
const BEAT_OFFSET: u64 = 8;
const BEAT: Duration = Duration::from_secs(1);
/// A writer on another mount that is silent for this long counts as dead.
const SILENCE: Duration = Duration::from_secs(3);
const LOOK: Duration = Duration::from_millis(100);

/// This handle's place among the writers.
pub struct Writer {
    root: Root,
    /// Its directory, within the staging directory.
    pub name: String,
    generation: AtomicU64,
    lock: Option<Handle>,
    beating: Option<(Sender<()>, JoinHandle<()>)>,
}

/// Who else has written, and has not closed the store.
#[derive(Default)]
pub struct Writers {
    /// The generation that each living writer on this mount vouches for.
    pub living: Vec<u64>,
    /// Those on other mounts, or from before the machine was started again. They may be alive.
    pub distant: Vec<(String, Mount)>,
}

impl Writer {
    /// Without `has_threads` its heartbeat stands still.
    pub fn register(root: &Root, has_threads: bool) -> Result<Self> {
        let mount = root.disk().mount();
        for _ in 0..8 {
            let name = format!("{:x}-{:x}-{:016x}", mount.boot, mount.device, root.disk().random());
            // A sweep may take the directory for a dead writer's before the lock is held.
            let lock = match root.ensure(&file_of(&name, LOCK)) {
                Err(error) if error.io_kind() == Some(ErrorKind::NotFound) && root.is_dir("")? => continue,
                lock => lock?,
            };
            if !lock.try_lock(LockMode::Exclusive)? || root.stat(lock.path())?.is_none() {
                continue;
            }
            let generation = AtomicU64::new(0);
            let mut writer = Self { root: root.clone(), name, generation, lock: Some(lock), beating: None };
            let heartbeat = root.write(&file_of(&writer.name, HEARTBEAT), &[0; 16])?;
            if has_threads {
                writer.beating = Some(start_beating(heartbeat)?);
            }
            return Ok(writer);
        }
        Err(Error::Busy(format!("{STAGING} keeps being removed")))
    }

    /// False if `.sheaf/` was removed, or a writer on another mount took this one for dead.
    pub fn is_registered(&self) -> Result<bool> {
        Ok(self.root.stat(&file_of(&self.name, HEARTBEAT))?.is_some())
    }

    pub fn vouches_for(&self, generation: u64) -> bool {
        self.generation.load(Ordering::Relaxed) == generation
    }

    /// Tells newcomers that nothing of this generation can have been lost while this writer lives.
    pub fn vouch_for(&self, generation: u64) -> Result<()> {
        let heartbeat = self.root.open(&file_of(&self.name, HEARTBEAT), OpenMode::Write)?;
        heartbeat.write_at(&generation.to_le_bytes(), 0)?;
        self.generation.store(generation, Ordering::Relaxed);
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.beating.take() {
            drop(stop);
            let _ = thread.join();
        }
        // What stays, such as files that the journal still refers to, goes with a later sweep.
        let _ = self.root.remove(&file_of(&self.name, HEARTBEAT));
        let _ = self.lock.take().map(|lock| lock.unlock());
        let _ = self.root.remove(&file_of(&self.name, LOCK));
        let _ = self.root.disk().remove_empty_dir(&join(STAGING, &self.name));
    }
}

fn start_beating(heartbeat: Handle) -> Result<(Sender<()>, JoinHandle<()>)> {
    let root = heartbeat.root().clone();
    let (stop, stopped) = mpsc::channel();
    let beat = move || {
        while stopped.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) {
            // A disk that refuses this refuses the other side's writes too.
            let _ = heartbeat.write_at(&heartbeat.root().disk().random().to_le_bytes(), BEAT_OFFSET);
        }
    };
    let thread = std::thread::Builder::new().name("sheaf-heartbeat".into()).spawn(beat);
    Ok((stop, root.at(STAGING, thread)?))
}

impl Writers {
    pub fn find(root: &Root, here: &Mount) -> Result<Self> {
        let mut writers = Self::default();
        for name in root.list_dirs(STAGING)? {
            let Some((mount, heartbeat)) = mount_in(&name).zip(heartbeat_of(root, &name)?) else { continue };
            // On Windows a change of the clock looks like another start, but the lock is still seen.
            if mount.device == here.device && is_locked(root, &name)? {
                writers.living.extend(heartbeat.first_chunk().copied().map(u64::from_le_bytes));
            } else if !mount.shares_locks_with(here) {
                writers.distant.push((name, mount));
            }
        }
        Ok(writers)
    }

    /// Watches the distant writers, and fails if one lives. The others are struck off.
    pub fn outlast_distant(&self, root: &Root) -> Result<()> {
        let heartbeats =
            || self.distant.iter().map(|(name, _)| heartbeat_of(root, name)).collect::<Result<Vec<_>>>();
        let first = heartbeats()?;
        let began = root.disk().elapsed();
        let mut now = first.clone();
        while now.iter().any(Option::is_some) && root.disk().elapsed() - began < SILENCE {
            root.disk().pause(LOOK);
            now = heartbeats()?;
            if now.iter().zip(&first).any(|(now, first)| now.is_some() && now != first) {
                return Err(Error::Busy(format!(
                    "{} has a writer on another mount or machine, with which no locks are shared, as with a \
                     container and its host; close that one first, or run both on one side",
                    root.path().display()
                )));
            }
        }
        self.distant.iter().try_for_each(|(name, _)| root.remove(&file_of(name, HEARTBEAT)))
    }
}

/// Removes what dead writers have left in the staging directory, but for the files that are `needed`.
pub fn sweep(root: &Root, here: &Mount, needed: &[&str]) -> Result<()> {
    for (name, kind) in root.list(STAGING)? {
        let directory = join(STAGING, &name);
        if kind != FileKind::Dir {
            if !needed.contains(&&*name) {
                root.remove(&directory)?;
            }
            continue;
        }
        let is_distant = mount_in(&name).is_some_and(|mount| !mount.shares_locks_with(here));
        if is_distant && heartbeat_of(root, &name)?.is_some() {
            continue;
        }
        // The lock is kept meanwhile, so that a writer which has only just made the directory gives it up.
        let lock = root.open_if_present(&file_of(&name, LOCK), OpenMode::Ensure)?;
        if !lock.as_ref().map_or(Ok(false), |lock| lock.try_lock(LockMode::Shared))? {
            continue;
        }
        let is_needed = |file: &str| needed.contains(&&*join(&name, file));
        for (file, _) in root.list(&directory)?.iter().filter(|(file, _)| !is_needed(file)) {
            root.remove(&join(&directory, file))?;
        }
        drop(lock);
        // It fails while a needed file is there.
        let _ = root.disk().remove_empty_dir(&directory);
    }
    Ok(())
}

pub fn has_staged_files(root: &Root) -> Result<bool> {
    for writer in root.list_dirs(STAGING)? {
        if root.list(&join(STAGING, &writer))?.iter().any(|(name, _)| name != LOCK && name != HEARTBEAT) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn file_of(writer: &str, file: &str) -> String {
    format!("{STAGING}/{writer}/{file}")
}

fn mount_in(name: &str) -> Option<Mount> {
    let mut numbers = name.split('-').map(|number| u64::from_str_radix(number, 16).ok());
    Some(Mount { boot: numbers.next()??, device: numbers.next()??, attachment: None })
}

fn heartbeat_of(root: &Root, writer: &str) -> Result<Option<Vec<u8>>> {
    let file = root.open_if_present(&file_of(writer, HEARTBEAT), OpenMode::Read)?;
    file.map(|file| file.read_range(0, 16)).transpose()
}

fn is_locked(root: &Root, writer: &str) -> Result<bool> {
    let Some(lock) = root.open_if_present(&file_of(writer, LOCK), OpenMode::Read)? else { return Ok(false) };
    let is_free = lock.try_lock(LockMode::Shared)?;
    if is_free {
        lock.unlock()?;
    }
    Ok(!is_free)
}
