//! `.sheaf/cache/derived/`: files that a layer above makes from folders, and that go when one of those is erased.

use crate::backend::Folder;
use crate::backend::derived::{PREFIX_BYTES, excludes, list_bytes};
use crate::backend::file::disk::paths::DERIVED;
use crate::backend::file::disk::root::{Handle, Root, join};
use crate::backend::file::disk::{FileKind, OpenMode};
use crate::error::{Error, Result};

/// A writer renames each of its files once, so one further listing is nearly always enough.
const LISTINGS: usize = 64;

/// Removes every file that may repeat the text of `folder`. Unfinished ones are among them, so that their
/// writer cannot install them.
pub fn erase(root: &Root, folder: &Folder) -> Result<()> {
    for _ in 0..LISTINGS {
        let mut was_renamed = false;
        for (name, kind) in root.list(DERIVED)? {
            let path = join(DERIVED, &name);
            if kind != FileKind::File || name.ends_with(".lock") {
                continue;
            }
            let list = root.open_if_present(&path, OpenMode::Read)?.map(|file| sources(&file)).transpose()?;
            if !list.is_some_and(|list| excludes(&list, folder)) {
                was_renamed |= !root.remove_if_present(&path)?;
            }
        }
        if !was_renamed {
            return Ok(());
        }
    }
    Err(Error::Busy(format!("{DERIVED} keeps changing")))
}

fn sources(file: &Handle) -> Result<Vec<u8>> {
    let mut prefix = [0; PREFIX_BYTES];
    file.read_at(&mut prefix, 0)?;
    file.read_range(0, list_bytes(prefix).min(file.size()?) as usize)
}
