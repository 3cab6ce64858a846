use std::io::Read;

use serde::Serialize;

use crate::backend::{Erasure, Folder, View, check_entry, name_for};
use crate::error::{Error, Result};
use crate::model::SessionId;
use crate::repo::chats::files;
use crate::repo::tx::Tx;
use crate::repo::{List, Lockable, Locks, Page, Reads, Repo, Scope, Writes, last_use};

pub const COLLECTION: &str = "workspaces";
pub const DIRECTORY: &str = "workspace";

/// Whose files a workspace holds. No scope can reach another's.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WorkspaceScope {
    /// A user's, with any agent.
    User(String),
    /// A user's, with one agent.
    UserAndAgent(String, String),
    /// A session's. The files lie in its folder, and are deleted with it.
    Session(SessionId),
}

impl WorkspaceScope {
    /// The scope of `user`.
    pub fn user(user: impl Into<String>) -> Self {
        Self::User(user.into())
    }

    /// The scope of `user` with `agent`.
    pub fn user_and_agent(user: impl Into<String>, agent: impl Into<String>) -> Self {
        Self::UserAndAgent(user.into(), agent.into())
    }

    fn folder(&self, repo: &Repo) -> Result<Folder> {
        // No name has a `+`, so different scopes give different text.
        let id = match self {
            Self::User(user) => format!("user-{}", name_for(user)?),
            Self::UserAndAgent(user, agent) => format!("agent-{}+{}", name_for(user)?, name_for(agent)?),
            Self::Session(id) => return repo.chat(id),
        };
        Ok(repo.collection(COLLECTION).folder(&name_for(&id)?))
    }
}

impl From<&SessionId> for WorkspaceScope {
    fn from(id: &SessionId) -> Self {
        Self::Session(id.clone())
    }
}

impl From<&WorkspaceScope> for WorkspaceScope {
    fn from(scope: &WorkspaceScope) -> Self {
        scope.clone()
    }
}

impl Lockable for WorkspaceScope {
    fn locks(&self, repo: &Repo) -> Result<Locks> {
        self.folder(repo).map(Locks::of)
    }
}

/// A file in a workspace.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkspaceFile {
    /// Its path in the workspace.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
}

/// Files by relative path, with `/` between the parts, under their real names on disk. A path cannot leave its
/// scope, by `..` or by a symbolic link.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// let files = store.workspace(WorkspaceScope::user("ada"));
/// files.write("notes/lyon.md", &b"Take the 09:04."[..])?;
/// assert_eq!(files.list("notes").fetch()?[0].path, "notes/lyon.md");
/// assert!(files.read("../other").is_err());
/// # Ok::<(), Error>(())
/// ```
pub struct Workspace<'a, S = Repo> {
    scope: &'a S,
    owner: WorkspaceScope,
}

impl<'a, S: Scope> Workspace<'a, S> {
    pub(crate) fn workspace(scope: &'a S, owner: WorkspaceScope) -> Self {
        Self { scope, owner }
    }
}

impl<'a, S: Reads> Workspace<'a, S> {
    /// A whole file, or `None` if there is none.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let (Some(mut content), mut bytes) = (self.open(path)?, Vec::new()) else { return Ok(None) };
        content.read_to_end(&mut bytes).map_err(|cause| Error::io(path, cause))?;
        Ok(Some(bytes))
    }

    /// A file as a stream.
    pub fn open(&self, path: &str) -> Result<Option<Box<dyn Read + Send>>> {
        self.look(|view, folder| view.open(folder, &entry(path)?))
    }

    /// The size of a file in bytes.
    pub fn size(&self, path: &str) -> Result<Option<u64>> {
        self.look(|view, folder| view.size(folder, &entry(path)?))
    }

    /// The size of all files together.
    pub fn total_size(&self) -> Result<u64> {
        self.look(|view, folder| Ok(view.entries(folder, DIRECTORY)?.iter().map(|entry| entry.size).sum()))
    }

    /// Lists the files at any depth below `directory`, by path. `""` is the whole workspace.
    pub fn list(&self, directory: &str) -> List<'a, WorkspaceFile> {
        let (this, directory) = (Self::workspace(self.scope, self.owner.clone()), directory_entry(directory));
        let read = move || {
            let directory = directory?;
            let entries = this.look(|view, folder| view.entries(folder, &directory))?.into_iter();
            let files = entries.map(|entry| WorkspaceFile {
                path: entry.name[DIRECTORY.len() + 1..].into(),
                size: entry.size,
            });
            Page::gather(files.map(Ok), usize::MAX)
        };
        List::sorted(read, |file| file.path.clone().into())
    }

    fn look<T>(&self, op: impl Fn(&dyn View, &Folder) -> Result<T>) -> Result<T> {
        let folder = self.owner.folder(self.scope.repo())?;
        self.scope.read(std::slice::from_ref(&folder), |view| op(view, &folder))
    }
}

