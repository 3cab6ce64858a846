//! The store's directory: the disk seam, with the conveniences written once and a path in every error.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::seam::{Disk, File, FileKind, Flush, LockMode, Memory, OpenMode, Stat};
use crate::error::{Damage, Error, Result};
use crate::{limits, sync};

/// A handle that nobody asks keeps no more notices than this.
const KEPT_NOTICES: usize = 1000;

#[derive(Clone)]
pub struct Root(Arc<Inner>);

struct Inner {
    disk: Arc<dyn Disk>,
    path: PathBuf,
    notices: Mutex<Vec<Damage>>,
}

impl Root {
    pub fn new(disk: Arc<dyn Disk>, path: PathBuf) -> Self {
        Self(Arc::new(Inner { disk, path, notices: Mutex::default() }))
    }

    pub fn disk(&self) -> &dyn Disk {
        &*self.0.disk
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    pub fn notify(&self, notice: Damage) {
        let mut notices = sync::lock(&self.0.notices);
        if notices.contains(&notice) {
            return;
        }
        tracing::warn!("{notice}");
        if notices.len() < KEPT_NOTICES {
            notices.push(notice);
        }
    }

    pub fn take_notices(&self) -> Vec<Damage> {
        std::mem::take(&mut sync::lock(&self.0.notices))
    }

    /// Gives the outcome of a call on `path` that path.
    pub fn at<T>(&self, path: &str, outcome: io::Result<T>) -> Result<T> {
        outcome.map_err(|cause| Error::io(self.path().join(path), cause))
    }

    /// The same, for a call that may find nothing there.
    pub fn if_present<T>(&self, path: &str, outcome: io::Result<T>) -> Result<Option<T>> {
        use ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        match outcome {
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | InvalidFilename) => Ok(None),
            outcome => self.at(path, outcome).map(Some),
        }
    }

    pub fn open(&self, path: &str, mode: OpenMode) -> Result<Handle> {
        self.at(path, self.disk().open(path, mode)).map(|file| self.handle(path, file))
    }

    pub fn open_if_present(&self, path: &str, mode: OpenMode) -> Result<Option<Handle>> {
        Ok(self.if_present(path, self.disk().open(path, mode))?.map(|file| self.handle(path, file)))
    }

    /// Opens one of the engine's own files, making it and its directories if need be.
    pub fn ensure(&self, path: &str) -> Result<Handle> {
        match self.open_if_present(path, OpenMode::Ensure)? {
            Some(handle) => Ok(handle),
            None => self.make_dirs("", parent(path)).and_then(|()| self.open(path, OpenMode::Ensure)),
        }
    }

    /// The same for a lock file.
    pub fn open_lock(&self, path: &str, generation: u64) -> Result<Handle> {
        let file = self.if_present(path, self.disk().open_lock(path, generation))?;
        file.map_or_else(|| self.ensure(path), |file| Ok(self.handle(path, file)))
    }

    /// Creates a file in place of any other of that name, which may be a link and so is never reused.
    pub fn create(&self, path: &str) -> Result<Handle> {
        match self.disk().open(path, OpenMode::Create) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {
                self.remove(path).and_then(|()| self.open(path, OpenMode::Create))
            }
            outcome => self.at(path, outcome).map(|file| self.handle(path, file)),
        }
    }

    pub fn write(&self, path: &str, bytes: &[u8]) -> Result<Handle> {
        let file = self.create(path)?;
        file.append(bytes).map(|()| file)
    }

    pub fn read(&self, path: &str) -> Result<Option<(Vec<u8>, Stat)>> {
        self.open_if_present(path, OpenMode::Read)?.as_ref().map(Handle::read_document).transpose()
    }

    pub fn stat(&self, path: &str) -> Result<Option<Stat>> {
        self.if_present(path, self.disk().stat(path))
    }

    pub fn is_dir(&self, path: &str) -> Result<bool> {
        Ok(self.stat(path)?.is_some_and(|stat| stat.kind == FileKind::Dir))
    }

    /// An absent directory is empty.
    pub fn list(&self, path: &str) -> Result<Vec<(String, FileKind)>> {
        Ok(self.if_present(path, self.disk().list(path))?.unwrap_or_default())
    }

    /// The directories in `path`, and links to directories, without the hidden ones.
    pub fn list_dirs(&self, path: &str) -> Result<Vec<String>> {
        let leads_to_dir = |name: &str| self.is_dir(&join(path, name)).unwrap_or(false);
        let is_dir = |(name, kind): &(String, FileKind)| {
            *kind == FileKind::Dir || (*kind == FileKind::Other && leads_to_dir(name))
        };
        let dirs = self.list(path)?.into_iter().filter(|entry| !entry.0.starts_with('.') && is_dir(entry));
        Ok(dirs.map(|(name, _)| name).collect())
    }

    /// Makes `path` and whatever is missing above it, but not `base`, which it lies in.
    pub fn make_dirs(&self, base: &str, path: &str) -> Result<()> {
        if path == base {
            return Ok(());
        }
        let mut outcome = self.disk().make_dir(path);
        if outcome.as_ref().is_err_and(|cause| cause.kind() == ErrorKind::NotFound) {
            self.make_dirs(base, parent(path))?;
            outcome = self.disk().make_dir(path);
        }
        match outcome {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => Ok(()),
            outcome => self.at(path, outcome),
        }
    }

    pub fn open_to_flush(&self, path: &str) -> Result<Option<Handle>> {
        Ok(self.if_present(path, self.disk().open_to_flush(path))?.map(|file| self.handle(path, file)))
    }

    pub fn handle(&self, path: &str, file: Box<dyn File>) -> Handle {
        Handle { file, root: self.clone(), path: path.into() }
    }
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The directories above `path`, nearest first, ending with the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(parent(path)), |path| (!path.is_empty()).then(|| parent(path)))
}

