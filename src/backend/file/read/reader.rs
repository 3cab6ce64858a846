//! Reads entries through a snapshot. Whether a commit has come in between is the caller's concern.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use super::overlay::{PendingEntry, PendingFolder};
use super::snapshot::Snapshot;
use crate::backend::file::disk::names::Names;
use crate::backend::file::disk::root::{Handle, Root, join, parent};
use crate::backend::file::disk::stream::Stream;
use crate::backend::file::disk::tree::{is_misspelled, refuse_links, walk};
use crate::backend::file::disk::{FileKind, OpenMode, litter, paths};
use crate::backend::file::headers::stamps;
use crate::backend::file::log::Log;
use crate::backend::file::shared::files::Setup;
use crate::backend::{
    Collection, Entry, Folder, Key, LogReader, LogState, MemoryLog, Order, Row, Scan, Seqs, View, check_entry,
};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub setup: &'a Setup,
    pub snapshot: &'a Snapshot,
    /// Is told of each entry that is looked at.
    pub note: &'a dyn Fn(&str),
}

enum Location<'a> {
    Absent,
    /// It may be at this path.
    Disk(String),
    Overlay(&'a PendingEntry),
}

impl<'a> Reader<'a> {
    pub fn new(setup: &'a Setup, snapshot: &'a Snapshot) -> Self {
        Self { setup, snapshot, note: &|_| {} }
    }

    fn root(&self) -> &'a Root {
        &self.setup.root
    }

    fn pending(&self, folder: &Folder) -> Option<&'a PendingFolder> {
        self.snapshot.overlay.folders.get(folder)
    }

    fn locate(&self, folder: &Folder, entry: &str) -> Result<Location<'a>> {
        check_entry(entry)?;
        (self.note)(entry);
        match self.pending(folder).and_then(|pending| pending.entries.get(entry)) {
            Some(pending) => Ok(Location::Overlay(pending)),
            None => Ok(self.stored_path(folder, entry)?.map_or(Location::Absent, Location::Disk)),
        }
    }

    fn stored_path(&self, folder: &Folder, entry: &str) -> Result<Option<String>> {
        if self.pending(folder).is_some_and(|pending| pending.is_removed) {
            return Ok(None);
        }
        if self.setup.schema.is_named_by_user(entry) {
            return Ok(Names::new(self.root())
                .find(folder.path(), entry)?
                .map(|stored| folder.join(&stored)));
        }
        refuse_links(self.root(), folder, entry).map(|()| Some(folder.join(entry)))
    }

    pub fn file(&self, folder: &Folder, entry: &str) -> Result<Option<Handle>> {
        match self.locate(folder, entry)? {
            Location::Absent => Ok(None),
            Location::Disk(path) => self.root().open_if_present(&path, OpenMode::Read),
            Location::Overlay(pending) => pending.open(self.root()),
        }
    }

    fn log(&self, folder: &Folder, log: &str) -> Result<Option<Log>> {
        let cache = self.snapshot.moment.summary_cache();
        match self.locate(folder, log)? {
            Location::Absent => Ok(None),
            Location::Disk(path) => Log::open(self.root(), cache, &path, OpenMode::Read),
            Location::Overlay(pending) => pending.open_log(self.root(), cache),
        }
    }

    /// The size of each file on the disk below `directory`, by its real name.
    fn sizes_on_disk(&self, folder: &Folder, directory: &str) -> Result<BTreeMap<String, u64>> {
        let root = self.root();
        let mut sizes = BTreeMap::new();
        let start = match directory {
            _ if self.pending(folder).is_some_and(|pending| pending.is_removed) => return Ok(sizes),
            "" => folder.path().into(),
            _ => match self.stored_path(folder, directory)? {
                Some(path) if root.if_present(&path, root.disk().is_symlink(&path))? == Some(false) => path,
                _ => return Ok(sizes),
            },
        };
        let names = Names::new(root);
        walk(root, &start, &mut |path, name, kind| {
            let entry = &path[folder.path().len() + 1..];
            let is_users = self.setup.schema.is_named_by_user(entry);
            let is_litter =
                if is_users { litter::is_among_users_files(root, path) } else { litter::may_be(name) };
            // As reading does, it follows a link only at the top of the folder.
            let may_be_file = kind == FileKind::File || !entry.contains('/') || is_misspelled(name);
            if !may_be_file || is_litter || entry.split('/').any(paths::is_temp) {
                return Ok(());
            }
            let size = match root.stat(path)? {
                Some(stat) => (stat.kind == FileKind::File).then_some(stat.stamp.len),
                None => is_misspelled(name).then_some(0),
            };
            let real = if is_users { names.real_path(folder.path(), entry)? } else { entry.into() };
            sizes.extend(size.map(|size| (real, size)));
            Ok(())
        })?;
        Ok(sizes)
    }
}