impl<'f, S: Writes<'f>> Workspace<'_, S> {
    /// Creates or replaces a file. `content` is read to its end at once, before any lock is taken.
    pub fn write(&self, path: &str, mut content: impl Read) -> S::Out<WorkspaceFile> {
        let staged =
            entry(path).and_then(|entry| Ok((entry, self.scope.repo().backend().stage(&mut content)?)));
        let (path, owner) = (path.to_owned(), self.owner.clone());
        self.change(move |tx, folder| {
            let (entry, staged) = staged?;
            refuse_clash(tx, folder, &entry)?;
            match &owner {
                WorkspaceScope::Session(id) => files::require(tx, folder, id)?,
                _ => tx.create_folder(folder)?,
            }
            let file = WorkspaceFile { path, size: staged.size };
            tx.attach(folder, &entry, staged).map(|()| file)
        })
    }

    /// Deletes a file, or a directory with all that it holds, and says how many files that was. `""` is the
    /// whole workspace.
    pub fn delete(&self, path: &str) -> S::Out<usize> {
        let target = directory_entry(path);
        self.change(move |tx, folder| {
            let target = target?;
            let doomed = match tx.size(folder, &target)? {
                Some(_) => vec![target],
                None => tx.entries(folder, &target)?.into_iter().map(|entry| entry.name).collect(),
            };
            doomed.iter().try_for_each(|entry| {
                tx.remove(folder, entry).and_then(|()| tx.erase(folder, Erasure::Entries))
            })?;
            Ok(doomed.len())
        })
    }

    fn change<T: Send + 'static>(
        &self,
        op: impl FnOnce(&mut Tx, &Folder) -> Result<T> + Send + 'f,
    ) -> S::Out<T> {
        let folder = self.owner.folder(self.scope.repo());
        let is_chats = matches!(self.owner, WorkspaceScope::Session(_));
        self.scope.write(folder.clone().map(Locks::of), move |tx| {
            let folder = folder?;
            let value = op(tx, &folder)?;
            if is_chats && files::exists(tx, &folder)? {
                last_use::note(tx, &folder)?;
            }
            Ok(value)
        })
    }
}

fn entry(path: &str) -> Result<String> {
    check_entry(path).map(|()| format!("{DIRECTORY}/{path}"))
}

fn directory_entry(path: &str) -> Result<String> {
    if path.is_empty() {
        Ok(DIRECTORY.into())
    } else {
        entry(path.strip_suffix('/').filter(|rest| !rest.is_empty()).unwrap_or(path))
    }
}

/// One name is never both a file and a directory, not even before and after one commit.
fn refuse_clash(tx: &Tx, folder: &Folder, entry: &str) -> Result<()> {
    let clash =
        |name: &str, what| Err(Error::Invalid(format!("{:?} is {what}", &name[DIRECTORY.len() + 1..])));
    for view in [tx, tx.committed()] {
        for above in entry.match_indices('/').skip(1).map(|(end, _)| &entry[..end]) {
            if view.size(folder, above)?.is_some() {
                return clash(above, "a file, not a directory");
            }
        }
        if !view.entries(folder, entry)?.is_empty() {
            return clash(entry, "a directory");
        }
    }
    Ok(())
}
