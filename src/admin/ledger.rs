//! What a store records of work on itself: migrations, and a restore that is under way.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backend::{Collection, EntryKind, Folder};
use crate::error::{Damage, Result};
use crate::repo::layout::{Kind, is};
use crate::repo::{Reads, Repo};

pub const COLLECTION: &str = "migrations/";
pub const MIGRATION: &str = "migration.json";
pub const RESTORE: &str = "restore.json";

pub const KINDS: &[Kind] = &[
    Kind {
        collection: COLLECTION,
        indexer: None,
        entries: &[(MIGRATION, EntryKind::Document, is::<Applied>)],
    },
    Kind {
        collection: "restores",
        indexer: None,
        entries: &[(RESTORE, EntryKind::Document, is::<Restoring>)],
    },
];

/// A migration that has begun.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Applied {
    /// Its number.
    pub version: u64,
    /// Its name.
    pub name: String,
    /// The blake3 hash of its file.
    pub checksum: String,
    /// The last folder that it has dealt with, in the order of their paths.
    pub done_through: String,
    /// How many documents it has changed.
    pub changed: u64,
    /// When it ended.
    #[cfg_attr(test, schemars(with = "Option<crate::schemas::Time>"))]
    pub finished_at: Option<Timestamp>,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub struct Restoring {
    /// The hash of the archive's checksums.
    pub archive: String,
}

/// Is there from the first commit of a restore to its last.
pub fn restore_folder() -> Folder {
    Collection::new("default/restores").folder("unfinished")
}

pub fn unfinished_restore(repo: &Repo) -> Result<Option<Damage>> {
    let note = restore_folder();
    let size = repo.read(std::slice::from_ref(&note), |view| view.size(&note, RESTORE))?;
    let problem = "a restore has not finished, so the store is incomplete; run it again";
    Ok(size.map(|_| Damage::new(note.join(RESTORE), None, problem)))
}
