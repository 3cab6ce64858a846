//! A log that is open, with its summary.

use super::summary::{Facts, FactsCache};
use crate::backend::file::disk::Mode;
use crate::backend::file::disk::root::{Handle, Root};
use crate::error::Result;

/// An open log, as it was when it was opened.
pub struct Log {
    pub file: Handle,
    pub facts: Facts,
}

impl Log {
    pub fn open(root: &Root, cache: &FactsCache, path: &str, mode: Mode) -> Result<Option<Self>> {
        let Some(file) = root.open_if_present(path, mode)? else { return Ok(None) };
        Ok(Some(Self { facts: cache.learn(&file)?, file }))
    }
}
