//! What records say of entries whose files may not have it yet. Readers lay it over the plain files, and so need
//! not wait until a commit is applied.

use std::collections::BTreeMap;

use super::spliced::Spliced;
use crate::backend::file::disk::lost_found::is_remnant;
use crate::backend::file::disk::names::unescaped_path;
use crate::backend::file::disk::root::{Handle, Root, join};
use crate::backend::file::disk::{OpenMode, Stamp, paths};
use crate::backend::file::journal::plan::{Base, EntryPlan, fold};
use crate::backend::file::journal::record::Record;
use crate::backend::file::log::{Log, LogSummary, SummaryCache};
use crate::backend::{Folder, Lines, Schema};
use crate::error::Result;

#[derive(Default)]
pub struct Overlay {
    pub folders: BTreeMap<Folder, PendingFolder>,
}

pub struct PendingFolder {
    /// Nothing that it had on the disk counts.
    pub is_removed: bool,
    pub is_created: bool,
    /// By their real names.
    pub entries: BTreeMap<String, PendingEntry>,
}

pub struct PendingEntry {
    /// Where it is stored.
    path: String,
    start: Start,
    appends: Vec<Lines>,
    /// Whatever the file has past the start of the appends may be what a power cut has left.
    distrusts_tail: bool,
}

/// What comes before the appended lines.
enum Start {
    Nothing,
    Bytes(Vec<u8>),
    Staged(String),
    /// The entry's own file, which ended at this offset.
    File(u64),
}

impl Overlay {
    pub fn of<'a>(records: impl IntoIterator<Item = &'a Record>, schema: &dyn Schema) -> Self {
        let mut overlay = Self::default();
        for (folder, plan) in fold(records) {
            let mut entries = BTreeMap::new();
            for (&name, entry) in &plan.entries {
                let real = if schema.is_named_by_user(name) { unescaped_path(name) } else { name.into() };
                entries.insert(real, PendingEntry::new(folder.join(name), entry, plan.remove));
            }
            let pending = PendingFolder { is_removed: plan.remove, is_created: plan.create, entries };
            overlay.folders.insert(folder.clone(), pending);
        }
        overlay
    }

    pub fn distrusting_tails(mut self) -> Self {
        let entries = self.folders.values_mut().flat_map(|folder| folder.entries.values_mut());
        entries.for_each(|entry| entry.distrusts_tail = true);
        self
    }
}

impl PendingEntry {
    fn new(path: String, plan: &EntryPlan, is_in_new_folder: bool) -> Self {
        let start = match (plan.base, plan.appends.first()) {
            (Some(Base::Put(bytes)), _) => Start::Bytes(bytes.into()),
            (Some(Base::Attach(staged)), _) => Start::Staged(join(paths::STAGING, staged)),
            (None, Some((offset, _))) if !is_in_new_folder => Start::File(*offset),
            _ => Start::Nothing,
        };
        let appends = plan.appends.iter().map(|(_, lines)| (*lines).clone()).collect();
        Self { path, start, appends, distrusts_tail: false }
    }

    /// The entry as it will be, or `None` if it is removed.
    pub fn open(&self, root: &Root) -> Result<Option<Handle>> {
        let mut tail = self.appends.iter().map(Lines::bytes).collect::<Vec<_>>().concat();
        let head = match &self.start {
            Start::Nothing if tail.is_empty() => return Ok(None),
            Start::Nothing => None,
            Start::Bytes(bytes) => {
                tail.splice(..0, bytes.iter().copied());
                None
            }
            Start::Staged(staged) => match root.open_if_present(staged, OpenMode::Read)? {
                Some(file) => Some((file.stat_regular()?.stamp.len, file)),
                // A checkpoint has removed it, so the commit has been applied.
                None => return root.open_if_present(&self.path, OpenMode::Read),
            },
            Start::File(offset) => match root.open_if_present(&self.path, OpenMode::Read)? {
                Some(file) if self.continues_at(&file, *offset, &tail)? => Some((*offset, file)),
                Some(file) => return self.after_edited(file).map(Some),
                None => None,
            },
        };
        Ok(Some(Spliced::open(root, &self.path, head, tail)))
    }

    pub fn open_log(&self, root: &Root, cache: &SummaryCache) -> Result<Option<Log>> {
        let Some(file) = self.open(root)? else { return Ok(None) };
        let summary = match self.summary_from(cache, file.stat_regular()?.stamp) {
            Some(summary) => summary,
            None => SummaryCache::NONE.learn(&file)?,
        };
        Ok(Some(Log { file, summary }))
    }

    /// The summary that the writer has left, from before or after its append. It spares a scan of the whole log.
    fn summary_from(&self, cache: &SummaryCache, stamp: Stamp) -> Option<LogSummary> {
        let Start::File(offset) = self.start else { return None };
        let latest = cache.latest(&self.path).filter(|latest| latest.mend_from.is_none())?;
        let end = offset + self.appends.iter().map(|lines| lines.bytes().len() as u64).sum::<u64>();
        let seqs = self.appends.first()?.seqs().start..self.appends.last()?.seqs().end;
        if stamp.len != end || stamp.inode != latest.stamp.inode {
            None
        } else if latest.stamp.len == offset && latest.state.last_seq < seqs.start {
            Some(self.appends.iter().fold(latest, |summary, lines| summary.after(lines, stamp)))
        } else {
            (latest.stamp.len == end && latest.state.last_seq + 1 == seqs.end).then_some(latest)
        }
    }

    /// Whether the file has a line break before `offset`, and nothing after it but some of `tail`.
    fn continues_at(&self, file: &Handle, offset: u64, tail: &[u8]) -> Result<bool> {
        if offset > 0 && file.read_range(offset - 1, 1)? != b"\n" {
            return Ok(false);
        }
        let present = file.read_range(offset, tail.len() + 1)?;
        Ok(present.len() <= tail.len() && (self.distrusts_tail || is_remnant(&present, tail)))
    }

    /// For a log that a person has changed, or that has grown since: all of it, and then the lines past its last.
    fn after_edited(&self, file: Handle) -> Result<Handle> {
        let summary = SummaryCache::NONE.learn(&file)?;
        let mut tail = if summary.mend_from.is_some() { b"\n".to_vec() } else { Vec::new() };
        for line in self.appends.iter().flat_map(Lines::iter).filter(|line| line.seq > summary.state.last_seq)
        {
            tail.extend([line.json, b"\n"].concat());
        }
        let root = file.root().clone();
        Ok(Spliced::open(&root, &self.path, Some((summary.stamp.len, file)), tail))
    }
}
