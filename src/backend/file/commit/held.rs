//! Folders that are held up: a commit to them is durable, but one of their files cannot be written.
//!
//! A note in `.sheaf/held/` says which records such a folder is waiting for, and checkpoints carry those over.
//! Readers take the content from the records. Writers try to apply them first, and fail while that fails.

use borsh::{BorshDeserialize, BorshSerialize};

use super::apply::Applier;
use crate::backend::Folder;
use crate::backend::file::disk::OpenMode;
use crate::backend::file::disk::paths::{self, HELD};
use crate::backend::file::disk::root::join;
use crate::backend::file::journal::file::Position;
use crate::backend::file::journal::record::Record;
use crate::backend::file::journal::saved::{self, Records};
use crate::backend::file::shared::files::EngineFiles;
use crate::backend::file::shared::state::Mark;
use crate::backend::file::shared::stripes::Stripes;
use crate::error::{Damage, Error, Result};

#[derive(BorshSerialize, BorshDeserialize)]
pub struct Held {
    pub folder: Folder,
    first: Position,
    last: Position,
    /// The records may have been lost from the files in a power cut.
    is_recovery: bool,
    cause: String,
}

impl Held {
    /// Notes that the records from `first` to `last` could not be applied to `folder`. The caller holds its lock.
    pub fn note(
        files: &EngineFiles,
        folder: &Folder,
        (first, last): (Position, Position),
        is_recovery: bool,
        cause: &Error,
    ) -> Result<()> {
        let held = Self { folder: folder.clone(), first, last, is_recovery, cause: cause.to_string() };
        let root = files.root();
        let path = path_of(folder);
        let temp = paths::redone(&path);
        // The mark goes first: a note that nobody looked for could be found after later commits.
        files.state.set_mark(Mark::Held, files.setup.stripes_of([folder]), true)?;
        root.make_dirs("", HELD)?;
        root.write(&temp, &root.at(&path, borsh::to_vec(&held))?)?;
        root.replace(&temp, &path)
    }

    /// The folders in `stripes` that are held up.
    pub fn among(files: &EngineFiles, stripes: Stripes) -> Result<Vec<Self>> {
        let marked = files.state.marked(Mark::Held, stripes);
        if marked == 0 {
            return Ok(Vec::new());
        }
        let root = files.root();
        let mut all = Vec::new();
        for (name, _) in root.list(HELD)?.iter().filter(|(name, _)| !name.starts_with('.')) {
            let Some(file) = root.open_if_present(&join(HELD, name), OpenMode::Read)? else { continue };
            all.extend(borsh::from_slice::<Self>(&file.read_range(0, file.size()? as usize)?));
        }
        all.retain(|held| files.setup.stripes_of([&held.folder]) & marked != 0);
        Ok(all)
    }

    pub fn waits_for(&self, position: &Position) -> bool {
        (self.first..=self.last).contains(position)
    }

    /// Its part of each record that it is waiting for.
    pub fn parts_of<'a>(&'a self, records: &'a Records) -> impl Iterator<Item = (Position, Record)> + 'a {
        let awaited = records.iter().filter(|(position, _)| self.waits_for(position));
        awaited.filter_map(|(position, record)| Some((*position, record.part_for(&self.folder)?)))
    }

    pub fn damage(&self) -> Damage {
        let problem = format!("a commit is waiting to be written to its files: {}", self.cause);
        Damage::new(self.folder.path(), None, problem)
    }

    /// Applies the records, or fails with what still keeps them from it. The caller holds the folder's lock.
    pub fn retry(&self, files: &EngineFiles) -> Result<()> {
        let records = saved::read_all(&files.journal)?.records;
        let parts: Vec<_> = self.parts_of(&records).map(|(_, part)| part).collect();
        let mut applier = Applier { is_recovery: self.is_recovery, ..Applier::new(files) };
        if let Some((_, error)) = applier.apply(&parts).pop() {
            return Err(error);
        }
        files.root().remove(&path_of(&self.folder))?;
        let stripe = files.setup.stripes_of([&self.folder]);
        if Self::among(files, stripe)?.is_empty() {
            files.state.set_mark(Mark::Held, stripe, false)?;
        }
        Ok(())
    }
}

fn path_of(folder: &Folder) -> String {
    join(HELD, &paths::digest(folder.path()))
}
