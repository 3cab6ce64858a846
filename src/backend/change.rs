//! What a commit carries.

use std::any::Any;
use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Folder, Lines};
use crate::error::{Error, Result};

/// Everything that one commit does to one folder.
pub struct Change {
    /// The folder, which the transaction has locked.
    pub folder: Folder,
    /// Removes the folder and all that it holds, before anything else.
    pub remove: bool,
    /// Makes the folder if it is absent. Without this, writing to an absent folder is an error.
    pub create: bool,
    /// Which copies go too. A removed folder leaves none.
    pub erase: Erasure,
    /// A name that the disk refuses is stored escaped, and is no error: the files come from another store.
    pub escapes_names: bool,
    /// What happens to each entry.
    pub ops: BTreeMap<String, Op>,
}

impl Change {
    /// A change that does nothing yet.
    pub fn new(folder: Folder) -> Self {
        Self {
            folder,
            remove: false,
            create: false,
            erase: Erasure::Nothing,
            escapes_names: false,
            ops: BTreeMap::new(),
        }
    }

    pub(crate) fn absent_folder(&self) -> Error {
        Error::not_found("folder", self.folder.path())
    }
}

/// What a change leaves no copy of, in any journal, cache or place for damaged bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum Erasure {
    /// Copies may stay for a while.
    #[default]
    Nothing,
    /// The earlier content of the entries that it replaces or removes.
    Entries,
    /// Any earlier content of the folder.
    Folder,
}

/// What happens to one entry.
pub enum Op {
    /// Replaces or creates a document.
    Put(Vec<u8>),
    /// Adds lines to a log, creating it if need be.
    Append(Lines),
    /// Replaces or creates any entry with staged content.
    Attach(Staged),
    /// Removes the entry if it is there.
    Remove,
}

/// A stream that a backend has taken in. It is discarded when dropped, unless a commit has attached it.
#[derive(Clone)]
pub struct Staged {
    /// Its size in bytes.
    pub size: u64,
    /// The blake3 hash of its bytes.
    pub hash: [u8; 32],
    /// Where the backend keeps it.
    pub bytes: Arc<dyn StagedBytes>,
}

/// A backend's own hold on staged content.
pub trait StagedBytes: Any + Send + Sync {
    /// Reads the content from its start.
    fn open(&self) -> Result<Box<dyn Read + Send>>;
}

impl Staged {
    pub(crate) fn downcast<T: StagedBytes>(&self) -> Option<Arc<T>> {
        (self.bytes.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    pub(crate) fn foreign() -> Error {
        Error::Invalid("the content was staged in another store".into())
    }
}

impl std::fmt::Debug for Staged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Staged({} bytes)", self.size)
    }
}
