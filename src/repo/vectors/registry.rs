//! Templates, and the stores that are made from them.

use super::elsewhere::backend_of;
use crate::backend::{Collection, Folder, Group, Header, Scan, View, name_for};
use crate::error::{Error, Result};
use crate::model::{
    VectorBackendName, VectorScope, VectorStore, VectorStoreId, VectorTemplate, VectorTemplateId,
};
use crate::repo::chats::files;
use crate::repo::documents::{self, document, port};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Query, Reads, Repo, Writes, last_use};

/// What pgvector can store, so that any store can move there.
const MOST_DIMENSIONS: u32 = 16_000;

/// Templates for vector stores.
pub type VectorTemplates<'a, S = Repo> = Documents<'a, VectorTemplate, S>;
port!(vector_templates, VectorTemplate, VectorTemplateId);

/// The registry of vector stores. Deleting one erases its chunks. [`Vectors`](crate::Vectors) has an example.
pub type VectorStores<'a, S = Repo> = Documents<'a, VectorStore, S>;
port!(vector_stores, VectorStore, VectorStoreId);

impl Document for VectorTemplate {
    document!(VectorTemplateId, "vector template", "vector-templates", "template.json");

    fn admit(&mut self, _: Option<&Self>, _: &mut Tx, _: &Folder) -> Result<()> {
        check_dimensions(self.dimensions)
    }
}

impl Document for VectorStore {
    document!(VectorStoreId, "vector store", "vector-stores", "store.json");

    fn guards(new: Option<&Self>, stores: &Collection) -> Result<Locks> {
        let chat = new.map(|new| chat_of(&new.scope, stores)).transpose()?.flatten();
        Ok(Locks::all(&chat))
    }

    fn admit(&mut self, old: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        let Some(old) = old else {
            if let (Some(chat), VectorScope::Session(id)) =
                (chat_of(&self.scope, &folder.collection())?, &self.scope)
            {
                files::require(tx, &chat, id)?;
                last_use::note(tx, folder)?;
            }
            // Never the key of a store that was deleted, or of one in another namespace.
            self.backend_key = (self.backend != VectorBackendName::Local).then(|| tx.new_id());
            self.source_key = None;
            return check_dimensions(self.dimensions);
        };
        (self.backend_key, self.source_key) = (old.backend_key.clone(), old.source_key.clone());
        if (&self.scope, &self.backend, self.dimensions) == (&old.scope, &old.backend, old.dimensions) {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "the scope, backend and dimensions of vector store {:?} cannot be changed",
            self.id
        )))
    }

    fn index(&self, header: &mut Header) {
        header.groups.push(group(&self.scope));
    }
}

impl<'f, S: Writes<'f>> VectorStores<'_, S> {
    /// Makes a store with a template's settings, or returns the one that was made from it for this scope before.
    pub fn register(&self, template: impl Into<VectorTemplateId>, scope: VectorScope) -> S::Out<VectorStore> {
        let template: VectorTemplateId = template.into();
        let (id, origin) = (
            self.id_for(&template, &scope),
            Documents::<VectorTemplate, S>::new(self.scope).folder(template.as_str()),
        );
        let store = VectorStore { id: id.clone(), template, scope, ..VectorStore::default() };
        let guards = origin.clone().and_then(|origin| Ok(Locks::of(origin).and(self.guards(Some(&store))?)));
        self.write_to(id.as_str(), guards, move |tx, folder| {
            if let Some(first) = documents::read(tx, folder)? {
                return Ok(first);
            }
            let VectorTemplate { backend, embedding_config, dimensions, metadata, .. } =
                documents::read(tx, &origin?)?
                    .ok_or_else(|| Error::not_found(VectorTemplate::KIND, &store.template))?;
            documents::write(
                tx,
                folder,
                None,
                VectorStore { backend, embedding_config, dimensions, metadata, ..store },
            )
        })
    }

    /// The id that [`register`](Self::register) gives, for later writes in the same batch.
    pub fn id_for(&self, template: impl Into<VectorTemplateId>, scope: &VectorScope) -> VectorStoreId {
        let hash = blake3::Hasher::new()
            .update(&group(scope).0)
            .update(template.into().as_str().as_bytes())
            .finalize();
        format!("vectors-{}", &hash.to_hex()[..24]).into()
    }
}

impl<S: Reads> Query<'_, VectorStore, S> {
    /// Only those with this scope.
    pub fn scope(self, scope: &VectorScope) -> Self {
        self.within(group(scope))
    }
}

/// The stores that belong to `chats`, which are all in one collection.
pub fn of_sessions(view: &dyn View, chats: &[Folder]) -> Result<Vec<Folder>> {
    let mut found = Vec::new();
    for (index, chat) in chats.iter().enumerate() {
        let stores = beside(&chat.collection(), VectorStore::COLLECTION);
        let scan = Scan {
            trusts_files: index > 0,
            ..Scan::new(stores.clone(), vec![Group::new("session", chat.name())])
        };
        found.extend(view.scan(&scan)?.iter().map(|row| stores.folder(&row.name)));
    }
    Ok(found)
}

/// If a folder that is about to be removed is a store with chunks elsewhere, has them erased after the commit.
pub fn release(tx: &mut Tx, folder: &Folder) -> Result<()> {
    if !folder.is_in(&tx.repo().collection(VectorStore::COLLECTION)) {
        return Ok(());
    }
    let store = match documents::read::<VectorStore>(tx, folder) {
        Err(Error::Damaged(_)) | Ok(None) => return Ok(()),
        store => store?.expect("it is there"),
    };
    if let Some(backend) = backend_of(tx.repo(), &store)? {
        tx.after_commit(move || backend.delete_store(&store));
    }
    Ok(())
}

fn group(scope: &VectorScope) -> Group {
    match scope {
        VectorScope::Global => Group::new("global", ""),
        VectorScope::Agent(agent) => Group::new("agent", agent),
        VectorScope::Session(id) => Group::new("session", &name_for(id.as_str()).unwrap_or_default()),
    }
}

fn chat_of(scope: &VectorScope, stores: &Collection) -> Result<Option<Folder>> {
    match scope {
        VectorScope::Global => Ok(None),
        VectorScope::Agent(agent) => name_for(agent).map(|_| None),
        VectorScope::Session(id) => {
            Ok(Some(beside(stores, files::COLLECTION).folder(&name_for(id.as_str())?)))
        }
    }
}

fn beside(collection: &Collection, other: &str) -> Collection {
    Collection::new(&format!("{}/{other}", collection.path().split('/').next().unwrap_or_default()))
}

fn check_dimensions(dimensions: u32) -> Result<()> {
    if (1..=MOST_DIMENSIONS).contains(&dimensions) {
        return Ok(());
    }
    Err(Error::Invalid(format!("`dimensions` must be from 1 to {MOST_DIMENSIONS}, not {dimensions}")))
}
