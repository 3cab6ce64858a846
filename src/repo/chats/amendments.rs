//! `amendments.jsonl`: what was changed about messages, kept beside them and applied on read.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::files;
use crate::backend::{Folder, LogState, MAX_SEQ, Order, Seqs, View};
use crate::error::{Damage, Error, Result};
use crate::model::{Amendment, Message, SeqRanges};
use crate::repo::logs::{self, ALL, is_fatal, objects};
use crate::repo::tx::Tx;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Amend,
    Retract,
    Restore,
    Purge,
    /// It changes nothing, but keeps the seqs that a summary covers from being used again.
    Summarize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(default)]
    pub at: Timestamp,
    pub op: Action,
    pub from: u64,
    pub to: u64,
    /// The last message at that time. No earlier entry concerns a later message, so a reader of the newest
    /// messages need not go back further.
    #[serde(default = "unknown")]
    pub last_message: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set: Option<Amendment>,
}

fn unknown() -> u64 {
    u64::MAX
}

pub fn record(tx: &mut Tx, folder: &Folder, op: Action, seqs: Seqs, set: Option<Amendment>) -> Result<()> {
    record_at(tx, folder, tx.now(), op, seqs, set)
}

pub fn record_at(
    tx: &mut Tx,
    folder: &Folder,
    at: Timestamp,
    op: Action,
    seqs: Seqs,
    set: Option<Amendment>,
) -> Result<()> {
    let last_message = tx.log_state(folder, files::MESSAGES)?.last_seq.max(last_concerned(tx, folder)?);
    let entry = Entry { at, op, from: *seqs.start(), to: *seqs.end(), last_message, set };
    tx.append_object(folder, files::AMENDMENTS, &entry).map(drop)
}

/// A seq past which no entry concerns any message, as far as the newest entry tells.
pub fn last_concerned(view: &dyn View, folder: &Folder) -> Result<u64> {
    if view.size(folder, files::AMENDMENTS)?.is_none() {
        return Ok(0);
    }
    let mut entries = objects::<Entry>(view, folder, files::AMENDMENTS, 1..=u64::MAX, Order::Descending)?;
    let newest = entries.find(|entry| !matches!(entry, Err(Error::Damaged(_)))).transpose()?;
    Ok(newest.map(|entry| entry.last_message).filter(|&seq| seq < MAX_SEQ).unwrap_or(0))
}

pub fn hidden_among(view: &dyn View, folder: &Folder, seqs: Seqs) -> Result<SeqRanges> {
    Ok(Amendments::load_hidden(view, folder, *seqs.start())?.hidden_among(seqs))
}

/// The combined effect of the entries.
#[derive(Default)]
pub struct Amendments {
    retracted: Ranges,
    purged: Ranges,
    changes: HashMap<u64, Vec<Amendment>>,
    pub damage: Vec<Damage>,
}

impl Amendments {
    /// Loads all that concerns the messages from `first_seq` on.
    pub fn load(view: &dyn View, folder: &Folder, first_seq: u64) -> Result<Self> {
        Self::load_where(view, folder, first_seq, |_| true)
    }

    /// Only which of them are hidden. A chat may have an amendment for each message, and those are not parsed.
    pub fn load_hidden(view: &dyn View, folder: &Folder, first_seq: u64) -> Result<Self> {
        let amend = memchr::memmem::Finder::new(r#""op":"amend""#);
        Self::load_where(view, folder, first_seq, |line| amend.find(line).is_none())
    }

    fn load_where(
        view: &dyn View,
        folder: &Folder,
        first_seq: u64,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> Result<Self> {
        let (mut loaded, mut entries) = (Self::default(), Vec::new());
        let mut lines = view.read_log(folder, files::AMENDMENTS, ALL, Order::Descending)?;
        while let Some(line) = lines.next_line().transpose() {
            if line.as_ref().is_ok_and(|line| !is_wanted(line.json)) {
                continue;
            }
            match line.and_then(|line| logs::parse::<Entry>(&line, &folder.join(files::AMENDMENTS))) {
                Ok(entry) if entry.last_message < first_seq => break,
                Ok(entry) => entries.push(entry),
                Err(Error::Damaged(damage)) => loaded.damage.push(damage),
                Err(error) => return Err(error),
            }
        }
        let clipped = |entry: Entry| Entry { to: entry.to.min(entry.last_message), ..entry };
        for Entry { op, from, to, set, .. } in
            entries.into_iter().rev().map(clipped).filter(|entry| entry.from <= entry.to)
        {
            match op {
                Action::Amend => loaded.changes.entry(from).or_default().extend(set),
                Action::Retract => loaded.retracted.insert(from, to),
                Action::Restore => loaded.retracted.remove(from, to),
                Action::Purge => loaded.purged.insert(from, to),
                Action::Summarize => {}
            }
        }
        loaded.purged.0.iter().for_each(|(&from, &to)| loaded.retracted.insert(from, to));
        Ok(loaded)
    }

    /// Whether a message is retracted or purged.
    pub fn hides(&self, seq: u64) -> bool {
        self.retracted.0.range(..=seq).next_back().is_some_and(|(_, &to)| to >= seq)
    }

    /// Those of `seqs` that are retracted or purged, in as few ranges as can be.
    pub fn hidden_among(&self, seqs: Seqs) -> SeqRanges {
        let mut hidden = SeqRanges::new();
        for (&from, &to) in &self.retracted.0 {
            let (from, to) = (from.max(*seqs.start()), to.min(*seqs.end()));
            match hidden.last_mut() {
                _ if from > to => {}
                Some((_, end)) if *end + 1 == from => *end = to,
                _ => hidden.push((from, to)),
            }
        }
        hidden
    }

    pub fn apply_to(&self, message: &mut Message) {
        if !self.changes.is_empty() {
            self.changes.get(&message.seq).into_iter().flatten().for_each(|change| change.apply_to(message));
        }
    }

    /// How many lines of a log in `state` are hidden.
    pub fn count_hidden(&self, view: &dyn View, folder: &Folder, state: LogState) -> Result<u64> {
        let ranges = self.retracted.0.iter().map(|(&from, &to)| from.max(1)..=to.min(state.last_seq));
        if state.count == state.last_seq && state.damaged == 0 {
            return Ok(ranges.map(|seqs| (seqs.end() + 1).saturating_sub(*seqs.start())).sum());
        }
        // A person has taken lines out, so only reading tells which are left.
        let lines = ranges.map(|seqs| {
            objects::<serde::de::IgnoredAny>(view, folder, files::MESSAGES, seqs, Order::Ascending)
        });
        let whole =
            |line: Result<_>| if is_fatal(&line) { line.map(|_| 0) } else { Ok(u64::from(line.is_ok())) };
        lines.map(|lines| lines?.map(whole).sum::<Result<u64>>()).sum()
    }
}

/// Disjoint inclusive ranges, by their start.
#[derive(Default)]
struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    fn insert(&mut self, from: u64, to: u64) {
        self.remove(from, to);
        self.0.insert(from, to);
    }

    fn remove(&mut self, from: u64, to: u64) {
        while let Some((&start, &end)) = self.0.range(..=to).next_back().filter(|&(_, &end)| end >= from) {
            self.0.remove(&start);
            self.0.extend((start < from).then(|| (start, from - 1)));
            self.0.extend((end > to).then(|| (to + 1, end)));
        }
    }
}
