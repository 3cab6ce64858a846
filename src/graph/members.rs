//! Who can read a conversation, from statements and speakers that may arrive in any order.
//!
//! A list is both who listens and who may hear, so neither the union nor the intersection of two is safe to store. If
//! it cannot be told which of two is newer, the members are unknown until the next statement.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::edits::says_the_same;
use crate::backend::{Folder, Order, View};
use crate::error::Result;
use crate::model::Message;
use crate::model::perspective::{Members, Participation};
use crate::repo::chats::files;
use crate::repo::logs::{objects, readable};
use crate::repo::slot;
use crate::repo::tx::Tx;
use crate::text::Json;

pub const MEMBERS: &str = "members.json";
const PARTICIPANTS: &str = "participants";
/// How far a source's clock may be off. A time further ahead is wrong, and must not hold off every later statement.
const MOST_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// What is known of when something was stated or said.
#[derive(Clone, Copy)]
pub enum Made {
    /// At this time, by the source's clock.
    At(Timestamp),
    /// Before it was put in the intake queue, at this time.
    BeforeQueuing(Timestamp),
    BeforeNow,
}

impl Made {
    fn if_plausible(self, now: Timestamp) -> Self {
        if matches!(self, Self::At(at) if is_far_ahead(at, now)) { Self::BeforeNow } else { self }
    }
}

impl Members {
    /// Who will read a reply. Nobody, if that is unknown.
    pub(super) fn listeners(&self) -> BTreeSet<String> {
        if self.strangers.is_empty() { self.external_ids.clone() } else { BTreeSet::new() }
    }

    /// Even a statement that changes nobody is dated, or an older one that arrived later would overrule it.
    pub(super) fn state(&mut self, external_ids: BTreeSet<String>, made: Made, now: Timestamp) {
        let made = made.if_plausible(now);
        let (as_of, is_undated) = match made {
            Made::At(at) => (at, false),
            Made::BeforeQueuing(at) => (at, true),
            Made::BeforeNow => (self.as_of.max(now), true),
        };
        if as_of < self.as_of || (as_of == self.as_of && !is_undated) {
            // A time of queuing is by another clock than the source's.
            let margin = if is_undated { MOST_SKEW } else { SignedDuration::ZERO };
            let is_surely_older = self.as_of.duration_since(as_of) > margin && !self.is_undated;
            if !is_surely_older && external_ids != self.external_ids {
                self.external_ids.clear();
            }
            return;
        }
        let may_be_later = |spoke_at: Timestamp| match made {
            Made::At(at) => spoke_at >= at && !is_far_ahead(spoke_at, now),
            Made::BeforeQueuing(at) => spoke_at > at,
            Made::BeforeNow => false,
        };
        self.strangers.retain(|id, spoke_at| !external_ids.contains(id) && may_be_later(*spoke_at));
        (self.as_of, self.is_undated, self.external_ids) = (as_of, is_undated, external_ids);
    }

    /// Whoever speaks can read, so a list without them is out of date, unless it is the newer of the two.
    pub(super) fn hear(&mut self, speaker: &str, made: Made, now: Timestamp) {
        let (spoke_at, is_before_list) = match made.if_plausible(now) {
            Made::At(at) => (at, !self.is_undated && at < self.as_of),
            Made::BeforeQueuing(at) => (at, self.is_undated && at < self.as_of && self.as_of <= now),
            Made::BeforeNow => (now, false),
        };
        let is_expected = self.external_ids.contains(speaker) || self.agent_accounts.contains(speaker);
        if !is_before_list && !is_expected && !self.external_ids.is_empty() {
            let latest = self.strangers.entry(speaker.into()).or_insert(spoke_at);
            *latest = spoke_at.max(*latest);
        }
    }

    pub(super) fn hear_past_speakers(
        &mut self,
        view: &dyn View,
        folder: &Folder,
        now: Timestamp,
    ) -> Result<()> {
        for (speaker, at) in speakers_since(view, folder, self.as_of)? {
            self.hear(&speaker, Made::At(at), now);
        }
        Ok(())
    }

    pub(super) fn add_agent_account(&mut self, account: &str) {
        self.strangers.remove(account);
        self.agent_accounts.insert(account.into());
    }
}

