//! Search in the chats of a namespace.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use super::corpus::{Corpus, text_of, visible_message};
use super::phrases::Snippet;
use super::request::{Checker, Criteria, Search};
use crate::backend::{Folder, Scan, View, is_plain};
use crate::error::Result;
use crate::model::{Conversation, Message, Session, SessionId};
use crate::repo::chats::headers::groups;
use crate::repo::{Reads, Repo, documents};

/// A message that a search has found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// Its chat.
    pub session: SessionId,
    /// The message, as it is in the store.
    pub message: Message,
    /// Where it matches.
    #[serde(flatten)]
    pub snippet: Snippet,
}

pub fn search(repo: &Repo, text: &str) -> Search<'static, Hit> {
    Search::new(
        Corpus::of_chats(repo),
        text,
        Box::new(|corpus, criteria, run| {
            let of_user = |user: &String| {
                let rows = corpus.repo.read(&[], |view| {
                    view.scan(&Scan::new(corpus.chats.clone(), vec![groups::user(user)]))
                })?;
                Ok(rows.iter().map(|row| row.name.clone()).collect())
            };
            let names: Result<_> = criteria.user.as_ref().map(of_user).transpose();
            run(&mut Chats { repo: &corpus.repo, criteria, names: names? })
        }),
    )
}

struct Chats<'a> {
    repo: &'a Repo,
    criteria: &'a Criteria,
    /// The folders that the headers say are the user's.
    names: Option<HashSet<Arc<str>>>,
}

impl Checker<Hit> for Chats<'_> {
    fn may_hold(&mut self, folder: &Folder) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(folder.name()))
    }

    fn check(&mut self, folder: &Folder, seq: u64) -> Result<Option<Hit>> {
        let Criteria { phrases, user, times } = self.criteria;
        let found = self.repo.read(std::slice::from_ref(folder), |view| {
            if user.is_some()
                && documents::read::<Session>(view, folder)?.is_none_or(|session| session.user != *user)
            {
                return Ok(None);
            }
            visible_message(view, folder, seq)?.map(|message| Ok((id_of(view, folder)?, message))).transpose()
        })?;
        Ok(found.filter(|(_, message)| times.contains(&message.at)).and_then(|(session, message)| {
            Some(Hit { session, snippet: phrases.find_in(&text_of(&message))?, message })
        }))
    }
}

fn id_of(view: &dyn View, folder: &Folder) -> Result<SessionId> {
    if is_plain(folder.name()) {
        return Ok(folder.name().into());
    }
    Ok(match documents::read::<Conversation>(view, folder)? {
        Some(conversation) => conversation.id,
        None => documents::read::<Session>(view, folder)?
            .map_or_else(|| folder.name().into(), |session| session.id),
    })
}
