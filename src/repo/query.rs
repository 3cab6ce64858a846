//! Listings, a page at a time.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use super::{Reads, Repo};
use crate::backend::{Collection, Group, Position, Row, Scan};
use crate::error::{Damage, Error, Result};

/// Some items, in order. It dereferences to a slice of them.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Page<T> {
    /// The items that could be read.
    pub items: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<PageToken>,
    /// What could not be read among them. It hides nothing else.
    pub damage: Vec<Damage>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), next: None, damage: Vec::new() }
    }
}

impl<T> Page<T> {
    /// Adds an item, or notes damage; any other error is returned.
    pub(crate) fn push(&mut self, item: Result<T>) -> Result<()> {
        match item {
            Ok(item) => self.items.push(item),
            Err(Error::Damaged(damage)) => self.damage.push(damage),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The items, or the first damage as an error.
    pub fn whole(self) -> Result<Vec<T>> {
        self.damage.into_iter().next().map_or(Ok(self.items), |damage| Err(damage.into()))
    }

    pub(crate) fn reversed(mut self) -> Self {
        self.items.reverse();
        self
    }

    pub(crate) fn try_map<U>(self, convert: impl FnMut(T) -> Result<U>) -> Result<Page<U>> {
        Ok(Page {
            items: self.items.into_iter().map(convert).collect::<Result<_>>()?,
            next: self.next,
            damage: self.damage,
        })
    }

    /// Takes up to `limit` items, and the damage on the way to them.
    pub(crate) fn gather(items: impl Iterator<Item = Result<T>>, limit: usize) -> Result<Self> {
        Self::default().filled(items, limit)
    }

    pub(crate) fn filled(mut self, mut items: impl Iterator<Item = Result<T>>, limit: usize) -> Result<Self> {
        while self.items.len() < limit
            && let Some(item) = items.next()
        {
            self.push(item)?;
        }
        Ok(self)
    }
}

impl<T> Deref for Page<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

impl<T> IntoIterator for Page<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl<'a, T> IntoIterator for &'a Page<T> {
    type Item = &'a T;
    type IntoIter = std::slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.iter()
    }
}

/// A place in a listing. It stays valid while items come and go, and can travel as text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PageToken(Position);

impl PageToken {
    pub(crate) fn at_rank(rank: Vec<u8>) -> Self {
        Self(Position { rank, name: String::new() })
    }

    pub(crate) fn into_rank(self) -> Vec<u8> {
        self.0.rank
    }
}

impl fmt::Display for PageToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.rank.iter().try_for_each(|byte| write!(f, "{byte:02x}"))?;
        write!(f, ".{}", self.0.name)
    }
}

impl FromStr for PageToken {
    type Err = Error;

    fn from_str(token: &str) -> Result<Self> {
        let parse = || {
            let (hex, name) = token.split_once('.')?;
            let rank = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok());
            Some(Self(Position { rank: rank.collect::<Option<_>>()?, name: name.into() }))
        };
        parse().ok_or_else(|| Error::Invalid(format!("{token:?} is not a page token")))
    }
}

/// Turns a row into an item, or into none if it is gone.
type Load<T, S> = fn(&S, &Collection, &Row) -> Result<Option<T>>;

/// A listing to narrow and fetch. Ties in its order are broken by id.
#[must_use = "nothing is read until `fetch` is called"]
pub struct Query<'a, T, S = Repo> {
    scope: &'a S,
    scan: Scan,
    /// Why the collection has no valid name, if so.
    refusal: Option<Error>,
    /// Only rows whose rank starts with this.
    prefix: Vec<u8>,
    load: Load<T, S>,
}

impl<'a, T, S: Reads> Query<'a, T, S> {
    pub(crate) fn new(
        scope: &'a S,
        collection: Result<Collection>,
        groups: Vec<Group>,
        load: Load<T, S>,
    ) -> Self {
        let scan = Scan::new(collection.clone().unwrap_or_else(|_| Collection::new("")), groups);
        Self { scope, scan, refusal: collection.err(), prefix: Vec::new(), load }
    }

    /// Fetches at most `limit` items. Without a limit, all come in one page.
    pub fn limit(mut self, limit: usize) -> Self {
        self.scan.limit = limit;
        self
    }

    /// Starts where an earlier page ended; `None` starts at the beginning.
    pub fn after(mut self, token: impl Into<Option<PageToken>>) -> Self {
        self.scan.after = token.into().map(|token| token.0).unwrap_or_default();
        self
    }

    /// Skips the check for files that were edited from outside, to paint a list at once after opening. Changes
    /// made through Sheaf are still seen, unless the machine has been restarted since without a clean close.
    pub fn cached(mut self) -> Self {
        self.scan.cached = true;
        self
    }

    /// Runs the query.
    pub fn fetch(mut self) -> Result<Page<T>> {
        self.refusal.take().map_or(Ok(()), Err)?;
        let limit = self.scan.limit;
        self.scan.limit = limit.saturating_add(1);
        if self.scan.after.rank < self.prefix {
            self.scan.after = Position { rank: self.prefix.clone(), name: String::new() };
        }
        let mut rows = self.scope.read(&[], |view| view.scan(&self.scan))?;
        if !self.prefix.is_empty() {
            rows.retain(|row| row.header.rank.starts_with(&self.prefix));
        }
        let last = rows.get(limit).and_then(|_| rows.get(limit.checked_sub(1)?));
        let mut page = Page { next: last.map(|last| PageToken(last.position())), ..Page::default() };
        page.items.reserve(rows.len());
        for row in rows.iter().take(limit) {
            match (self.load)(self.scope, &self.scan.collection, row).transpose() {
                Some(Err(Error::Io { path, cause })) => {
                    page.damage.push(Damage::new(path.display().to_string(), None, cause))
                }
                Some(item) => page.push(item)?,
                None => {}
            }
        }
        Ok(page)
    }

    pub(crate) fn ranked_from(self, prefix: &[u8]) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    pub(crate) fn within(mut self, group: Group) -> Self {
        self.scan.groups.push(group);
        self
    }

    pub(crate) fn without(mut self, group: Group) -> Self {
        self.scan.groups.retain(|other| *other != group);
        self
    }
}