pub fn load(view: &dyn View, folder: &Folder) -> Result<Members> {
    Ok(slot::load(view, folder, MEMBERS)?.map(|stored| stored.value).unwrap_or_default())
}

/// Lets `change` edit the members, and stores them if they are different.
pub fn edit(
    tx: &mut Tx,
    folder: &Folder,
    change: impl FnOnce(&mut Members, &Tx) -> Result<()>,
) -> Result<()> {
    let old = slot::load::<Members>(tx, folder, MEMBERS)?;
    let before = old.as_ref().map(|old| old.value.clone()).unwrap_or_default();
    let mut members = before.clone();
    change(&mut members, tx)?;
    if members == before { Ok(()) } else { slot::store(tx, folder, MEMBERS, old.as_ref(), &members) }
}

pub fn state(tx: &mut Tx, folder: &Folder, external_ids: BTreeSet<String>, made: Made) -> Result<()> {
    edit(tx, folder, |members, tx| {
        let is_different = external_ids != members.external_ids;
        members.state(external_ids, made, tx.now());
        if is_different && !members.is_undated {
            // The list may have arrived after someone who spoke later, and whom it lacks.
            members.hear_past_speakers(tx, folder, tx.now())?;
        }
        Ok(())
    })
}

/// Takes the sender of an echo of `reply` for the agent. A person whose message has been given the reply's id by mistake
/// must not be, so it takes two of three signs: they are no member, the text is the same, they have said nothing else.
pub fn learn_from_echo(tx: &mut Tx, folder: &Folder, echo: (&str, &Json), reply: &Message) -> Result<()> {
    let (account, body) = echo;
    edit(tx, folder, |members, tx| {
        if members.agent_accounts.contains(account) {
            return Ok(());
        }
        let is_agent = match (!members.external_ids.contains(account), says_the_same(body, &reply.body)) {
            (true, true) => true,
            (false, false) => false,
            _ => has_said_only(tx, folder, account, reply.seq)?,
        };
        if is_agent {
            members.add_agent_account(account);
        }
        Ok(())
    })
}

/// Whether `account` has sent no message here but `seq`.
pub fn has_said_only(view: &dyn View, folder: &Folder, account: &str, seq: u64) -> Result<bool> {
    for one in readable(participants(view, folder)?) {
        let Participation { first_seq, last_seq, .. } = one?;
        if (first_seq, last_seq) != (seq, seq)
            && sender_of(view, folder, last_seq)?.as_deref() == Some(account)
        {
            return Ok(false);
        }
    }
    Ok(true)
}

pub fn participant(identity: &str) -> String {
    format!("{PARTICIPANTS}/{identity}.json")
}

pub fn participants<'a>(
    view: &'a dyn View,
    folder: &'a Folder,
) -> Result<impl Iterator<Item = Result<Participation>> + 'a> {
    let load = |name: String| slot::load(view, folder, &participant(&name)).transpose();
    let names = files::named_in(view, folder, PARTICIPANTS, ".json")?;
    Ok(names.into_iter().filter_map(load).map(|stored| Ok(stored?.value)))
}

/// Each account that has spoken at `time` or later, with when it last did.
fn speakers_since(view: &dyn View, folder: &Folder, time: Timestamp) -> Result<Vec<(String, Timestamp)>> {
    let mut speakers = Vec::new();
    for one in readable(participants(view, folder)?) {
        let Participation { last_seq, last_at, .. } = one?;
        if last_at >= time {
            speakers.extend(sender_of(view, folder, last_seq)?.map(|speaker| (speaker, last_at)));
        }
    }
    Ok(speakers)
}

fn sender_of(view: &dyn View, folder: &Folder, seq: u64) -> Result<Option<String>> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        sender: Option<String>,
    }
    let mut lines =
        readable(objects::<Envelope>(view, folder, files::MESSAGES, seq..=seq, Order::Ascending)?);
    Ok(lines.next().transpose()?.and_then(|line| line.sender))
}

fn is_far_ahead(time: Timestamp, now: Timestamp) -> bool {
    time.duration_since(now) > MOST_SKEW
}
