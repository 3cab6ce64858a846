//! New folders that a writer was killed in the middle of building.
//!
//! They are hidden, and hold nothing that was acknowledged. But they hold text, which must not outlive an erasure.
//! A writer marks its stripe while it builds, so the collections are listed only after one has died.

use std::io::ErrorKind;

use crate::backend::file::disk::root::join;
use crate::backend::file::disk::{LockMode, paths, tree};
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::state::Mark;
use crate::backend::file::shared::stripes::{self, Stripes};
use crate::error::Result;

/// Removes those that have no living writer. The caller holds the locks of `held`, and builds nothing yet.
pub fn remove(files: &EngineFiles, held: Stripes) {
    // The marks stay, so it is tried again.
    if let Err(error) = try_to_remove(files, held) {
        tracing::warn!("what a killed writer has left could not be removed: {error}");
    }
}

fn try_to_remove(files: &EngineFiles, held: Stripes) -> Result<()> {
    let config = &files.setup.config;
    let mut locks = Vec::new();
    let mut locked = held;
    for stripe in stripes::numbers(files.state.marked(Mark::Building, stripes::all(config)) & !held) {
        if let Some(lock) = files.locks().try_stripes(1 << stripe)? {
            locks.push(lock);
            locked |= 1 << stripe;
        }
    }
    // Asked again, since a living writer may have finished before its lock was had.
    let abandoned = files.state.marked(Mark::Building, locked);
    if abandoned == 0 || !files.is_current()? {
        return Ok(());
    }
    remove_among(files, abandoned)
}

/// The same without the marks, which go with `.sheaf/` if that is removed.
pub fn remove_all(files: &EngineFiles) -> Result<()> {
    let found = find(files)?.into_iter().fold(0, |all, (stripe, _)| all | stripe);
    for stripe in stripes::numbers(found) {
        let _lock =
            files.locks().stripes(1 << stripe, LockMode::Exclusive, files.setup.config.lock_timeout)?;
        remove_among(files, 1 << stripe)?;
    }
    Ok(())
}

fn remove_among(files: &EngineFiles, locked: Stripes) -> Result<()> {
    for (_, path) in find(files)?.iter().filter(|(stripe, _)| stripe & locked != 0) {
        files.root().remove_tree(path)?;
    }
    files.state.set_mark(Mark::Building, locked, false)
}

/// The stripe and the path of each new folder that is not in its place yet.
fn find(files: &EngineFiles) -> Result<Vec<(Stripes, String)>> {
    let root = files.root();
    let mut found = Vec::new();
    for collection in tree::collections(root, &*files.setup.schema)? {
        let names = match root.list(collection.path()) {
            Err(error) if error.io_kind() == Some(ErrorKind::PermissionDenied) => continue,
            names => names?,
        };
        for (name, _) in names {
            let stripe = paths::hash_in_temp(&name).map(|hash| stripes::of_hash(hash, &files.setup.config));
            found.extend(stripe.map(|stripe| (stripe, join(collection.path(), &name))));
        }
    }
    Ok(found)
}
