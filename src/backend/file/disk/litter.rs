//! Files that Finder, Explorer and FUSE leave in directories. They are no part of a store.

use super::root::{Root, join};
use super::seam::OpenMode;
use crate::error::Result;

/// Whether a file of that name is litter, in a place where Sheaf chooses the names.
pub fn may_be(name: &str) -> bool {
    signature(name).is_some()
}

/// Whether the file is litter, in a place where a user could have meant that name.
pub fn is_among_users_files(root: &Root, path: &str) -> bool {
    let begins_with = |signature: &[u8]| {
        let start = || root.open(path, OpenMode::Read)?.read_range(0, signature.len());
        signature.is_empty() || start().is_ok_and(|start| start == signature)
    };
    signature(path.rsplit('/').next().unwrap_or(path)).is_some_and(begins_with)
}

/// Removes a directory that holds nothing, or only litter.
pub fn remove_empty_dir(root: &Root, directory: &str) -> Result<()> {
    let Err(refusal) = root.disk().remove_empty_dir(directory) else { return Ok(()) };
    let inside: Vec<_> = root.list(directory)?.into_iter().map(|(name, _)| join(directory, &name)).collect();
    if inside.is_empty() || !inside.iter().all(|path| is_among_users_files(root, path)) {
        return root.at(directory, Err(refusal));
    }
    root.remove_tree(directory)
}

/// How litter of that name begins.
fn signature(name: &str) -> Option<&'static [u8]> {
    match name {
        ".DS_Store" => Some(b""),
        "Thumbs.db" => Some(b"\xd0\xcf\x11\xe0"),
        _ if name.starts_with(".fuse_hidden") => Some(b""),
        // AppleDouble.
        _ if name.starts_with("._") => Some(b"\x00\x05\x16\x07"),
        _ => None,
    }
}
