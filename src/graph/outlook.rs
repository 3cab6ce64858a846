//! What is known of a conversation's audience, counting the observations that still wait in its intake.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::answers::is_reply;
use super::intake::queue::{Event, Queue};
use super::members::{self, Made};
use crate::backend::{Folder, Key, View};
use crate::error::{Error, Result};
use crate::model::perspective::{Conversation, Members, Observation};
use crate::repo::chats::messages;
use crate::repo::documents;

/// Each list that is stored or waits may be the true one, so it errs on the safe side of all.
#[derive(Default)]
pub struct Outlook {
    /// Everyone who may read a reply; nobody if that is unknown.
    pub listeners: BTreeSet<String>,
    /// Those who can surely read its messages.
    pub readers: BTreeSet<String>,
    /// The messages whose edit or deletion waits.
    pub changing: BTreeSet<String>,
}

impl Outlook {
    pub fn of(view: &dyn View, conversation: &Folder, queue: &Folder, now: Timestamp) -> Result<Self> {
        let mut members = members::load(view, conversation)?;
        if documents::read::<Conversation>(view, conversation)?.is_some_and(|found| !found.is_tracked) {
            members.hear_past_speakers(view, conversation, now)?;
        }
        let stated_at = members.as_of;
        let mut outlook =
            Self { listeners: members.listeners(), readers: members.external_ids.clone(), ..Self::default() };
        for event in or_default_if_damaged(Queue::of(view, queue))?.unfinished(view, queue)? {
            let (Event { at, event, .. }, is_dead) = match event {
                // It may have been a list of the members.
                Err(Error::Damaged(_)) => {
                    outlook.allow_for(&Members::default());
                    continue;
                }
                event => event?,
            };
            let Ok(seen) = event.parse::<Observation>() else { continue };
            let foreseen = |is_echo: bool| {
                let mut after = members.clone();
                // Or a dead letter would narrow the context however often the members are stated.
                if !is_dead || at > stated_at {
                    after.foresee(&seen, is_echo, at, now);
                }
                after
            };
            let target = seen.deletion_of.as_ref().or(seen.edit_of.as_ref());
            if target.is_none() && foreseen(false) == members {
                continue;
            }
            members = match messages::find(view, conversation, Key::ExternalId, &seen.key())? {
                Some((stored, _)) if is_reply(&stored) => foreseen(true),
                Some(_) => continue,
                None => {
                    outlook.changing.extend(target.cloned());
                    foreseen(false)
                }
            };
            outlook.allow_for(&members);
        }
        Ok(outlook)
    }

    fn allow_for(&mut self, members: &Members) {
        let listeners = members.listeners();
        if listeners.is_empty() || self.listeners.is_empty() {
            self.listeners.clear();
        } else {
            self.listeners.extend(listeners);
        }
        self.readers.retain(|reader| members.external_ids.contains(reader));
    }
}

impl Members {
    /// Does what capturing `seen` will.
    fn foresee(&mut self, seen: &Observation, is_echo: bool, queued_at: Timestamp, now: Timestamp) {
        let made = seen.at.map_or(Made::BeforeQueuing(queued_at), Made::At);
        if let Some(listed) = &seen.conversation.members {
            self.state(listed.iter().cloned().collect(), seen.conversation.at.map_or(made, Made::At), now);
        }
        if seen.deletion_of.is_none() && !seen.sender.is_agent && !is_echo {
            self.hear(&seen.sender.id, made, now);
        }
    }
}

/// Without its document, all of a queue's events count as waiting.
fn or_default_if_damaged(queue: Result<Queue>) -> Result<Queue> {
    if matches!(queue, Err(Error::Damaged(_))) { Ok(Queue::default()) } else { queue }
}
