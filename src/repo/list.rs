//! Listings of what lies inside one folder, a page at a time.

use super::{Page, PageToken};
use crate::error::Result;

/// Items in order, each with a rank that sorts as they do.
pub type Ranked<'a, T> = Box<dyn Iterator<Item = Result<(Vec<u8>, T)>> + 'a>;
type Open<'a, T> = Box<dyn FnOnce(&[u8]) -> Result<Ranked<'a, T>> + 'a>;

/// A listing to fetch, whole or in pages.
#[must_use = "nothing is read until `fetch` is called"]
pub struct List<'a, T> {
    /// Is given a rank, and may leave out the items up to it.
    open: Open<'a, T>,
    after: Vec<u8>,
    limit: usize,
}

impl<'a, T: 'a> List<'a, T> {
    pub(crate) fn new(open: impl FnOnce(&[u8]) -> Result<Ranked<'a, T>> + 'a) -> Self {
        Self { open: Box::new(open), after: Vec::new(), limit: usize::MAX }
    }

    /// The lines of a log by seq. `open` is given the first that is wanted.
    pub(crate) fn by_seq<I: Iterator<Item = Result<T>> + 'a>(
        open: impl FnOnce(u64) -> Result<I> + 'a,
        seq: fn(&T) -> u64,
    ) -> Self {
        Self::new(move |after| {
            let items = open(after.try_into().map_or(0, u64::from_be_bytes).saturating_add(1))?;
            Ok(Box::new(items.map(move |item| item.map(|item| (seq(&item).to_be_bytes().into(), item)))))
        })
    }

    /// Items that `read` returns in any order.
    pub(crate) fn sorted(read: impl FnOnce() -> Result<Page<T>> + 'a, rank: fn(&T) -> Vec<u8>) -> Self {
        Self::new(move |_| {
            let Page { items, damage, .. } = read()?;
            let mut items: Vec<_> = items.into_iter().map(|item| (rank(&item), item)).collect();
            items.sort_by(|a, b| a.0.cmp(&b.0));
            Ok(Box::new(damage.into_iter().map(|damage| Err(damage.into())).chain(items.into_iter().map(Ok))))
        })
    }

    /// Fetches at most `limit` items. Without a limit, all come in one page.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Starts where an earlier page ended; `None` starts at the beginning.
    pub fn after(self, token: impl Into<Option<PageToken>>) -> Self {
        Self { after: token.into().map(PageToken::into_rank).unwrap_or_default(), ..self }
    }

    /// Reads the items.
    pub fn fetch(self) -> Result<Page<T>> {
        let is_wanted =
            |item: &Result<(Vec<u8>, T)>| !item.as_ref().is_ok_and(|(rank, _)| *rank <= self.after);
        let mut items = (self.open)(&self.after)?.filter(is_wanted);
        let Page { items: ranked, damage, .. } = Page::gather(&mut items, self.limit)?;
        let next = ranked
            .last()
            .filter(|_| items.next().is_some())
            .map(|(rank, _)| PageToken::at_rank(rank.clone()));
        Ok(Page { items: ranked.into_iter().map(|(_, item)| item).collect(), next, damage })
    }
}
