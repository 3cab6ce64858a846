//! A search to narrow and run.

use std::collections::HashSet;
use std::sync::Mutex;

use jiff::Timestamp;

use super::catch_up::Index;
use super::corpus::Corpus;
use super::part::role_number;
use super::phrases::Phrases;
use super::rank::{Candidate, Ranking, Unreadable};
use crate::backend::{Folder, Group, name_for};
use crate::error::{Error, Result};
use crate::model::{Message, Role};
use crate::repo::{Page, PageToken};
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

    /// The folders whose titles may match, best first.
    fn titled(&mut self) -> Result<Vec<Folder>> {
        Ok(Vec::new())
    }

    /// The hit for one of those, and the seq of the message that it stands for.
    fn check_title(&mut self, _folder: &Folder) -> Result<Option<(u64, T)>> {
        Ok(None)
    }
}

/// What a hit must meet.
pub struct Criteria {
    pub phrases: Phrases,
    pub user: Option<String>,
    pub times: std::ops::Range<Timestamp>,
    pub role: Option<Role>,
    /// What a hit's session must be in.
    pub groups: Vec<Group>,
    is_one_per_chat: bool,
}

impl Criteria {
    /// Whether a message has the time and the role.
    pub fn admits(&self, message: &Message) -> bool {
        self.times.contains(&message.at) && self.role.as_ref().is_none_or(|role| *role == message.role)
    }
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
/// those in double quotes must follow each other. `word*` finds the words that begin so. Chats whose titles match come
/// first, then the best hits, and of equal ones the newest.
#[must_use = "nothing is searched until `fetch` is called"]
pub struct Search<'a, T> {
    corpus: Corpus,
    criteria: Criteria,
    session: Option<String>,
    limit: usize,
    /// How many hits earlier pages have had.
    skipped: usize,
    with_checker: NewChecker<'a, T>,
}

impl<'a, T> Search<'a, T> {
    pub(super) fn new(corpus: Corpus, text: &str, with_checker: NewChecker<'a, T>) -> Self {
        let criteria = Criteria {
            phrases: Phrases::parse(text),
            user: None,
            times: Timestamp::MIN..Timestamp::MAX,
            role: None,
            groups: Vec::new(),
            is_one_per_chat: false,
        };
        Self { corpus, criteria, session: None, limit: DEFAULT_LIMIT, skipped: 0, with_checker }
    }

    pub(super) fn within(mut self, group: Group) -> Self {
        self.criteria.groups.push(group);
        self
    }

    /// Only the messages with this role, and no titles.
    pub fn role(mut self, role: impl Into<Role>) -> Self {
        self.criteria.role = Some(role.into());
        self
    }

    /// Only the best hit of each chat, as a sidebar shows them.
    pub fn one_per_chat(mut self) -> Self {
        self.criteria.is_one_per_chat = true;
        self
    }

    /// Starts where an earlier page of the same search ended. Writes in between may move a hit from one page to the next.
    pub fn after(self, token: impl Into<Option<PageToken>>) -> Self {
        let rank = token.into().map(PageToken::into_rank).unwrap_or_default();
        Self { skipped: rank.try_into().map_or(0, u32::from_be_bytes) as usize, ..self }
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
        let Self { corpus, criteria, session, limit, skipped, with_checker } = self;
        let only = session.map(|id| name_for(&id).map(|name| corpus.chats.folder(&name))).transpose()?;
        corpus.repo.refuse_inside_transaction()?;
        let end = skipped.saturating_add(limit);
        // One more tells whether there is a next page.
        let mut hits = Hits::new(&criteria, only, end.saturating_add(1));
        with_checker(&corpus, &criteria, &mut |checker| {
            if limit == 0 || criteria.phrases.all().is_empty() {
                return Ok(());
            }
            hits.add_titles(checker).and_then(|()| hits.add_messages(&corpus, checker))
        })?;
        let mut page = hits.page;
        page.next = (page.len() > end).then(|| PageToken::at_rank((end as u32).to_be_bytes().into()));
        page.items.truncate(end);
        page.items.drain(..skipped.min(page.items.len()));
        let mut reported = HashSet::new();
        page.damage.retain(|damage| reported.insert(damage.to_string()));
        Ok(page)
    }
}

/// The hits so far, best first.
struct Hits<'a, T> {
    criteria: &'a Criteria,
    only: Option<Folder>,
    wanted: usize,
    page: Page<T>,
    checked: HashSet<(Folder, u64)>,
    /// The chats that have had their one hit.
    done: HashSet<Folder>,
}

impl<'a, T> Hits<'a, T> {
    fn new(criteria: &'a Criteria, only: Option<Folder>, wanted: usize) -> Self {
        Self { criteria, only, wanted, page: Page::default(), checked: HashSet::new(), done: HashSet::new() }
    }

    fn add_titles(&mut self, checker: &mut dyn Checker<T>) -> Result<()> {
        for folder in checker.titled()? {
            if !self.is_full() && self.may_hold(&folder, checker) {
                let found = checker.check_title(&folder).transpose().map(|found| {
                    found.map(|(seq, hit)| {
                        self.checked.insert((folder.clone(), seq));
                        hit
                    })
                });
                self.add(folder, found)?;
            }
        }
        Ok(())
    }

    /// Asks for more and more candidates, until enough of them are hits.
    fn add_messages(&mut self, corpus: &Corpus, checker: &mut dyn Checker<T>) -> Result<()> {
        let index = corpus.repo.kept::<Mutex<Index>>(corpus.chats.path());
        let (mut parts, damage) = sync::lock(&index).catch_up(corpus)?;
        self.page.damage.extend(damage);
        let mut attempts_left = parts.len() + SPARE_ATTEMPTS;
        let Criteria { phrases, times, role, .. } = self.criteria;
        let mut ranking = Ranking {
            phrases,
            microseconds: times.start.as_microsecond().saturating_sub(1)
                ..times.end.as_microsecond().saturating_add(1),
            role: role.as_ref().map(role_number),
            limit: self.wanted,
            weighs_rarity: !checker.keeps_secrets(),
        };
        while !self.is_full() {
            let candidates = match ranking.best(&parts, &mut |folder| self.may_hold(folder, checker)) {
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
            for Candidate { folder, seq, .. } in candidates {
                if !self.is_full()
                    && !self.done.contains(&folder)
                    && self.checked.insert((folder.clone(), seq))
                {
                    let found = checker.check(&folder, seq).transpose();
                    self.add(folder, found)?;
                }
            }
            if are_all {
                break;
            }
            ranking.limit = ranking.limit.saturating_mul(8);
        }
        Ok(())
    }

    fn may_hold(&self, folder: &Folder, checker: &mut dyn Checker<T>) -> bool {
        self.only.as_ref().is_none_or(|only| only == folder)
            && !self.done.contains(folder)
            && checker.may_hold(folder)
    }

    fn add(&mut self, folder: Folder, found: Option<Result<T>>) -> Result<()> {
        if self.criteria.is_one_per_chat && matches!(found, Some(Ok(_))) {
            self.done.insert(folder);
        }
        found.map_or(Ok(()), |hit| self.page.push(hit))
    }

    fn is_full(&self) -> bool {
        self.page.len() >= self.wanted
    }
}
