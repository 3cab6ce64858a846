//! Brings the plain files to the state that records describe. It can be run any number of times, and is the
//! same for a commit's owner, for whoever finds a dead writer's record, and for recovery.

use std::collections::HashMap;
use std::io::ErrorKind;

use serde::de::IgnoredAny;

use super::derived;
use super::prepare::{Prepared, Ready};
use crate::backend::file::disk::litter;
use crate::backend::file::disk::lost_found::{self, is_remnant, set_aside, set_file_aside};
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Root, ancestors, join, parent};
use crate::backend::file::disk::tree::{remove_temps, walk};
use crate::backend::file::disk::{FileKind, OpenMode, Stamp};
use crate::backend::file::headers::snapshot;
use crate::backend::file::journal::plan::{Base, EntryPlan, FolderPlan, fold};
use crate::backend::file::journal::record::Record;
use crate::backend::file::log::{LogSummary, Rewrite, SummaryCache, rewrite};
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::{Erasure, Folder};
use crate::error::{Error, Result};
use crate::text;

const LOST_TO_A_PERSON: &str =
    "was edited from outside during a commit; the edit stands, and the commit's version is";

const FOLDER_REMOVED: &str = "its folder was removed from outside, and what a commit had for it is";
const PLACE_TAKEN: &str = "something else was put in its place, and what a commit had for it is";
const NAME_REFUSED: &str = "is a name that this disk does not allow, and what a commit had for it is";

const PUT_THERE_SINCE: &str = "was put there from outside after a commit that had not finished, and is";
const SAME_MOMENT_NS: i64 = 1_000_000_000;

/// The caller holds the locks of the records' folders.
pub struct Applier<'a> {
    pub root: &'a Root,
    pub summary_cache: &'a SummaryCache,
    /// What the record's owner made ready, if that is this thread.
    pub prepared: Option<&'a mut Ready>,
    /// The page cache may have been lost, so a file that looks right may not be on the disk.
    pub is_recovery: bool,
    /// The records may not have been flushed.
    pub is_unflushed: bool,
}

impl<'a> Applier<'a> {
    pub fn new(files: &'a EngineFiles) -> Self {
        let summary_cache = &files.summary_cache;
        Self { root: files.root(), summary_cache, prepared: None, is_recovery: false, is_unflushed: false }
    }

    pub fn using(self, prepared: &'a mut Prepared) -> Self {
        Self { prepared: Some(&mut prepared.ready), ..self }
    }

