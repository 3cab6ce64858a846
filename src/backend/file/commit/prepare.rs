//! Does everything that can fail before the commit point: temp files are written, log space is reserved,
//! and the disk is asked whether it takes the names and lets the files be replaced.
//! An error here, a full disk included, changes nothing.

use std::collections::{BTreeMap, HashMap};

use super::staging::StagedFile;
use crate::backend::file::disk::names::{Names, Refused};
use crate::backend::file::disk::root::{Root, join, parent};
use crate::backend::file::disk::tree::{refuse_links, walk};
use crate::backend::file::disk::{FileKind, OpenMode, litter, paths};
use crate::backend::file::journal::record::{Edit, FolderRecord, Hash};
use crate::backend::file::log::{Log, Rewrite, rewrite};
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::state::Mark;
use crate::backend::file::shared::stripes::Stripes;
use crate::backend::{Change, Erasure, Folder, Lines, Op, Staged, check_entry};
use crate::error::{Damage, Error, Result};

/// How many logs stay open until they are appended to.
const OPEN_LOGS: usize = 8;
/// A new log this long comes from an import, whose next checkpoint would otherwise wait for all of it.
const LONG_LOG_BYTES: usize = 64 << 10;

/// The documents that a transaction read, by path, as it saw them.
pub type Seen = HashMap<String, Option<Hash>>;

/// What the owner of a commit has made ready. Temp files that were not used go when it is dropped.
pub struct Prepared<'a> {
    files: &'a EngineFiles,
    pub ready: Ready,
    /// The stripes that this commit has marked, because it builds a new folder there.
    building: Stripes,
    staged: Vec<std::sync::Arc<StagedFile>>,
}

#[derive(Default)]
pub struct Ready {
    /// The temp file or directory for each path.
    temps: BTreeMap<String, (String, FileKind)>,
    logs: Vec<Log>,
}

pub struct Preparer<'a> {
    pub files: &'a EngineFiles,
    pub seen: &'a Seen,
}

impl<'a> Preparer<'a> {
    pub fn prepare(&self, changes: Vec<Change>) -> Result<(Vec<FolderRecord>, Prepared<'a>)> {
        let mut prepared =
            Prepared { files: self.files, ready: Ready::default(), building: 0, staged: Vec::new() };
        let folders = changes.into_iter().map(|change| self.folder(change, &mut prepared));
        Ok((folders.collect::<Result<_>>()?, prepared))
    }

