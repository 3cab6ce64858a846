//! Reads entries from the plain files. Whether that is safe from writers is the caller's concern.

use std::io::Read;
use std::sync::Arc;

use super::disk::paths;
use super::disk::root::{Root, Stream, join, parent};
use super::disk::tree::{is_misspelled, refuse_links, walk};
use super::disk::{FileKind, OpenMode};
use super::log::{Log, SummaryCache};
use crate::backend::{
    Collection, Entry, Folder, Key, LogReader, LogState, MemoryLog, Order, Row, Scan, Seqs, View, check_entry,
};
use crate::error::{Error, Result};

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub root: &'a Root,
    pub summary_cache: &'a SummaryCache,
    /// The generation for which key indexes may be kept, if any may.
    pub generation: Option<u64>,
    /// Is told of each entry that is looked at.
    pub note: &'a dyn Fn(&str),
}

impl Reader<'_> {
    fn locate(&self, folder: &Folder, entry: &str) -> Result<String> {
        check_entry(entry)?;
        (self.note)(entry);
        refuse_links(self.root, folder, entry).map(|()| folder.join(entry))
    }

    fn log(&self, folder: &Folder, log: &str) -> Result<Option<Log>> {
        Log::open(self.root, self.summary_cache, &self.locate(folder, log)?, OpenMode::Read)
    }
}

impl View for Reader<'_> {
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.root.read(&self.locate(folder, entry)?)?.map(|(bytes, _)| bytes))
    }

    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>> {
        let stat = self.root.stat(&self.locate(folder, entry)?)?;
        Ok(stat.filter(|stat| stat.kind == FileKind::File).map(|stat| stat.stamp.len))
    }

    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let path = self.locate(folder, entry)?;
        let Some(file) = self.root.open_if_present(&path, OpenMode::Read)? else {
            if is_misspelled(entry)
                && self.root.list(parent(&path))?.iter().any(|(name, _)| join(parent(&path), name) == path)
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
        let start = if directory.is_empty() { folder.path().into() } else { self.locate(folder, directory)? };
        if !directory.is_empty()
            && self.root.if_present(&start, self.root.disk().is_symlink(&start))? == Some(true)
        {
            return Ok(Vec::new());
        }
        let mut entries = Vec::new();
        walk(self.root, &start, &mut |path, name, kind| {
            let entry = &path[folder.path().len() + 1..];
            // As reading does, it follows a link only at the top of the folder.
            if (kind == FileKind::File || !entry.contains('/') || is_misspelled(name))
                && !paths::is_temp(name)
            {
                let size = match self.root.stat(path)? {
                    Some(stat) => (stat.kind == FileKind::File).then_some(stat.stamp.len),
                    None => is_misspelled(name).then_some(0),
                };
                entries.extend(size.map(|size| Entry { name: entry.into(), size }));
            }
            Ok(())
        })?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState> {
        let path = self.locate(folder, log)?;
        let Some(stat) = self.root.stat(&path)? else { return Ok(LogState::default()) };
        match self.summary_cache.get(&path, stat.stamp) {
            Some(summary) => Ok(summary.state),
            None => Ok(self.log(folder, log)?.map(|log| log.summary.state).unwrap_or_default()),
        }
    }

    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        match self.log(folder, log)? {
            Some(log) => log.read(seqs, order),
            None => Ok(MemoryLog::default().read(&seqs, order)),
        }
    }

    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>> {
        let (Some(log), directory) = (self.log(folder, log)?, paths::keys(folder.path())) else {
            return Ok(None);
        };
        log.find(key, value, self.generation.map(|generation| (&*directory, generation)))
    }

    fn folders(&self, collection: &Collection) -> Result<Vec<String>> {
        let mut names = self.root.list_dirs(collection.path())?;
        names.sort_unstable();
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
