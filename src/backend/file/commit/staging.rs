//! `.sheaf/staging/`: streamed content, durable before any record refers to it.
//!
//! A writer stages in its own directory. Once a record refers to a file, that file belongs to the journal, and
//! goes with the record at a checkpoint.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::backend::file::disk::flushing::flush_with_name;
use crate::backend::file::disk::paths::STAGING;
use crate::backend::file::disk::root::{Root, join};
use crate::backend::file::disk::stream::Stream;
use crate::backend::file::disk::{Flush, OpenMode};
use crate::backend::file::shared::writers::Writer;
use crate::backend::{Staged, StagedBytes};
use crate::error::{Error, Result};

const PIECE_BYTES: usize = 256 << 10;

pub struct StagedFile {
    root: Root,
    /// While it lives, no sweep takes the file for a dead writer's.
    _writer: Arc<Writer>,
    process: u32,
    /// Relative to the staging directory.
    name: String,
    handed_over: AtomicBool,
}

pub fn stage(root: &Root, writer: Arc<Writer>, content: &mut dyn Read) -> Result<Staged> {
    let staged = StagedFile {
        root: root.clone(),
        name: format!("{}/{:016x}", writer.name, root.disk().random()),
        _writer: writer,
        process: std::process::id(),
        handed_over: AtomicBool::new(false),
    };
    let file = root.create(&staged.path())?;
    let mut hasher = blake3::Hasher::new();
    let mut piece = Vec::new();
    loop {
        piece.clear();
        let read = content.take(PIECE_BYTES as u64).read_to_end(&mut piece);
        if read.map_err(|cause| Error::io("the content to store", cause))? == 0 {
            break;
        }
        hasher.update(&piece);
        file.append(&piece)?;
    }
    flush_with_name(file, Flush::Staged, Flush::StagedName)?;
    Ok(Staged { size: hasher.count(), hash: hasher.finalize().into(), bytes: Arc::new(staged) })
}

impl StagedFile {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn link_to(&self, root: &Root, path: &str) -> Result<()> {
        if root.path() != self.root.path() {
            return Err(Staged::foreign());
        }
        // Two entries on one inode would both change when a person edits either.
        if self.handed_over.load(Ordering::Relaxed) {
            return Err(Error::Invalid("staged content can be attached only once".into()));
        }
        root.link_or_copy(&self.path(), path)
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
        Ok(Box::new(Stream { file: self.root.open(&self.path(), OpenMode::Read)?, offset: 0, end: u64::MAX }))
    }
}

impl Drop for StagedFile {
    fn drop(&mut self) {
        if !*self.handed_over.get_mut() && self.process == std::process::id() {
            // Otherwise a sweep removes it.
            let _ = self.root.remove(&self.path());
        }
    }
}
