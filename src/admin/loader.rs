//! Writes entries byte for byte, many folders to a commit.

use std::io::Read;

use super::routes;
use crate::backend::{Backend, Change, Erasure, Folder, Op};
use crate::error::{Error, Result};
use crate::limits;
use crate::model::VectorStore;
use crate::repo::Document;
use crate::repo::vectors::copies;

const COMMIT_FOLDERS: usize = 128;
const COMMIT_BYTES: u64 = 4 << 20;
/// Larger entries are staged, which costs a flush for each, and so is all that is past twice a commit's bytes.
const INLINE_BYTES: u64 = 1 << 20;

pub struct Loader<'a> {
    backend: &'a dyn Backend,
    changes: Vec<Change>,
    bytes: u64,
}

impl<'a> Loader<'a> {
    pub fn new(backend: &'a dyn Backend) -> Self {
        Self { backend, changes: Vec::new(), bytes: 0 }
    }

    /// Whether to commit before an entry of `folder` is added. Two collections may be in two backends.
    pub fn is_due_before(&self, folder: &Folder) -> bool {
        self.changes.last().is_some_and(|last| !folder.is_in(&last.folder.collection()))
            || self.changes.len() >= COMMIT_FOLDERS
            || self.bytes >= COMMIT_BYTES
    }

    pub fn add(&mut self, folder: &Folder, entry: &str, size: u64, content: &mut dyn Read) -> Result<()> {
        let op = if size <= INLINE_BYTES && self.bytes < 2 * COMMIT_BYTES {
            let mut bytes = Vec::with_capacity(size as usize);
            content.read_to_end(&mut bytes).map_err(|cause| Error::io(folder.join(entry), cause))?;
            self.bytes += size;
            Op::Put(bytes)
        } else {
            Op::Attach(self.backend.stage(content)?)
        };
        self.change(folder).ops.insert(entry.into(), op);
        Ok(())
    }

    /// As `add`, for a store that is to be independent of the source. A vector store that is kept outside gets the
    /// key that `new_key` returns.
    pub fn add_to_copy(
        &mut self,
        folder: &Folder,
        entry: &str,
        size: u64,
        content: &mut dyn Read,
        new_key: impl FnOnce() -> String,
    ) -> Result<()> {
        if !copies::is_vector_store(folder) || entry != VectorStore::FILE || size > limits::VALUE_BYTES as u64
        {
            return self.add(folder, entry, size, content);
        }
        let mut json = Vec::new();
        content.read_to_end(&mut json).map_err(|cause| Error::io(folder.join(entry), cause))?;
        let json = copies::document_of_copy(json, new_key)?;
        self.add(folder, entry, json.len() as u64, &mut &json[..])
    }

    pub fn remove(&mut self, folder: &Folder, entry: &str) {
        self.change(folder).ops.insert(entry.into(), Op::Remove);
    }

    /// What is replaced or removed in `folder` may be text that has been purged.
    pub fn erase_copies(&mut self, folder: &Folder) {
        self.change(folder).erase = Erasure::Folder;
    }

    pub fn commit(&mut self) -> Result<()> {
        self.bytes = 0;
        let folders: Vec<_> = self.changes.iter().map(|change| change.folder.clone()).collect();
        self.backend.lock(&folders)?.commit(std::mem::take(&mut self.changes))
    }

    fn change(&mut self, folder: &Folder) -> &mut Change {
        let index = self.changes.iter().rposition(|change| change.folder == *folder).unwrap_or_else(|| {
            self.changes.push(Change { create: true, escapes_names: true, ..Change::new(folder.clone()) });
            self.changes.len() - 1
        });
        &mut self.changes[index]
    }
}

/// Every folder of every namespace, by collection and then by name. The notes of routes are left out, as they are true of
/// this store alone.
pub fn folders(backend: &dyn Backend) -> Result<Vec<Folder>> {
    folders_in(backend, &*backend.view(&[])?)
}

/// The same, as `view` sees them.
pub fn folders_in(backend: &dyn Backend, view: &dyn crate::backend::View) -> Result<Vec<Folder>> {
    let mut folders = Vec::new();
    for collection in backend.collections()?.into_iter().filter(|one| *one != routes::collection()) {
        folders.extend(view.folders(&collection)?.iter().map(|name| collection.folder(name)));
    }
    Ok(folders)
}

/// Writes every entry of `from` to `to`, damaged or not.
#[cfg(feature = "testing")]
pub fn load_all(from: &dyn Backend, to: &dyn Backend) -> Result<()> {
    let mut loader = Loader::new(to);
    for folder in folders(from)? {
        let view = from.view(std::slice::from_ref(&folder))?;
        for entry in view.entries(&folder, "")? {
            let content = view.open(&folder, &entry.name)?;
            content
                .map(|mut content| loader.add(&folder, &entry.name, entry.size, &mut content))
                .transpose()?;
        }
        loader.commit()?;
    }
    Ok(())
}
