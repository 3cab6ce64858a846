use std::path::Path;

use tempfile::TempDir;

use crate::admin::loader;
use crate::{Access, Options, Store};

/// A store that is gone when it is dropped. It dereferences to the [`Store`].
pub struct Throwaway {
    // Closed before its directory is removed.
    store: Store,
    directory: Option<TempDir>,
}

impl Throwaway {
    /// An empty store in a temporary directory.
    #[track_caller]
    pub fn on_disk(options: Options) -> Self {
        let directory = tempfile::tempdir().expect("cannot make a temporary directory");
        Self {
            store: options.open(directory.path()).expect("cannot open the store"),
            directory: Some(directory),
        }
    }

    /// An empty store in memory.
    #[track_caller]
    pub fn in_memory(options: Options) -> Self {
        Self { store: options.open("memory:").expect("cannot open the store"), directory: None }
    }

    /// Fills it with a copy of the store in the folder `fixture`, which is only read.
    #[track_caller]
    #[must_use]
    pub fn with_fixture(self, fixture: impl AsRef<Path>) -> Self {
        let load = || {
            let source = Store::options().access(Access::ReadOnly).open(&fixture)?;
            let (from, to) = (source.backend(), self.store.backend());
            loader::load_all(from, to)?;
            self.store.scope().settings().catch_up.as_ref().map_or(Ok(()), |catch_up| catch_up(to))
        };
        if let Err(error) = load() {
            panic!("cannot load the fixture {}: {error}", fixture.as_ref().display());
        }
        self
    }

    /// Its directory, unless it is in memory.
    pub fn path(&self) -> Option<&Path> {
        self.directory.as_ref().map(TempDir::path)
    }
}

impl std::ops::Deref for Throwaway {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