    fn root(&self) -> &'a Root {
        self.files.root()
    }

    fn folder(&self, change: Change, prepared: &mut Prepared) -> Result<FolderRecord> {
        let path = change.folder.path();
        check_entry(path)?;
        let is_new = change.create && (change.remove || !self.root().is_dir(path)?);
        if change.remove && !is_new && !change.ops.is_empty() {
            return Err(change.absent_folder());
        }
        if is_new
            && !change.remove
            && self.root().if_present(path, self.root().disk().is_symlink(path))?.is_some()
        {
            return Err(
                Damage::new(path, None, "a file or a broken link is where this folder belongs").into()
            );
        }
        if change.remove {
            self.check_removable(path)?;
        } else if change.erase != Erasure::Nothing {
            // An erasure looks through all of it for temp files.
            walk(self.root(), path, &mut |_, _, _| Ok(()))?;
        }
        // A new folder is built whole under another name.
        let built = is_new.then(|| paths::prepared(path));
        if let Some(built) = &built {
            prepared.ready.temps.insert(path.into(), (built.clone(), FileKind::Dir));
            let stripe = self.files.setup.stripes_of([&change.folder]);
            // A mark that is there already stands for someone else's leftover too, and must stay.
            if self.files.state.marked(Mark::Building, stripe) == 0 {
                prepared.building |= stripe;
                self.files.state.set_mark(Mark::Building, stripe, true)?;
            }
            self.root().remove_tree(built)?;
            self.root().make_dirs("", built)?;
        }
        let absent = change.absent_folder();
        let mut stored_names = self.stored_names(built.as_deref().unwrap_or(path), &change)?;
        let Change { folder, remove, create, erase, ops, .. } = change;
        let mut edits = Vec::with_capacity(ops.len());
        for (entry, op) in ops {
            let entry = match stored_names.remove(&entry) {
                Some(Some(stored)) => stored,
                // There is no such file to remove, whatever the disk would take its name for.
                Some(None) => continue,
                None => entry,
            };
            let edit = match &built {
                Some(built) => self.write(built, &join(built, &entry), op, prepared),
                None => self.edit(&folder, &entry, op, prepared),
            };
            match edit {
                Ok(edit) => edits.push((entry, edit)),
                Err(_) if !is_new && !self.root().is_dir(folder.path())? => return Err(absent),
                Err(error) => return Err(error),
            }
        }
        Ok(FolderRecord {
            folder,
            remove,
            create,
            erase: if remove { Erasure::Folder } else { erase },
            edits,
        })
    }

    /// The stored name of each entry that a user has named. `directory` is where the folder's files are now.
    fn stored_names(&self, directory: &str, change: &Change) -> Result<BTreeMap<String, Option<String>>> {
        let names = Names::new(self.root());
        let mut stored = BTreeMap::new();
        let mut written = Vec::new();
        for (entry, op) in &change.ops {
            check_entry(entry)?;
            if !self.files.setup.schema.is_named_by_user(entry) {
                continue;
            }
            match op {
                Op::Remove => drop(stored.insert(entry.clone(), names.find(directory, entry)?)),
                _ => written.push(entry.as_str()),
            }
        }
        if !written.is_empty() {
            if !self.root().is_dir(directory)? {
                return Err(change.absent_folder());
            }
            let refused = if change.escapes_names { Refused::IsEscaped } else { Refused::IsAnError };
            let scratch = paths::prepared(&join(directory, "."));
            let chosen = names.choose(directory, &written, &scratch, refused)?;
            stored.extend(chosen.into_iter().map(|(entry, name)| (entry.into(), Some(name))));
        }
        Ok(stored)
    }

    fn check_removable(&self, path: &str) -> Result<()> {
        self.check_writable(parent(path))?;
        self.root().check_replaceable(path)?;
        let entries = self.root().list(path)?;
        if !entries.is_empty() {
            self.check_writable(path)?;
        }
        entries.iter().try_for_each(|(name, kind)| match kind {
            FileKind::Dir => self.check_removable(&join(path, name)),
            _ => self.root().check_replaceable(&join(path, name)),
        })
    }

    fn check_writable(&self, directory: &str) -> Result<()> {
        self.root().if_present(directory, self.root().disk().check_writable(directory)).map(drop)
    }

    fn edit(&self, folder: &Folder, entry: &str, op: Op, prepared: &mut Prepared) -> Result<Edit> {
        let path = folder.join(entry);
        refuse_links(self.root(), folder, entry)?;
        let (mut hash, mut stamp) = (None, None);
        match op {
            Op::Append(lines) => match self.open_log(&path, &lines)? {
                Some(log) => {
                    let offset = log.summary.stamp.len;
                    prepared.ready.logs.extend((prepared.ready.logs.len() < OPEN_LOGS).then_some(log));
                    return Ok(Edit::Append { offset, lines });
                }
                None => return self.write_beside(folder, path, Op::Append(lines), prepared),
            },
            Op::Put(_) => {
                hash = self.root().read(&path)?.map(|(bytes, _)| blake3::hash(&bytes).into());
                if self.seen.get(&path).is_some_and(|seen| *seen != hash) {
                    return Err(edited_meanwhile(&path));
                }
            }
            Op::Attach(_) | Op::Remove => match self.root().stat(&path)? {
                Some(stat) if stat.kind == FileKind::Dir => {
                    litter::remove_empty_dir(self.root(), &path)?;
                }
                stat => stamp = stat.map(|stat| stat.stamp),
            },
        }
        if hash.is_some() || stamp.is_some() {
            self.root().check_replaceable(&path)?;
        }
        if matches!(op, Op::Remove) && stamp.is_some() {
            self.check_writable(parent(&path))?;
        }
        Ok(match self.write_beside(folder, path, op, prepared)? {
            Edit::Put { bytes, .. } => Edit::Put { before: hash, bytes },
            Edit::Attach { staged, .. } => Edit::Attach { before: stamp, staged },
            _ => Edit::Remove { before: stamp },
        })
    }

    fn write_beside(&self, folder: &Folder, path: String, op: Op, prepared: &mut Prepared) -> Result<Edit> {
        let temp = paths::prepared(&path);
        if !matches!(op, Op::Remove) {
            prepared.ready.temps.insert(path, (temp.clone(), FileKind::File));
        }
        self.write(folder.path(), &temp, op, prepared)
    }

    /// Gives the new file `path`, which lies in `folder`, the content of `op`.
    fn write(&self, folder: &str, path: &str, op: Op, prepared: &mut Prepared) -> Result<Edit> {
        if !matches!(op, Op::Remove) {
            self.root().make_dirs(folder, parent(path))?;
        }
        Ok(match op {
            Op::Put(bytes) => self.root().write(path, &bytes).map(|_| Edit::Put { before: None, bytes })?,
            Op::Append(lines) => {
                let file = self.root().write(path, lines.bytes())?;
                if lines.bytes().len() >= LONG_LOG_BYTES {
                    file.begin_writing_out();
                }
                Edit::Append { offset: 0, lines }
            }
            Op::Attach(staged) => {
                let file = staged.downcast::<StagedFile>().ok_or_else(Staged::foreign)?;
                file.link_to(self.root(), path)?;
                prepared.staged.push(file.clone());
                Edit::Attach { before: None, staged: file.name().into() }
            }
            Op::Remove => Edit::Remove { before: None },
        })
    }

    /// Opens a log that `lines` can follow at once.
    fn open_log(&self, path: &str, lines: &Lines) -> Result<Option<Log>> {
        let open = || Log::open(self.root(), &self.files.summary_cache, path, OpenMode::Append);
        let mut log = open()?;
        if let Some(from) = log.as_ref().and_then(|log| log.summary.mend_from) {
            drop(log);
            rewrite(self.root(), path, Rewrite { aside_from: from, ..Rewrite::default() })?;
            log = open()?;
        }
        let Some(mut log) = log else { return Ok(None) };
        if log.summary.mend_from.is_some() || log.summary.state.last_seq >= lines.seqs().start {
            return Err(edited_meanwhile(path));
        }
        let (len, added) = (log.summary.stamp.len, lines.bytes().len() as u64);
        if len + added > log.summary.reserved {
            // Ahead by a quarter, so that a growing log stays in few pieces.
            let reserve = |end: u64| log.file.reserve(len, end - len).map(|()| end);
            let ample = (len + added + (len / 4).min(64 << 20)).next_multiple_of(4096);
            log.summary.reserved = reserve(ample).or_else(|_| reserve(len + added))?;
            let stamp = log.file.stat()?.stamp;
            if stamp.len != len {
                return Err(edited_meanwhile(path));
            }
            log.summary.stamp = stamp;
            self.files.summary_cache.put(path, &log.summary);
        }
        Ok(Some(log))
    }
}

