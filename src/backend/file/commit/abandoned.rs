//! New folders that a writer was killed in the middle of building.
//!
//! They are hidden, and hold nothing that was acknowledged. But one that was being copied from another folder,
//! as a fork is, must not outlive that folder's erasure. So such a build leaves a note, and an erasure reads
//! the notes, which spares it a listing of the whole collection.

use crate::backend::config::Config;
use crate::backend::file::disk::LockMode;
use crate::backend::file::disk::paths::{self, STAGING};
use crate::backend::file::disk::root::{Root, join};
use crate::backend::file::shared::lock::{Stripes, stripes_of, try_lock_stripes};
use crate::backend::{Folder, check_entry};
use crate::error::Result;

const EXTENSION: &str = ".building";

pub fn note_path(folder: &Folder) -> String {
    join(STAGING, &(paths::digest(folder.path()) + EXTENSION))
}

pub fn leave_note(root: &Root, folder: &Folder) -> Result<()> {
    root.ensure(&note_path(folder))?.write_at(folder.path().as_bytes(), 0)
}

/// Removes the noted builds that have no living writer. The caller holds the locks `held`, and builds nothing yet.
pub fn remove_noted(root: &Root, config: &Config, held: Stripes) -> Result<()> {
    for (name, _) in root.list(STAGING)?.into_iter().filter(|(name, _)| name.ends_with(EXTENSION)) {
        let note = join(STAGING, &name);
        let Some((path, _)) = root.read(&note)? else { continue };
        let folder = Folder::at(&String::from_utf8_lossy(&path));
        // A note that is cut short has no build yet.
        if note_path(&folder) != note || check_entry(folder.path()).is_err() {
            continue;
        }
        // Waiting for a lock out of order could deadlock.
        let wanted = stripes_of(std::slice::from_ref(&folder), config) & !held;
        if let Some(_locks) = try_lock_stripes(root, config, wanted, LockMode::Shared)? {
            root.remove_tree(&paths::prepared(folder.path()))?;
            root.remove(&note)?;
        }
    }
    Ok(())
}
