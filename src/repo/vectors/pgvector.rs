//! Chunks as rows of a pgvector table.

use super::elsewhere::VectorBackend;
use super::matrix::unit;
use crate::backend::postgres::vectors::{VectorRow, VectorTable};
use crate::error::{Damage, Result};
use crate::model::{Chunk, VectorHit, VectorStore};
use crate::text::{self, Object};

impl VectorBackend for VectorTable {
    fn upsert(&self, store: &VectorStore, chunks: &[Chunk]) -> Result<()> {
        let rows = chunks.iter().map(|chunk| VectorRow {
            id: &chunk.id,
            file: &chunk.file,
            chunk: serde_json::to_vec(chunk).expect("a chunk is JSON"),
            fields: hashes(&chunk.metadata),
            direction: unit(&chunk.embedding),
        });
        self.upsert(store.key(), rows)
    }

    fn delete_file(&self, store: &VectorStore, file: &str) -> Result<u64> {
        self.delete(store.key(), Some(file))
    }

    fn count(&self, store: &VectorStore) -> Result<u64> {
        self.count(store.key())
    }

    fn search(
        &self,
        store: &VectorStore,
        query: &[f32],
        limit: usize,
        filter: &Object,
    ) -> Result<Vec<VectorHit>> {
        let hit = |(score, json): (f32, Vec<u8>)| {
            Ok(VectorHit { score: score.clamp(-1.0, 1.0), chunk: parse(&json)? })
        };
        self.nearest(store.key(), &unit(query), &hashes(filter), limit)?.into_iter().map(hit).collect()
    }

    fn chunks(&self, store: &VectorStore, after: &str, limit: usize) -> Result<Vec<Chunk>> {
        self.after(store.key(), after, limit)?.iter().map(|json| parse(json)).collect()
    }

    fn delete_store(&self, store: &VectorStore) -> Result<()> {
        self.delete(store.key(), None).map(drop)
    }
}

fn parse(json: &[u8]) -> Result<Chunk> {
    Ok(serde_json::from_slice(json).map_err(|error| Damage::from_json("vector_chunks", &error))?)
}

/// Equal exactly where the fields are.
fn hashes(fields: &Object) -> Vec<Vec<u8>> {
    let hash = |key: &str, value| {
        blake3::keyed_hash(blake3::hash(key.as_bytes()).as_bytes(), &text::without_spaces(value))
    };
    fields.iter().map(|(key, value)| hash(key, value.as_str()).as_bytes()[..16].to_vec()).collect()
}
