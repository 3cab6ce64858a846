//! A store as it was at one moment, in a temporary file.
//!
//! Where a view holds writers up, the folders are first read without a lock, and again as they change. Only what has
//! changed last is read with all writers waiting.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Archived;
use crate::admin::{loader, routes};
use crate::backend::{Backend, Cursor, Folder, View, check_entry};
use crate::error::{Damage, Error, Result};
use crate::repo::vectors::copies;
use crate::repo::{Reads, Repo};

/// Entries past this size are opened under their lock and read after it, as long as they are few.
const LARGE_BYTES: u64 = 256 << 10;
const MOST_OPEN: usize = 64;
const LOCKED_ROUNDS: usize = 8;

pub struct Spool<'a> {
    file: BufWriter<File>,
    directory: PathBuf,
    end: u64,
    folders: BTreeMap<Folder, Vec<Piece>>,
    opened: Vec<(Folder, usize, Box<dyn Read + Send>)>,
    left_out: BTreeMap<String, Damage>,
    progress: &'a mut dyn FnMut(u64),
}

struct Piece {
    entry: Box<str>,
    stamp: Option<std::num::NonZeroU64>,
    offset: u64,
    size: u64,
}

/// The folders that have changed since they were read; `None` if any may have.
struct Changed<'a> {
    backend: &'a dyn Backend,
    cursor: Cursor,
    folders: Option<BTreeSet<Folder>>,
}

impl Changed<'_> {
    fn poll(&mut self) -> Result<()> {
        let changes = self.backend.changes(Some(self.cursor), Duration::ZERO)?;
        self.cursor = changes.cursor;
        self.folders = self.folders.take().zip(changes.folders).map(|(mut all, new)| {
            all.extend(new);
            all
        });
        Ok(())
    }
}

impl<'a> Spool<'a> {
    pub fn new(directory: &Path, progress: &'a mut dyn FnMut(u64)) -> Result<Self> {
        let file =
            BufWriter::new(tempfile::tempfile_in(directory).map_err(|cause| Error::io(directory, cause))?);
        let (folders, opened, left_out) = Default::default();
        Ok(Self { file, directory: directory.into(), end: 0, folders, opened, left_out, progress })
    }

    /// No commit spans two backends, so each may have a moment of its own.
    pub fn take(&mut self, backend: &dyn Backend) -> Result<()> {
        let Some(routed) = backend.as_routed() else { return self.take_from(backend, &|_| true) };
        self.left_out.extend(routed.hidden()?.into_iter().map(|damage| (damage.path.clone(), damage)));
        routed.backends.iter().enumerate().try_for_each(|(index, backend)| {
            self.take_from(&**backend, &|folder| routed.routes.index_of(folder.path()) == index)
        })
    }

    /// The chunks of vector stores that are kept outside. They are of a moment of their own.
    pub fn take_outside_chunks(&mut self, repo: &Repo) -> Result<()> {
        let has_none = |pieces: &Vec<Piece>| pieces.iter().all(|piece| *piece.entry != *copies::CHUNKS);
        let stores = self
            .folders
            .iter()
            .filter(|(folder, pieces)| copies::is_vector_store(folder) && has_none(pieces));
        for folder in stores.map(|(folder, _)| folder.clone()).collect::<Vec<_>>() {
            let store =
                repo.read(std::slice::from_ref(&folder), |view| Ok(copies::kept_outside(view, &folder)))?;
            match store.map(|store| copies::export(repo, &store)) {
                Some(Ok(mut chunks)) => {
                    let (offset, size) = (self.end, self.append(&mut chunks)?);
                    let piece = Piece { entry: copies::CHUNKS.into(), stamp: None, offset, size };
                    self.folders.entry(folder).or_default().push(piece);
                }
                Some(Err(error)) => {
                    let path = folder.join(copies::CHUNKS);
                    self.left_out.insert(path.clone(), Damage::new(path, None, error));
                }
                None => {}
            }
        }
        Ok(())
    }