impl View for Reader<'_> {
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>> {
        self.file(folder, entry)?.map(|file| Ok(file.read_document()?.0)).transpose()
    }

    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>> {
        let stat = match self.locate(folder, entry)? {
            Location::Absent => None,
            Location::Disk(path) => self.root().stat(&path)?,
            Location::Overlay(pending) => pending.open(self.root())?.map(|file| file.stat()).transpose()?,
        };
        Ok(stat.filter(|stat| stat.kind == FileKind::File).map(|stat| stat.stamp.len))
    }

    fn stamp(&self, folder: &Folder, entry: &str) -> Option<u64> {
        let Location::Disk(path) = self.locate(folder, entry).ok()? else { return None };
        Some(stamps::digest(self.root(), &path)).filter(|digest| *digest != stamps::DOUBTFUL)
    }

    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let Some(file) = self.file(folder, entry)? else {
            let path = folder.join(entry);
            if is_misspelled(entry)
                && self.root().list(parent(&path))?.iter().any(|(name, _)| join(parent(&path), name) == path)
            {
                return Err(Error::Invalid(format!("the name of {path} is not UTF-8; rename it")));
            }
            return Ok(None);
        };
        let stat = file.stat()?;
        Ok((stat.kind == FileKind::File)
            .then(|| Box::new(Stream { file, offset: 0, end: stat.stamp.len }) as _))
    }

    fn entries(&self, folder: &Folder, directory: &str) -> Result<Vec<Entry>> {
        if !directory.is_empty() {
            check_entry(directory)?;
            (self.note)(directory);
        }
        let mut sizes = self.sizes_on_disk(folder, directory)?;
        let prefix = join(directory, "");
        let pending = self.pending(folder).into_iter().flat_map(|pending| &pending.entries);
        for (name, entry) in pending.filter(|(name, _)| name.starts_with(&prefix)) {
            match entry.open(self.root())? {
                Some(file) => sizes.insert(name.clone(), file.stat()?.stamp.len),
                None => sizes.remove(name),
            };
        }
        Ok(sizes.into_iter().map(|(name, size)| Entry { name, size }).collect())
    }

    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState> {
        if let Location::Disk(path) = self.locate(folder, log)? {
            let Some(stat) = self.root().stat(&path)? else { return Ok(LogState::default()) };
            if let Some(summary) = self.snapshot.moment.summary_cache().get(&path, stat.stamp) {
                return Ok(summary.state);
            }
        }
        Ok(self.log(folder, log)?.map(|log| log.summary.state).unwrap_or_default())
    }

    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        match self.log(folder, log)? {
            Some(log) => log.read(seqs, order),
            None => Ok(MemoryLog::default().read(&seqs, order)),
        }
    }

    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>> {
        let Some(log) = self.log(folder, log)? else { return Ok(None) };
        let directory = paths::keys(folder.path());
        let live = self.snapshot.moment.as_live().filter(|_| !self.setup.is_read_only());
        log.find(key, value, live.map(|(files, _)| (&*directory, files.generation())))
    }

    fn folders(&self, collection: &Collection) -> Result<Vec<String>> {
        let mut names = self.root().list_dirs(collection.path())?;
        for (folder, pending) in
            self.snapshot.overlay.folders.iter().filter(|(folder, _)| folder.is_in(collection))
        {
            if pending.is_created {
                names.push(folder.name().into());
            } else if pending.is_removed {
                names.retain(|name| name != folder.name());
            }
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    fn scan(&self, _: &Scan) -> Result<Vec<Arc<Row>>> {
        Err(no_headers())
    }

    fn header(&self, _: &Folder) -> Result<Option<Arc<Row>>> {
        Err(no_headers())
    }
}

fn no_headers() -> Error {
    Error::Invalid("a header is computed from its own folder alone".into())
}
