//! Renames and removes files that somebody may have open.
//!
//! Windows refuses to rename over an open file, and keeps the name of one that is deleted. But a file that Sheaf
//! has open can be moved. So it is moved to `.sheaf/trash/`, and goes from there when it is closed. A file that
//! another program holds cannot be moved either, and is waited for a little: a virus scanner soon lets go.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::paths::TRASH;
use super::root::{Root, join};
use super::seam::{FileKind, Flush, OpenMode};
use crate::error::{Error, Result};

/// The pauses double from a millisecond, and come to half a second.
const RETRIES: u32 = 9;
const COPIED_AT_ONCE_BYTES: usize = 1 << 20;

impl Root {
    /// `to` is never absent.
    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.at(to, self.patiently(|_| self.disk().rename(from, to)))
    }

    /// The same, and it works while a reader has `to` open. Then `to` is absent for a moment, so the journal must
    /// have what belongs there.
    pub fn replace(&self, from: &str, to: &str) -> Result<()> {
        let outcome = self.patiently(|retry| match self.disk().rename(from, to) {
            // Most readers are done within the first pause.
            Err(error) if is_busy(&error) && retry > 0 => self.replace_open_file(from, to),
            outcome => outcome,
        });
        self.at(to, outcome)
    }

    /// Fails if `path` could not be replaced or removed now. An absent file can be.
    pub fn check_replaceable(&self, path: &str) -> Result<()> {
        self.if_present(path, self.patiently(|_| self.disk().check_replaceable(path))).map(drop)
    }

    /// Removes a file, and says whether there was one.
    pub fn remove_if_present(&self, path: &str) -> Result<bool> {
        let outcome = self.patiently(|_| match self.disk().remove_file(path) {
            Err(error) if is_busy(&error) => self.move_to_trash(path).map(|moved| self.discard(&moved)),
            outcome => outcome,
        });
        Ok(self.if_present(path, outcome)?.is_some())
    }

    /// Removes a file, if there is one.
    pub fn remove(&self, path: &str) -> Result<()> {
        self.remove_if_present(path).map(drop)
    }

    /// Removes a directory with all that it holds, if there is one.
    pub fn remove_tree(&self, path: &str) -> Result<()> {
        let outcome = self.patiently(|_| match self.disk().remove_tree(path) {
            // FUSE keeps an open file in its directory, under another name.
            Err(error) if is_busy(&error) || error.kind() == ErrorKind::DirectoryNotEmpty => {
                self.move_all_to_trash(path)?;
                self.disk().remove_tree(path)
            }
            outcome => outcome,
        });
        if self.if_present(path, outcome).is_ok() {
            return Ok(());
        }
        // The error does not say which file is in the way.
        if self.if_present(path, self.disk().is_symlink(path))? == Some(false) {
            for (name, kind) in self.list(path)? {
                let inside = join(path, &name);
                if kind == FileKind::Dir { self.remove_tree(&inside) } else { self.remove(&inside) }?;
            }
        }
        // What was in the way may have gone since.
        self.if_present(path, self.disk().remove_tree(path)).map(drop)
    }

    /// Removes what a killed process has left in the trash. What is still open stays until the next time.
    pub fn empty_trash(&self) -> Result<()> {
        self.list(TRASH)?.iter().for_each(|(name, _)| self.discard(&join(TRASH, name)));
        Ok(())
    }

    /// Gives `new` the content and the time of the durable file `existing`, in place of any file of that name.
    pub fn link_or_copy(&self, existing: &str, new: &str) -> Result<()> {
        self.remove(new)?;
        // Each disk without hard links has an error of its own for that. Any other cause fails the copy too.
        if self.disk().link(existing, new).is_ok() {
            return Ok(());
        }
        let source = self.open(existing, OpenMode::Read)?;
        let stamp = source.stat_regular()?.stamp;
        let copy = self.create(new)?;
        for offset in (0..stamp.len).step_by(COPIED_AT_ONCE_BYTES) {
            let len = COPIED_AT_ONCE_BYTES.min((stamp.len - offset) as usize);
            copy.append(&source.read_range(offset, len)?)?;
        }
        copy.set_modified(stamp.modified_ns)?;
        // Or recovery could not tell what a power cut leaves of it from a person's file.
        copy.flush(Flush::Copied)
    }

    fn replace_open_file(&self, from: &str, to: &str) -> io::Result<()> {
        let moved = match self.move_to_trash(to) {
            Err(error) if error.kind() == ErrorKind::NotFound => return self.disk().rename(from, to),
            moved => moved?,
        };
        match self.disk().rename(from, to) {
            Ok(()) => self.discard(&moved),
            Err(error) => return self.disk().rename(&moved, to).and(Err(error)),
        }
        Ok(())
    }

    fn move_all_to_trash(&self, directory: &str) -> io::Result<()> {
        for (name, kind) in self.disk().list(directory)? {
            let path = join(directory, &name);
            let outcome = match kind {
                FileKind::Dir => self.move_all_to_trash(&path),
                _ => self.move_to_trash(&path).map(|moved| self.discard(&moved)),
            };
            if outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                return outcome;
            }
        }
        Ok(())
    }

    fn move_to_trash(&self, path: &str) -> io::Result<String> {
        self.make_dirs("", TRASH).map_err(|error: Error| io::Error::other(error))?;
        let moved = format!("{TRASH}/{:016x}", self.disk().random());
        self.disk().rename(path, &moved).map(|()| moved)
    }

    /// If it stays, the next checkpoint tries again.
    fn discard(&self, moved: &str) {
        let _ = self.disk().remove_when_closed(moved);
    }

    fn patiently(&self, attempt: impl Fn(u32) -> io::Result<()>) -> io::Result<()> {
        for retry in 0..RETRIES {
            match attempt(retry) {
                Err(error) if is_busy(&error) => self.disk().pause(Duration::from_millis(1 << retry)),
                outcome => return outcome,
            }
        }
        attempt(RETRIES)
    }
}

fn is_busy(error: &io::Error) -> bool {
    error.kind() == ErrorKind::ResourceBusy
}
