//! What a checkpoint must flush.

use std::collections::BTreeSet;

use super::file::Position;
use super::record::{Edit, Record};
use crate::backend::Erasure;
use crate::backend::file::disk::Flush;
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Root, ancestors, join};
use crate::backend::file::headers::snapshot;
use crate::error::Result;

/// What the records up to a place have touched, noted as this handle applied them. A checkpoint reads only the rest.
#[derive(Default)]
pub struct DirtySoFar(Option<(Position, DirtyPaths)>);

impl DirtySoFar {
    /// `records` lie between `from` and `to`.
    pub fn add(&mut self, from: Position, records: &[&Record], to: Position) {
        if from.is_start() {
            self.0 = Some((from, DirtyPaths::default()));
        }
        if let Some((place, touched)) = self.0.as_mut().filter(|(place, _)| *place == from) {
            records.iter().for_each(|record| touched.add(record));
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
            for (entry, edit) in &change.edits {
                let path = change.folder.join(entry);
                self.add_above(&path);
                if erases {
                    self.add_above(&join(paths::LOST_AND_FOUND, &path));
                }
                self.files.insert(path);
                if let Edit::Attach { staged, .. } = edit {
                    self.staged.push(staged.clone());
                }
            }
        }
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
