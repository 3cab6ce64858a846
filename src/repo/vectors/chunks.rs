//! The chunks of one vector store.

use std::sync::{Arc, RwLock};

use super::elsewhere::{VectorBackend, backend_of};
use super::files;
use super::matrix::{Matrix, problem_with};
use crate::backend::{Folder, View, name_for};
use crate::error::{Error, Result};
use crate::model::{Chunk, VectorHit, VectorStore, VectorStoreId};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Page, Reads, Repo, Scope, Writes, documents};
use crate::text::Object;
use crate::{sync, text};

/// The chunks of one vector store. The application supplies the embeddings, and search is exact.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// store.vector_templates().save(VectorTemplate::new("notes", 2))?;
/// let notes = store.vector_stores().register("notes", VectorScope::Agent("scout".into()))?;
/// let chunk = |id: &str, embedding| Chunk { id: id.into(), file: "trip.md".into(), embedding, ..Chunk::default() };
/// store.vectors(&notes.id).upsert([chunk("north", vec![0.0, 1.0]), chunk("east", vec![1.0, 0.0])])?;
/// assert_eq!(store.vectors(&notes.id).search(&[0.9, 0.1], 1, &Object::new())?[0].chunk.id, "east");
/// # Ok::<(), Error>(())
/// ```
pub struct Vectors<'a, S = Repo> {
    stores: Documents<'a, VectorStore, S>,
    id: VectorStoreId,
}

/// A store that is locked, or in view.
struct Opened {
    store: VectorStore,
    elsewhere: Option<Arc<dyn VectorBackend>>,
    matrix: Arc<RwLock<Matrix>>,
}

impl<'a, S: Scope> Vectors<'a, S> {
    pub(crate) fn vectors(scope: &'a S, id: VectorStoreId) -> Self {
        Self { stores: Documents::new(scope), id }
    }
}

impl<'f, S: Writes<'f>> Vectors<'_, S> {
    /// Adds chunks, or replaces those with their ids: all of them, or none. A replaced one stays on disk until its
    /// file is deleted.
    pub fn upsert(&self, chunks: impl IntoIterator<Item = Chunk>) -> S::Out<()> {
        let chunks: Vec<_> = chunks.into_iter().collect();
        self.write(move |tx, folder, opened| {
            for Chunk { id, file, metadata, embedding, .. } in &chunks {
                name_for(id).and(name_for(file))?;
                metadata.values().try_for_each(|value| text::check_depth(value.as_str().as_bytes(), 0))?;
                opened.check(embedding, || format!("the embedding of chunk {id:?}"))?;
            }
            match &opened.elsewhere {
                Some(backend) => backend.upsert(&opened.store, &chunks),
                None => files::upsert(tx, folder, &chunks),
            }
        })
    }

    /// Erases a file's chunks, and says how many it had.
    pub fn delete_file(&self, file: &str) -> S::Out<u64> {
        let file = file.to_owned();
        self.write(move |tx, folder, opened| {
            name_for(&file)?;
            if let Some(backend) = &opened.elsewhere {
                return backend.delete_file(&opened.store, &file);
            }
            let mut matrix = sync::write(&opened.matrix);
            matrix.catch_up(tx, folder)?;
            files::delete(tx, folder, &file).map(|()| matrix.count_in(&file))
        })
    }

    fn write<T: Send + 'static>(
        &self,
        op: impl FnOnce(&mut Tx, &Folder, Opened) -> Result<T> + Send + 'f,
    ) -> S::Out<T> {
        let (id, commits_alone) = (self.id.clone(), S::COMMITS_ALONE);
        self.stores.write_to(self.id.as_str(), Ok(Locks::default()), move |tx, folder| {
            let opened = Opened::new(tx.repo(), tx, folder, &id)?;
            if opened.elsewhere.is_some() && !commits_alone {
                let backend = opened.store.backend;
                return Err(Error::Invalid(format!(
                    "vector store {id:?} is in {backend}, and a commit cannot span two backends"
                )));
            }
            op(tx, folder, opened)
        })
    }
}

impl<S: Reads> Vectors<'_, S> {
    /// How many chunks it holds.
    pub fn count(&self) -> Result<u64> {
        self.read(|view, folder, opened| match &opened.elsewhere {
            Some(backend) => backend.count(&opened.store),
            None => {
                let mut matrix = sync::write(&opened.matrix);
                matrix.catch_up(view, folder).and_then(|()| matrix.count())
            }
        })
    }

    /// The `limit` chunks nearest to `query` by cosine, best first and then by id, among those whose metadata has
    /// every field of `filter` with the same JSON, in which `1` is not `1.0`. A handle's first search reads the embeddings into memory.
    pub fn search(&self, query: &[f32], limit: usize, filter: &Object) -> Result<Page<VectorHit>> {
        self.read(|view, folder, opened| {
            opened.check(query, || "the query".into())?;
            if let Some(backend) = &opened.elsewhere {
                return Ok(Page {
                    items: backend.search(&opened.store, query, limit, filter)?,
                    ..Page::default()
                });
            }
            // Searches share the matrix unless one has to catch it up.
            if let matrix = sync::read(&opened.matrix)
                && matrix.is_current(view, folder, query.len())?
            {
                return matrix.search(view, folder, query, limit, filter);
            }
            let mut matrix = sync::write(&opened.matrix);
            matrix.catch_up(view, folder)?;
            matrix.load(view, folder, query.len())?;
            matrix.search(view, folder, query, limit, filter)
        })
    }

    fn read<T>(&self, op: impl Fn(&dyn View, &Folder, Opened) -> Result<T>) -> Result<T> {
        let (scope, folder) = (self.stores.scope, self.stores.folder(self.id.as_str())?);
        scope.read(std::slice::from_ref(&folder), |view| {
            op(view, &folder, Opened::new(scope.repo(), view, &folder, &self.id)?)
        })
    }
}

impl Opened {
    fn new(repo: &Repo, view: &dyn View, folder: &Folder, id: &VectorStoreId) -> Result<Self> {
        let store = documents::read(view, folder)?.ok_or_else(|| Error::not_found(VectorStore::KIND, id))?;
        Ok(Self { elsewhere: backend_of(repo, &store)?, store, matrix: repo.kept(folder.path()) })
    }

    fn check(&self, embedding: &[f32], what: impl FnOnce() -> String) -> Result<()> {
        let problem = problem_with(embedding, self.store.dimensions as usize);
        problem.map_or(Ok(()), |problem| Err(Error::Invalid(format!("{} {problem}", what()))))
    }
}
