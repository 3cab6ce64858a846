//! Gives a restored or copied vector store chunks of its own, where a backend outside the store keeps them.
//!
//! The copy arrives with a new key, and with its chunks in a file. Its first use moves them into the backend, since
//! only then is it known which database that is.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use super::elsewhere::{VectorBackend, backend_of};
use crate::backend::{Erasure, Folder, View};
use crate::error::{Damage, Error, Result};
use crate::model::{Chunk, VectorBackendName, VectorStore};
use crate::repo::tx::Tx;
use crate::repo::{Document, Repo, documents, slot};
use crate::text::{self, Json, Object};

/// One chunk on each line.
pub const CHUNKS: &str = "chunks.jsonl";
const CHUNKS_AT_ONCE: usize = 256;

/// The store in `folder`, if it is a vector store whose chunks are outside.
pub fn kept_outside(view: &dyn View, folder: &Folder) -> Option<VectorStore> {
    let json = is_vector_store(folder).then(|| view.get(folder, VectorStore::FILE).ok()?)??;
    parse_if_outside(&json)
}

pub fn is_vector_store(folder: &Folder) -> bool {
    folder.path().split('/').nth(1) == Some(VectorStore::COLLECTION)
}

/// The document of a copy of the store whose document is `json`. It is the same for a local store.
pub fn document_of_copy(json: Vec<u8>, new_key: impl FnOnce() -> String) -> Result<Vec<u8>> {
    let Some(store) = parse_if_outside(&json) else { return Ok(json) };
    let mut fields: Object = text::parse_document(|| VectorStore::FILE.into(), &json)?;
    fields.insert("source_key".into(), store.source_key.as_deref().unwrap_or(store.key()).into());
    fields.insert("backend_key".into(), new_key().as_str().into());
    let mut json = serde_json::to_vec_pretty(&fields).map_err(|error| Error::Invalid(error.to_string()))?;
    json.push(b'\n');
    Ok(json)
}

/// Always random: a test's ids would be the original's again.
pub fn new_key() -> String {
    uuid::Uuid::now_v7().to_string()
}

/// The content of [`CHUNKS`] for a copy of `store`.
pub fn export(repo: &Repo, store: &VectorStore) -> Result<impl Read + use<>> {
    let backend = backend_of(repo, store)?.expect("it is kept outside");
    Ok(Export { backend, store: source_of(store), after: Some(String::new()), lines: io::Cursor::default() })
}

/// Ends the arrival of a copy. It can be run again after a failure.
pub fn take_in(tx: &mut Tx, folder: &Folder) -> Result<()> {
    let Some(old) = documents::load::<VectorStore>(tx, folder)?.filter(|old| old.value.source_key.is_some())
    else {
        return Ok(());
    };
    let (store, path) = (&old.value, folder.join(CHUNKS));
    let Some(backend) = backend_of(tx.repo(), store)? else { return Ok(()) };
    // A backup that was made without the backend has no chunks, and those of its source are all there is.
    let content = match tx.open(folder, CHUNKS)? {
        Some(content) => content,
        None => Box::new(export(tx.repo(), store)?),
    };
    backend.delete_store(store)?;
    let mut lines = BufReader::new(content).lines().peekable();
    while lines.peek().is_some() {
        let parse = |line: io::Result<String>| {
            let line = line.map_err(|cause| Error::io(&path, cause))?;
            Ok(serde_json::from_str(&line).map_err(|error| Damage::from_json(&path, &error))?)
        };
        backend.upsert(
            store,
            &lines.by_ref().take(CHUNKS_AT_ONCE).map(parse).collect::<Result<Vec<Chunk>>>()?,
        )?;
    }
    slot::store(
        tx,
        folder,
        VectorStore::FILE,
        Some(&old),
        &VectorStore { source_key: None, ..store.clone() },
    )?;
    tx.remove(folder, CHUNKS)?;
    tx.erase(folder, Erasure::Entries)
}

fn parse_if_outside(json: &[u8]) -> Option<VectorStore> {
    slot::parse::<VectorStore>(&text::decode(json))
        .ok()
        .filter(|store| store.backend != VectorBackendName::Local)
}

/// The store under whose key the chunks are.
fn source_of(store: &VectorStore) -> VectorStore {
    VectorStore { backend_key: store.source_key.clone().or(store.backend_key.clone()), ..store.clone() }
}

struct Export {
    backend: Arc<dyn VectorBackend>,
    store: VectorStore,
    /// The last id that has been read; `None` at the end.
    after: Option<String>,
    lines: io::Cursor<String>,
}

impl Read for Export {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.lines.position() == self.lines.get_ref().len() as u64
            && let Some(after) = self.after.take()
        {
            let chunks =
                self.backend.chunks(&self.store, &after, CHUNKS_AT_ONCE).map_err(io::Error::other)?;
            let lines = chunks.iter().map(|chunk| Ok(format!("{}\n", Json::new(chunk)?)));
            self.lines = io::Cursor::new(lines.collect::<Result<String>>().map_err(io::Error::other)?);
            self.after = chunks.last().map(|last| last.id.clone());
        }
        self.lines.read(buffer)
    }
}