pub fn join(directory: &str, name: &str) -> String {
    if directory.is_empty() { name.into() } else { [directory, "/", name].concat() }
}

/// An open file.
pub struct Handle {
    file: Box<dyn File>,
    root: Root,
    path: String,
}

impl Handle {
    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn root(&self) -> &Root {
        &self.root
    }

    pub fn at<T>(&self, outcome: io::Result<T>) -> Result<T> {
        self.root.at(&self.path, outcome)
    }

    /// Fills `buffer`, or as much of it as the file has bytes for, and says how much that was.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.at(self.file.read_at(&mut buffer[filled..], offset + filled as u64))? {
                0 => break,
                read => filled += read,
            }
        }
        Ok(filled)
    }

    /// `len` bytes, or fewer at the end of the file.
    pub fn read_range(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        let filled = self.read_at(&mut bytes, offset)?;
        bytes.truncate(filled);
        Ok(bytes)
    }

    /// All of it, with what `stat` said just before it was read.
    pub fn read_document(&self) -> Result<(Vec<u8>, Stat)> {
        let stat = self.stat_regular()?;
        // Twice the limit leaves room for a person's indentation or encoding.
        if stat.stamp.len > 2 * limits::VALUE_BYTES as u64 {
            let problem = format!("larger than the limit of {} MiB", limits::VALUE_BYTES >> 20);
            return Err(Damage::new(&self.path, None, problem).into());
        }
        Ok((self.read_range(0, stat.stamp.len as usize)?, stat))
    }

    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.at(self.file.write_at(bytes, offset))
    }

    /// Writes the first `len` bytes over themselves. After a failed flush the kernel takes the pages for written,
    /// and only this makes the next flush write them.
    pub fn write_again(&self, len: u64) -> Result<()> {
        self.write_at(&self.read_range(0, len as usize)?, 0)
    }

    pub fn append(&self, bytes: &[u8]) -> Result<()> {
        self.at(self.file.append(bytes))
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.at(self.file.set_len(len))
    }

    pub fn set_modified(&self, time_ns: i64) -> Result<()> {
        self.at(self.file.set_modified(time_ns))
    }

    pub fn reserve(&self, offset: u64, len: u64) -> Result<()> {
        self.at(self.file.reserve(offset, len))
    }

    pub fn stat(&self) -> Result<Stat> {
        self.at(self.file.stat())
    }

    pub fn size(&self) -> Result<u64> {
        self.at(self.file.size())
    }

    pub fn map(&self, len: usize, is_writable: bool) -> Result<Box<dyn Memory>> {
        self.at(self.file.map(len, is_writable))
    }

    /// As `stat`, but a directory or a device in the file's place is damage.
    pub fn stat_regular(&self) -> Result<Stat> {
        let stat = self.stat()?;
        if stat.kind == FileKind::File {
            Ok(stat)
        } else {
            Err(Damage::new(&self.path, None, "not a file").into())
        }
    }

    pub fn begin_writing_out(&self) {
        self.file.begin_writing_out();
    }

    pub fn flush(&self, why: Flush) -> Result<()> {
        self.at(self.file.flush(why))
    }

    pub fn write_out(&self, why: Flush) -> Result<Option<u64>> {
        self.at(self.file.write_out(why))
    }

    pub fn flush_drive(&self) -> Result<()> {
        self.at(self.file.flush_drive())
    }

    pub fn try_lock(&self, mode: LockMode) -> Result<bool> {
        self.at(self.file.try_lock(mode))
    }

    pub fn unlock(&self) -> Result<()> {
        self.at(self.file.unlock())
    }

    pub fn close_lock(self) {
        self.file.close_lock();
    }
}
