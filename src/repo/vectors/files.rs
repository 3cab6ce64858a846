//! A local store's logs. Each file's chunks have a log of their own, so that deleting a file erases them without
//! rewriting anything, and one more log orders the changes to them all.

use data_encoding::BASE64;
use serde::{Deserialize, Serialize};

use crate::backend::{Folder, Order, View, name_for};
use crate::error::{Damage, Result};
use crate::model::Chunk;
use crate::repo::logs::objects;
use crate::repo::tx::{Tx, write_numbered};
use crate::text::Object;

pub const CHANGES: &str = "changes.jsonl";
pub const CHUNKS: &str = "files/*.jsonl";

/// A line of `changes.jsonl`.
#[derive(Serialize, Deserialize)]
pub struct Change {
    #[serde(skip_serializing)]
    pub seq: u64,
    /// Tells this log from that of an earlier store with the same id.
    pub id: String,
    pub file: String,
    /// The ids of the chunks that were appended to the file's log. None means that it was deleted.
    pub chunks: Vec<String>,
    /// The seq of the first of them there.
    pub first: u64,
}

/// A line of a file's log.
#[derive(Serialize, Deserialize)]
pub struct StoredChunk {
    #[serde(skip_serializing)]
    pub seq: u64,
    pub id: String,
    #[serde(default)]
    ordinal: u64,
    #[serde(default)]
    text: String,
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    metadata: Object,
    /// Little-endian 32-bit floats in Base64, which is a third of their size as numbers.
    embedding: String,
}

pub fn upsert(tx: &mut Tx, folder: &Folder, chunks: &[Chunk]) -> Result<()> {
    for run in chunks.chunk_by(|a, b| a.file == b.file) {
        let (file, log) = (run[0].file.clone(), log_of(&run[0].file)?);
        let first = tx.log_state(folder, &log)?.last_seq + 1;
        for (Chunk { id, ordinal, text, metadata, embedding, .. }, seq) in run.iter().zip(first..) {
            let embedding =
                BASE64.encode(&embedding.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
            let line = StoredChunk {
                seq,
                id: id.clone(),
                ordinal: *ordinal,
                text: text.clone(),
                metadata: metadata.clone(),
                embedding,
            };
            tx.append(folder, &log, seq - 1, |seq, bytes| write_numbered(seq, &line, bytes))?;
        }
        let chunks = run.iter().map(|chunk| chunk.id.clone()).collect();
        tx.append_object(folder, CHANGES, &Change { seq: 0, id: tx.new_id(), file, chunks, first })?;
    }
    Ok(())
}

pub fn delete(tx: &mut Tx, folder: &Folder, file: &str) -> Result<()> {
    if tx.delete(folder, &log_of(file)?)? {
        let deletion = Change { seq: 0, id: tx.new_id(), file: file.into(), chunks: Vec::new(), first: 0 };
        tx.append_object(folder, CHANGES, &deletion)?;
    }
    Ok(())
}

/// The chunks of a file from `first` on, each with its seq.
pub fn read<'a>(
    view: &dyn View,
    folder: &Folder,
    file: &'a str,
    first: u64,
    dimensions: usize,
) -> Result<impl Iterator<Item = Result<(u64, Chunk)>> + use<'a>> {
    let log = log_of(file)?;
    let (lines, path) = (objects(view, folder, &log, first..=u64::MAX, Order::Ascending)?, folder.join(&log));
    Ok(lines.map(move |line| {
        let StoredChunk { seq, id, ordinal, text, metadata, embedding } = line?;
        let bytes = BASE64.decode(embedding.as_bytes()).ok().filter(|bytes| bytes.len() == 4 * dimensions);
        let embedding: Vec<_> =
            bytes.unwrap_or_default().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        match super::matrix::problem_with(&embedding, dimensions) {
            Some(problem) => {
                Err(Damage::new(&path, None, format!("seq {seq}: the embedding {problem}")).into())
            }
            None => Ok((seq, Chunk { id, file: file.into(), ordinal, text, metadata, embedding })),
        }
    }))
}

pub fn log_of(file: &str) -> Result<String> {
    Ok(format!("files/{}.jsonl", name_for(file)?))
}
