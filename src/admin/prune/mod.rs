//! Erases what is old, by the times that the store has recorded. That of a file never makes it old.

mod chats;
mod intake;
mod traces;

use jiff::Timestamp;
use serde::Serialize;

use crate::error::{Damage, Error, Result};
use crate::repo::Repo;

/// What can be pruned.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Prunable {
    /// Top-level chats, each with its sub-sessions. One with a pinned or damaged session in it is spared.
    Chats,
    /// The bodies of traces, except in pinned chats. Their headers stay.
    Traces,
    /// The finished events in every perspective's intake. Their delivery keys stay for 30 days.
    Intake,
}

/// What to keep. Whatever breaks any one limit goes, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Retention {
    /// Only what has been active since this time.
    pub since: Option<Timestamp>,
    /// At most this many, besides those that are spared.
    pub count: Option<usize>,
    /// At most this many bytes, with those that are spared.
    pub bytes: Option<u64>,
}

/// Something that a pruning erases.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PrunedItem {
    /// The chat; for intake, the agent.
    pub id: String,
    /// The chat's title, the trace's id, or the event's delivery key.
    pub detail: Option<String>,
    /// Its last activity.
    pub active_at: Timestamp,
    /// Its size.
    pub bytes: u64,
}

/// What a pruning has erased, or would.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PruneReport {
    /// Newest first.
    pub items: Vec<PrunedItem>,
    /// What could not be read, and so is left.
    pub damage: Vec<Damage>,
}

pub fn prune(repo: &Repo, what: Prunable, retention: &Retention, is_confirmed: bool) -> Result<PruneReport> {
    if *retention == Retention::default() {
        return Err(Error::Invalid("say what to keep: by age, by count or by size".into()));
    }
    let mut pruner = Pruner { repo, retention, is_confirmed, report: PruneReport::default() };
    match what {
        Prunable::Chats => pruner.chats(),
        Prunable::Traces => pruner.traces(),
        Prunable::Intake => pruner.intake(),
    }?;
    Ok(pruner.report)
}

struct Pruner<'a> {
    repo: &'a Repo,
    retention: &'a Retention,
    is_confirmed: bool,
    report: PruneReport,
}

impl Pruner<'_> {
    /// Sorts `candidates` newest first, and takes off those that are past a limit.
    fn split_off<T>(&self, candidates: &mut Vec<(PrunedItem, T)>, spared_bytes: u64) -> Vec<(PrunedItem, T)> {
        // Of two from one moment, the later in the store is the newer.
        candidates.reverse();
        candidates.sort_by_key(|(item, _)| std::cmp::Reverse(item.active_at));
        let (Retention { since, count, bytes }, mut total) = (self.retention, spared_bytes);
        let fits = |(item, _): &&(PrunedItem, T)| {
            total += item.bytes;
            since.is_none_or(|since| item.active_at >= since) && bytes.is_none_or(|most| total <= most)
        };
        let kept = candidates.iter().take(count.unwrap_or(usize::MAX)).take_while(fits).count();
        candidates.split_off(kept)
    }

    /// `None` for what is damaged, which is noted, or gone.
    fn unless_damaged<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(Error::Damaged(damage)) => self.report.damage.push(damage),
            Err(Error::NotFound { .. }) => {}
            outcome => return outcome.map(Some),
        }
        Ok(None)
    }
}
