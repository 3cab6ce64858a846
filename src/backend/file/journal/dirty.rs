//! What a checkpoint must flush.

use std::collections::BTreeSet;

use super::file::Position;
use super::record::Record;
use crate::backend::Erasure;
use crate::backend::file::disk::Flush;
use crate::backend::file::disk::flushing::FlushGroup;
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Root, ancestors, join};
use crate::backend::file::headers::snapshot;
use crate::error::Result;

/// What the records up to a place have touched, noted as this handle wrote them. A checkpoint reads only the rest.
#[derive(Default)]
pub struct DirtySoFar(Option<(Position, DirtyPaths)>);

impl DirtySoFar {
    /// `record` lies between `from` and `to`.
    pub fn add(&mut self, from: Position, record: &Record, to: Position) {
        if from.is_start() {
            self.0 = Some((from, DirtyPaths::default()));
        }
        if let Some((place, dirty)) = self.0.as_mut().filter(|(place, _)| *place == from) {
            dirty.add(record);
            *place = to;
        }
    }

    pub fn take(&mut self, epoch: u64) -> Option<(Position, DirtyPaths)> {
        self.0.take().filter(|(place, _)| place.epoch == epoch)
    }
}

#[derive(Default)]
pub struct DirtyPaths {
    pub files: BTreeSet<String>,
    /// Even above a file that was only appended to: an editor may have replaced it without a flush.
    pub directories: BTreeSet<String>,
    pub staged: Vec<String>,
}

impl DirtyPaths {
    pub fn add(&mut self, record: &Record) {
        self.staged.extend(record.staged().map(String::from));
        for change in &record.folders {
            self.add_above(&change.folder.join(""));
            let erases = change.erase != Erasure::Nothing;
            if erases {
                self.add_above(&join(paths::LOST_AND_FOUND, change.folder.path()));
                // Otherwise a power cut could bring back what the caches held of it.
                let headers = snapshot::path_of(&change.folder.collection());
                self.add_above(&headers);
                self.add_above(&join(paths::DERIVED, ""));
                self.files.insert(headers);
            }
            for (entry, _) in &change.edits {
                let path = change.folder.join(entry);
                self.add_above(&path);
                if erases {
                    self.add_above(&join(paths::LOST_AND_FOUND, &path));
                }
                self.files.insert(path);
            }
        }
    }

    /// Makes all of it durable, and returns the paths that could not be opened for that. With `is_many`, it flushes
    /// whole file systems where it can.
    pub fn flush(&self, root: &Root, is_many: bool) -> Result<Vec<String>> {
        if is_many && self.flush_all(root, Flush::Many)? {
            return Ok(Vec::new());
        }
        // The disk then works on all of them at once.
        let openable = self.files.iter().flat_map(|path| root.open_to_flush(path).ok()?);
        openable.for_each(|file| file.begin_writing_out());
        let files = self.files.iter().map(|path| (path, Flush::File));
        let directories = self.directories.iter().rev().map(|path| (path, Flush::Directory));
        let mut group = FlushGroup::default();
        let mut unopenable = Vec::new();
        for (path, why) in files.chain(directories) {
            match root.open_to_flush(path) {
                Ok(Some(file)) => group.add(file, why)?,
                Ok(None) => {}
                Err(_) => unopenable.push(path.clone()),
            }
        }
        group.finish()?;
        if !unopenable.is_empty() && self.flush_all(root, Flush::Unopenable)? {
            unopenable.clear();
        }
        Ok(unopenable)
    }

    /// Flushes the whole of each file system that it lies on, if the system can.
    pub fn flush_all(&self, root: &Root, why: Flush) -> Result<bool> {
        let mut paths = self.directories.iter().chain(&self.files).map(String::as_str);
        root.at("", root.disk().flush_all(&mut paths, why))
    }

    fn add_above(&mut self, path: &str) {
        for directory in ancestors(path) {
            if self.directories.contains(directory) {
                break;
            }
            self.directories.insert(directory.into());
        }
    }
}
