//! Moves folders between backends, byte for byte.

use crate::backend::{Backend, Change, EntryKind, Folder, Op};
use crate::error::Result;

/// Every folder of every namespace, in order.
pub fn folders(backend: &dyn Backend) -> Result<Vec<Folder>> {
    let mut folders = Vec::new();
    for collection in backend.collections()? {
        folders.extend(backend.view(&[])?.folders(&collection)?.iter().map(|name| collection.folder(name)));
    }
    Ok(folders)
}

/// Copies one folder in one commit.
pub fn copy_folder(from: &dyn Backend, to: &dyn Backend, folder: &Folder) -> Result<()> {
    let only = std::slice::from_ref(folder);
    let (view, mut change) = (from.view(only)?, Change { create: true, ..Change::new(folder.clone()) });
    for entry in view.entries(folder, "")? {
        let op = match from.schema().kind(&folder.collection(), &entry.name) {
            EntryKind::Document => view.get(folder, &entry.name)?.map(Op::Put),
            _ => view
                .open(folder, &entry.name)?
                .map(|mut content| to.stage(&mut content))
                .transpose()?
                .map(Op::Attach),
        };
        change.ops.extend(op.map(|op| (entry.name, op)));
    }
    to.lock(only)?.commit(vec![change])
}
