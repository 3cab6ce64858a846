//! Tells a backend what lies where in a store.

use serde::de::DeserializeOwned;

use super::catalog::starter::SeedLedger;
use super::catalog::{own_logs, uploads, workspace};
use super::chats::amendments::Entry;
use super::chats::drafts::Chunk;
use super::chats::line::StoredLine;
use super::chats::{files, headers};
use super::indexing::indexer;
use super::{Document, slot};
use crate::backend::{Collection, EntryKind, Indexer, Schema};
use crate::model::*;
use crate::text::Json;

/// The layout of a Sheaf store. A backend is opened with it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout;

type Validate = fn(&[u8]) -> Result<(), serde_json::Error>;

struct Kind {
    /// The collection's path below a namespace. A final `/` stands for any one name.
    collection: &'static str,
    indexer: Option<Indexer>,
    /// Each file by name, where `*` stands for anything.
    entries: &'static [(&'static str, EntryKind, Validate)],
}

const fn document<T: Document>() -> (&'static str, EntryKind, Validate) {
    (T::FILE, EntryKind::Document, is::<T>)
}

/// A collection whose folders each hold a `T`, and the entries given.
macro_rules! kind {
    ($document:ty $(, $entry:expr)*) => {
        Kind {
            collection: <$document>::COLLECTION,
            indexer: Some(indexer::<$document>()),
            entries: &[document::<$document>() $(, $entry)*],
        }
    };
}

const WORKSPACE: (&str, EntryKind, Validate) = ("workspace/*", EntryKind::Blob, anything);

const KINDS: &[Kind] = &[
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
            (files::TRACES, EntryKind::Log, is::<TraceHeader>),
            ("traces/*.json", EntryKind::Document, is::<TraceBody>),
            ("summaries/*.json", EntryKind::Document, is::<Summary>),
            ("drafts/*.jsonl", EntryKind::Log, is::<Chunk>),
            ("blobs/*", EntryKind::Blob, anything),
            WORKSPACE,
        ],
    },
    kind!(Agent),
    kind!(LlmConfig),
    kind!(Upload, (uploads::CONTENT, EntryKind::Blob, anything)),
    kind!(Workflow),
    kind!(WorkflowRun),
    kind!(Item<Json>),
    kind!(LogInfo, (own_logs::ENTRIES, EntryKind::Log, is::<LogEntry<Json>>)),
    kind!(SeedLedger),
    Kind { collection: workspace::COLLECTION, indexer: None, entries: &[WORKSPACE] },
];

fn is<T: DeserializeOwned>(json: &[u8]) -> Result<(), serde_json::Error> {
    slot::parse::<T>(json).map(drop)
}

fn anything(_: &[u8]) -> Result<(), serde_json::Error> {
    Ok(())
}

fn kind_at(path: &str) -> Option<&'static Kind> {
    let (_, below_namespace) = path.split_once('/')?;
    KINDS.iter().find(|kind| match below_namespace.strip_prefix(kind.collection) {
        Some(name) => name.is_empty() != kind.collection.ends_with('/') && !name.contains('/'),
        None => false,
    })
}

fn entry_in(collection: &Collection, entry: &str) -> Option<(EntryKind, Validate)> {
    let is_named = |name: &str| match name.split_once('*') {
        Some((directory, extension)) => entry.starts_with(directory) && entry.ends_with(extension),
        None => entry == name,
    };
    let found = kind_at(collection.path())?.entries.iter().find(|(name, ..)| is_named(name));
    found.map(|(_, kind, validate)| (*kind, *validate))
}

impl Schema for Layout {
    fn is_collection(&self, path: &str) -> bool {
        kind_at(path).is_some()
    }

    fn indexer(&self, collection: &Collection) -> Option<Indexer> {
        kind_at(collection.path())?.indexer
    }

    fn kind(&self, collection: &Collection, entry: &str) -> EntryKind {
        entry_in(collection, entry).map_or(EntryKind::Foreign, |(kind, _)| kind)
    }

    fn validate(&self, collection: &Collection, entry: &str, json: &[u8]) -> Result<(), serde_json::Error> {
        entry_in(collection, entry).map_or(Ok(()), |(_, validate)| validate(json))
    }
}
