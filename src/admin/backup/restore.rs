//! Fills an empty store from an archive.

use super::Archive;
use crate::admin::ledger::{RESTORE, Restoring, restore_folder};
use crate::admin::loader::{self, Loader};
use crate::backend::{EntryKind, Schema, parse_ordered_lines};
use crate::error::{Error, Result};
use crate::repo::vectors::copies;
use crate::repo::{Locks, Repo, Writes, slot};

/// A note in the store says that it is incomplete until the end, and lets the same restore be run again.
pub fn restore(repo: &Repo, archive: &Archive, progress: &mut dyn FnMut(u64)) -> Result<()> {
    let (backend, note, this) =
        (&**repo.backend(), restore_folder(), Restoring { archive: archive.checksum.to_string() });
    // Only files have a place for damage, and only their backend can be peeked at.
    if backend.peek()?.is_none() {
        refuse_damaged_logs(archive, backend.schema())?;
    }
    let is_empty = loader::folders(backend)?.is_empty();
    repo.write(Ok(Locks::of(note.clone())), |tx| match slot::load::<Restoring>(tx, &note, RESTORE)? {
        Some(begun) if begun.value == this => Ok(()),
        None if is_empty => {
            tx.create_folder(&note).and_then(|()| slot::store(tx, &note, RESTORE, None, &this))
        }
        _ => Err(Error::Invalid("the store is not empty; restore into a new one".into())),
    })?;
    let mut loader = Loader::new(backend);
    let checksum = archive.read(backend.schema(), &mut |folder, entry, size, content| {
        if loader.is_due_before(folder) {
            loader.commit()?;
        }
        progress(size);
        loader.add_to_copy(folder, entry, size, content, copies::new_key)
    })?;
    if checksum != archive.checksum {
        return Err(Error::Conflict("the archive has changed since it was verified".into()));
    }
    loader.commit()?;
    repo.write(Ok(Locks::of(note.clone())), |tx| tx.remove_folder(&note))
}

fn refuse_damaged_logs(archive: &Archive, schema: &dyn Schema) -> Result<()> {
    let read = archive.read(schema, &mut |folder, entry, _, content| match schema
        .kind(&folder.collection(), entry)
    {
        EntryKind::Log => parse_ordered_lines(&folder.join(entry), content, |_| Ok(())),
        _ => Ok(()),
    });
    match read {
        Err(Error::Damaged(damage)) => Err(Error::Invalid(format!(
            "{damage}; nothing was written: restore into a directory, run `sheaf check --repair`, and copy that"
        ))),
        read => read.map(drop),
    }
}
