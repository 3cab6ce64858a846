//! The headers of one collection, in memory.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::Arc;

use super::{Group, Header, Row, Scan};

#[derive(Default)]
pub struct Table {
    by_name: HashMap<Arc<str>, Arc<Row>>,
    all: BTreeSet<Ranked>,
    groups: HashMap<Group, BTreeSet<Ranked>>,
    provisional: usize,
}

impl Table {
    /// Builds a table at once, which is much faster than row by row if `rows` is nearly in order.
    pub fn from_rows(mut rows: Vec<Arc<Row>>) -> Self {
        rows.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        let mut groups = HashMap::<Group, Vec<Ranked>>::new();
        for row in &rows {
            for group in &row.header.groups {
                groups.entry(*group).or_default().push(Ranked(row.clone()));
            }
        }
        Self {
            provisional: rows.iter().filter(|row| row.header.provisional).count(),
            by_name: rows.iter().map(|row| (row.name.clone(), row.clone())).collect(),
            all: rows.into_iter().map(Ranked).collect(),
            groups: groups.into_iter().map(|(group, rows)| (group, BTreeSet::from_iter(rows))).collect(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Row>> {
        self.by_name.get(name)
    }

    pub fn has_provisional(&self) -> bool {
        self.provisional > 0
    }

    /// All rows, in order.
    pub fn rows(&self) -> impl Iterator<Item = &Arc<Row>> {
        self.all.iter().map(|ranked| &ranked.0)
    }

    /// Replaces or removes the header of `name`, and says whether that changed anything.
    pub fn set(&mut self, name: &str, header: Option<Header>) -> bool {
        if self.get(name).map(|row| &row.header) == header.as_ref() {
            return false;
        }
        if let Some(old) = self.by_name.remove(name).map(Ranked) {
            self.all.remove(&old);
            self.provisional -= usize::from(old.0.header.provisional);
            for group in &old.0.header.groups {
                if self.groups.get_mut(group).is_some_and(|rows| rows.remove(&old) && rows.is_empty()) {
                    self.groups.remove(group);
                }
            }
        }
        if let Some(row) = header.map(|header| Row::new(name, header)) {
            for group in &row.header.groups {
                self.groups.entry(*group).or_default().insert(Ranked(row.clone()));
            }
            self.all.insert(Ranked(row.clone()));
            self.provisional += usize::from(row.header.provisional);
            self.by_name.insert(row.name.clone(), row);
        }
        true
    }

    pub fn scan(&self, scan: &Scan) -> Vec<Arc<Row>> {
        let (mut narrowest, mut filters) = (&self.all, Vec::new());
        for group in &scan.groups {
            let Some(rows) = self.groups.get(group) else { return Vec::new() };
            filters.extend((rows.len() < self.all.len()).then_some((group, rows)));
            narrowest = if rows.len() < narrowest.len() { rows } else { narrowest };
        }
        filters.retain(|(_, rows)| !std::ptr::eq(*rows, narrowest));
        let start = if scan.after.rank.is_empty() && scan.after.name.is_empty() {
            Bound::Unbounded
        } else {
            let (summary, rank, groups) = (Vec::new(), scan.after.rank.clone(), Vec::new());
            Bound::Excluded(Ranked(Row::new(
                &scan.after.name,
                Header { summary, rank, groups, provisional: false },
            )))
        };
        let rows = narrowest.range((start, Bound::Unbounded)).map(|ranked| &ranked.0);
        let mut page = Vec::with_capacity(scan.limit.min(narrowest.len()));
        let is_member = |row: &&Arc<Row>| filters.iter().all(|(group, _)| row.header.groups.contains(group));
        page.extend(rows.filter(is_member).take(scan.limit).cloned());
        page
    }
}

struct Ranked(Arc<Row>);

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.sort_key().cmp(&other.0.sort_key())
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ranked {}
