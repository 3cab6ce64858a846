//! The file backend: plain files, written without a flush behind one small redo journal.
//!
//! `docs/format.md` describes the files and `docs/durability.md` the protocol. A read begins in `access`. So does
//! a commit, which goes on in `commit::run`.

mod access;
mod attachment;
mod commit;
pub(crate) mod disk;
mod engine;
mod headers;
mod instance;
mod journal;
mod log;
mod read;
mod repair;
mod shared;
mod timer;
mod upkeep;
mod view;
mod watch;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use self::commit::staging;
use self::disk::root::Root;
use self::disk::{Disk, OsDisk, paths, tree};
use self::instance::Instance;
use self::repair::check;
use self::shared::files::Setup;
use self::shared::stripes;
use self::view::FolderView;
use super::config::Config;
use super::{Backend, Changes, CheckMode, Collection, Cursor, Finding, Folder, Schema, Staged, Txn, View};
use crate::error::{Damage, Error, Result};

pub struct FileBackend {
    disk: Arc<dyn Disk>,
    schema: Arc<dyn Schema>,
    first: PerProcess,
}

/// A forked child has none of its parent's threads, and mutexes that they held stay locked. So it opens
/// the store again, and never touches or drops what it inherited.
struct PerProcess {
    process: u32,
    instance: Option<Instance>,
    forked: OnceLock<Box<PerProcess>>,
}

impl FileBackend {
    pub fn open(path: &Path, config: Config, schema: Arc<dyn Schema>) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|cause| Error::io(path, cause))?;
        Self::open_on(Arc::new(OsDisk::new(path.clone())), &path, config, schema)
    }

    pub fn open_on(
        disk: Arc<dyn Disk>,
        path: &Path,
        config: Config,
        schema: Arc<dyn Schema>,
    ) -> Result<Self> {
        let first = PerProcess::open(Setup {
            root: Root::new(disk.clone(), path.into()),
            config,
            schema: schema.clone(),
        })?;
        Ok(Self { disk, schema, first })
    }

    fn instance(&self) -> Result<&Instance> {
        let (process, mut link) = (std::process::id(), &self.first);
        loop {
            let instance = link.instance.as_ref().expect("only a drop takes it");
            if link.process == process {
                return Ok(instance);
            }
            link = match link.forked.get() {
                Some(forked) => forked,
                None => {
                    let setup = &instance.engine.setup;
                    let root = Root::new(self.disk.clone(), setup.root.path().into());
                    let forked = PerProcess::open(Setup { root, ..setup.clone() })?;
                    link.forked.get_or_init(|| Box::new(forked))
                }
            };
        }
    }

    fn writer(&self) -> Result<&Instance> {
        self.instance().and_then(|instance| {
            if instance.engine.setup.is_read_only() { Err(Error::ReadOnly) } else { Ok(instance) }
        })
    }
}

impl PerProcess {
    fn open(setup: Setup) -> Result<Self> {
        Ok(Self {
            process: std::process::id(),
            instance: Some(Instance::open(setup)?),
            forked: OnceLock::new(),
        })
    }
}

impl Drop for PerProcess {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.instance.take());
        }
    }
}

impl Backend for FileBackend {
    fn schema(&self) -> &dyn Schema {
        &*self.schema
    }

    fn view(&self, folders: &[Folder]) -> Result<Box<dyn View + '_>> {
        let instance = self.instance()?;
        Ok(Box::new(match folders {
            [] => FolderView::unlocked(instance),
            _ => FolderView::locked(instance, instance.engine.lock_to_read(folders)?),
        }))
    }

    fn read(&self, folders: &[Folder], read: &mut dyn FnMut(&dyn View)) -> Result<()> {
        let instance = self.instance()?;
        if folders.is_empty() {
            read(&FolderView::unlocked(instance));
            return Ok(());
        }
        instance.engine.read(folders, |snapshot| read(&FolderView::lent(instance, snapshot)))
    }

    fn view_all(&self) -> Result<Box<dyn View + '_>> {
        let instance = self.instance()?;
        Ok(Box::new(FolderView::locked(instance, instance.engine.lock_all_to_read()?)))
    }

    fn peek(&self) -> Result<Option<Box<dyn View + '_>>> {
        self.view(&[]).map(Some)
    }

    fn lock(&self, folders: &[Folder]) -> Result<Box<dyn Txn + '_>> {
        let instance = self.writer()?;
        Ok(Box::new(match folders {
            [] => FolderView::unlocked(instance),
            _ => FolderView::to_write(instance, instance.engine.lock_to_write(folders)?),
        }))
    }

    fn stage(&self, content: &mut dyn Read) -> Result<Staged> {
        let engine = &self.writer()?.engine;
        staging::stage(&engine.setup.root, engine.registered_writer()?, content)
    }

    fn changes(&self, after: Option<Cursor>, wait: Duration) -> Result<Changes> {
        self.instance()?.changes(after, wait)
    }

    fn wake(&self) {
        if let Ok(instance) = self.instance() {
            instance.feed.wake();
        }
    }

    fn collections(&self) -> Result<Vec<Collection>> {
        let engine = &self.instance()?.engine;
        let mut collections = tree::collections(&engine.setup.root, &*self.schema)?;
        let snapshot = engine.snapshot(stripes::all(&engine.setup.config), &[])?;
        collections.extend(snapshot.overlay.folders.keys().map(Folder::collection));
        collections.sort();
        collections.dedup();
        Ok(collections)
    }

    fn refresh(&self) -> Result<()> {
        let instance = self.instance()?;
        instance.index.refresh(instance.sources())?;
        // An edit in the middle of a log changes no header, and followers must still hear of it.
        instance.feed.lose_track();
        Ok(())
    }

    fn derived_directory(&self, _: &Collection) -> Option<PathBuf> {
        let engine = &self.writer().ok()?.engine;
        let root = &engine.setup.root;
        if engine.now().ok()?.is_beneath_writer() {
            return None;
        }
        root.make_dirs("", paths::DERIVED).ok().map(|()| root.path().join(paths::DERIVED))
    }

    fn check(&self, mode: CheckMode) -> Result<Vec<Finding>> {
        let instance = if mode == CheckMode::Repair { self.writer() } else { self.instance() }?;
        check::Checker { engine: &instance.engine, mode }.run()
    }

    fn take_notices(&self) -> Vec<Damage> {
        self.instance().map(|instance| instance.engine.setup.root.take_notices()).unwrap_or_default()
    }

    fn checkpoint(&self) -> Result<()> {
        self.instance()?.engine.checkpoint()
    }
}
