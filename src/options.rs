//! How a store is opened.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use crate::backend::file::{Access, Config, Durability, FileBackend};
use crate::backend::memory::MemoryBackend;
use crate::backend::{Backend, name_for};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::repo::catalog::keyring::Keyring;
use crate::repo::catalog::starter::Starter;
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

    /// Opens the store at `location`: a directory, or `memory:` for one that lasts as long as its handles.
    pub fn open(self, location: impl AsRef<Path>) -> Result<Store> {
        // Before the store is made, so that a bad name makes nothing.
        self.namespace.as_deref().map(name_for).transpose()?;
        let (location, layout) = (location.as_ref(), Arc::new(Layout));
        let backend: Arc<dyn Backend> = match location.to_str() {
            Some("memory:") => Arc::new(MemoryBackend::new(layout, self.config.lock_timeout)),
            Some("") => return Err(Error::Invalid("the store's location is empty".into())),
            // Only the scheme is repeated, since a URL may hold a password.
            Some(url) if url.contains("://") => {
                let scheme = url.split(':').next().unwrap_or_default();
                return Err(Error::Invalid(format!("there is no backend for {scheme}:// in this build")));
            }
            _ => Arc::new(FileBackend::open(location, self.config.clone(), layout)?),
        };
        self.open_backend(backend)
    }

    /// Opens a store on a backend of your own, which was given [`Layout`] as its schema.
    pub fn open_backend(self, backend: Arc<dyn Backend>) -> Result<Store> {
        let store =
            Store::new(Repo::new(backend, self.settings, self.namespace.as_deref().unwrap_or("default"))?);
        self.starter.map(|starter| store.seed(&starter)).transpose()?;
        Ok(store)
    }
}
