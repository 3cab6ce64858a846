//! Headers: a summary of one folder, and the keys by which it is listed.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use borsh::{BorshDeserialize, BorshSerialize};

use super::{Collection, Folder, View};
use crate::error::Result;

/// How the headers of a collection are computed.
#[derive(Clone, Copy)]
pub struct Indexer {
    /// Changes whenever `compute` does, so that stored headers are computed again.
    pub version: u32,
    /// The entries that `compute` may read; at most eight.
    pub inputs: &'static [&'static str],
    /// The header of a folder, from that folder alone, or `None` if it is not to be listed.
    pub compute: fn(&dyn View, &Folder) -> Option<Header>,
}

/// A set of headers that can be listed by itself, such as one user's sessions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Group(pub [u8; 16]);

impl Group {
    /// The headers whose `field` is `value`.
    pub fn new(field: &str, value: &str) -> Self {
        let hash = blake3::hash([field, "\0", value].concat().as_bytes());
        Self(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
    }
}

/// What a listing needs of one folder.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Header {
    /// JSON for the layer above.
    pub summary: Vec<u8>,
    /// Its place in every listing, compared as bytes.
    pub rank: Vec<u8>,
    /// The groups that it is in.
    pub groups: Vec<Group>,
    /// A read failed while it was computed, so it must not be kept for the next listing.
    pub provisional: bool,
}

/// A header with the name of its folder.
#[derive(Debug)]
pub struct Row {
    /// The folder's name.
    pub name: Arc<str>,
    /// Its header.
    pub header: Header,
    decoded: OnceLock<Arc<dyn Any + Send + Sync>>,
}

impl Row {
    /// The row of the folder `name`.
    pub fn new(name: &str, mut header: Header) -> Arc<Self> {
        header.summary.shrink_to_fit();
        header.groups.shrink_to_fit();
        Arc::new(Self { name: name.into(), header, decoded: OnceLock::new() })
    }

    /// Its place in a listing.
    pub fn position(&self) -> Position {
        Position { rank: self.header.rank.clone(), name: self.name.to_string() }
    }

    pub(crate) fn sort_key(&self) -> (&[u8], &str) {
        (&self.header.rank, &self.name)
    }

    /// The summary as a `T`, decoded once however often the row is listed.
    pub(crate) fn decoded<T: Any + Send + Sync>(
        &self,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Arc<T>> {
        if let Some(Ok(value)) = self.decoded.get().cloned().map(Arc::downcast) {
            return Ok(value);
        }
        let value = Arc::new(decode(&self.header.summary)?);
        self.decoded.get_or_init(|| value.clone());
        Ok(value)
    }
}

/// A place in a listing.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Position {
    /// The rank of the row at that place.
    pub rank: Vec<u8>,
    /// Its name.
    pub name: String,
}

/// A request for headers.
#[derive(Debug, Clone)]
pub struct Scan {
    /// Whose headers.
    pub collection: Collection,
    /// Only those that are in all of these groups.
    pub groups: Vec<Group>,
    /// Only those after this place.
    pub after: Position,
    /// At most this many.
    pub limit: usize,
    /// Headers that were saved earlier will do, although they may lack what was committed before a restart.
    pub cached: bool,
    /// Whether edits from outside may be missed. Every commit still counts.
    pub trusts_files: bool,
}

impl Scan {
    /// Every header that is in all of `groups`.
    pub fn new(collection: Collection, groups: Vec<Group>) -> Self {
        Self {
            collection,
            groups,
            after: Position::default(),
            limit: usize::MAX,
            cached: false,
            trusts_files: false,
        }
    }

    /// Whether `row` belongs in the result, the limit aside.
    pub fn admits(&self, row: &Row) -> bool {
        self.groups.iter().all(|group| row.header.groups.contains(group))
            && row.sort_key() > (&self.after.rank, &self.after.name)
    }

    /// The page that results from `rows` when the folders in `fresh` have the headers given there. `rows` must
    /// reach past the limit by one for each of those folders.
    pub(crate) fn overlay(
        &self,
        mut rows: Vec<Arc<Row>>,
        fresh: Vec<(&str, Option<Header>)>,
    ) -> Vec<Arc<Row>> {
        let replaced: std::collections::HashSet<&str> = fresh.iter().map(|(name, _)| *name).collect();
        rows.retain(|row| !replaced.contains(&*row.name));
        let fresh = fresh.into_iter().filter_map(|(name, header)| Some(Row::new(name, header?)));
        rows.extend(fresh.filter(|row| self.admits(row)));
        rows.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        rows.truncate(self.limit);
        rows
    }

    /// The same request for `extra` more rows.
    pub(crate) fn widened(&self, extra: usize) -> Self {
        Self { limit: self.limit.saturating_add(extra), ..self.clone() }
    }
}
