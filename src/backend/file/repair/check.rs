//! Verifies every file of a store, and repairs what can be repaired without discarding a byte.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::backend::address::slug;
use crate::backend::file::commit::checkpoint::checkpoint;
use crate::backend::file::commit::journal_lock::JournalLock;
use crate::backend::file::commit::leftovers;
use crate::backend::file::disk::lost_found::{LostBytes, set_file_aside};
use crate::backend::file::disk::root::Root;
use crate::backend::file::disk::stream::Sink;
use crate::backend::file::disk::tree::{collections, walk};
use crate::backend::file::disk::{FileKind, OpenMode, marker, paths};
use crate::backend::file::engine::Engine;
use crate::backend::file::log::{Reports, Scanner, replace};
use crate::backend::file::read::snapshot::Snapshot;
use crate::backend::file::shared::stripes;
use crate::backend::{CheckMode, EntryKind, Finding, Folder, Schema, is_folder_name, is_plain};
use crate::error::{Damage, Error, Result};
use crate::text;

const SET_ASIDE: &str = "move it to .sheaf/lost+found/";

pub struct Checker<'a> {
    pub engine: &'a Engine,
    pub mode: CheckMode,
}

impl Checker<'_> {
    pub fn run(&self) -> Result<Vec<Finding>> {
        let (root, mut findings) = (self.root(), Vec::new());
        marker::exists(root)?;
        let everything = stripes::all(&self.engine.setup.config);
        if self.mode == CheckMode::Repair {
            let (files, _) = self.engine.join_writers()?;
            // A killed writer's mark may have gone with `.sheaf/`.
            leftovers::remove_all(&files)?;
        }
        let held: Vec<_> = self.engine.now()?.held(everything)?.into_iter().map(|held| held.folder).collect();
        let still_held = self.engine.snapshot(everything, &held)?.moment.held(everything)?;
        findings.extend(still_held.iter().map(|held| Finding::new(held.damage(), None)));
        for collection in collections(root, self.schema())? {
            let mut names = root.list_dirs(collection.path())?;
            names.sort_unstable();
            for folder in names.iter().map(|name| collection.folder(name)) {
                if still_held.iter().all(|held| held.folder != folder) {
                    self.note_failure(folder.path(), self.folder(&folder, &mut findings), &mut findings)?;
                }
            }
        }
        Ok(findings)
    }

    fn root(&self) -> &Root {
        &self.engine.setup.root
    }

    fn schema(&self) -> &dyn Schema {
        &*self.engine.setup.schema
    }

    /// What cannot be read is a finding too, and hides nothing else.
    fn note_failure(&self, path: &str, outcome: Result<()>, findings: &mut Vec<Finding>) -> Result<()> {
        let damage = match outcome {
            Err(Error::Io { cause, .. }) => {
                Damage::new(path, None, format!("cannot be read or written: {cause}"))
            }
            Err(Error::Damaged(damage)) => damage,
            outcome => return outcome,
        };
        findings.push(Finding::new(damage, None));
        Ok(())
    }

    fn folder(&self, folder: &Folder, findings: &mut Vec<Finding>) -> Result<()> {
        let only = std::slice::from_ref(folder);
        let found = match self.mode {
            CheckMode::Report => self.engine.read(only, |snapshot| self.files(folder, snapshot))?,
            CheckMode::Repair => self.files(folder, &self.engine.lock_to_write(only)?.snapshot),
        };
        findings.extend(found?);
        if is_folder_name(folder.name()) { Ok(()) } else { self.misnamed(folder, findings) }
    }

    fn files(&self, folder: &Folder, snapshot: &Snapshot) -> Result<Vec<Finding>> {
        let (root, collection, mut findings) = (self.root(), folder.collection(), Vec::new());
        let pending = snapshot.overlay.folders.get(folder);
        let mut files = Vec::new();
        walk(root, folder.path(), &mut |path, name, kind| {
            files.push((path.to_owned(), name.to_owned(), kind));
            Ok(())
        })?;
        files.sort_by(|a, b| a.0.cmp(&b.0));
        for (path, name, kind) in files {
            let entry = &path[folder.path().len() + 1..];
            let outcome = match self.schema().kind(&collection, entry) {
                // A commit is still writing it.
                _ if pending
                    .is_some_and(|pending| pending.is_removed || pending.entries.contains_key(entry)) =>
                {
                    Ok(())
                }
                // Under the lock no living writer has one, and what it holds was never acknowledged.
                _ if paths::is_temp(&name) && self.mode == CheckMode::Repair => {
                    self.repair(snapshot, &[folder], || root.remove(&path))
                }
                _ if name.starts_with('.') => Ok(()),
                EntryKind::Document | EntryKind::Log
                    if kind == FileKind::Other && root.stat(&path)?.is_none() =>
                {
                    Err(Damage::new(&path, None, "a link that leads nowhere").into())
                }
                EntryKind::Document => self.document(snapshot, folder, entry, &mut findings),
                EntryKind::Log => self.log(snapshot, folder, entry, &mut findings),
                EntryKind::Foreign if name.contains(".json") && !name.ends_with(['~', '#']) => {
                    let problem = "Sheaf does not read this file, which may be a sync tool's conflicted copy";
                    Err(Damage::new(&path, None, problem).into())
                }
                EntryKind::Blob | EntryKind::Foreign => Ok(()),
            };
            self.note_failure(&path, outcome, &mut findings)?;
        }
        Ok(findings)
    }

    fn document(
        &self,
        snapshot: &Snapshot,
        folder: &Folder,
        entry: &str,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let (root, path) = (self.root(), folder.join(entry));
        let Some(file) = root.open_if_present(&path, OpenMode::Read)? else { return Ok(()) };
        file.stat_regular()?;
        let parsed = match file.read_document() {
            Err(Error::Damaged(too_large)) => Err(too_large),
            read => {
                let (bytes, _) = read?;
                text::parse_document::<Box<RawValue>>(|| path.clone(), &bytes).and_then(|_| {
                    let valid = self.schema().validate(&folder.collection(), entry, &text::decode(&bytes));
                    valid.map_err(|error| Damage::from_json(&path, &error))
                })
            }
        };
        drop(file);
        let Err(damage) = parsed else { return Ok(()) };
        findings.push(Finding::new(damage, Some(SET_ASIDE)));
        self.repair(snapshot, &[folder], || {
            set_file_aside(root, &path, &path, "was damaged, and is").and_then(|()| root.remove(&path))
        })
    }

    fn log(
        &self,
        snapshot: &Snapshot,
        folder: &Folder,
        entry: &str,
        findings: &mut Vec<Finding>,
    ) -> Result<()> {
        let (root, path, collection) = (self.root(), folder.join(entry), folder.collection());
        let Some(file) = root.open_if_present(&path, OpenMode::Read)? else { return Ok(()) };
        let (stamp, found_before) = (file.stat_regular()?.stamp, findings.len());
        let invalid = |json: &[u8]| {
            self.schema().validate(&collection, entry, json).err().map(|error| text::reason(&error))
        };
        let (mut scanner, mut is_shuffled) = (Scanner::new(&file, stamp.len), false);
        let mut reports = Reports::default();
        while let Some(piece) = scanner.next()? {
            let invalid = piece.seq.and_then(|_| reports.admit(invalid(piece.bytes)?));
            let (problem, repair) = match (invalid, piece.problem) {
                (None, Some(problem)) if piece.seq.is_some() => {
                    is_shuffled = true;
                    (
                        problem,
                        "sort the log; a line that repeats a seq gets a new one, unless it is an exact copy",
                    )
                }
                (Some(problem), _) | (None, Some(problem)) => (problem, SET_ASIDE),
                (None, None) => continue,
            };
            findings.push(Finding::new(Damage::new(&path, Some(piece.line), problem), Some(repair)));
        }
        drop(scanner);
        if findings.len() == found_before {
            return Ok(());
        }
        self.repair(snapshot, &[folder], || {
            let (temp, mut lost) = (paths::redone(&path), LostBytes::new(root, &path));
            let (mut sink, mut to_sort) = (Sink::new(root.create(&temp)?), Vec::new());
            let mut scanner = Scanner::new(&file, stamp.len);
            while let Some(piece) = scanner.next()? {
                match piece.seq.filter(|_| invalid(piece.bytes).is_none()) {
                    Some(seq) if is_shuffled => to_sort.push((seq, piece.json().into_owned())),
                    Some(_) => sink.write_line(&piece.json())?,
                    None => piece.set_aside(&mut lost)?,
                }
            }
            put_in_order(to_sort, &mut sink, &mut lost)?;
            // Windows does not replace a file that is open.
            drop(scanner);
            drop(file);
            replace(root, &path, Some(stamp), sink, lost)
        })
    }

    fn misnamed(&self, folder: &Folder, findings: &mut Vec<Finding>) -> Result<()> {
        let (root, collection, slug) = (self.root(), folder.collection(), slug(folder.name()));
        let names = (1..1000).map(|copy| if copy == 1 { slug.clone() } else { format!("{slug}-{copy}") });
        let mut targets = names.filter(|name| is_plain(name)).map(|name| collection.folder(&name));
        let Some(target) = targets.find(|target| matches!(root.stat(target.path()), Ok(None))) else {
            return Ok(());
        };
        let problem = "no id leads to this folder; its name should have only a-z, 0-9, `-` and `_`";
        findings.push(Finding::new(
            Damage::new(folder.path(), None, problem),
            Some(&format!("rename it to {}", target.name())),
        ));
        if self.mode == CheckMode::Report {
            return Ok(());
        }
        let guard = self.engine.lock_to_write(&[folder.clone(), target.clone()])?;
        // Renaming a directory fails if the target has come to hold anything.
        self.repair(&guard.snapshot, &[folder, &target], || root.rename(folder.path(), target.path()))
    }

    fn repair(
        &self,
        snapshot: &Snapshot,
        folders: &[&Folder],
        change: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some((files, _)) = snapshot.moment.as_live().filter(|_| self.mode == CheckMode::Repair) else {
            return Ok(());
        };
        let lock_journal = || JournalLock::acquire(files, files.setup.config.lock_timeout);
        // With the journal empty, no recovery can replay older records over the repaired file.
        checkpoint(&mut lock_journal()?)?;
        change()?;
        lock_journal()?.announce(folders)
    }
}

/// Writes `lines` by seq. Of several with one seq the first keeps it, and the others follow at the end.
fn put_in_order(mut lines: Vec<(u64, Vec<u8>)>, sink: &mut Sink, lost: &mut LostBytes) -> Result<()> {
    lines.sort_by_key(|(seq, _)| *seq);
    let (mut written, mut last_seq, mut repeats) = (HashSet::new(), 0, Vec::new());
    for (seq, json) in &lines {
        if !written.insert(json) {
            lost.write(&[json, &b"\n"[..]].concat())?;
        } else if std::mem::replace(&mut last_seq, *seq) == *seq {
            repeats.push(json);
        } else {
            sink.write_line(json)?;
        }
    }
    for (seq, json) in (last_seq + 1..).zip(repeats) {
        let renumber = || {
            let (mut fields, seq) = (
                serde_json::from_slice::<IndexMap<String, &RawValue>>(json)?,
                serde_json::value::to_raw_value(&seq)?,
            );
            fields.insert("seq".into(), &seq);
            serde_json::to_vec(&fields)
        };
        renumber()
            .map_or_else(|_| lost.write(&[json, &b"\n"[..]].concat()), |line| sink.write_line(&line))?;
    }
    Ok(())
}
