//! A log that is open, with its summary.

use super::summary::{LogSummary, SummaryCache};
use crate::backend::file::disk::OpenMode;
use crate::backend::file::disk::root::{Handle, Root};
use crate::error::Result;

/// An open log, as it was when it was opened.
pub struct Log {
    pub file: Handle,
    pub summary: LogSummary,
}

impl Log {
    pub fn open(root: &Root, cache: &SummaryCache, path: &str, mode: OpenMode) -> Result<Option<Self>> {
        let Some(file) = root.open_if_present(path, mode)? else { return Ok(None) };
        Ok(Some(Self { summary: cache.learn(&file)?, file }))
    }
}
