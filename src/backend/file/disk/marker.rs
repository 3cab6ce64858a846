//! The fixed files of a store's directory.

use super::paths::{self, MARKER};
use super::root::Root;
use super::seam::Flush;
use crate::backend::marker::{self, ATTRIBUTES};
use crate::error::Result;

/// Whether there is a store here. One of a newer format is an error.
pub fn exists(root: &Root) -> Result<bool> {
    let Some((bytes, _)) = root.read(MARKER)? else { return Ok(false) };
    marker::check(|| root.path().join(MARKER).display().to_string(), &bytes).map(|()| true)
}

/// Writes whichever of the store's fixed files are missing. The caller holds the journal lock, and flushes
/// their names.
pub fn write_missing(root: &Root) -> Result<()> {
    let (marker, is_new) = (marker::content(), root.stat(MARKER)?.is_none());
    let files =
        [(".sheaf/.gitignore", "*\n", true), (ATTRIBUTES.0, ATTRIBUTES.1, is_new), (MARKER, &marker, true)];
    for (path, content, is_wanted) in files {
        if is_wanted && root.stat(path)?.is_none() {
            let temp = paths::redone(path);
            root.write(&temp, content.as_bytes())?.flush(Flush::Marker)?;
            root.rename(&temp, path)?;
        }
    }
    Ok(())
}
