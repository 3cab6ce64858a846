//! What keeps a store for years.

#[cfg(feature = "backup")]
use std::path::Path;

use super::Store;
#[cfg(feature = "backup")]
use crate::admin::backup::{self, Archive, Archived};
use crate::admin::copy::{self, Copied, CopyOptions};
#[cfg(feature = "migrate")]
use crate::admin::migrate::{self, Extent, MigrationStatus, Migrations};
use crate::admin::prune::{self, Prunable, PruneReport, Retention};
use crate::error::Result;

impl Store {
    /// Copies every namespace into `target`, which may be on any backend, and verifies what it wrote by reading it
    /// back. It commits in steps, so a copy that failed or was stopped leaves some folders, and goes on when it is
    /// run again. Stop the writers first, or use a backup.
    pub fn copy_to(
        &self,
        target: &Store,
        options: &CopyOptions,
        mut progress: impl FnMut(&Copied),
    ) -> Result<Copied> {
        copy::copy(self.scope(), target.backend(), options, &mut progress)
    }

    /// What [`prune`](Self::prune) would erase now.
    pub fn plan_prune(&self, what: Prunable, keep: &Retention) -> Result<PruneReport> {
        prune::prune(self.scope(), what, keep, false)
    }

    /// Erases, in this namespace, what `keep` has no room for. It commits in steps: after an error some may be
    /// erased, and running it again goes on.
    ///
    /// ```
    /// # use sheafdb::*;
    /// # let store = sheafdb::testing::deterministic().open("memory:")?;
    /// for id in ["old", "new"] {
    ///     store.sessions().create(NewSession::new().id(id))?;
    /// }
    /// let erased = store.prune(Prunable::Chats, &Retention { count: Some(1), ..Retention::default() })?;
    /// assert_eq!(erased.items[0].id, "old");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn prune(&self, what: Prunable, keep: &Retention) -> Result<PruneReport> {
        prune::prune(self.scope(), what, keep, true)
    }
}

#[cfg(feature = "backup")]
impl Store {
    /// Writes every namespace, as it is at one moment, to a new `.tar.zst` file. Writers go on meanwhile. Until it
    /// is done, it needs as much room beside that file as the store takes. `progress` is told of the bytes read.
    pub fn backup(&self, path: impl AsRef<Path>, mut progress: impl FnMut(u64)) -> Result<Archived> {
        backup::backup(self.scope(), path.as_ref(), &mut progress)
    }

    /// Fills this store, which must be empty, from a backup. It commits in steps, so a restore that failed or was
    /// stopped leaves the store incomplete until it is run again; see
    /// [`Options::for_restoring`](crate::Options::for_restoring).
    pub fn restore(&self, archive: &Archive, mut progress: impl FnMut(u64)) -> Result<()> {
        backup::restore(self.scope(), archive, &mut progress)
    }
}

#[cfg(feature = "backup")]
impl Archive {
    /// Opens a backup, and refuses it if it is damaged or has a path that would leave a store.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::verify(path.as_ref(), &crate::Layout)
    }
}

#[cfg(feature = "migrate")]
impl Store {
    /// Applies, in every namespace, each migration that the store's ledger lacks, in the order of their versions.
    /// All are first tried on every document, and nothing is written if that trial fails. They are then applied in
    /// steps: after an error some documents may be migrated, and running it again goes on.
    pub fn migrate(&self, migrations: &Migrations) -> Result<Vec<MigrationStatus>> {
        migrate::migrate(self.scope(), migrations, Extent::Apply)
    }

    /// Tries the migrations that are due, and counts what they would change.
    pub fn rehearse_migrations(&self, migrations: &Migrations) -> Result<Vec<MigrationStatus>> {
        migrate::migrate(self.scope(), migrations, Extent::DryRun)
    }

    /// How far each migration has come.
    pub fn migration_status(&self, migrations: &Migrations) -> Result<Vec<MigrationStatus>> {
        migrate::migrate(self.scope(), migrations, Extent::Status)
    }
}
