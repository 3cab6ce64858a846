//! `records.jsonl`: the records of an imported transcript that are no messages, as the source had them.

use serde::{Deserialize, Serialize};

use super::files::RECORDS;
use crate::backend::{Folder, View};
use crate::error::Result;
use crate::repo::logs::{self, ALL, restage};
use crate::repo::tx::{Tx, write_numbered};
use crate::text::Json;

#[derive(Serialize, Deserialize)]
pub struct Record {
    /// It follows from the content.
    pub external_id: String,
    /// `None` once it is erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<Json>,
}

/// Their ids stay, so that importing the transcript again does not bring them back.
pub fn erase(tx: &mut Tx, folder: &Folder) -> Result<()> {
    if tx.size(folder, RECORDS)?.is_none() {
        return Ok(());
    }
    let path = folder.join(RECORDS);
    let log = restage(tx, folder, RECORDS, ALL, |line, copy| {
        write_numbered(line.seq, &Record { record: None, ..logs::parse(line, &path)? }, copy)
    })?;
    tx.attach(folder, RECORDS, log)
}
