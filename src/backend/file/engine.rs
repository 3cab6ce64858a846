//! One handle's hold on a store: it attaches to `.sheaf/`, joins the writers, and recovers the store.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use super::attachment::{Attachment, Detached};
use super::commit::recovery;
use super::disk::{Flush, LockMode, marker, paths};
use super::journal::dirty::DirtyPaths;
use super::journal::saved;
use super::read::snapshot::Moment;
use super::shared::files::{EngineFiles, Setup, unsettled};
use super::shared::lock::unless_busy;
use super::shared::writers::{Writer, Writers};
use crate::backend::config::Access;
use crate::error::{Error, Result};
use crate::sync;

/// Each attempt heals the store, so a further one is needed only if it is harmed again at once.
pub const ATTEMPTS: usize = 8;

pub struct Engine {
    pub setup: Setup,
    attachment: RwLock<Attachment>,
    /// From this handle's first write on.
    writer: Mutex<Option<Arc<Writer>>>,
}

impl Engine {
    /// It waits for no lock.
    pub fn open(setup: Setup) -> Result<Self> {
        let root = &setup.root;
        if !marker::exists(root)? {
            if setup.config.access != Access::Create {
                return Err(Error::not_found("store", root.path().display()));
            }
            root.at("", root.disk().make_dir(""))?;
        }
        let found = Attachment::find(&setup)?;
        let engine = Self { setup, attachment: RwLock::new(found.clone()), writer: Mutex::default() };
        if let Attachment::Detached(detached) = &found
            && !(detached.is_beneath_writer && engine.setup.config.is_for_reading)
        {
            engine.recover_unless_busy(detached)?;
        }
        Ok(engine)
    }

    /// Which commits a reader sees now. It waits for no lock.
    pub fn now(&self) -> Result<Moment> {
        let mut attachment = sync::read(&self.attachment).clone();
        let mut is_fresh = false;
        for _ in 0..ATTEMPTS {
            match attachment {
                Attachment::Live(files) => {
                    if let Some(state) = files.healthy_state()? {
                        return Ok(Moment::live(files, state));
                    }
                }
                Attachment::Detached(detached) if is_fresh || detached.is_unchanged(&self.setup)? => {
                    // To tell whether a distant writer lives would take seconds.
                    if !detached.writers.distant.is_empty() || !self.recover_unless_busy(&detached)? {
                        return Ok(Moment::detached(detached));
                    }
                }
                Attachment::Detached(_) => {}
            }
            attachment = self.attach_again()?;
            is_fresh = true;
        }
        Err(unsettled(&self.setup.root))
    }

    /// The files for a commit. Whether they are still good shows once its locks are held; if not, the caller
    /// [joins](Self::join_writers) again.
    pub fn files_to_write(&self) -> Result<Arc<EngineFiles>> {
        let attachment = sync::read(&self.attachment).clone();
        match (attachment, self.own_writer()) {
            (Attachment::Live(files), Some(writer)) if writer.vouches_for(files.generation()) => Ok(files),
            _ => self.join_writers().map(|(files, _)| files),
        }
    }

    /// Makes this handle one of the store's writers, and recovers the store if it needs that.
    pub fn join_writers(&self) -> Result<(Arc<EngineFiles>, Arc<Writer>)> {
        let writer = self.register()?;
        let files = self.recover(&writer, self.setup.config.lock_timeout)?;
        // One that it replaces has been struck off, or was made by another thread at the same time.
        let replaced = sync::lock(&self.writer).replace(writer.clone());
        drop(replaced);
        Ok((files, writer))
    }

    pub fn registered_writer(&self) -> Result<Arc<Writer>> {
        match self.own_writer() {
            Some(writer) if writer.is_registered()? => Ok(writer),
            _ => self.join_writers().map(|(_, writer)| writer),
        }
    }

    pub fn own_writer(&self) -> Option<Arc<Writer>> {
        sync::lock(&self.writer).clone()
    }

    /// Says whether the store is now recovered. Where that must be left to others, readers do without.
    fn recover_unless_busy(&self, detached: &Detached) -> Result<bool> {
        if self.setup.is_read_only() || !detached.needs_recovery {
            return Ok(false);
        }
        match self.register().and_then(|writer| self.recover(&writer, Duration::ZERO)) {
            Err(error)
                if error.io_kind() == Some(ErrorKind::StorageFull) && marker::exists(&self.setup.root)? =>
            {
                Ok(false)
            }
            outcome => unless_busy(outcome).map(|files| files.is_some()),
        }
    }

    /// Fails if the store has a writer on another mount.
    fn register(&self) -> Result<Arc<Writer>> {
        let Setup { root, config, .. } = &self.setup;
        let writer = match self.own_writer() {
            Some(writer) if writer.is_registered()? => writer,
            _ => Arc::new(Writer::register(root, config.tuning.checkpoint_after.is_some())?),
        };
        // In this order, so that of two writers that begin at once at least one sees the other.
        Writers::find(root, &root.disk().mount())?.outlast_distant(root)?;
        Ok(writer)
    }

    fn recover(&self, writer: &Writer, timeout: Duration) -> Result<Arc<EngineFiles>> {
        let vouched = |files: Arc<EngineFiles>| writer.vouch_for(files.generation()).map(|()| files);
        if let Attachment::Live(files) = self.attach_again()? {
            return vouched(files);
        }
        let locks = self.setup.locks(None);
        let _stripes = locks.stripes(locks.existing_stripes()?, LockMode::Exclusive, timeout)?;
        let journal_lock = locks.acquire(paths::JOURNAL_LOCK, LockMode::Exclusive, timeout)?;
        if let Attachment::Live(files) = self.attach_again()? {
            return vouched(files);
        }
        let generation = self.setup.root.disk().random();
        writer.vouch_for(generation)?;
        let files = Arc::new(recovery::recover(&self.setup, generation, journal_lock)?);
        self.set_attachment(Attachment::Live(files.clone()));
        Ok(files)
    }

    fn attach_again(&self) -> Result<Attachment> {
        let previous = sync::read(&self.attachment).clone();
        if let Attachment::Live(files) = &previous
            && !self.setup.is_read_only()
            && !files.has_current_journal()?
        {
            flush_orphans(files)?;
        }
        let mut found = Attachment::find(&self.setup)?;
        // A read must not take a second look at the same store for a commit that has disturbed it.
        if let (Attachment::Detached(before), Attachment::Detached(now)) = (&previous, &mut found)
            && before.is_unchanged(&self.setup)?
        {
            Arc::get_mut(now).expect("it is new").generation = before.generation;
        }
        self.set_attachment(found.clone());
        Ok(found)
    }

    fn set_attachment(&self, attachment: Attachment) {
        // Its files are closed outside the lock.
        let _previous = std::mem::replace(&mut *sync::write(&self.attachment), attachment);
    }
}

/// The journal has been removed, and with it what would have brought its commits back after a power cut.
fn flush_orphans(files: &EngineFiles) -> Result<()> {
    let mut dirty = DirtyPaths::default();
    saved::read_all(&files.journal)?.records.values().for_each(|record| dirty.add(record));
    if !dirty.directories.is_empty() && !dirty.flush_all(files.root(), Flush::Orphans)? {
        dirty.flush(files.root(), false)?;
    }
    Ok(())
}
