//! Which messages call for an answer.

use super::deletions::DELETION_OF;
use super::edits::{self, Edits, says_the_same};
use super::open_runs::OpenRuns;
use super::{effect_files, members};
use crate::backend::{Folder, View};
use crate::error::Result;
use crate::model::{Message, Role};

/// Whether a run has sent it. An observation has no turn.
pub fn is_reply(message: &Message) -> bool {
    message.role == Role::Assistant && message.turn.is_some()
}

pub fn calls_for_answer(view: &dyn View, runs: &OpenRuns, message: &Message) -> Result<bool> {
    Ok(!message.metadata.contains_key(DELETION_OF)
        && !is_the_agents(view, runs, message)?
        && says_something_new(view, &runs.conversation, message)?)
}

fn is_the_agents(view: &dyn View, runs: &OpenRuns, message: &Message) -> Result<bool> {
    let (folder, sender) = (&runs.conversation, message.sender.as_deref().unwrap_or_default());
    let known = members::load(view, folder)?;
    if is_reply(message) || known.agent_accounts.contains(sender) {
        return Ok(true);
    }
    // The echo of a reply whose id has not been recorded, from an account that is not known yet.
    let replies = effect_files::unsettled_replies(view, &runs.load(view)?)?;
    Ok(replies.iter().any(|reply| says_the_same(&reply.request, &message.body))
        && !known.external_ids.contains(sender)
        && members::has_said_only(view, folder, sender, message.seq)?)
}

fn says_something_new(view: &dyn View, folder: &Folder, message: &Message) -> Result<bool> {
    if !edits::may_have_versions(view, folder, message)? {
        return Ok(true);
    }
    let external_id = message.external_id.as_deref().unwrap_or_default();
    let versions = Edits::load_or_search(view, folder)?.versions(view, folder, external_id)?;
    let is_the_same = |other: &Message| says_the_same(&other.body, &message.body);
    Ok(versions.current().is_some_and(is_the_same)
        && !versions.current_before(message.seq).is_some_and(is_the_same)
        && !versions.messages.iter().any(is_reply))
}
