//! One document in one folder: reading it, and writing it so that nothing unknown is lost.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::value::RawValue;

use super::merge::merge;
use super::tx::Tx;
use crate::backend::{Folder, View};
use crate::error::{Damage, Error, Result};
use crate::text;

/// How many levels of a document may be Sheaf's own, around a caller's JSON.
const WRAPPERS: usize = 3;

/// A version of a document: the blake3 hash of its bytes, so a person's edit changes it too.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Revision(blake3::Hash);

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Revision {
    type Err = Error;

    fn from_str(hex: &str) -> Result<Self> {
        hex.parse().map(Self).map_err(|_| Error::Invalid(format!("{hex:?} is not a revision")))
    }
}

/// A document as it was read.
pub struct Stored<T> {
    pub value: T,
    bytes: Vec<u8>,
}

impl<T> Stored<T> {
    pub fn revision(&self) -> Revision {
        Revision(blake3::hash(&self.bytes))
    }
}

/// Parses a JSON object. serde alone would also take an array for a struct.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, serde_json::Error> {
    let value = serde_json::from_slice(json)?;
    if json.trim_ascii_start().starts_with(b"{") {
        Ok(value)
    } else {
        Err(serde_json::Error::custom("not a JSON object"))
    }
}

pub fn load<T: DeserializeOwned>(view: &dyn View, folder: &Folder, entry: &str) -> Result<Option<Stored<T>>> {
    let Some(bytes) = view.get(folder, entry)? else { return Ok(None) };
    let value =
        parse(&text::decode(&bytes)).map_err(|error| Damage::from_json(folder.join(entry), &error))?;
    Ok(Some(Stored { value, bytes }))
}

/// Queues `value` in place of `old`, unless they are the same.
pub fn store<T: Serialize>(
    tx: &mut Tx,
    folder: &Folder,
    entry: &str,
    old: Option<&Stored<T>>,
    value: &T,
) -> Result<()> {
    let mut bytes = indented(value)?;
    if let Some(old) = old {
        let known = indented(&old.value)?;
        if known == bytes {
            return Ok(());
        }
        if known != old.bytes {
            let mut stored = text::decode(&old.bytes);
            stored.retain(|&byte| byte != b'\r');
            text::check_depth(&known, WRAPPERS)?;
            let raw = |json| serde_json::from_slice::<&RawValue>(json).map_err(not_json);
            bytes = indented(&merge(raw(&stored)?, raw(&known)?, raw(&bytes)?))?;
        }
    }
    text::check_depth(&bytes, WRAPPERS)?;
    tx.put(folder, entry, bytes)
}

/// Refuses to go on unless `old` is at `expected`.
pub fn check_revision<T>(
    old: Option<&Stored<T>>,
    expected: Revision,
    path: impl FnOnce() -> String,
) -> Result<()> {
    if old.is_some_and(|old| old.revision() == expected) {
        return Ok(());
    }
    Err(Error::Conflict(format!("{} has changed since it was read; read it again", path())))
}

fn indented(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(value).map_err(not_json)?;
    bytes.push(b'\n');
    Ok(bytes)
}

fn not_json(error: serde_json::Error) -> Error {
    Error::Invalid(format!("the document is not JSON: {error}"))
}
