//! Writes what the journal's records put into the plain files over itself.
//!
//! A process that is killed in a flush takes the flush's error with it. The kernel then counts the pages as
//! written, and only a new write makes the next flush write them. Replaying the records would do that too,
//! but would undo what a person has reverted since.

use super::plan::{Base, fold};
use super::record::Record;
use crate::backend::file::disk::root::Root;
use crate::backend::file::disk::{FileKind, OpenMode};
use crate::error::Result;

pub fn redirty(root: &Root, records: &[Record]) -> Result<()> {
    for (folder, plan) in fold(records) {
        for (entry, plan) in &plan.entries {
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
        // One file that a person made read-only must not stop every checkpoint.
        Err(error) if error.io_kind() == Some(std::io::ErrorKind::PermissionDenied) => return Ok(()),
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
