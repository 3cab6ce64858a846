//! Folds records into the final state of each file that they touch.

use std::collections::BTreeMap;

use super::record::{Edit, Hash, Record};
use crate::backend::file::disk::Stamp;
use crate::backend::{Erasure, Folder, Lines};

#[derive(Default)]
pub struct FolderPlan<'a> {
    pub remove: bool,
    /// When it was last removed.
    pub removed_ns: i64,
    pub create: bool,
    pub erase: Erasure,
    pub entries: BTreeMap<&'a str, EntryPlan<'a>>,
}

#[derive(Default)]
pub struct EntryPlan<'a> {
    /// The last edit that replaced or removed the whole entry.
    pub base: Option<Base<'a>>,
    /// When that was.
    pub time_ns: i64,
    /// An edit was to leave no copy of what it replaced.
    pub erases: bool,
    /// The versions that commits found there. None of them is a person's later edit.
    pub known_hashes: Vec<Hash>,
    pub known_stamps: Vec<Stamp>,
    /// What was appended after that, each with the offset that it went to.
    pub appends: Vec<(u64, &'a Lines)>,
    /// When the last of that was.
    pub appended_ns: i64,
}

#[derive(Clone, Copy)]
pub enum Base<'a> {
    Put(&'a [u8]),
    Attach(&'a str),
    Remove,
}

pub fn fold<'a>(records: impl IntoIterator<Item = &'a Record>) -> BTreeMap<&'a Folder, FolderPlan<'a>> {
    let mut plans = BTreeMap::<_, FolderPlan>::new();
    for record in records {
        for change in &record.folders {
            let plan = plans.entry(&change.folder).or_default();
            if change.remove {
                *plan = FolderPlan { remove: true, removed_ns: record.time_ns, ..FolderPlan::default() };
            }
            plan.create |= change.create;
            plan.erase = plan.erase.max(change.erase);
            for (entry, edit) in &change.edits {
                let entry = plan.entries.entry(entry).or_default();
                entry.add(edit, record.time_ns);
                entry.erases |= change.erase != Erasure::Nothing;
            }
        }
    }
    plans
}

impl<'a> EntryPlan<'a> {
    fn add(&mut self, edit: &'a Edit, time_ns: i64) {
        let base = match edit {
            Edit::Append { offset, lines } => {
                self.appended_ns = time_ns;
                return self.appends.push((*offset, lines));
            }
            Edit::Put { before, bytes } => {
                self.known_hashes.extend(before);
                Base::Put(bytes)
            }
            Edit::Attach { before, staged } => {
                self.known_stamps.extend(before);
                Base::Attach(staged)
            }
            Edit::Remove { before } => {
                self.known_stamps.extend(before);
                Base::Remove
            }
        };
        if let Some(Base::Put(earlier)) = self.base.replace(base) {
            self.known_hashes.push(blake3::hash(earlier).into());
        }
        self.time_ns = time_ns;
        self.appends.clear();
    }

    /// The appended lines by seq. A seq comes twice only if a person took lines away in between, so the
    /// later one stands, and those that it follows on from.
    pub fn lines(&self) -> BTreeMap<u64, &'a [u8]> {
        let mut by_seq = BTreeMap::new();
        for (_, lines) in &self.appends {
            by_seq.split_off(&lines.seqs().start);
            by_seq.extend(lines.iter().map(|line| (line.seq, line.json)));
        }
        by_seq
    }
}