    /// Returns the folders that could not be brought to their state, each with the cause.
    pub fn apply<'r>(&mut self, records: impl IntoIterator<Item = &'r Record>) -> Vec<(Folder, Error)> {
        let failure =
            |(folder, plan): (&Folder, _)| Some((folder.clone(), self.folder(folder, &plan).err()?));
        fold(records).into_iter().filter_map(failure).collect()
    }

    fn folder(&mut self, folder: &Folder, plan: &FolderPlan) -> Result<()> {
        let is_left_over = plan.remove && !plan.create && self.prepared.is_none();
        if plan.remove && !is_left_over {
            self.root.remove_tree(folder.path())?;
        }
        if plan.erase != Erasure::Nothing {
            self.erase_copies(folder, plan)?;
        }
        if is_left_over {
            // A person may have written to the folder since. A file with its old time is what was to be erased.
            let later = plan.removed_ns.saturating_add(SAME_MOMENT_NS);
            walk(self.root, folder.path(), &mut |path, _, kind| match self.root.stat(path)? {
                Some(found) if kind == FileKind::File && found.stamp.modified_ns > later => {
                    set_file_aside(self.root, path, path, PUT_THERE_SINCE)
                }
                _ => Ok(()),
            })?;
            self.root.remove_tree(folder.path())?;
        }
        if (plan.create || plan.remove) && self.install_folder(folder, plan)? {
            return Ok(());
        }
        // Removals go first, as a file may take the name of a directory that they empty.
        let is_removal = |entry: &&EntryPlan| matches!(entry.base, Some(Base::Remove));
        for removals in [true, false] {
            for (name, entry) in plan.entries.iter().filter(|(_, entry)| is_removal(entry) == removals) {
                let path = folder.join(name);
                match self.entry(folder, &path, entry) {
                    Err(_) if !self.root.is_dir(folder.path())? => {
                        self.orphan(&path, entry, FOLDER_REMOVED)?
                    }
                    // Waiting would not help with these.
                    Err(error) if is_refused_name(&error) => self.orphan(
                        &folder.join(&paths::digest(&path)),
                        entry,
                        &format!("{name} {NAME_REFUSED}"),
                    )?,
                    Err(error) if is_obstacle(&error) => self.orphan(&path, entry, PLACE_TAKEN)?,
                    outcome => outcome?,
                }
            }
        }
        Ok(())
    }

    /// Makes the folder if the plan says so, and returns whether it came complete.
    fn install_folder(&mut self, folder: &Folder, plan: &FolderPlan) -> Result<bool> {
        if let Some(built) = self.take_temp(folder.path())
            && self.root.rename(&built, folder.path()).is_ok()
        {
            plan.entries.iter().try_for_each(|(name, entry)| self.note_new_log(&folder.join(name), entry))?;
            return Ok(true);
        }
        self.root.remove_tree(&paths::prepared(folder.path()))?;
        if plan.create { self.root.make_dirs("", folder.path()).map(|()| false) } else { Ok(true) }
    }

    fn erase_copies(&self, folder: &Folder, plan: &FolderPlan) -> Result<()> {
        if plan.erase == Erasure::Folder {
            self.root.remove_tree(&join(paths::LOST_AND_FOUND, folder.path()))?;
            derived::erase(self.root, folder)?;
        } else {
            let mut replaced = plan.entries.iter().filter(|(_, entry)| entry.base.is_some());
            replaced.try_for_each(|(name, _)| lost_found::erase(self.root, &folder.join(name)))?;
        }
        self.root.remove_tree(&paths::keys(folder.path()))?;
        snapshot::erase(self.root, folder)?;
        // The temp files of this very commit may be among them; what is missing is written again.
        remove_temps(self.root, folder.path())
    }

    fn entry(&mut self, folder: &Folder, path: &str, plan: &EntryPlan) -> Result<()> {
        if self.prepared.is_none()
            && (plan.base.is_some() || plan.appends.iter().any(|(offset, _)| *offset == 0))
        {
            self.root.remove(&paths::prepared(path))?;
            self.root.remove(&paths::redone(path))?;
        }
        match plan.base {
            Some(Base::Put(bytes)) => self.put(folder, path, bytes, plan)?,
            Some(Base::Attach(staged)) => self.attach(folder, path, &join(paths::STAGING, staged), plan)?,
            Some(Base::Remove) => self.remove(folder, path, plan)?,
            None => {}
        }
        if plan.appends.is_empty() { Ok(()) } else { self.append(folder, path, plan) }
    }

    fn put(&mut self, folder: &Folder, path: &str, bytes: &[u8], plan: &EntryPlan) -> Result<()> {
        let found = self.root.read(path)?;
        if let Some((found, stat)) = &found {
            if found == bytes && !self.is_recovery {
                return Ok(());
            }
            // In place, since the disk may have no room for a temp file.
            if found == bytes
                && let Ok(file) = self.root.open(path, OpenMode::Write)
            {
                return file.write_at(bytes, 0);
            }
            if found != bytes && !plan.known_hashes.contains(blake3::hash(found).as_bytes()) {
                if self.may_be_edited(stat.stamp, plan.time_ns)
                    && text::parse_document::<HashMap<String, IgnoredAny>>(String::new, found).is_ok()
                {
                    return set_aside(self.root, path, bytes, LOST_TO_A_PERSON);
                }
                // What a power cut leaves of an erased version is erased too.
                let is_erased = plan.erases && self.is_recovery;
                if !is_erased && !is_remnant(found, bytes) {
                    set_aside(self.root, path, found, "held a damaged or outdated version, which is")?;
                }
            }
        }
        let temp = self.temp(folder, path, |root, temp| root.write(temp, bytes).map(drop))?;
        // On ext4 a rename over a file starts to flush it, and an exchange does not.
        let Some((_, looked_at)) = found else { return self.root.replace(&temp, path) };
        if !self.root.at(path, self.root.disk().exchange(&temp, path))? {
            return self.root.replace(&temp, path);
        }
        // The exchange also shows whether a person saved the file after the look above.
        if self.root.stat(&temp)?.is_some_and(|old| !is_same_version(old.stamp, looked_at.stamp)) {
            self.root.replace(&temp, path)?;
            return set_aside(self.root, path, bytes, LOST_TO_A_PERSON);
        }
        self.root.remove(&temp)
    }

    fn attach(&mut self, folder: &Folder, path: &str, staged: &str, plan: &EntryPlan) -> Result<()> {
        let Some(content) = self.root.stat(staged)? else {
            // `.sheaf/` has been removed, but the owner has another name for the content.
            if let Some(temp) = self.take_temp(path) {
                return self.root.replace(&temp, path);
            }
            self.root.notify(crate::Damage::new(
                path,
                None,
                format!("its new content, {staged}, has been removed"),
            ));
            return Ok(());
        };
        match self.root.stat(path)? {
            Some(found) if is_same_version(found.stamp, content.stamp) && self.is_linked(path, staged)? => {
                return Ok(());
            }
            Some(found) if found.kind == FileKind::Dir => litter::remove_empty_dir(self.root, path)?,
            // An earlier attempt's copy, or an older file that a coarse clock makes look like one.
            Some(found) if is_copy(found.stamp, content.stamp) => {}
            Some(found) if self.is_a_persons(found.stamp, plan) => {
                return set_file_aside(self.root, path, staged, LOST_TO_A_PERSON);
            }
            Some(found) => self.keep_if_foreign(path, found.stamp, plan)?,
            _ => {}
        }
        let temp = self.temp(folder, path, |root, temp| root.link_or_copy(staged, temp))?;
        self.root.replace(&temp, path)
    }

    /// Whether a file that differs from a commit made at `time_ns` may do so because of a person. After a power
    /// cut, one from about that time may as well hold garbage that happens to be JSON, and the commit wins.
    fn may_be_edited(&self, found: Stamp, time_ns: i64) -> bool {
        !self.is_recovery || is_later(found, time_ns)
    }

    /// After a power cut, a stamp may also be one that Sheaf's own lost writes have left.
    fn is_a_persons(&self, found: Stamp, plan: &EntryPlan) -> bool {
        // On FAT, inodes do not outlive the mount.
        let is_known = if self.is_recovery { is_copy } else { is_no_later_version };
        (!self.is_recovery || found.modified_ns > plan.time_ns)
            && !plan.known_stamps.iter().any(|known| is_known(*known, found))
    }

    /// `mv` and `cp -p` keep a file's old time, so recovery cannot tell that it is a person's. The commit wins.
    fn keep_if_foreign(&self, path: &str, found: Stamp, plan: &EntryPlan) -> Result<()> {
        if is_later(found, plan.time_ns) && !plan.known_stamps.iter().any(|known| is_copy(*known, found)) {
            return set_file_aside(self.root, path, path, PUT_THERE_SINCE);
        }
        Ok(())
    }

    fn is_linked(&self, a: &str, b: &str) -> Result<bool> {
        let identity = |path| self.root.at(path, self.root.disk().identity(path));
        Ok(identity(a)?.id == identity(b)?.id)
    }

    fn remove(&self, folder: &Folder, path: &str, plan: &EntryPlan) -> Result<()> {
        match self.root.stat(path)? {
            Some(found) if found.kind == FileKind::Dir || self.is_a_persons(found.stamp, plan) => {
                return Ok(());
            }
            Some(found) => self.keep_if_foreign(path, found.stamp, plan)?,
            None => {}
        }
        self.root.remove(path)?;
        let mut inside = ancestors(path).take_while(|directory| *directory != folder.path());
        // This stops at the first directory that is not empty.
        let _ = inside.try_for_each(|directory| litter::remove_empty_dir(self.root, directory));
        Ok(())
    }

    fn append(&mut self, folder: &Folder, path: &str, plan: &EntryPlan) -> Result<()> {
        let (offset, lines) = plan.appends[0];
        let found = self.root.stat(path)?.map(|stat| stat.stamp);
        let bytes = match &plan.appends[..] {
            [_] => std::borrow::Cow::Borrowed(lines.bytes()),
            appends => appends.iter().map(|(_, lines)| lines.bytes()).collect::<Vec<_>>().concat().into(),
        };
        let is_contiguous =
            plan.appends.windows(2).all(|pair| pair[0].0 + pair[0].1.bytes().len() as u64 == pair[1].0);
        let Some(found) = found else {
            if !is_contiguous {
                return self.merge(folder, path, plan);
            }
            let temp = self.temp(folder, path, |root, temp| root.write(temp, &bytes).map(drop))?;
            return self.root.replace(&temp, path).and_then(|()| self.note_new_log(path, plan));
        };
        let opened = self.prepared.as_mut().and_then(|prepared| prepared.take_log(path));
        let summary = opened.as_ref().map(|log| log.summary).or_else(|| self.summary_cache.get(path, found));
        if let Some(summary) =
            summary.filter(|summary| summary.stamp == found && found.len == offset && !self.is_recovery)
            && summary.mend_from.is_none()
            && summary.state.last_seq < lines.seqs().start
        {
            let file = opened.map_or_else(|| self.root.open(path, OpenMode::Append), |log| Ok(log.file))?;
            file.append(&bytes)?;
            let stamp = file.stat()?.stamp;
            if stamp.len == offset + bytes.len() as u64 {
                self.summary_cache.put(
                    path,
                    &LogSummary { unflushed_in: self.unflushed_in(), ..summary.after(lines, stamp) },
                );
            }
            return Ok(());
        }
        if is_contiguous && self.complete(path, found.len, offset, &bytes)? {
            return Ok(());
        }
        self.merge(folder, path, plan)
    }

    /// Finishes an append in place, if the file ends with a beginning of `bytes` at `offset`.
    fn complete(&self, path: &str, len: u64, offset: u64, bytes: &[u8]) -> Result<bool> {
        let Some(present) = len.checked_sub(offset).filter(|&present| present <= bytes.len() as u64) else {
            return Ok(false);
        };
        let (present, absent) = bytes.split_at(present as usize);
        // Another power cut could leave a byte of garbage inside the line, with a time that makes it a person's edit.
        if self.is_recovery && present.last().is_some_and(|&byte| byte != b'\n') {
            return Ok(false);
        }
        let file = self.root.open(path, OpenMode::Write)?;
        let follows_a_line = offset == 0 || file.read_range(offset - 1, 1)? == b"\n";
        if !follows_a_line || file.read_range(offset, present.len())? != present {
            return Ok(false);
        }
        if self.is_recovery {
            file.write_at(present, offset)?;
        }
        if !absent.is_empty() {
            self.root.open(path, OpenMode::Append)?.append(absent)?;
        }
        Ok(true)
    }

    fn merge(&self, folder: &Folder, path: &str, plan: &EntryPlan) -> Result<()> {
        self.root.make_dirs(folder.path(), parent(path))?;
        let aside_from = plan.appends.iter().map(|(offset, _)| *offset).min().unwrap_or(0);
        let found = self.root.stat(path)?;
        let overrides = found.is_some_and(|found| !self.may_be_edited(found.stamp, plan.appended_ns));
        rewrite(self.root, path, Rewrite { merge: plan.lines(), aside_from, overrides })
    }

    fn note_new_log(&self, path: &str, plan: &EntryPlan) -> Result<()> {
        if let [(_, lines)] = plan.appends[..]
            && let Some(stat) =
                self.root.stat(path)?.filter(|stat| stat.stamp.len == lines.bytes().len() as u64)
        {
            self.summary_cache.put(
                path,
                &LogSummary { unflushed_in: self.unflushed_in(), ..LogSummary::of_new(lines, stat.stamp) },
            );
        }
        Ok(())
    }

    /// Keeps what a commit had for an entry that a person has left no place for. Only a create makes a folder.
    fn orphan(&self, path: &str, plan: &EntryPlan, why: &str) -> Result<()> {
        match plan.base {
            Some(Base::Put(bytes)) => set_aside(self.root, path, bytes, why)?,
            Some(Base::Attach(staged)) => {
                set_file_aside(self.root, path, &join(paths::STAGING, staged), why)?
            }
            Some(Base::Remove) | None => {}
        }
        let lines = plan.appends.iter().map(|(_, lines)| lines.bytes()).collect::<Vec<_>>().concat();
        if lines.is_empty() { Ok(()) } else { set_aside(self.root, path, &lines, why) }
    }

    /// A temp file with the content for `path`: the owner's if it is still there, or one made by `write`.
    fn temp(
        &mut self,
        folder: &Folder,
        path: &str,
        write: impl Fn(&Root, &str) -> Result<()>,
    ) -> Result<String> {
        if let Some(temp) = self.take_temp(path)
            && self.root.stat(&temp)?.is_some()
        {
            return Ok(temp);
        }
        let temp = paths::redone(path);
        self.root.make_dirs(folder.path(), parent(path))?;
        write(self.root, &temp).inspect_err(|_: &Error| drop(self.root.remove(&temp)))?;
        Ok(temp)
    }

    fn unflushed_in(&self) -> Option<u64> {
        self.is_unflushed.then_some(self.summary_cache.generation)
    }

    fn take_temp(&mut self, path: &str) -> Option<String> {
        self.prepared.as_mut()?.take_temp(path)
    }
}

