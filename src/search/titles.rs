//! The titles of a namespace's sessions, in memory. Like the index, they only propose.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::corpus::Corpus;
use super::phrases::Phrases;
use super::words::Words;
use crate::backend::{Cursor, Folder, Scan};
use crate::error::{Error, Result};
use crate::model::Session;
use crate::repo::chats::headers;
use crate::repo::{Reads, documents};

#[derive(Default)]
pub struct Titles {
    cursor: Option<Cursor>,
    /// For each folder's name, when its session began and the words of its title.
    titles: HashMap<Arc<str>, (Timestamp, String)>,
}

impl Titles {
    /// The folders whose titles may match, newest first.
    pub fn candidates(&mut self, corpus: &Corpus, phrases: &Phrases) -> Result<Vec<Folder>> {
        self.catch_up(corpus)?;
        let words: Vec<_> = phrases.all().iter().flat_map(|phrase| &phrase.words).collect();
        let mut found: Vec<_> = self
            .titles
            .iter()
            .filter(|(_, (_, title))| words.iter().all(|word| title.contains(*word)))
            .collect();
        found.sort_unstable_by_key(|(name, (began, _))| (std::cmp::Reverse(*began), *name));
        Ok(found.into_iter().map(|(name, _)| corpus.chats.folder(name)).collect())
    }

    fn catch_up(&mut self, corpus: &Corpus) -> Result<()> {
        let changes = corpus.repo.backend().changes(self.cursor, Duration::ZERO)?;
        match changes.folders.filter(|_| self.cursor.is_some()) {
            Some(mut folders) => {
                folders.retain(|folder| folder.is_in(&corpus.chats));
                folders.sort_unstable();
                folders.dedup();
                folders.iter().try_for_each(|folder| self.read_again(corpus, folder))?;
            }
            None => {
                self.titles.clear();
                for row in
                    corpus.repo.read(&[], |view| view.scan(&Scan::new(corpus.chats.clone(), Vec::new())))?
                {
                    let header = headers::decode(&row)?;
                    self.set(row.name.clone(), header.created_at, header.title.as_deref());
                }
            }
        }
        self.cursor = Some(changes.cursor);
        Ok(())
    }

    fn read_again(&mut self, corpus: &Corpus, folder: &Folder) -> Result<()> {
        let session = match corpus
            .repo
            .read(std::slice::from_ref(folder), |view| documents::read::<Session>(view, folder))
        {
            Err(Error::Damaged(_) | Error::Io { .. }) => None,
            session => session?,
        };
        let Session { created_at, title, .. } = session.unwrap_or_default();
        self.set(folder.name().into(), created_at, title.as_deref());
        Ok(())
    }

    fn set(&mut self, name: Arc<str>, began: Timestamp, title: Option<&str>) {
        match title {
            Some(title) => self
                .titles
                .insert(name, (began, Vec::from_iter(Words::default().split(title).iter()).join(" "))),
            None => self.titles.remove(&name),
        };
    }
}