fn edited_meanwhile(path: &str) -> Error {
    Error::Conflict(format!("{path} was edited from outside during this write; try again"))
}

impl Ready {
    /// The temp file or directory for `path`, which the caller now answers for.
    pub fn take_temp(&mut self, path: &str) -> Option<String> {
        self.temps.remove(path).map(|(temp, _)| temp)
    }

    pub fn take_log(&mut self, path: &str) -> Option<Log> {
        self.logs.iter().position(|log| log.file.path() == path).map(|at| self.logs.swap_remove(at))
    }
}

impl Prepared<'_> {
    /// From now on the journal may refer to the staged files, and a checkpoint removes them.
    pub fn hand_over(&self) {
        self.staged.iter().for_each(|file| file.hand_over());
    }
}

impl Drop for Prepared<'_> {
    fn drop(&mut self) {
        let root = self.files.root();
        let mut is_clean = true;
        for (temp, kind) in self.ready.temps.values() {
            // What stays behind is hidden, and a later write, erasure or repair removes it.
            let removed = if *kind == FileKind::Dir { root.remove_tree(temp) } else { root.remove(temp) };
            is_clean &= removed.is_ok();
        }
        if is_clean {
            let _ = self.files.state.set_mark(Mark::Building, self.building, false);
        }
    }
}
