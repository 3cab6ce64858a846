//! What one index covers: the chats of a namespace, or the conversations and memories of a perspective.

use jiff::Timestamp;

use super::readable::text_of;
use crate::backend::{Collection, Folder, Line, Order, View};
use crate::error::{Error, Result};
use crate::graph::{Memory, memories};
use crate::model::{Message, Role};
use crate::repo::chats::files;
use crate::repo::chats::line::StoredLine;
use crate::repo::chats::stream::Source;
use crate::repo::{Reads, Repo, logs};

pub struct Corpus {
    pub repo: Repo,
    pub chats: Collection,
    pub memories: Option<Collection>,
}

impl Corpus {
    pub fn of_chats(repo: &Repo) -> Self {
        Self { repo: repo.clone(), chats: repo.collection(files::COLLECTION), memories: None }
    }

    pub fn with_memories(self) -> Self {
        Self { memories: Some(self.repo.collection(memories::COLLECTION)), ..self }
    }

    pub fn covers(&self, folder: &Folder) -> bool {
        self.collections().any(|collection| folder.is_in(collection))
    }

    pub fn folders(&self) -> Result<Vec<Folder>> {
        let of = |collection: &Collection| {
            Ok(self
                .repo
                .read(&[], |view| view.folders(collection))?
                .iter()
                .map(|name| collection.folder(name))
                .collect())
        };
        Ok(self.collections().map(of).collect::<Result<Vec<Vec<_>>>>()?.concat())
    }

    pub fn log_of(&self, folder: &Folder) -> &'static str {
        if folder.is_in(&self.chats) { files::MESSAGES } else { memories::REVISIONS }
    }

    /// A line's time, role and text. Retracted messages are indexed too, so that restoring one changes nothing here.
    pub fn read_line(&self, folder: &Folder, line: &Line) -> Result<(Timestamp, Role, String)> {
        if !folder.is_in(&self.chats) {
            return logs::parse(line, folder.path()).map(|Memory { at, text, .. }| (at, Role::Unknown, text));
        }
        let fetch =
            |entry: &str| self.repo.read(std::slice::from_ref(folder), |view| view.get(folder, entry));
        let message = StoredLine::parse(line, folder)?.into_message(folder, fetch)?;
        Ok((message.at, message.role.clone(), text_of(&message)))
    }

    fn collections(&self) -> impl Iterator<Item = &Collection> {
        std::iter::once(&self.chats).chain(&self.memories)
    }
}

/// A message as it is now, unless it is retracted or gone. Damage that might be its retraction is an error.
pub fn visible_message(view: &dyn View, folder: &Folder, seq: u64) -> Result<Option<Message>> {
    let is_of_another_line = |message: &Result<Message>| matches!(message, Err(Error::Damaged(damage)) if !damage.path.ends_with(files::AMENDMENTS));
    Source::visible(view, folder, seq..=seq, Order::Ascending)?
        .find(|message| !is_of_another_line(message))
        .transpose()
}
