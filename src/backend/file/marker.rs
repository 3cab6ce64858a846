//! `sheaf.json`, which makes a directory a store and states its format.

use serde::Deserialize;

use super::disk::Flush;
use super::paths::{self, MARKER};
use super::root::Root;
use crate::backend::FORMAT;
use crate::error::{Error, Result};
use crate::text;

/// Whether there is a store here. One of a newer format is an error.
pub fn exists(root: &Root) -> Result<bool> {
    #[derive(Deserialize)]
    struct Marker {
        format: u64,
    }
    let Some((bytes, _)) = root.read(MARKER)? else { return Ok(false) };
    match text::parse_document(|| root.path().join(MARKER).display().to_string(), &bytes)? {
        Marker { format: found } if found > FORMAT => Err(Error::NewerFormat { found, supported: FORMAT }),
        _ => Ok(true),
    }
}

/// Writes whichever of the store's fixed files are missing. The caller holds the flush lock, and flushes
/// their names.
pub fn write_missing(root: &Root) -> Result<()> {
    let marker = format!("{{\n  \"format\": {FORMAT}\n}}\n");
    let is_new = root.stat(MARKER)?.is_none();
    // Without `-text`, git on Windows would rewrite the bytes.
    let files = [
        (".sheaf/.gitignore", "*\n", true),
        (".gitattributes", "* -text\n", is_new),
        (MARKER, &marker, true),
    ];
    for (path, content, is_wanted) in files {
        if is_wanted && root.stat(path)?.is_none() {
            let temp = paths::redone(path);
            root.write(&temp, content.as_bytes())?.flush(Flush::Marker)?;
            root.rename(&temp, path)?;
        }
    }
    Ok(())
}
