//! `.sheaf/staging/`: streamed content, durable before any record refers to it.
//!
//! A handle stages under a directory of its own and holds a lock in it, so that a sweep can tell what the
//! dead have left from what the living are still writing. Once a record refers to a file, that file belongs
//! to the journal, and goes at the next checkpoint.

use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use crate::backend::file::disk::paths::STAGING;
use crate::backend::file::disk::root::{Handle, Root, Stream, join};
use crate::backend::file::disk::{FileKind, Flush, LockMode, OpenMode};
use crate::backend::{Staged, StagedBytes};
use crate::error::{Error, Result};
use crate::sync;

const PIECE_BYTES: usize = 256 << 10;
const OWNER_LOCK: &str = "lock";

#[derive(Default)]
pub struct Stager(Mutex<Weak<Owner>>);

/// Lives as long as any file staged under it.
struct Owner {
    root: Root,
    directory: String,
    process: u32,
    _lock: Handle,
}

pub struct StagedFile {
    owner: Arc<Owner>,
    /// Relative to the staging directory.
    name: String,
    handed_over: AtomicBool,
}

impl Stager {
    pub fn stage(&self, root: &Root, content: &mut dyn Read) -> Result<Staged> {
        let owner = self.owner(root)?;
        let name = format!("{}/{:016x}", owner.directory, root.disk().random());
        let staged = StagedFile { owner, name, handed_over: AtomicBool::new(false) };
        let (file, mut hasher, mut piece) = (root.create(&staged.path())?, blake3::Hasher::new(), Vec::new());
        loop {
            piece.clear();
            let read = content.take(PIECE_BYTES as u64).read_to_end(&mut piece);
            if read.map_err(|cause| Error::io("the content to store", cause))? == 0 {
                break;
            }
            hasher.update(&piece);
            file.append(&piece)?;
        }
        file.flush(Flush::Staged)?;
        root.flush_name(file.path(), Flush::StagedName)?;
        Ok(Staged { size: hasher.count(), hash: hasher.finalize().into(), bytes: Arc::new(staged) })
    }

    fn owner(&self, root: &Root) -> Result<Arc<Owner>> {
        let mut current = sync::lock(&self.0);
        if let Some(owner) = current.upgrade()
            && root.is_dir(&join(STAGING, &owner.directory))?
        {
            return Ok(owner);
        }
        for _ in 0..8 {
            let directory = format!("{:016x}", root.disk().random());
            let path = format!("{STAGING}/{directory}/{OWNER_LOCK}");
            // A sweep may take the directory for abandoned before the lock is held.
            let lock = match root.ensure(&path) {
                Err(error) if error.io_kind() == Some(std::io::ErrorKind::NotFound) => continue,
                lock => lock?,
            };
            if lock.try_lock(LockMode::Exclusive)? && root.stat(&path)?.is_some() {
                let owner = Arc::new(Owner {
                    root: root.clone(),
                    directory,
                    process: std::process::id(),
                    _lock: lock,
                });
                *current = Arc::downgrade(&owner);
                return Ok(owner);
            }
        }
        Err(Error::Busy(format!("{STAGING} keeps being removed")))
    }
}

impl StagedFile {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn link_to(&self, root: &Root, path: &str) -> Result<()> {
        if root.path() != self.owner.root.path() {
            return Err(Staged::foreign());
        }
        // Two entries on one inode would both change when a person edits either.
        if self.handed_over.load(Ordering::Relaxed) {
            return Err(Error::Invalid("staged content can be attached only once".into()));
        }
        root.link(&self.path(), path)
    }

    pub fn hand_over(&self) {
        self.handed_over.store(true, Ordering::Relaxed);
    }

    fn path(&self) -> String {
        join(STAGING, &self.name)
    }
}

impl StagedBytes for StagedFile {
    fn open(&self) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(Stream {
            file: self.owner.root.open(&self.path(), OpenMode::Read)?,
            offset: 0,
            end: u64::MAX,
        }))
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if !*self.handed_over.get_mut() && self.owner.process == std::process::id() {
            // Otherwise a sweep removes it.
            let _ = self.owner.root.remove(&self.path());
        }
    }
}

/// Removes `finished`, and everything whose owner is gone. The journal must be empty, and stay so meanwhile.
pub fn sweep(root: &Root, finished: &[String]) -> Result<()> {
    finished.iter().try_for_each(|name| root.remove(&join(STAGING, name)))?;
    for (name, _) in root.list(STAGING)?.into_iter().filter(|(_, kind)| *kind == FileKind::Dir) {
        let directory = join(STAGING, &name);
        let lock = root.ensure(&join(&directory, OWNER_LOCK))?;
        if lock.try_lock(LockMode::Exclusive)? {
            root.remove_tree(&directory)?;
        }
    }
    Ok(())
}
