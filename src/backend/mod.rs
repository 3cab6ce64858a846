//! The storage seam. A backend knows folders, their entries and their headers, and nothing of what they mean.
//!
//! Applications need this module only to write a backend of their own. The ports lock first, decide above
//! this seam, and commit plain bytes.

mod forks;
#[macro_use]
mod forward;

mod address;
mod change;
pub(crate) mod config;
pub(crate) mod derived;
mod feed;
pub(crate) mod file;
mod header;
mod log;
pub(crate) mod marker;
pub(crate) mod memory;
mod poller;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
pub(crate) mod routed;
mod table;

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use address::{Collection, Folder, name_for};
pub(crate) use address::{check_entry, folder_of, is_folder_name, is_plain};
pub use change::{Change, Erasure, Op, Staged, StagedBytes};
pub use feed::{Changes, Cursor};
pub use header::{Group, Header, Indexer, Position, Row, Scan};
use jiff::Timestamp;
#[cfg(any(feature = "backup", feature = "postgres"))]
pub(crate) use log::parse_ordered_lines;
pub use log::{Key, Line, Lines, LogReader, LogState, Order, Seqs};
pub(crate) use log::{MAX_SEQ, MemoryLog, key_of, seq_of};
use serde::Serialize;

use crate::error::{Damage, Result};

/// The format of the stored files that this release writes.
pub(crate) const FORMAT: u64 = 1;

/// A place to keep folders.
pub trait Backend: Send + Sync {
    /// The schema that it was opened with.
    fn schema(&self) -> &dyn Schema;

    /// A view of `folders` in which no commit is half visible. Writers to them may wait while it lives.
    fn view(&self, folders: &[Folder]) -> Result<Box<dyn View + '_>>;

    /// Runs `read` on such a view. A backend that takes no lock for it runs it again if a commit came in between,
    /// and only the last run counts.
    fn read(&self, folders: &[Folder], read: &mut dyn FnMut(&dyn View)) -> Result<()> {
        self.view(folders).map(|view| read(&*view))
    }

    /// A view of every folder at one moment.
    fn view_all(&self) -> Result<Box<dyn View + '_>>;

    /// A view of every folder that may show half a commit, from a backend whose writers wait for
    /// [`view_all`](Self::view_all) and need not for this.
    fn peek(&self) -> Result<Option<Box<dyn View + '_>>> {
        Ok(None)
    }

    /// Locks `folders`, which need not exist, against all other writers. Readers may wait too.
    fn lock(&self, folders: &[Folder]) -> Result<Box<dyn Txn + '_>>;

    /// Takes in a stream, so that a later commit can attach it.
    fn stage(&self, content: &mut dyn Read) -> Result<Staged>;

    /// The folders changed since `after`, waiting up to `wait` for the first. It may name a folder that did
    /// not change. Without a cursor it returns at once, with a cursor for the present.
    fn changes(&self, after: Option<Cursor>, wait: Duration) -> Result<Changes>;

    /// Makes every call to [`changes`](Self::changes) with an earlier cursor return at once.
    fn wake(&self);

    /// Every collection that holds a folder, in order. It may name empty ones too.
    fn collections(&self) -> Result<Vec<Collection>>;

    /// Looks for changes that were made behind the backend's back.
    fn refresh(&self) -> Result<()> {
        Ok(())
    }

    /// Verifies the stored bytes, and mends them if asked to.
    fn check(&self, _mode: CheckMode) -> Result<Vec<Finding>> {
        Ok(Vec::new())
    }

    /// What this handle has set aside since the last call.
    fn take_notices(&self) -> Vec<Damage> {
        Vec::new()
    }

    /// An existing directory for files derived from a collection, if this handle may keep any. Erasing a folder removes every file
    /// in it that is not known to hold nothing of that folder.
    #[doc(hidden)]
    fn derived_directory(&self, _: &Collection) -> Option<PathBuf> {
        None
    }

    /// The backends behind this one, if it only passes each collection on.
    #[doc(hidden)]
    fn as_routed(&self) -> Option<&routed::Routed> {
        None
    }

    /// Makes every commit so far durable in its final place.
    fn checkpoint(&self) -> Result<()> {
        Ok(())
    }
}

/// Reads the folders that it was opened on. Readers that it returns stay valid after it is dropped.
pub trait View {
    /// A whole document.
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>>;

    /// The size of an entry in bytes.
    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>>;

    /// A number that is different whenever the entry's bytes are, if one can be had without reading them.
    fn stamp(&self, _folder: &Folder, _entry: &str) -> Option<u64> {
        None
    }

    /// When the entry's file was last changed, if it is a file.
    fn modified(&self, _folder: &Folder, _entry: &str) -> Option<Timestamp> {
        None
    }

    /// Any entry, as a stream of bytes.
    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>>;

    /// The entries at any depth below `directory`, ordered by name. `""` is the folder itself.
    fn entries(&self, folder: &Folder, directory: &str) -> Result<Vec<Entry>>;

    /// What a log holds, without reading it. An absent log is empty.
    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState>;

    /// The lines of a log whose seq is in `seqs`.
    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>>;

    /// The first line of a log whose `key` is `value`.
    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>>;

    /// The names of all folders in a collection, in order.
    fn folders(&self, collection: &Collection) -> Result<Vec<String>>;

    /// Headers of a collection, ordered by rank and then by name. The folders need not be in this view.
    fn scan(&self, scan: &Scan) -> Result<Vec<Arc<Row>>>;

    /// The header of one folder, which need not be in this view.
    fn header(&self, folder: &Folder) -> Result<Option<Arc<Row>>>;
}

/// Locked folders. Dropping it unlocks them and changes nothing.
pub trait Txn: View {
    /// The backend's clock.
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// Applies all of `changes` or none, durably, and unlocks. Each folder is named at most once.
    fn commit(self: Box<Self>, changes: Vec<Change>) -> Result<()>;
}

/// What a backend is told about the layers above it.
pub trait Schema: Send + Sync {
    /// Whether `path` names a collection, and not a prefix of some.
    fn is_collection(&self, path: &str) -> bool;

    /// How the headers of a collection are computed, if it has any.
    fn indexer(&self, collection: &Collection) -> Option<Indexer>;

    /// What an entry of that name is.
    fn kind(&self, collection: &Collection, entry: &str) -> EntryKind;

    /// Whether a user has chosen the name of that entry, so that a disk may refuse it or take it for another.
    fn is_named_by_user(&self, _entry: &str) -> bool {
        false
    }

    /// Says what is wrong with a document, or with one line of a log, which is valid JSON.
    fn validate(&self, collection: &Collection, entry: &str, json: &[u8]) -> Result<(), serde_json::Error>;
}

/// The three things that a folder holds, and whatever else people leave in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    /// JSON that is replaced whole.
    Document,
    /// JSON lines that are appended.
    Log,
    /// Bytes that are streamed.
    Blob,
    /// A file that Sheaf did not write and does not read.
    Foreign,
}

/// An entry in a folder.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// Its path inside the folder, with `/` between the parts.
    pub name: String,
    /// Its size in bytes.
    pub size: u64,
}

/// Whether a check changes anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CheckMode {
    /// Only report.
    Report,
    /// Repair what can be repaired.
    Repair,
}

/// Something that a check found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// Where it is and what is wrong.
    #[serde(flatten)]
    pub damage: Damage,
    /// What repair does about it; `None` if that is for a person to decide.
    pub repair: Option<String>,
}

impl Finding {
    /// A finding, with what repair does about it.
    pub fn new(damage: Damage, repair: Option<&str>) -> Self {
        Self { damage, repair: repair.map(Into::into) }
    }
}
