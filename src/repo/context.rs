//! What every port works with: a backend, a namespace, and the sources of time and ids.

use std::any::{Any, TypeId};
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use uuid::Uuid;

use super::catalog::keyring::Keyring;
use super::chats::files;
use super::vectors::VectorBackend;
use crate::backend::{Backend, Collection, Folder, name_for};
use crate::error::{Error, Result};
use crate::model::{SessionId, VectorBackendName};
use crate::sync;

type FillWithRandom = dyn Fn(&mut [u8]) + Send + Sync;
type CatchUp = dyn Fn(&dyn Backend) -> Result<()> + Send + Sync;

type Shape = dyn Fn(&crate::text::Json) -> Option<crate::text::Json> + Send + Sync;

#[derive(Clone)]
pub struct Settings {
    // These three replace what makes two runs differ.
    pub clock: Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>,
    pub ids: Option<Arc<dyn Fn() -> String + Send + Sync>>,
    pub randomness: Option<Arc<FillWithRandom>>,
    /// Lets such a clock and such ids go on from what the store holds.
    pub catch_up: Option<Arc<CatchUp>>,
    /// Each translates the bodies that are of its shape.
    pub shapes: Vec<Arc<Shape>>,
    pub keyring: Option<Keyring>,
    pub trace_bodies: usize,
    pub vector_backends: HashMap<VectorBackendName, Arc<dyn VectorBackend>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            clock: None,
            ids: None,
            randomness: None,
            catch_up: None,
            shapes: Vec::new(),
            keyring: None,
            trace_bodies: 50,
            vector_backends: HashMap::new(),
        }
    }
}

/// The scope of the ports that a [`Store`](crate::Store) hands out: each write is a commit of its own.
#[derive(Clone)]
pub struct Repo(Arc<Inner>);

struct Inner {
    backend: Arc<dyn Backend>,
    settings: Settings,
    /// The namespace's folder name.
    namespace: String,
    chats: Collection,
    kept: Arc<Mutex<Kept>>,
}

type Kept = HashMap<(u32, TypeId, String), Arc<dyn Any + Send + Sync>>;

impl Repo {
    pub(crate) fn new(backend: Arc<dyn Backend>, settings: Settings, namespace: &str) -> Result<Self> {
        Ok(Self::in_folder(backend, settings, name_for(namespace)?))
    }

    pub(crate) fn in_folder(backend: Arc<dyn Backend>, settings: Settings, namespace: String) -> Self {
        let chats = Collection::new(&format!("{namespace}/{}", files::COLLECTION));
        Self(Arc::new(Inner { backend, settings, namespace, chats, kept: Arc::default() }))
    }

    /// A handle whose collections lie below `prefix` in this namespace.
    pub(crate) fn within(&self, prefix: &str) -> Self {
        let namespace = format!("{}/{prefix}", self.0.namespace);
        let chats = Collection::new(&format!("{namespace}/{}", files::COLLECTION));
        let Inner { backend, settings, kept, .. } = &*self.0;
        Self(Arc::new(Inner {
            backend: backend.clone(),
            settings: settings.clone(),
            namespace,
            chats,
            kept: kept.clone(),
        }))
    }

    /// What this handle keeps in memory under `key`, such as an open index. A forked child starts afresh, since its
    /// parent's threads may have held locks in it.
    pub(crate) fn kept<T: Any + Default + Send + Sync>(&self, key: &str) -> Arc<T> {
        let mut kept = sync::lock(&self.0.kept);
        let value = kept
            .entry((std::process::id(), TypeId::of::<T>(), key.into()))
            .or_insert_with(|| Arc::<T>::default());
        value.clone().downcast().expect("its type is part of its key")
    }

    /// The time that a commit would have. A read-only handle cannot ask the backend.
    pub(crate) fn now(&self) -> Result<Timestamp> {
        match self.settings().clock.as_ref().map(|clock| clock()) {
            Some(now) => Ok(now),
            None => match self.backend().lock(&[]) {
                Err(Error::ReadOnly) => Ok(Timestamp::now()),
                txn => Ok(txn?.now()),
            },
        }
    }

    pub(crate) fn backend(&self) -> &Arc<dyn Backend> {
        &self.0.backend
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// The collections in this namespace whose path below it begins with `prefix`, each with the rest of its path.
    pub(crate) fn collections(&self, prefix: &str) -> Result<Vec<(String, Collection)>> {
        let start = format!("{}/{prefix}", self.0.namespace);
        let below =
            |collection: Collection| Some((collection.path().strip_prefix(&start)?.into(), collection));
        Ok(self.backend().collections()?.into_iter().filter_map(below).collect())
    }

    /// A handle on each namespace that holds anything, with the name of its folder.
    pub(crate) fn namespaces(&self) -> Result<Vec<(String, Self)>> {
        let first_part = |collection: &Collection| collection.path().split('/').next().map(String::from);
        let names: BTreeSet<_> = self.backend().collections()?.iter().filter_map(first_part).collect();
        let open = |name: String| {
            (name.clone(), Self::in_folder(self.backend().clone(), self.settings().clone(), name))
        };
        Ok(names.into_iter().map(open).collect())
    }

    pub(crate) fn collection(&self, kind: &str) -> Collection {
        if kind == files::COLLECTION {
            self.0.chats.clone()
        } else {
            Collection::new(&format!("{}/{kind}", self.0.namespace))
        }
    }

    pub(crate) fn chat(&self, id: &SessionId) -> Result<Folder> {
        Ok(self.0.chats.folder(&name_for(id.as_str())?))
    }

    /// The environment is read at each use, so that a bad key in it fails nothing else.
    pub(crate) fn keyring(&self) -> Result<Keyring> {
        self.settings().keyring.clone().map_or_else(Keyring::from_environment, Ok)
    }

    pub(crate) fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        match &self.settings().randomness {
            Some(fill) => fill(&mut bytes),
            None => getrandom::fill(&mut bytes).expect("the operating system has no source of randomness"),
        }
        bytes
    }

    pub(crate) fn new_id(&self) -> String {
        self.id_from(Uuid::now_v7)
    }

    /// An id from `uuid`, unless the application supplies the ids.
    pub(super) fn id_from(&self, uuid: impl FnOnce() -> Uuid) -> String {
        let generated = || uuid().hyphenated().encode_lower(&mut [0; 36]).to_owned();
        self.settings().ids.as_ref().map_or_else(generated, |ids| ids())
    }
}
