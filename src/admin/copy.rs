//! Copies folders between backends, byte for byte. A folder arrives whole or not at all, so a copy that was
//! stopped goes on by passing over those that are there.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::time::Duration;

use serde::Serialize;

use super::loader::{self, Loader};
use super::sections::Section;
use crate::backend::routed::lies_in;
use crate::backend::{Backend, EntryKind, Folder, Order, View};
use crate::error::{Damage, Error, Result};
use crate::model::VectorStore;
use crate::repo::logs::ALL;
use crate::repo::vectors::copies;
use crate::repo::{Document, Repo};

/// What to copy.
#[derive(Debug, Clone, Default)]
pub struct CopyOptions {
    /// Only these; all, if there are none.
    pub sections: Vec<Section>,
    /// Replace a folder that the target has with other content, and do not just report it.
    pub overwrite: bool,
}

/// What a copy has done so far.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// How many folders there are to copy.
    pub folders: u64,
    /// How many have been written, read back and verified.
    pub copied: u64,
    /// How many the target had already.
    pub unchanged: u64,
    /// The bytes in those written.
    pub bytes: u64,
    /// The folders that are not in the target as they are in the source, and why.
    pub left_out: Vec<Damage>,
}

/// The hash of each entry.
type Digests = BTreeMap<String, blake3::Hash>;

pub fn copy(
    source: &Repo,
    to: &dyn Backend,
    options: &CopyOptions,
    progress: &mut dyn FnMut(&Copied),
) -> Result<Copied> {
    let from = &**source.backend();
    let is_wanted = |folder: &Folder| {
        options.sections.is_empty() || options.sections.iter().any(|section| section.holds(folder.path()))
    };
    let began = from.changes(None, Duration::ZERO)?.cursor;
    let folders: Vec<_> = loader::folders(from)?.into_iter().filter(is_wanted).collect();
    let mut report = Copied { folders: folders.len() as u64, ..Copied::default() };
    let in_source: HashSet<_> = folders.iter().collect();
    for extra in
        loader::folders(to)?.into_iter().filter(|folder| is_wanted(folder) && !in_source.contains(folder))
    {
        let migrated = Section::all().find(|section| lies_in(extra.path(), &section.ledger()));
        if migrated.is_some_and(|section| folders.iter().any(|folder| section.holds(folder.path()))) {
            return Err(Error::Invalid(format!(
                "the target has had migration {}, and would never apply it to what is copied; migrate the source first",
                extra.name()
            )));
        }
        if options.overwrite {
            report.left_out.push(Damage::new(
                extra.path(),
                None,
                "only the target has it, and it stays there",
            ));
        }
    }
    let mut copier =
        Copier { source, from, to, options, loader: Loader::new(to), written: Vec::new(), report };
    for folder in &folders {
        if copier.loader.is_due_before(folder) {
            copier.commit()?;
        }
        match copier.add(folder) {
            Err(Error::Damaged(damage)) => copier.report.left_out.push(damage),
            added => added?,
        }
        progress(&copier.report);
    }
    copier.commit()?;
    if from.changes(Some(began), Duration::ZERO)?.folders.is_none_or(|changed| changed.iter().any(is_wanted))
    {
        let problem = "was written to meanwhile; stop its writers and copy again, overwriting";
        copier.report.left_out.push(Damage::new("the source", None, problem));
    }
    Ok(copier.report)
}

struct Copier<'a> {
    source: &'a Repo,
    from: &'a dyn Backend,
    to: &'a dyn Backend,
    options: &'a CopyOptions,
    loader: Loader<'a>,
    /// What the loader holds.
    written: Vec<(Folder, Digests)>,
    report: Copied,
}

