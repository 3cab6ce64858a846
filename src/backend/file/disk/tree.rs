//! Walks the directories of a store.

use super::names::leads_out;
use super::paths;
use super::root::{Root, ancestors, join};
use super::seam::FileKind;
use crate::backend::{Collection, Folder, Schema};
use crate::error::Result;

/// Collections lie no deeper than this.
pub const COLLECTION_DEPTH: usize = 4;

/// Passes the path, name and kind of everything below `directory` that is not a directory itself. Links
/// are not followed.
pub fn walk(
    root: &Root,
    directory: &str,
    visit: &mut dyn FnMut(&str, &str, FileKind) -> Result<()>,
) -> Result<()> {
    for (name, kind) in root.list(directory)? {
        let path = join(directory, &name);
        match kind {
            FileKind::Dir if is_misspelled(&name) && !root.is_dir(&path)? => {
                visit(&path, &name, FileKind::Other)?
            }
            FileKind::Dir => walk(root, &path, visit)?,
            _ => visit(&path, &name, kind)?,
        }
    }
    Ok(())
}

/// Removes every temp file and temp directory below `directory`.
pub fn remove_temps(root: &Root, directory: &str) -> Result<()> {
    for (name, kind) in root.list(directory)? {
        let path = join(directory, &name);
        match (kind, paths::is_temp(&name)) {
            (FileKind::Dir, true) => root.remove_tree(&path)?,
            (FileKind::Dir, false) => remove_temps(root, &path)?,
            (_, true) => root.remove(&path)?,
            (_, false) => {}
        }
    }
    Ok(())
}

/// A name that is not UTF-8 is listed with replacement characters, and cannot be opened by them.
pub fn is_misspelled(name: &str) -> bool {
    name.contains(char::REPLACEMENT_CHARACTER)
}

/// Refuses a nested entry that a symbolic link would lead out of its folder.
pub fn refuse_links(root: &Root, folder: &Folder, entry: &str) -> Result<()> {
    if !entry.contains('/') {
        return Ok(());
    }
    for inside in std::iter::once(entry).chain(ancestors(entry)).filter(|inside| !inside.is_empty()) {
        let path = folder.join(inside);
        if root.if_present(&path, root.disk().is_symlink(&path))? == Some(true) {
            return Err(leads_out(&path));
        }
    }
    Ok(())
}

pub fn collections(root: &Root, schema: &dyn Schema) -> Result<Vec<Collection>> {
    let (mut found, mut level) = (Vec::new(), vec![String::new()]);
    for _ in 0..COLLECTION_DEPTH {
        for directory in std::mem::take(&mut level) {
            for path in root.list_dirs(&directory)?.iter().map(|name| join(&directory, name)) {
                if schema.is_collection(&path) {
                    found.push(Collection::new(&path))
                } else {
                    level.push(path)
                }
            }
        }
    }
    found.sort();
    Ok(found)
}
