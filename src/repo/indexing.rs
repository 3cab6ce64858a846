//! The header of a folder that holds one document.

use super::documents::{self, Document, listed};
use crate::backend::{Folder, Header, Indexer, View};
use crate::error::Error;

pub const fn indexer<T: Document>() -> Indexer {
    Indexer { version: 1, inputs: const { &[T::FILE] }, compute: header::<T> }
}

fn header<T: Document>(view: &dyn View, folder: &Folder) -> Option<Header> {
    let mut header = Header {
        summary: Vec::new(),
        rank: folder.name().into(),
        groups: vec![listed::<T>()],
        provisional: false,
    };
    match documents::read::<T>(view, folder) {
        Ok(document) => {
            let document = document?;
            header.rank = document.id()?.into();
            document.index(&mut header);
        }
        // It is listed all the same, so that whoever lists it hears of the damage.
        Err(error) => header.provisional = !matches!(error, Error::Damaged(_)),
    }
    Some(header)
}
