//! Tells a backend what lies where in a store.

use crate::backend::{Collection, EntryKind, Indexer, Schema};
use crate::repo::layout::{File, Kind};
use crate::{admin, graph, repo};

/// The layout of a Sheaf store. A backend is opened with it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Layout;

fn kind_at(path: &str) -> Option<&'static Kind> {
    let (_, below_namespace) = path.split_once('/')?;
    if let Some(below_perspectives) = below_namespace.strip_prefix(graph::layout::PERSPECTIVES) {
        let (_, collection) = below_perspectives.split_once('/')?;
        return graph::layout::KINDS.iter().find(|kind| kind.collection == collection);
    }
    repo::layout::KINDS.iter().chain(admin::ledger::KINDS).chain([&admin::routes::KIND]).find(|kind| {
        match below_namespace.strip_prefix(kind.collection) {
            Some(name) => name.is_empty() != kind.collection.ends_with('/') && !name.contains('/'),
            None => false,
        }
    })
}

fn file_in(collection: &Collection, entry: &str) -> Option<&'static File> {
    let is_named = |name: &str| match name.split_once('*') {
        Some((directory, extension)) => entry.starts_with(directory) && entry.ends_with(extension),
        None => entry == name,
    };
    kind_at(collection.path())?.entries.iter().find(|(name, ..)| is_named(name))
}

impl Schema for Layout {
    fn is_collection(&self, path: &str) -> bool {
        kind_at(path).is_some()
    }

    fn indexer(&self, collection: &Collection) -> Option<Indexer> {
        kind_at(collection.path())?.indexer
    }

    fn kind(&self, collection: &Collection, entry: &str) -> EntryKind {
        file_in(collection, entry).map_or(EntryKind::Foreign, |(_, kind, _)| *kind)
    }

    fn is_named_by_user(&self, entry: &str) -> bool {
        entry.strip_prefix(repo::catalog::workspace::DIRECTORY).is_some_and(|rest| rest.starts_with('/'))
    }

    fn validate(&self, collection: &Collection, entry: &str, json: &[u8]) -> Result<(), serde_json::Error> {
        file_in(collection, entry).map_or(Ok(()), |(.., validate)| validate(json))
    }
}
