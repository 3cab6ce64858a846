//! How a store is opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::admin::ledger::unfinished_restore;
use crate::admin::routes;
use crate::admin::sections::Section;
use crate::backend::config::{Access, Config, Durability};
use crate::backend::file::FileBackend;
use crate::backend::memory::MemoryBackend;
#[cfg(feature = "postgres")]
use crate::backend::postgres;
use crate::backend::routed::{Routed, Routes};
use crate::backend::{Backend, name_for};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::location::Location;
use crate::model::VectorBackendName;
use crate::repo::catalog::keyring::Keyring;
use crate::repo::catalog::starter::Starter;
use crate::repo::vectors::VectorBackend;
use crate::repo::{Repo, Settings};
use crate::store::Store;

/// Opens a [`Store`] with other settings than the defaults.
///
/// ```
/// # use sheafdb::*;
/// # let directory = tempfile::tempdir().unwrap();
/// let store = Store::options().namespace("staging").watch(true).open(directory.path())?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    namespace: Option<String>,
    config: Config,
    settings: Settings,
    starter: Option<Starter>,
    is_for_restoring: bool,
    routes: Vec<(Section, PathBuf)>,
    forgotten_routes: Vec<Section>,
    #[cfg(feature = "postgres")]
    pgvector: Option<String>,
}

impl Options {
    /// Works in this namespace, not in `default`. Nothing in one can be reached from another.
    pub fn namespace(self, namespace: impl Into<String>) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    /// What the handle may do; by default everything.
    pub fn access(mut self, access: Access) -> Self {
        self.config.access = access;
        self
    }

    /// For a program that only reads. Unlike [`Access::ReadOnly`] it keeps caches and recovers the store, but never
    /// beneath a writer on another mount, not even one that seems to be dead.
    pub fn for_reading(mut self) -> Self {
        self.config.is_for_reading = true;
        self.access(Access::Write)
    }

    /// What a commit survives; by default everything.
    pub fn durability(mut self, durability: Durability) -> Self {
        self.config.durability = durability;
        self
    }

    /// Watches the files, so that listings and subscribers see any outside edit within moments.
    pub fn watch(mut self, watch: bool) -> Self {
        self.config.watch = watch;
        self
    }

    /// How long to wait for a lock before failing with [`Error::Busy`]; by default 30 seconds.
    pub fn lock_timeout(mut self, timeout: Duration) -> Self {
        self.config.lock_timeout = timeout;
        self
    }

    /// Takes the time from `clock`, which is asked at most once for each commit.
    pub fn clock(mut self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.settings.clock = Some(Arc::new(clock));
        self
    }

    /// Takes new ids from `ids`, which must never repeat one.
    pub fn ids(mut self, ids: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.settings.ids = Some(Arc::new(ids));
        self
    }

    /// Adds a shape of message of your own. `translate` is given each new body, and returns the same message in a shape
    /// that Sheaf knows, or `None` if the body is not of its shape. See [`NewMessage::read_as`](crate::NewMessage::read_as).
    pub fn shape(
        mut self,
        translate: impl Fn(&crate::Json) -> Option<crate::Json> + Send + Sync + 'static,
    ) -> Self {
        self.settings.shapes.push(Arc::new(translate));
        self
    }

    /// See [`Settings::catch_up`].
    #[cfg(feature = "testing")]
    pub(crate) fn catch_up(
        mut self,
        catch_up: impl Fn(&dyn Backend) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.settings.catch_up = Some(Arc::new(catch_up));
        self
    }

    /// Takes random bytes from `fill`. They are the nonces of encrypted credentials, so this is for tests alone.
    pub fn randomness(mut self, fill: impl Fn(&mut [u8]) + Send + Sync + 'static) -> Self {
        self.settings.randomness = Some(Arc::new(fill));
        self
    }

    /// Encrypts credentials with these keys, and not with those in `SHEAF_SECRET_KEY`.
    pub fn keyring(mut self, keyring: Keyring) -> Self {
        self.settings.keyring = Some(keyring);
        self
    }

    /// How many of its newest trace bodies each conversation keeps; by default 50. With 0 it keeps all.
    pub fn trace_bodies(mut self, count: usize) -> Self {
        self.settings.trace_bodies = count;
        self
    }

    /// [Seeds](Store::seed) the store when it is opened.
    pub fn seed(self, starter: Starter) -> Self {
        Self { starter: Some(starter), ..self }
    }

    /// Opens a store even if a restore into it has not finished, so that it can be run again. For any other use
    /// such a store is refused: it is incomplete, and the restore would overwrite what is written to it.
    #[cfg(feature = "backup")]
    pub fn for_restoring(self) -> Self {
        Self { is_for_restoring: true, ..self }
    }

    /// Keeps a section at another location: uploads on a volume while the rest is in Postgres, for one. The
    /// store remembers that, and refuses a handle without the route. A commit that spans two locations is refused.
    pub fn route(mut self, section: Section, location: impl Into<PathBuf>) -> Self {
        self.routes.retain(|(other, _)| *other != section);
        self.routes.push((section, location.into()));
        self
    }

    /// Makes the store forget that a section is kept elsewhere. What is there is not moved.
    pub fn forget_route(mut self, section: Section) -> Self {
        self.forgotten_routes.push(section);
        self
    }

    /// Keeps the chunks of vector stores whose backend is `pgvector` in the database at this URL.
    #[cfg(feature = "postgres")]
    pub fn pgvector(self, url: impl Into<String>) -> Self {
        Self { pgvector: Some(url.into()), ..self }
    }

