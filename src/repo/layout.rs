//! Tells a backend what lies where in a store.

use serde::de::DeserializeOwned;

use super::amendments::Entry;
use super::line::StoredLine;
use super::{chat, headers, slot};
use crate::backend::{Collection, EntryKind, Indexer, Schema};
use crate::model::{Conversation, Session};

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

const KINDS: &[Kind] = &[Kind {
    collection: chat::COLLECTION,
    indexer: Some(headers::CHATS),
    entries: &[
        (chat::SESSION, EntryKind::Document, is::<Session>),
        (chat::CONVERSATION, EntryKind::Document, is::<Conversation>),
        (chat::MESSAGES, EntryKind::Log, |json| StoredLine::from_json(json).map(drop)),
        (chat::AMENDMENTS, EntryKind::Log, is::<Entry>),
        ("blobs/*", EntryKind::Blob, anything),
    ],
}];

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