    fn take_from(&mut self, backend: &dyn Backend, is_its: &dyn Fn(&Folder) -> bool) -> Result<()> {
        let cursor = backend.changes(None, Duration::ZERO)?.cursor;
        let mut changed = Changed { backend, cursor, folders: None };
        let due = |spool: &Self, changed: &mut Changed, view: &dyn View| -> Result<Vec<Folder>> {
            let mut folders = match changed.folders.replace(BTreeSet::new()) {
                Some(folders) => folders,
                None => loader::folders_in(backend, view)?
                    .into_iter()
                    .chain(spool.folders.keys().cloned())
                    .collect(),
            };
            folders.retain(|folder| is_its(folder) && !folder.is_in(&routes::collection()));
            Ok(folders.into_iter().collect())
        };
        let mut before = usize::MAX;
        // A view for each round, so that it shows every commit that the last round has heard of.
        while let Some(view) = backend.peek()? {
            let folders = due(self, &mut changed, &*view)?;
            for folder in &folders {
                self.read(&*view, folder).and_then(|()| self.read_opened())?;
                // The backend remembers only so many changes.
                changed.poll()?;
            }
            changed.poll()?;
            // With no commit during the round, what has been read is of one moment, and no lock is needed.
            if changed.folders.as_ref().is_some_and(BTreeSet::is_empty) {
                return Ok(());
            }
            // Once a round no longer halves the work, the writers are as fast as this.
            if folders.len() * 2 >= std::mem::replace(&mut before, folders.len()) {
                break;
            }
        }
        let holds_writers_up = before != usize::MAX;
        for _ in 0..LOCKED_ROUNDS {
            let view = backend.view_all()?;
            changed.poll()?;
            due(self, &mut changed, &*view)?.iter().try_for_each(|folder| self.read(&*view, folder))?;
            changed.poll()?;
            drop(view);
            self.read_opened()?;
            // No lock holds up a writer on another mount, and of its commits it is only known that there were some.
            if !holds_writers_up || changed.folders.is_some() {
                return Ok(());
            }
        }
        Err(Error::Busy(
            "a writer across a shared folder keeps committing; make the backup on its side".into(),
        ))
    }

    fn read(&mut self, view: &dyn View, folder: &Folder) -> Result<()> {
        let (earlier, mut pieces) = (self.folders.remove(folder).unwrap_or_default(), Vec::new());
        for entry in view.entries(folder, "")? {
            let (path, stamp) =
                (folder.join(&entry.name), view.stamp(folder, &entry.name).and_then(std::num::NonZero::new));
            let found = earlier.binary_search_by(|piece| (*piece.entry).cmp(&entry.name)).ok();
            if let Some(same) = found.filter(|&at| stamp.is_some() && earlier[at].stamp == stamp) {
                pieces.push(Piece { entry: entry.name.into(), ..earlier[same] });
                continue;
            }
            self.left_out.remove(&path);
            let mut content = match check_entry(folder.path()).and_then(|()| view.open(folder, &entry.name)) {
                Ok(Some(content)) => content,
                Ok(None) => continue,
                // One file that a person has left there must not cost the backup of all others.
                Err(error @ (Error::Io { .. } | Error::Invalid(_) | Error::TooLarge { .. })) => {
                    self.left_out.insert(path.clone(), Damage::new(path, None, error));
                    continue;
                }
                Err(error) => return Err(error),
            };
            let mut piece = Piece { entry: entry.name.into(), stamp, offset: self.end, size: 0 };
            if entry.size > LARGE_BYTES && self.opened.len() < MOST_OPEN {
                self.opened.push((folder.clone(), pieces.len(), content));
            } else {
                piece.size = self.append(&mut content)?;
            }
            pieces.push(piece);
        }
        pieces.shrink_to_fit();
        self.folders.insert(folder.clone(), pieces);
        Ok(())
    }

    fn read_opened(&mut self) -> Result<()> {
        for (folder, index, mut content) in std::mem::take(&mut self.opened) {
            let (offset, size) = (self.end, self.append(&mut content)?);
            let piece = &mut self.folders.get_mut(&folder).expect("it has been read")[index];
            (piece.offset, piece.size) = (offset, size);
        }
        Ok(())
    }

    fn append(&mut self, content: &mut dyn Read) -> Result<u64> {
        let size = io::copy(content, &mut self.file).map_err(|cause| Error::io(&self.directory, cause))?;
        self.end += size;
        (self.progress)(size);
        Ok(size)
    }

    /// Passes on each file's path, size and content, in order.
    pub fn drain(
        self,
        each: &mut dyn FnMut(&str, u64, &mut dyn Read) -> io::Result<()>,
    ) -> io::Result<Archived> {
        let (mut file, mut position) = (BufReader::new(self.file.into_inner()?), self.end);
        let mut archived =
            Archived { left_out: self.left_out.into_values().collect(), ..Archived::default() };
        for (folder, pieces) in self.folders {
            for Piece { entry, offset, size, .. } in pieces {
                if std::mem::replace(&mut position, offset + size) != offset {
                    file.seek(io::SeekFrom::Start(offset))?;
                }
                each(&folder.join(&entry), size, &mut file.by_ref().take(size))?;
                (archived.files, archived.bytes) = (archived.files + 1, archived.bytes + size);
            }
        }
        Ok(archived)
    }
}
