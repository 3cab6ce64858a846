//! Search in the chats of a namespace.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde::Serialize;

use super::corpus::{Corpus, visible_message};
use super::phrases::Snippet;
use super::readable::text_of;
use super::request::{Checker, Criteria, Search};
use super::titles::Titles;
use crate::backend::{Folder, Group, Order, Scan, View};
use crate::error::Result;
use crate::model::{Message, Role, Session, SessionId};
use crate::repo::chats::files;
use crate::repo::chats::headers::groups;
use crate::repo::chats::stream::Source;
use crate::repo::logs::{ALL, readable};
use crate::repo::{Reads, Repo, documents};
use crate::sync;

/// How far into a chat the user's first message is looked for.
const OPENING_MESSAGES: usize = 16;

/// A message that a search has found.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Hit {
    /// Its chat.
    pub session: SessionId,
    /// The message, as it is in the store.
    pub message: Message,
    /// Whether it is the chat's title that matches. The message is then the first that the user said, or has seq 0 in a
    /// chat without messages.
    pub is_title: bool,
    /// Where it matches.
    #[serde(flatten)]
    pub snippet: Snippet,
}

impl Search<'_, Hit> {
    /// Only in this agent's sessions.
    pub fn agent(self, agent: &str) -> Self {
        self.within(groups::agent(agent))
    }

    /// Only in the sessions with this tag.
    pub fn tag(self, tag: &str) -> Self {
        self.within(groups::tag(tag))
    }

    /// Only in the archived sessions, or only in the others.
    pub fn archived(self, archived: bool) -> Self {
        self.within(groups::archived(archived))
    }

    /// Not in sub-sessions.
    pub fn top_level(self) -> Self {
        self.within(groups::top_level())
    }
}

pub fn search(repo: &Repo, text: &str) -> Search<'static, Hit> {
    Search::new(
        Corpus::of_chats(repo),
        text,
        Box::new(|corpus, criteria, run| {
            let groups: Vec<_> =
                criteria.groups.iter().copied().chain(criteria.user.as_deref().map(groups::user)).collect();
            let mut names = None;
            if !groups.is_empty() {
                let rows = corpus
                    .repo
                    .read(&[], |view| view.scan(&Scan::new(corpus.chats.clone(), groups.clone())))?;
                names = Some(rows.iter().map(|row| row.name.clone()).collect());
            }
            run(&mut Chats { corpus, criteria, groups, names })
        }),
    )
}

struct Chats<'a> {
    corpus: &'a Corpus,
    criteria: &'a Criteria,
    /// What a chat's session must be in.
    groups: Vec<Group>,
    /// The folders that the headers say are.
    names: Option<HashSet<Arc<str>>>,
}

impl Checker<Hit> for Chats<'_> {
    fn may_hold(&mut self, folder: &Folder) -> bool {
        self.names.as_ref().is_none_or(|names| names.contains(folder.name()))
    }

    fn check(&mut self, folder: &Folder, seq: u64) -> Result<Option<Hit>> {
        self.corpus.repo.read(std::slice::from_ref(folder), |view| {
            if !self.groups.is_empty() && self.session(view, folder)?.is_none() {
                return Ok(None);
            }
            let Some(message) = visible_message(view, folder, seq)? else { return Ok(None) };
            let snippet = self
                .criteria
                .admits(&message)
                .then(|| self.criteria.phrases.find_in(&text_of(&message)))
                .flatten();
            let hit =
                |snippet| Ok(Hit { session: files::id_of(view, folder)?, message, is_title: false, snippet });
            snippet.map(hit).transpose()
        })
    }

    fn titled(&mut self) -> Result<Vec<Folder>> {
        if self.criteria.role.is_some() {
            return Ok(Vec::new());
        }
        let titles = self.corpus.repo.kept::<Mutex<Titles>>(self.corpus.chats.path());
        sync::lock(&titles).candidates(self.corpus, &self.criteria.phrases)
    }

    fn check_title(&mut self, folder: &Folder) -> Result<Option<(u64, Hit)>> {
        self.corpus.repo.read(std::slice::from_ref(folder), |view| {
            let Some(session) = self.session(view, folder)? else { return Ok(None) };
            let Some(in_title) = self.criteria.phrases.find_in(session.title.as_deref().unwrap_or_default())
            else {
                return Ok(None);
            };
            let blank = || {
                Message::bare(0, Default::default(), session.created_at, Role::Unknown, Default::default())
            };
            let message = opening_message(view, folder)?.unwrap_or_else(blank);
            // A title is often the beginning of that message, and then they are one hit.
            let in_message = self.criteria.phrases.find_in(&text_of(&message));
            let (is_title, snippet) = (in_message.is_none(), in_message.unwrap_or(in_title));
            let is_admitted = self.criteria.admits(&message);
            Ok(is_admitted.then(|| (message.seq, Hit { session: session.id, message, is_title, snippet })))
        })
    }
}

impl Chats<'_> {
    /// The folder's session as it is now, if the search is to look there.
    fn session(&self, view: &dyn View, folder: &Folder) -> Result<Option<Session>> {
        let is_wanted = |session: &Session| {
            let own = groups::of(session);
            self.groups.iter().all(|group| own.contains(group))
        };
        Ok(documents::read::<Session>(view, folder)?.filter(is_wanted))
    }
}

fn opening_message(view: &dyn View, folder: &Folder) -> Result<Option<Message>> {
    let mut first = None;
    for message in readable(Source::visible(view, folder, ALL, Order::Ascending)?).take(OPENING_MESSAGES) {
        let message = message?;
        if message.role == Role::User {
            return Ok(Some(message));
        }
        first = first.or(Some(message));
    }
    Ok(first)
}
