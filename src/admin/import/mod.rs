//! Imports chats from a stream, a file, a folder or a zip. [`crate::formats::files`] reads them.

mod committer;
mod earlier;
mod folder;
mod loader;
mod prepare;
mod reading;
mod records;
mod source;

use std::io::Read;
use std::path::Path;

use serde::Serialize;

use self::source::Source;
use crate::error::{Damage, Error, Result};
use crate::formats::files::{FORMATS, Format};
use crate::model::{AgentId, SessionId};
use crate::repo::Repo;

/// How chats are imported.
#[derive(Debug, Clone, Default)]
pub struct ImportOptions {
    /// Whose sessions they become.
    pub user: Option<String>,
    /// One of [`ImportOptions::formats`], if the format is not to be told from the content.
    pub format: Option<String>,
}

impl ImportOptions {
    /// The names of the formats that can be imported.
    pub fn formats() -> impl Iterator<Item = &'static str> {
        FORMATS.iter().map(|format| format.name())
    }

    fn chosen_format(&self) -> Result<Option<&'static dyn Format>> {
        let find = |name: &String| {
            let known = || Vec::from_iter(Self::formats()).join(", ");
            let found = FORMATS.iter().copied().find(|format| format.name() == name);
            found.ok_or_else(|| Error::Invalid(format!("there is no format {name:?}; there are {}", known())))
        };
        self.format.as_ref().map(find).transpose()
    }
}

/// What an import tells as it goes.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum ImportEvent {
    /// A chat is in the store, durably.
    Stored(ImportedChat),
    /// A new agent is in the store.
    Agent(AgentId),
    /// Something could not be read or is not understood, and the import goes on.
    Skipped(Damage),
    /// How far the reading of a file, a folder or a zip has come.
    Progress {
        /// The bytes so far.
        done: u64,
        /// The bytes of all files.
        total: u64,
    },
}

/// A chat that an import has stored, or found stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ImportedChat {
    /// Its session. The id follows from the source, which is why importing it twice adds nothing.
    pub id: SessionId,
    /// The format that it had.
    pub format: &'static str,
    /// How many messages it has in the source.
    pub messages: usize,
    /// How many of them are new to the store.
    pub added: usize,
    /// Whether an earlier import had stored all of it.
    pub duplicate: bool,
}

pub fn import_stream(
    repo: &Repo,
    name: &str,
    mut stream: impl Read,
    options: &ImportOptions,
    report: &mut dyn FnMut(ImportEvent),
) -> Result<()> {
    reading::run(repo, Source::default(), options, report, |run| run.read_file(name, &mut stream, true))
}

pub fn import_path(
    repo: &Repo,
    path: &Path,
    options: &ImportOptions,
    report: &mut dyn FnMut(ImportEvent),
) -> Result<()> {
    let source = Source::at(path)?;
    // One is read from start to end, while formats open other files through the other.
    let mut main = source.reopened()?;
    reading::run(repo, source, options, report, |run| run.read_all(&mut main))
}