/// A directory where a file belongs, or the reverse.
fn is_obstacle(error: &Error) -> bool {
    use ErrorKind::{DirectoryNotEmpty, IsADirectory, NotADirectory};
    matches!(error, Error::Damaged(_))
        || matches!(error.io_kind(), Some(IsADirectory | NotADirectory | DirectoryNotEmpty))
}

/// A record may come from another disk.
fn is_refused_name(error: &Error) -> bool {
    matches!(error.io_kind(), Some(ErrorKind::InvalidFilename | ErrorKind::InvalidInput))
}

/// Links and renames move a file's change time, so that is left out.
fn is_same_version(a: Stamp, b: Stamp) -> bool {
    (a.inode, a.len, a.modified_ns) == (b.inode, b.len, b.modified_ns)
}

/// A checkpoint that writes a file over itself puts its time back afterwards, and `known` may be from in between.
fn is_no_later_version(known: Stamp, found: Stamp) -> bool {
    (known.inode, known.len) == (found.inode, found.len) && found.modified_ns <= known.modified_ns
}

/// In a store that has been copied, every file has another inode.
fn is_copy(a: Stamp, b: Stamp) -> bool {
    is_same_version(a, Stamp { inode: a.inode, ..b })
}

fn is_later(found: Stamp, time_ns: i64) -> bool {
    found.changed_ns > time_ns.saturating_add(SAME_MOMENT_NS)
}
