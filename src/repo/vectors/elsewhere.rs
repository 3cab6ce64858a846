//! Vector stores whose chunks another system keeps.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::model::{Chunk, VectorBackendName, VectorHit, VectorStore};
use crate::repo::Repo;
use crate::text::Object;

/// Keeps chunks outside the store. Each call is atomic, and its input has been checked. Stores are told apart by
/// [`VectorStore::backend_key`]; one that was never written to is empty.
pub trait VectorBackend: Send + Sync {
    /// Adds chunks, or replaces those with their ids. Of two with one id, the later stands.
    fn upsert(&self, store: &VectorStore, chunks: &[Chunk]) -> Result<()>;

    /// Erases a file's chunks, and says how many it had.
    fn delete_file(&self, store: &VectorStore, file: &str) -> Result<u64>;

    /// How many chunks a store holds.
    fn count(&self, store: &VectorStore) -> Result<u64>;

    /// The `limit` chunks nearest to `query` by cosine, and then by id, among those whose metadata has every
    /// field of `filter` with an equal value.
    fn search(
        &self,
        store: &VectorStore,
        query: &[f32],
        limit: usize,
        filter: &Object,
    ) -> Result<Vec<VectorHit>>;

    /// Up to `limit` chunks whose ids come after `after`, in the order of their ids' bytes. Backups and copies need it.
    fn chunks(&self, store: &VectorStore, _after: &str, _limit: usize) -> Result<Vec<Chunk>> {
        Err(Error::Invalid(format!(
            "{} cannot list the chunks of vector store {:?}",
            store.backend, store.id
        )))
    }

    /// Erases all chunks of a store that has been deleted.
    fn delete_store(&self, store: &VectorStore) -> Result<()>;
}

/// `None` for a local store.
pub fn backend_of(repo: &Repo, store: &VectorStore) -> Result<Option<Arc<dyn VectorBackend>>> {
    let VectorStore { id, backend, .. } = store;
    if *backend == VectorBackendName::Local {
        return Ok(None);
    }
    let missing = || {
        Error::Invalid(format!("vector store {id:?} is in {backend}, which this handle was not opened with"))
    };
    repo.settings().vector_backends.get(backend).cloned().map(Some).ok_or_else(missing)
}
