//! Writes what the journal's records put into the plain files over itself.
//!
//! A process that is killed in a flush takes the flush's error with it. The kernel then counts the pages as
//! written, and only a new write makes the next flush write them. Replaying the records would do that too,
//! but would undo what a person has reverted since.

use std::io::ErrorKind::{PermissionDenied, ResourceBusy};

use super::plan::{Base, fold};
use super::record::Record;
use crate::backend::file::disk::root::Root;
use crate::backend::file::disk::{FileKind, OpenMode};
use crate::error::Result;

/// It leaves alone what the records of `unfinished` commits replace: to them, a new time would look like an edit.
pub fn redirty<'a>(
    root: &Root,
    records: impl Iterator<Item = &'a Record>,
    unfinished: impl Iterator<Item = &'a Record>,
) -> Result<()> {
    let unfinished = fold(unfinished);
    for (folder, plan) in fold(records) {
        for (entry, plan) in &plan.entries {
            let pending = unfinished.get(folder).and_then(|plan| plan.entries.get(entry));
            if pending.is_some_and(|pending| pending.base.is_some()) {
                continue;
            }
            let put = if let Some(Base::Put(bytes)) = plan.base { Some((0, bytes)) } else { None };
            let appended = plan.appends.iter().map(|(offset, lines)| (*offset, lines.bytes()));
            write_again(root, &folder.join(entry), put.into_iter().chain(appended).collect())?;
        }
    }
    Ok(())
}

/// Only where the file still has those bytes. The rest is a person's, or was flushed when it was rewritten.
fn write_again(root: &Root, path: &str, pieces: Vec<(u64, &[u8])>) -> Result<()> {
    let Some(found) = root.stat(path)?.filter(|found| found.kind == FileKind::File && !pieces.is_empty())
    else {
        return Ok(());
    };
    let file = match root.open(path, OpenMode::Write) {
        // One file that a person made read-only, or has open, must not stop every checkpoint.
        Err(error) if matches!(error.io_kind(), Some(PermissionDenied | ResourceBusy)) => return Ok(()),
        file => file?,
    };
    for (offset, bytes) in pieces {
        if file.read_range(offset, bytes.len())? == bytes {
            file.write_at(bytes, offset)?;
        }
    }
    // To a commit under way, a later time would look like a person's edit.
    file.set_modified(found.stamp.modified_ns)
}
