//! Verifies every file of a store, and repairs what can be repaired without discarding a byte.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::backend::address::slug;
use crate::backend::file::disk::lost_found::{LostBytes, set_file_aside};
use crate::backend::file::disk::marker;
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Sink, join};
use crate::backend::file::disk::tree::{collections, walk};
use crate::backend::file::disk::{FileKind, LockMode, OpenMode};
use crate::backend::file::engine::Engine;
use crate::backend::file::log::Scanner;
use crate::backend::{CheckMode, Collection, EntryKind, Finding, Folder, Schema, is_folder_name, is_plain};
use crate::error::{Damage, Error, Result};
use crate::text;

const SET_ASIDE: &str = "move it to .sheaf/lost+found/";

pub struct Checker<'a> {
    pub engine: &'a Engine,
    pub schema: &'a dyn Schema,
    pub mode: CheckMode,
}

impl Checker<'_> {
    pub fn run(&self) -> Result<Vec<Finding>> {
        let (root, mut findings) = (&self.engine.root, Vec::new());
        marker::exists(root)?;
        for collection in collections(root, self.schema)? {
            let mut names = root.list_dirs(collection.path())?;
            names.sort_unstable();
            for name in &names {
                let folder = collection.folder(name);
                self.note_failure(folder.path(), self.folder(&folder, &mut findings), &mut findings)?;
            }
            if self.mode == CheckMode::Repair {
                self.remove_abandoned_folders(&collection)?;
            }
        }
        Ok(findings)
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
        let (root, collection) = (&self.engine.root, folder.collection());
        let mode = if self.mode == CheckMode::Repair { LockMode::Exclusive } else { LockMode::Shared };
        let guard = self.engine.lock_folders(std::slice::from_ref(folder), mode)?;
        let mut files = Vec::new();
        walk(root, folder.path(), &mut |path, name, kind| {
            files.push((path.to_owned(), name.to_owned(), kind));
            Ok(())
        })?;
        files.sort_by(|a, b| a.0.cmp(&b.0));
        for (path, name, kind) in files {
            let entry = &path[folder.path().len() + 1..];
            let outcome = match self.schema.kind(&collection, entry) {
                // Under the lock no living writer has one, and what it holds was never acknowledged.
                _ if paths::is_temp(&name) && self.mode == CheckMode::Repair => {
                    self.repair(folder, || root.remove(&path))
                }
                _ if name.starts_with('.') => Ok(()),
                EntryKind::Document | EntryKind::Log
                    if kind == FileKind::Other && root.stat(&path)?.is_none() =>
                {
                    Err(Damage::new(&path, None, "a link that leads nowhere").into())
                }
                EntryKind::Document => self.document(folder, entry, findings),
                EntryKind::Log => self.log(folder, entry, findings),
                EntryKind::Foreign if name.contains(".json") && !name.ends_with(['~', '#']) => {
                    let problem = "Sheaf does not read this file, which may be a sync tool's conflicted copy";
                    Err(Damage::new(&path, None, problem).into())
                }
                EntryKind::Blob | EntryKind::Foreign => Ok(()),
            };
            self.note_failure(&path, outcome, findings)?;
        }
        drop(guard);
        if is_folder_name(folder.name()) { Ok(()) } else { self.misnamed(folder, findings) }
    }

    fn document(&self, folder: &Folder, entry: &str, findings: &mut Vec<Finding>) -> Result<()> {
        let (root, path) = (&self.engine.root, folder.join(entry));
        let Some((bytes, _)) = root.read(&path)? else { return Ok(()) };
        let parsed = text::parse_document::<Box<RawValue>>(|| path.clone(), &bytes).and_then(|_| {
            let valid = self.schema.validate(&folder.collection(), entry, &text::decode(&bytes));
            valid.map_err(|error| Damage::from_json(&path, &error))
        });
        let Err(damage) = parsed else { return Ok(()) };
        findings.push(Finding::new(damage, Some(SET_ASIDE)));
        self.repair(folder, || {
            set_file_aside(root, &path, &path, "was damaged, and is").and_then(|()| root.remove(&path))
        })
    }

    fn log(&self, folder: &Folder, entry: &str, findings: &mut Vec<Finding>) -> Result<()> {
        let (root, path, collection) = (&self.engine.root, folder.join(entry), folder.collection());
        let Some(file) = root.open_if_present(&path, OpenMode::Read)? else { return Ok(()) };
        let (stamp, found_before) = (file.stat_regular()?.stamp, findings.len());
        let invalid = |json: &[u8]| {
            self.schema.validate(&collection, entry, json).err().map(|error| text::reason(&error))
        };
        let (mut scanner, mut is_shuffled) = (Scanner::new(&file, stamp.len), false);
        while let Some(piece) = scanner.next()? {
            let (problem, repair) = match (piece.seq.and_then(|_| invalid(piece.bytes)), piece.problem) {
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
        if findings.len() == found_before {
            return Ok(());
        }
        self.repair(folder, || {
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
            crate::backend::file::log::replace(root, &path, Some(stamp), sink, lost)
        })
    }

    fn misnamed(&self, folder: &Folder, findings: &mut Vec<Finding>) -> Result<()> {
        let (root, collection, slug) = (&self.engine.root, folder.collection(), slug(folder.name()));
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
        let both = [folder.clone(), target.clone()];
        let _guard = self.engine.lock_folders(&both, LockMode::Exclusive)?;
        // Renaming a directory fails if the target has come to hold anything.
        self.engine.flusher()?.mend(&both, || root.rename(folder.path(), target.path()))
    }

    /// Removes what writers had built of new folders when they were killed.
    fn remove_abandoned_folders(&self, collection: &Collection) -> Result<()> {
        let root = &self.engine.root;
        let abandoned: Vec<_> =
            root.list(collection.path())?.into_iter().filter(|(name, _)| paths::is_temp(name)).collect();
        if abandoned.is_empty() {
            return Ok(());
        }
        // The name does not tell whose lock guards it.
        let _guard = self.engine.lock_everything(LockMode::Exclusive)?;
        abandoned.iter().try_for_each(|(name, _)| root.remove_tree(&join(collection.path(), name)))
    }

    fn repair(&self, folder: &Folder, change: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.mode == CheckMode::Report {
            return Ok(());
        }
        // With the journal empty, no recovery can replay older records over the repaired file.
        self.engine.checkpoint()?;
        self.engine.flusher()?.mend(std::slice::from_ref(folder), change)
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
