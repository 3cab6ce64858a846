//! Erases one message, and whatever in its conversation may repeat it.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::conversations::{Conversations, Whole};
use super::deletions::{self, DELETION_OF};
use super::edits::Edits;
use super::intake::queue::{self, EVENTS, Keep, Queue};
use super::outlook::Outlook;
use super::runs::{self, STEPS};
use super::{effect_files, members};
use crate::backend::View;
use crate::backend::{Erasure, Folder, Order, name_for};
use crate::error::Result;
use crate::model::perspective::{Effect, EffectKind, MessageRef, Observation, Run, RunStatus};
use crate::repo::chats::{files, purge};
use crate::repo::logs::{ALL, objects, readable};
use crate::repo::tx::Tx;
use crate::repo::{Writes, documents};
use crate::text::{Json, Object};

impl<'f, S: Writes<'f>> Conversations<'_, S> {
    /// Erases a message with all its versions, their events in intake, and what the run that answered or sent it has
    /// recorded. Says whether there was anything. Its ids stay, so that a redelivery brings nothing back.
    ///
    /// Memories that came from it enter no context again, and stay until they are forgotten. Replies to it stay.
    pub fn erase_message(&self, message: MessageRef) -> S::Out<bool> {
        let MessageRef { conversation, external_id } = message;
        let checked = name_for(&external_id);
        let plan =
            || checked.and(self.scope.whole_conversation(conversation)).map(|whole| (whole.locks(), whole));
        self.scope.write(plan, move |tx, whole| {
            let mut ids = Edits::load_or_search(tx, &whole.folder)?.family(&external_id);
            let had_events = erase_events(tx, &whole, &mut ids)?;
            let seqs = seqs_of(tx, &whole.folder, &ids)?;
            if seqs.is_empty() && !had_events {
                return Ok(false);
            }
            seqs.into_iter().try_for_each(|seq| purge::purge(tx, &whole.folder, seq..=seq))?;
            whole.runs(tx)?.iter().try_for_each(|run| erase_from_run(tx, run, &ids))?;
            tx.create_folder(&whole.erased)?;
            ids.into_iter().try_for_each(|id| deletions::list(tx, &whole.erased, id)).map(|()| true)
        })
    }
}

/// The messages that have one of `ids`, and the notices of their deletion, which may quote them.
fn seqs_of(view: &dyn View, folder: &Folder, ids: &BTreeSet<String>) -> Result<Vec<u64>> {
    #[derive(Deserialize)]
    struct Envelope {
        seq: u64,
        external_id: Option<String>,
        #[serde(default)]
        metadata: Object,
        #[serde(default)]
        purged: bool,
    }
    let mut seqs = Vec::new();
    for envelope in readable(objects(view, folder, files::MESSAGES, ALL, Order::Ascending)?) {
        let Envelope { seq, external_id, metadata, purged } = envelope?;
        let deleted = metadata.get(DELETION_OF).and_then(|id| id.parse().ok());
        if !purged && external_id.into_iter().chain(deleted).any(|id| ids.contains(&id)) {
            seqs.push(seq);
        }
    }
    Ok(seqs)
}

/// Adds the edits that have not been captured to `ids`. An event that is not done stays in the queue, without its body.
fn erase_events(tx: &mut Tx, whole: &Whole, ids: &mut BTreeSet<String>) -> Result<bool> {
    if tx.size(&whole.queue, EVENTS)?.is_none() {
        return Ok(false);
    }
    let unfinished = Queue::of(tx, &whole.queue)?
        .unfinished(tx, &whole.queue)?
        .map(|event| Ok(event?.0.seq))
        .collect::<Result<BTreeSet<_>>>()?;
    let outlook = Outlook::of(tx, &whole.folder, &whole.queue, tx.now())?;
    let empty = Json::new(&Object::new())?;
    let (mut had_any, mut had_unfinished) = (false, false);
    queue::rewrite(tx, &whole.queue, |event| {
        let seen = event.event.parse::<Observation>().ok();
        let targets = seen.iter().flat_map(|seen| seen.edit_of.iter().chain(&seen.deletion_of));
        if event.event.is_null() || !targets.chain([&event.key]).any(|id| ids.contains(id)) {
            return Keep::All;
        }
        had_any = true;
        ids.insert(event.key.clone());
        let Some(seen) = seen.filter(|_| unfinished.contains(&event.seq)) else { return Keep::Key };
        had_unfinished = true;
        let blank =
            Observation { external_id: event.key, body: empty.clone(), metadata: Object::new(), ..seen };
        Json::new(&blank).map_or(Keep::Key, Keep::Replacement)
    })?;
    if had_unfinished {
        // What it says of the members will not be captured now.
        members::edit(tx, &whole.folder, |members, _| {
            if outlook.listeners != members.listeners() || outlook.readers != members.external_ids {
                members.external_ids.clear();
            }
            Ok(())
        })?;
    }
    Ok(had_any)
}

/// The run itself stays, or its message could start another, and so do the keys of its effects.
fn erase_from_run(tx: &mut Tx, folder: &Folder, ids: &BTreeSet<String>) -> Result<()> {
    let Some(run) = documents::read::<Run>(tx, folder)? else { return Ok(()) };
    let effects: Vec<Effect> = effect_files::all(tx, folder)?.into_iter().collect::<Result<_>>()?;
    let has_sent_it = |effect: &Effect| {
        effect.kind == EffectKind::Reply && effect.outcome.parse::<String>().is_ok_and(|id| ids.contains(&id))
    };
    if !ids.contains(&run.message.external_id) && !effects.iter().any(has_sent_it) {
        return Ok(());
    }
    for effect in effects {
        let outcome = if effect.kind == EffectKind::Reply { effect.outcome.clone() } else { Json::default() };
        let blank = Effect { request: Json::new(&Object::new())?, outcome, ..effect };
        effect_files::store(tx, folder, None, &blank)?;
    }
    runs::edit(tx, folder, &run.id, |run, tx| {
        (run.checkpoint, run.metadata) = Default::default();
        if run.status == RunStatus::Running {
            (run.status, run.ended_at) = (RunStatus::Cancelled, Some(tx.now()));
        }
        Ok(())
    })?;
    tx.remove(folder, STEPS)?;
    tx.erase(folder, Erasure::Folder)
}
