//! `sheaf.json`, which makes a directory or an archive a store and states its format.

use serde::Deserialize;

use super::FORMAT;
use crate::error::{Error, Result};
use crate::text;

pub const MARKER: &str = "sheaf.json";
/// Lies beside it, with its content. Without `-text`, git on Windows would rewrite the bytes.
pub const ATTRIBUTES: (&str, &str) = (".gitattributes", "* -text\n");

pub fn content() -> String {
    format!("{{\n  \"format\": {FORMAT}\n}}\n")
}

/// Refuses a marker that is damaged, or of a newer format.
pub fn check(path: impl FnOnce() -> String, content: &[u8]) -> Result<()> {
    #[derive(Deserialize)]
    struct Marker {
        format: u64,
    }
    match text::parse_document(path, content)? {
        Marker { format: found } if found > FORMAT => Err(Error::NewerFormat { found, supported: FORMAT }),
        _ => Ok(()),
    }
}
