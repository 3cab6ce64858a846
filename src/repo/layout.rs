//! What lies where in the collections of the ports.

use serde::de::DeserializeOwned;

use super::catalog::starter::SeedLedger;
use super::catalog::{own_logs, uploads, workspace};
use super::chats::amendments::Entry;
use super::chats::drafts::Chunk;
use super::chats::line::StoredLine;
use super::chats::{files, headers};
use super::vectors::{copies, files as vectors};
use super::{Document, last_use, slot};
use crate::backend::{EntryKind, Indexer};
use crate::model::*;
use crate::text::Json;

pub type Validate = fn(&[u8]) -> Result<(), serde_json::Error>;
/// A file by name, where `*` stands for anything.
pub type File = (&'static str, EntryKind, Validate);

pub struct Kind {
    /// The collection's path below a namespace. A final `/` stands for any one name.
    pub collection: &'static str,
    pub indexer: Option<Indexer>,
    pub entries: &'static [File],
}

pub const fn document<T: Document>() -> File {
    (T::FILE, EntryKind::Document, is::<T>)
}

/// A collection whose folders each hold a `T`, and the entries given.
macro_rules! kind {
    ($document:ty $(, $entry:expr)*) => {
        $crate::repo::layout::Kind {
            collection: <$document as $crate::repo::Document>::COLLECTION,
            indexer: Some($crate::repo::indexing::indexer::<$document>()),
            entries: &[$crate::repo::layout::document::<$document>() $(, $entry)*],
        }
    };
}
pub(crate) use kind;

const WORKSPACE: File = ("workspace/*", EntryKind::Blob, anything);
const LAST_USE: File = (last_use::LAST_USE, EntryKind::Document, is::<last_use::LastUse>);

pub const KINDS: &[Kind] = &[
    Kind {
        collection: files::COLLECTION,
        indexer: Some(headers::CHATS),
        entries: &[
            (files::MESSAGES, EntryKind::Log, |json| StoredLine::from_json(json).map(drop)),
            document::<Session>(),
            document::<Conversation>(),
            document::<WorkingMemory>(),
            document::<TodoList>(),
            (files::AMENDMENTS, EntryKind::Log, is::<Entry>),
            (files::RECORDS, EntryKind::Log, is::<super::chats::records::Record>),
            (files::TRACES, EntryKind::Log, is::<TraceHeader>),
            ("traces/*.json", EntryKind::Document, is::<TraceBody>),
            ("summaries/*.json", EntryKind::Document, is::<Summary>),
            ("drafts/*.jsonl", EntryKind::Log, is::<Chunk>),
            ("blobs/*", EntryKind::Blob, anything),
            WORKSPACE,
            LAST_USE,
        ],
    },
    kind!(Agent),
    kind!(LlmConfig),
    kind!(Upload, (uploads::CONTENT, EntryKind::Blob, anything)),
    kind!(Workflow),
    kind!(WorkflowRun),
    kind!(Item<Json>),
    kind!(LogInfo, (own_logs::ENTRIES, EntryKind::Log, is::<LogEntry<Json>>)),
    kind!(VectorTemplate),
    kind!(
        VectorStore,
        (vectors::CHANGES, EntryKind::Log, is::<vectors::Change>),
        (vectors::CHUNKS, EntryKind::Log, is::<vectors::StoredChunk>),
        (copies::CHUNKS, EntryKind::Blob, anything),
        LAST_USE
    ),
    kind!(SeedLedger),
    Kind { collection: workspace::COLLECTION, indexer: None, entries: &[WORKSPACE] },
];

pub fn is<T: DeserializeOwned>(json: &[u8]) -> Result<(), serde_json::Error> {
    slot::parse::<T>(json).map(drop)
}

pub fn anything(_: &[u8]) -> Result<(), serde_json::Error> {
    Ok(())
}
