use std::cmp::Reverse;

use jiff::Timestamp;

use super::amendments::{self, Action, Amendments, hidden_among};
use super::files::{self, Chat};
use super::pairing::{calls_before, results_after};
use super::stream::Source;
use crate::backend::{Erasure, Folder, Order, View};
use crate::error::{Error, Result};
use crate::model::{Context, Message, SessionId, Summary};
use crate::repo::tx::Tx;
use crate::repo::{List, Page, Reads, Repo, Scope, Writes, slot};

/// The compaction summaries of one conversation. Compaction deletes no message. A summary is no longer served
/// once a message that it covers is retracted.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// # let chat = store.sessions().create(NewSession::new())?;
/// store.messages(&chat.id).append_all(["To Lyon?", "At 09:04.", "Book it"].map(NewMessage::user))?;
/// store.summaries(&chat.id).save(Summary::new(1..=2, "The train to Lyon leaves at 09:04."))?;
/// let context = store.summaries(&chat.id).context()?;
/// assert_eq!((context.summaries.len(), context.messages[0].seq), (1, 3));
/// # Ok::<(), Error>(())
/// ```
pub struct Summaries<'a, S = Repo>(Chat<'a, S>);

impl<'a, S: Scope> Summaries<'a, S> {
    pub(crate) fn summaries(scope: &'a S, id: SessionId) -> Self {
        Self(Chat { scope, id })
    }
}

impl<'a, S: Reads> Summaries<'a, S> {
    /// The summary with this number.
    pub fn get(&self, number: u64) -> Result<Option<Summary>> {
        self.0.read(|view, folder| served(view, folder, number, &Amendments::load_hidden(view, folder, 1)?))
    }

    /// Lists the summaries by their first message, then by their last, then by number.
    pub fn list(&self) -> List<'a, Summary> {
        let chat = self.0.clone();
        List::sorted(
            move || chat.read(all_served),
            |one| [one.from, one.to, one.number].map(u64::to_be_bytes).concat(),
        )
    }

    /// The summaries, and the messages that they do not cover. No call is parted from its result.
    pub fn context(&self) -> Result<Context> {
        self.0.read(|view, folder| {
            let Page { items: mut summaries, mut damage, .. } = all_served(view, folder)?;
            summaries.sort_by_key(|summary| (summary.from, Reverse(summary.to), Reverse(summary.number)));
            let (mut covered, mut gaps) = (0u64, Vec::new());
            summaries.retain(|summary| {
                gaps.extend(
                    (summary.from > covered.saturating_add(1)).then(|| covered + 1..=summary.from - 1),
                );
                let adds = summary.to > covered;
                covered = covered.max(summary.to);
                adds
            });
            gaps.extend(covered.checked_add(1).map(|first| first..=u64::MAX));
            let mut messages = Vec::new();
            for gap in gaps {
                let summarized = |shown: &[Message], order| {
                    Source::visible(
                        view,
                        folder,
                        shown.last().map_or(1, |last| last.seq + 1)..=gap.start() - 1,
                        order,
                    )
                };
                messages.extend(results_after(&messages, summarized(&messages, Order::Ascending)?)?);
                let earlier = summarized(&messages, Order::Descending)?;
                let page = Page::gather(Source::visible(view, folder, gap, Order::Ascending)?, usize::MAX)?;
                messages.extend(calls_before(&page, earlier)?);
                messages.extend(page.items);
                damage.extend(page.damage);
            }
            damage.dedup();
            Ok(Context { summaries, messages, damage })
        })
    }
}

impl<'f, S: Writes<'f>> Summaries<'_, S> {
    /// Adds a summary whose number is 0, and otherwise creates or replaces the one with its number.
    pub fn save(&self, mut summary: Summary) -> S::Out<Summary> {
        self.0.write(move |tx, folder| {
            let (Summary { from, to, .. }, last) =
                (summary.clone(), tx.log_state(folder, files::MESSAGES)?.last_seq);
            if from == 0 || from > to || to > last {
                return Err(Error::Invalid(format!(
                    "a summary cannot cover {from} to {to}: the messages are 1 to {last}"
                )));
            }
            if summary.number == 0 {
                summary.number = numbers(tx, folder)?.into_iter().max().unwrap_or(0).saturating_add(1);
            }
            let old = slot::load::<Summary>(tx, folder, &entry(summary.number))?;
            if summary.created_at == Timestamp::UNIX_EPOCH {
                summary.created_at = old.as_ref().map_or_else(|| tx.now(), |old| old.value.created_at);
            }
            summary.skipped = hidden_among(tx, folder, from..=to)?;
            amendments::record(tx, folder, Action::Summarize, from..=to, None)?;
            slot::store(tx, folder, &entry(summary.number), old.as_ref(), &summary).map(|()| summary)
        })
    }

    /// Deletes a summary, and says whether there was one.
    pub fn delete(&self, number: u64) -> S::Out<bool> {
        self.0.write(move |tx, folder| tx.delete(folder, &entry(number)))
    }
}

pub fn entry(number: u64) -> String {
    format!("{}/{number}.json", files::SUMMARIES)
}

pub fn numbers(view: &dyn View, folder: &Folder) -> Result<Vec<u64>> {
    let names = files::named_in(view, folder, files::SUMMARIES, ".json")?;
    Ok(names
        .iter()
        .filter_map(|name| name.parse().ok().filter(|number: &u64| number.to_string() == *name))
        .collect())
}

/// Removes the summaries that cover any of `seqs`, and those that cannot be read and so might.
pub fn remove_covering(tx: &mut Tx, folder: &Folder, seqs: &crate::backend::Seqs) -> Result<()> {
    for entry in numbers(tx, folder)?.into_iter().map(entry) {
        let is_apart = |found: &Summary| found.to < *seqs.start() || found.from > *seqs.end();
        match slot::load(tx, folder, &entry) {
            Ok(found) if found.as_ref().is_none_or(|found| is_apart(&found.value)) => {}
            Ok(_) | Err(Error::Damaged(_)) => {
                tx.remove(folder, &entry).and_then(|()| tx.erase(folder, Erasure::Entries))?
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn served(view: &dyn View, folder: &Folder, number: u64, amendments: &Amendments) -> Result<Option<Summary>> {
    let Some(stored) = slot::load::<Summary>(view, folder, &entry(number))? else { return Ok(None) };
    let summary = Summary { number, ..stored.value };
    // A log that a person has cut back no longer has what the summary speaks of.
    let is_within = summary.to <= view.log_state(folder, files::MESSAGES)?.last_seq;
    Ok((is_within && amendments.hidden_among(summary.from..=summary.to) == summary.skipped)
        .then_some(summary))
}

fn all_served(view: &dyn View, folder: &Folder) -> Result<Page<Summary>> {
    let numbers = numbers(view, folder)?;
    let amendments =
        if numbers.is_empty() { Amendments::default() } else { Amendments::load_hidden(view, folder, 1)? };
    Page::gather(
        numbers.into_iter().filter_map(|number| served(view, folder, number, &amendments).transpose()),
        usize::MAX,
    )
}