impl Copier<'_> {
    fn add(&mut self, folder: &Folder) -> Result<()> {
        let only = std::slice::from_ref(folder);
        let target = self.to.view(only)?;
        let (present, present_store) =
            (digests(self.to, &*target, folder)?, copies::kept_outside(&*target, folder));
        drop(target);
        let source = self.from.view(only)?;
        let wanted = digests(self.from, &*source, folder).map_err(|error| match error {
            // One file that a person has left there must not cost the copy of all other folders.
            Error::Io { .. } | Error::Invalid(_) | Error::TooLarge { .. } => {
                Damage::new(folder.path(), None, error).into()
            }
            error => error,
        })?;
        let outside = copies::kept_outside(&*source, folder);
        // Chunks that are kept outside are not compared.
        let is_in_doubt = outside.is_some() && self.options.overwrite;
        if wanted == present && !is_in_doubt {
            self.report.unchanged += 1;
            return Ok(());
        }
        if !present.is_empty() && !self.options.overwrite {
            return Err(Damage::new(folder.path(), None, "the target has it with other content").into());
        }
        // Without its chunks the folder is left out, or the next copy would take it for done.
        let chunks = (outside.as_ref().filter(|_| matches!(source.size(folder, copies::CHUNKS), Ok(None))))
            .map(|store| copies::export(self.source, store))
            .transpose()
            .map_err(|error| Damage::new(folder.path(), None, error))?;
        for entry in source.entries(folder, "")? {
            if (outside.is_some() || wanted.get(&entry.name) != present.get(&entry.name))
                && let Some(mut content) = source.open(folder, &entry.name)?
            {
                let key = || key_for_copy(outside.as_ref(), present_store.as_ref());
                self.loader.add_to_copy(folder, &entry.name, entry.size, &mut content, key)?;
                self.report.bytes += entry.size;
            }
        }
        if let Some(mut chunks) = chunks {
            self.loader.add(folder, copies::CHUNKS, u64::MAX, &mut chunks)?;
        }
        present
            .keys()
            .filter(|name| !wanted.contains_key(*name))
            .for_each(|name| self.loader.remove(folder, name));
        if !present.is_empty() {
            self.loader.erase_copies(folder);
        }
        self.written.push((folder.clone(), wanted));
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        self.loader.commit()?;
        for (folder, wanted) in self.written.drain(..) {
            if digests(self.to, &*self.to.view(std::slice::from_ref(&folder))?, &folder)? == wanted {
                self.report.copied += 1;
            } else {
                self.report.left_out.push(Damage::new(
                    folder.path(),
                    None,
                    "the target gives other bytes back",
                ));
            }
        }
        Ok(())
    }
}

/// One that is overwritten keeps its key, or its old chunks could never be erased.
fn key_for_copy(original: Option<&VectorStore>, present: Option<&VectorStore>) -> String {
    let own = present.map(VectorStore::key).filter(|key| Some(*key) != original.map(VectorStore::key));
    own.map_or_else(copies::new_key, String::from)
}

/// A log is hashed by its lines, since only files keep the space around them. Its damage is an error, since only
/// files have a place for that.
fn digests(backend: &dyn Backend, view: &dyn View, folder: &Folder) -> Result<Digests> {
    let digest = |entry: &str| {
        let mut hasher = blake3::Hasher::new();
        let outcome = if backend.schema().kind(&folder.collection(), entry) == EntryKind::Log {
            let (mut lines, mut outcome) = (view.read_log(folder, entry, ALL, Order::Ascending)?, Ok(()));
            while let Some(line) = lines.next_line()? {
                outcome = outcome.and(hasher.write_all(line.json)).and(hasher.write_all(b"\n"));
            }
            outcome
        } else {
            view.open(folder, entry)?
                .map_or(Ok(()), |mut content| io::copy(&mut content, &mut hasher).map(drop))
        };
        outcome.map(|()| hasher.finalize()).map_err(|cause| Error::io(folder.join(entry), cause))
    };
    let entries = view.entries(folder, "")?.into_iter();
    let mut digests = entries
        .map(|entry| digest(&entry.name).map(|hash| (entry.name, hash)))
        .collect::<Result<Digests>>()?;
    // A copy of such a store has other keys, and its chunks are in a file only until it is used.
    if let Some(store) = copies::kept_outside(view, folder) {
        let settings = crate::Json::new(&VectorStore { backend_key: None, source_key: None, ..store })?;
        digests.insert(VectorStore::FILE.into(), blake3::hash(settings.as_str().as_bytes()));
        digests.remove(copies::CHUNKS);
    }
    Ok(digests)
}