    /// Keeps the chunks of vector stores whose backend has this name in `backend`.
    pub fn vector_backend(mut self, name: VectorBackendName, backend: Arc<dyn VectorBackend>) -> Self {
        self.settings.vector_backends.insert(name, backend);
        self
    }

    /// Opens the store at `location`: a directory, a `postgres://` URL, or `memory:` (also `:memory:`) for one that
    /// lasts as long as its handles.
    ///
    /// What looks meant for another database or for a shell, such as `sqlite:x.db`, `host=db password=…` or `~/x`,
    /// is refused unless a store is there already. A path that starts with `./`, a root or a drive is always a
    /// directory.
    pub fn open(self, location: impl AsRef<Path>) -> Result<Store> {
        // Before the store is made, so that a bad name makes nothing.
        self.namespace.as_deref().map(name_for).transpose()?;
        self.check_other_locations()?;
        let backend = backend_at(location.as_ref(), &self.config)?;
        self.open_backend(backend)
    }

    /// Opens a store on a backend of your own, which was given [`Layout`] as its schema.
    pub fn open_backend(self, backend: Arc<dyn Backend>) -> Result<Store> {
        self.check_other_locations()?;
        let (backend, settings) = (self.with_routes(backend)?, self.connected_settings()?);
        let store = Store::new(Repo::new(backend, settings, self.namespace.as_deref().unwrap_or("default"))?);
        // A read that fails here fails again where it matters.
        if !self.is_for_restoring
            && let Ok(Some(note)) = unfinished_restore(store.scope())
        {
            return Err(Error::Conflict(note.problem));
        }
        if let Some(catch_up) = &store.scope().settings().catch_up {
            catch_up(&**store.scope().backend())?;
        }
        self.starter.map(|starter| store.seed(&starter)).transpose()?;
        Ok(store)
    }

    fn check_other_locations(&self) -> Result<()> {
        #[cfg(feature = "postgres")]
        if self.pgvector.as_deref().is_some_and(|url| !crate::location::is_postgres_url(url)) {
            return Err(Error::Invalid("pgvector needs a URL such as postgres://user@host/database".into()));
        }
        for (section, location) in &self.routes {
            Location::parse(location).map_err(|error| match error {
                Error::Invalid(problem) => Error::Invalid(format!("for {section}: {problem}")),
                error => error,
            })?;
        }
        Ok(())
    }

    fn with_routes(&self, main: Arc<dyn Backend>) -> Result<Arc<dyn Backend>> {
        let repo = Repo::new(main.clone(), Settings::default(), "default")?;
        let remembered = self.remembered_routes(&repo)?;
        if self.routes.is_empty() {
            return Ok(main);
        }
        let (mut backends, mut locations) = (vec![main], Vec::new());
        let mut routes = Routes { prefixes: Vec::new(), stager: 0 };
        for (section, location) in &self.routes {
            if !locations.contains(&location) {
                locations.push(location);
                // A mistyped path, or a volume that is not mounted, must not become an empty store.
                let is_known = remembered.contains(section) && self.config.access == Access::Create;
                let access = if is_known { Access::Write } else { self.config.access };
                let opened = backend_at(location, &Config { access, ..self.config.clone() });
                backends.push(opened.map_err(|error| match error {
                    Error::NotFound { id, .. } => Error::Invalid(format!(
                        "the route of {section} leads to {id}, where there is no store; is it mounted?"
                    )),
                    error => error,
                })?);
            }
            let index = 1 + locations.iter().take_while(|known| **known != location).count();
            routes.prefixes.extend(section.prefixes().map(|prefix| (prefix, index)));
        }
        self.remember_routes(&repo)?;
        // The largest streams are then written once.
        routes.stager = routes.index_of("/uploads");
        Ok(Arc::new(Routed::new(backends, routes)))
    }

    /// Fails if this handle lacks one of them.
    fn remembered_routes(&self, repo: &Repo) -> Result<Vec<Section>> {
        self.forgotten_routes.iter().try_for_each(|&section| routes::set(repo, section, None))?;
        routes::remembered(repo, |section| self.routes.iter().any(|(routed, _)| *routed == section))
    }

    fn remember_routes(&self, repo: &Repo) -> Result<()> {
        if self.config.access == Access::ReadOnly || self.config.is_for_reading {
            return Ok(());
        }
        self.routes.iter().try_for_each(|(section, location)| match Location::parse(location)? {
            Location::Memory => Ok(()),
            Location::Folder(path) => routes::set(repo, *section, Some(path.display().to_string())),
            #[cfg(feature = "postgres")]
            Location::Postgres(_) => routes::set(repo, *section, Some("a Postgres database".into())),
        })
    }

    fn connected_settings(&self) -> Result<Settings> {
        #[cfg(feature = "postgres")]
        if let Some(url) = &self.pgvector {
            let table = Arc::new(postgres::vectors::VectorTable::open(url, &self.config)?);
            return Ok(self.clone().vector_backend(VectorBackendName::PgVector, table).settings);
        }
        Ok(self.settings.clone())
    }
}

fn backend_at(location: &Path, config: &Config) -> Result<Arc<dyn Backend>> {
    let layout = Arc::new(Layout);
    Ok(match Location::parse(location)? {
        Location::Memory => Arc::new(MemoryBackend::new(layout, config.lock_timeout)),
        Location::Folder(path) => Arc::new(FileBackend::open(path, config.clone(), layout)?),
        #[cfg(feature = "postgres")]
        Location::Postgres(url) => Arc::new(postgres::PostgresBackend::open(&url, config, layout)?),
    })
}
