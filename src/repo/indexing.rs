//! The header of a folder that holds one document.

use jiff::Timestamp;

use super::documents::{self, Document, listed};
use crate::backend::{Folder, Group, Header, Indexer, View};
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
        Err(error) => {
            header.groups.push(damaged());
            header.provisional = !matches!(error, Error::Damaged(_));
        }
    }
    Some(header)
}

/// The folders whose document cannot be read.
pub fn damaged() -> Group {
    Group::new("damaged", "")
}

/// A rank that sorts as times do.
pub fn oldest_first(time: Timestamp) -> [u8; 8] {
    time.as_microsecond().abs_diff(i64::MIN).to_be_bytes()
}
