//! A search to narrow and run.

use std::collections::HashSet;
use std::sync::Mutex;

use jiff::Timestamp;

use super::catch_up::Index;
use super::corpus::Corpus;
use super::phrases::Phrases;
use super::rank::{Ranking, Unreadable};
use crate::backend::{Folder, name_for};
use crate::error::{Error, Result};
use crate::repo::Page;
use crate::sync;

const DEFAULT_LIMIT: usize = 20;
/// How often a search starts again because a part could not be read, beyond once for each part.
const SPARE_ATTEMPTS: usize = 16;

/// Reads what the index has proposed from the store, and decides whether it is a hit.
pub trait Checker<T> {
    /// Whether the order of the hits must not depend on which words occur in other items.
    fn keeps_secrets(&self) -> bool {
        false
    }

    /// `false` only saves work.
    fn may_hold(&mut self, folder: &Folder) -> bool;

    fn check(&mut self, folder: &Folder, seq: u64) -> Result<Option<T>>;
}

/// What a hit must meet.
pub struct Criteria {
    pub phrases: Phrases,
    pub user: Option<String>,
    pub times: std::ops::Range<Timestamp>,
}

type NewChecker<'a, T> = Box<
    dyn for<'c> FnOnce(
            &'c Corpus,
            &'c Criteria,
            &mut dyn FnMut(&mut dyn Checker<T>) -> Result<()>,
        ) -> Result<()>
        + 'a,
>;

/// A search to narrow and fetch. Any text is a query: all its words must occur, whatever their case and accents, and
/// those in double quotes must follow each other. The best hits come first, and of equal ones the newest.
#[must_use = "nothing is searched until `fetch` is called"]
pub struct Search<'a, T> {
    corpus: Corpus,
    criteria: Criteria,
    session: Option<String>,
    limit: usize,
    with_checker: NewChecker<'a, T>,
}

impl<'a, T> Search<'a, T> {
    pub(super) fn new(corpus: Corpus, text: &str, with_checker: NewChecker<'a, T>) -> Self {
        let criteria =
            Criteria { phrases: Phrases::parse(text), user: None, times: Timestamp::MIN..Timestamp::MAX };
        Self { corpus, criteria, session: None, limit: DEFAULT_LIMIT, with_checker }
    }

    /// Only in this user's sessions. In a perspective: only the messages whose sender has this external id.
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.criteria.user = Some(user.into());
        self
    }

    /// Only in this session. In a perspective: only in the conversation with this id.
    pub fn session(self, id: impl AsRef<str>) -> Self {
        Self { session: Some(id.as_ref().into()), ..self }
    }

    /// Only from this time on.
    pub fn since(mut self, time: Timestamp) -> Self {
        self.criteria.times.start = time;
        self
    }

    /// Only before this time.
    pub fn before(mut self, time: Timestamp) -> Self {
        self.criteria.times.end = time;
        self
    }

    /// Fetches at most `limit` hits; by default 20.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Brings the index up to date, which the first time means building it, and runs the search.
    pub fn fetch(self) -> Result<Page<T>> {
        let Self { corpus, criteria, session, limit, with_checker } = self;
        let only = session.map(|id| name_for(&id).map(|name| corpus.chats.folder(&name))).transpose()?;
        corpus.repo.refuse_inside_transaction()?;
        let mut page = Page::default();
        with_checker(&corpus, &criteria, &mut |checker| {
            if limit > 0 && !criteria.phrases.all().is_empty() {
                page = gather(&corpus, &criteria, only.as_ref(), limit, checker)?;
            }
            Ok(())
        })?;
        Ok(page)
    }
}

/// Asks for more and more candidates, until enough of them are hits.
fn gather<T>(
    corpus: &Corpus,
    criteria: &Criteria,
    only: Option<&Folder>,
    limit: usize,
    checker: &mut dyn Checker<T>,
) -> Result<Page<T>> {
    let index = corpus.repo.kept::<Mutex<Index>>(corpus.chats.path());
    let (mut parts, damage) = sync::lock(&index).catch_up(corpus)?;
    let (mut page, mut checked, mut attempts_left) =
        (Page { damage, ..Page::default() }, HashSet::new(), parts.len() + SPARE_ATTEMPTS);
    let microseconds = criteria.times.start.as_microsecond().saturating_sub(1)
        ..criteria.times.end.as_microsecond().saturating_add(1);
    let weighs_rarity = !checker.keeps_secrets();
    let mut ranking = Ranking { phrases: &criteria.phrases, microseconds, limit, weighs_rarity };
    loop {
        let candidates = match ranking
            .best(&parts, &mut |folder| only.is_none_or(|only| only == folder) && checker.may_hold(folder))
        {
            Ok(candidates) => candidates,
            Err(Unreadable(_)) if attempts_left == 0 => {
                return Err(Error::Busy("the search index keeps changing".into()));
            }
            Err(Unreadable(name)) => {
                let mut index = sync::lock(&index);
                index.give_up(&name);
                (parts, attempts_left) = (index.catch_up(corpus)?.0, attempts_left - 1);
                continue;
            }
        };
        let are_all = candidates.len() < ranking.limit;
        for candidate in candidates.into_iter().filter(|one| checked.insert((one.folder.clone(), one.seq))) {
            checker
                .check(&candidate.folder, candidate.seq)
                .transpose()
                .map(|hit| page.push(hit))
                .transpose()?;
            if page.len() == limit {
                break;
            }
        }
        if are_all || page.len() == limit {
            let mut reported = HashSet::new();
            page.damage.retain(|damage| reported.insert(damage.to_string()));
            return Ok(page);
        }
        ranking.limit = ranking.limit.saturating_mul(8);
    }
}
