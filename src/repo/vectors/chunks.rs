//! The chunks of one vector store.

use std::sync::{Arc, RwLock};

use super::elsewhere::{VectorBackend, backend_of};
use super::filter::Filter;
use super::matrix::{Matrix, problem_with};
use super::{copies, files};
use crate::backend::{Folder, View, name_for};
use crate::error::{Error, Result};
use crate::model::{Chunk, VectorHit, VectorScope, VectorStore, VectorStoreId};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Page, Reads, Repo, Scope, Writes, documents, last_use};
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
            if opened.store.source_key.is_some() {
                copies::take_in(tx, folder)?;
            }
            let is_sessions = matches!(opened.store.scope, VectorScope::Session(_));
            let value = op(tx, folder, opened)?;
            if is_sessions {
                last_use::note(tx, folder)?;
            }
            Ok(value)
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

    /// The `limit` chunks nearest to `query` by cosine, best first and then by id, among those whose metadata meets
    /// `filter`. A handle's first search reads the embeddings into memory.
    ///
    /// Each field of `filter` has the value to be equal to, or an object of operators: `$eq`, `$ne`, `$gt`, `$gte`,
    /// `$lt`, `$lte`, `$in` and `$nin`, as in `{"page": {"$gte": 2, "$lt": 9}}`. Any other operator is refused.
    pub fn search(&self, query: &[f32], limit: usize, filter: &Object) -> Result<Page<VectorHit>> {
        let filter = &Filter::parse(filter)?;
        self.read(|view, folder, opened| {
            opened.check(query, || "the query".into())?;
            if let Some(backend) = &opened.elsewhere {
                return Ok(Page {
                    items: search_outside(&**backend, &opened.store, query, limit, filter)?,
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
        loop {
            let outcome = scope.read(std::slice::from_ref(&folder), |view| {
                let opened = Opened::new(scope.repo(), view, &folder, &self.id)?;
                let has_its_chunks = opened.elsewhere.is_none() || opened.store.source_key.is_none();
                has_its_chunks.then(|| op(view, &folder, opened)).transpose()
            })?;
            if let Some(value) = outcome {
                return Ok(value);
            }
            match scope.repo().write(Ok(Locks::of(folder.clone())), |tx| copies::take_in(tx, &folder)) {
                Err(Error::ReadOnly) => {
                    let problem = "has been copied or restored, and its first use needs write access";
                    return Err(Error::Invalid(format!("vector store {:?} {problem}", self.id)));
                }
                outcome => outcome?,
            }
        }
    }
}

/// A backend knows only equality, so it is asked for more and more until enough pass the rest of the filter.
fn search_outside(
    backend: &dyn VectorBackend,
    store: &VectorStore,
    query: &[f32],
    limit: usize,
    filter: &Filter,
) -> Result<Vec<VectorHit>> {
    let mut asked = limit;
    loop {
        let mut hits = backend.search(store, query, asked, &filter.exact_fields())?;
        let is_all = hits.len() < asked;
        hits.retain(|hit| filter.admits(Some(&hit.chunk.metadata)));
        if is_all || hits.len() >= limit {
            hits.truncate(limit);
            return Ok(hits);
        }
        asked = asked.saturating_mul(8);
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
