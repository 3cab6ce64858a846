//! Effects and replies: recorded as started before they are performed, and never offered again while in doubt.

use jiff::Timestamp;

use super::answers::is_reply;
use super::deletions::{self, ERASED, hide_if_deleted};
use super::effect_files::{self, load};
use super::intake::queue::Queue;
use super::open_runs::{self, OpenRuns};
use super::runs::{self, Runs, record};
use super::{Perspective, members};
use crate::backend::{Erasure, Folder, View, name_for};
use crate::error::{Error, Result};
use crate::model::perspective::{
    Begun, Conversation, ConversationId, Effect, EffectKind, EffectStatus, Recovery, Resolution, Run, RunId,
    RunLease, RunStatus, StepKind,
};
use crate::model::{Appended, NewMessage, Role};
use crate::repo::chats::files;
use crate::repo::chats::messages::{self, Tip};
use crate::repo::slot::Stored;
use crate::repo::tx::Tx;
use crate::repo::{Documents, List, Locks, Page, Reads, Scope, Writes, documents, indexing, logs};
use crate::text::{Json, Object};

impl<'f, S: Writes<'f>> Runs<'_, S> {
    /// Asks whether to perform the effect that `key` names in this run, and if so records it as started and
    /// counts a tool call. A round that is done again after a crash must use the same key.
    pub fn begin_effect(&self, lease: &RunLease, key: &str, request: impl Into<Json>) -> S::Out<Begun> {
        self.begin(lease, key, EffectKind::Tool, request.into())
    }

    /// The reply boundary: as [`begin_effect`](Self::begin_effect), for sending a message with this body. It fails
    /// with [`Error::Conflict`] while another reply in the conversation has no outcome.
    pub fn begin_reply(&self, lease: &RunLease, key: &str, body: impl Into<Json>) -> S::Out<Begun> {
        self.begin(lease, key, EffectKind::Reply, body.into())
    }

    /// Records what came of an effect or a reply that this owner began. After a timeout nothing is known, so
    /// leave it: it is unknown once the lease has ended.
    pub fn end_effect(&self, lease: &RunLease, key: &str, resolution: Resolution) -> S::Out<Effect> {
        let held = lease.clone();
        self.settle(&lease.run, &lease.conversation, key, resolution, move |run, effect, now| {
            runs::check_owner(run, &held, now)?;
            if effect.token == held.lease.token {
                return Ok(());
            }
            Err(Error::Conflict(format!("effect {:?} was begun by an earlier owner; resolve it", effect.key)))
        })
    }

    /// Records what came of an unknown effect or an uncertain reply, once you have found out. It needs no lease.
    pub fn resolve(&self, effect: &Effect, resolution: Resolution) -> S::Out<Effect> {
        let attempt = (effect.attempt, effect.started_at);
        self.settle(&effect.run, &effect.conversation, &effect.key, resolution, move |run, effect, now| {
            let problem = match effect {
                _ if (effect.attempt, effect.started_at) != attempt => "has been begun again since",
                _ if is_in_flight(run, effect, now) => "is still in its owner's hands",
                _ => return Ok(()),
            };
            Err(Error::Conflict(format!("effect {:?} {problem}", effect.key)))
        })
    }

    fn begin(&self, lease: &RunLease, key: &str, kind: EffectKind, request: Json) -> S::Out<Begun> {
        let (held, key) = (lease.clone(), key.to_owned());
        let plan = || {
            let folder = self.folder(lease.run.as_str())?;
            let runs = (kind == EffectKind::Reply)
                .then(|| OpenRuns::of(self.scope.repo(), &lease.conversation))
                .transpose()?;
            Ok((
                Locks::of(folder.clone()).and(runs.as_ref().map(OpenRuns::locks).unwrap_or_default()),
                (folder, runs),
            ))
        };
        self.scope.write(plan, move |tx, (folder, runs)| {
            let folder = &folder;
            let (_, begun) = runs::edit(tx, folder, &held.run, |run, tx| {
                runs::check_owner(run, &held, tx.now())?;
                let old = load(tx, folder, run, &key)?;
                let attempt = match old.as_ref().map(|old| old.value.clone()) {
                    Some(effect) if effect.kind != kind => {
                        return Err(Error::exists("effect of another kind", key));
                    }
                    Some(effect @ Effect { status: EffectStatus::Started, .. }) => {
                        return Ok(Begun::Unknown(effect));
                    }
                    Some(effect @ Effect { status: EffectStatus::Happened, .. }) => {
                        return Ok(Begun::Happened(effect));
                    }
                    earlier => earlier.map_or(1, |effect| effect.attempt.saturating_add(1)),
                };
                match &runs {
                    Some(runs) => check_reply(tx, runs, &request)?,
                    None => runs::spend_tool_call(run)?,
                }
                let effect = Effect {
                    run: run.id.clone(),
                    conversation: run.message.conversation.clone(),
                    key,
                    kind,
                    status: EffectStatus::Started,
                    attempt,
                    token: held.lease.token,
                    started_at: tx.now(),
                    request,
                    outcome: Json::default(),
                };
                run.unsettled.insert(effect.key.clone());
                store(tx, folder, run, old, &effect, StepKind::Started).map(|()| Begun::Perform(effect))
            })?;
            Ok(begun)
        })
    }

    fn settle(
        &self,
        id: &RunId,
        conversation: &ConversationId,
        key: &str,
        resolution: Resolution,
        may_settle: impl FnOnce(&Run, &Effect, Timestamp) -> Result<()> + Send + 'f,
    ) -> S::Out<Effect> {
        let plan = || {
            let (own, chat) = (self.folder(id.as_str())?, self.scope.folder::<Conversation>(conversation)?);
            let erased = self.scope.folder_in(ERASED, conversation)?;
            Ok((
                Locks::all([&own, &chat, &erased]),
                (own, chat, erased, id.clone(), key.to_owned(), self.scope.agent().to_owned()),
            ))
        };
        self.scope.write(plan, move |tx, (folder, chat, erased, id, key, agent)| {
            let (_, effect) = runs::edit(tx, &folder, &id, |run, tx| {
                let old = load(tx, &folder, run, &key)?.ok_or_else(|| Error::not_found("effect", &key))?;
                may_settle(run, &old.value, tx.now())?;
                if old.value.status != EffectStatus::Started {
                    return Err(Error::Conflict(format!("effect {key:?} has its outcome already")));
                }
                let mut request = old.value.request.clone();
                let (status, outcome) = match (old.value.kind, resolution) {
                    (_, Resolution::DidNotHappen) => (EffectStatus::DidNotHappen, Json::default()),
                    (EffectKind::Tool, Resolution::Happened(outcome)) => (EffectStatus::Happened, outcome),
                    // Its echo has been erased.
                    (EffectKind::Reply, Resolution::Sent(sent))
                        if deletions::is_listed(tx, &erased, &sent)? =>
                    {
                        request = Json::new(&Object::new())?;
                        tx.erase(&folder, Erasure::Entries)?;
                        (EffectStatus::Happened, sent.as_str().into())
                    }
                    (EffectKind::Reply, Resolution::Sent(external_id)) => {
                        let reply =
                            NewMessage::new(old.value.request.clone()).role(Role::Assistant).sender(agent);
                        append_reply(tx, chat, run, reply.turn(id.as_str()).external_id(&external_id))?;
                        (EffectStatus::Happened, external_id.as_str().into())
                    }
                    (EffectKind::Tool, _) => {
                        return Err(Error::Invalid(format!("effect {key:?} is not a reply")));
                    }
                    (EffectKind::Reply, _) => {
                        return Err(Error::Invalid(format!(
                            "reply {key:?} needs the connector's id for the message"
                        )));
                    }
                };
                let step = if status == EffectStatus::Happened {
                    StepKind::Happened
                } else {
                    StepKind::DidNotHappen
                };
                let effect = Effect { status, outcome, request, ..old.value.clone() };
                run.unsettled.remove(&key);
                run.happened.extend((status == EffectStatus::Happened).then_some(key));
                store(tx, &folder, run, Some(old), &effect, step).map(|()| effect)
            })?;
            Ok(effect)
        })
    }
}

impl<'a, S: Reads> Runs<'a, S> {
    /// Lists a run's effects and replies, by when each was last begun.
    pub fn effects(&self, id: impl Into<RunId>) -> List<'a, Effect> {
        let (perspective, id): (_, RunId) = (self.scope, id.into());
        let all = |view: &dyn View, folder: &Folder| {
            Page::gather(effect_files::all(view, folder)?.into_iter(), usize::MAX)
        };
        List::sorted(
            move || perspective.look_into::<Run, _>(id.as_str(), all),
            |effect: &Effect| [&indexing::oldest_first(effect.started_at), effect.key.as_bytes()].concat(),
        )
    }
}

impl Perspective {
    /// Lists the abandoned runs, the unknown effects and the uncertain replies. It changes nothing.
    pub fn recover(&self) -> Result<Recovery> {
        let (now, runs) = (self.repo().now()?, self.runs());
        let Page { items: open, mut damage, .. } = runs.list().within(open_runs::open()).fetch()?;
        damage.extend(runs.list().within(indexing::damaged()).fetch()?.damage);
        damage.extend(Documents::<Queue, _>::new(self).list().within(indexing::damaged()).fetch()?.damage);
        let (mut recovery, mut effects) = (Recovery::default(), Page { damage, ..Page::default() });
        for Run { id, .. } in open {
            let folder = runs.folder(id.as_str())?;
            // Read again with its effects, so that they agree.
            let found = self.look(&folder, |view| {
                let Some(run) = documents::read::<Run>(view, &folder)? else { return Ok(None) };
                let unsettled = effect_files::unsettled(view, &folder, &run);
                Ok(Some((run, unsettled)))
            })?;
            let Some((run, unsettled)) = found else { continue };
            for effect in unsettled {
                if !effect.as_ref().is_ok_and(|effect| is_in_flight(&run, effect, now)) {
                    effects.push(effect)?;
                }
            }
            if run.status == RunStatus::Running && run.owner(now).is_none() {
                recovery.abandoned_runs.push(run);
            }
        }
        (recovery.uncertain_replies, recovery.unknown_effects) =
            effects.items.into_iter().partition(|effect| effect.kind == EffectKind::Reply);
        Ok(Recovery { damage: effects.damage, ..recovery })
    }
}

fn is_in_flight(run: &Run, effect: &Effect, now: Timestamp) -> bool {
    run.owner(now).is_some_and(|lease| lease.token == effect.token)
}

fn check_reply(view: &dyn View, runs: &OpenRuns, body: &Json) -> Result<()> {
    // Refused now, since it could not be stored once it is sent.
    messages::check_body(body)?;
    match effect_files::unsettled_replies(view, &runs.load(view)?)?.first() {
        Some(Effect { key, run, .. }) => Err(Error::Conflict(format!(
            "reply {key:?} of run {run:?} may or may not have been sent; settle it before you send another"
        ))),
        None => Ok(()),
    }
}

/// If the connector has echoed the reply and that was captured, it is there already.
fn append_reply(tx: &mut Tx, folder: Folder, run: &Run, reply: NewMessage) -> Result<()> {
    let id = run.message.conversation.as_str();
    if name_for(id)? != folder.name() {
        return Err(Error::Invalid(format!("run {:?} is in another conversation", run.id)));
    }
    let tip = Tip::of(tx, folder, id.into())?;
    let body = reply.body.clone();
    let Appended { message, duplicate } = messages::append(tx, &tip, [reply])?.remove(0);
    match &message.sender {
        Some(account) if duplicate && !is_reply(&message) => {
            members::learn_from_echo(tx, &tip.folder, (account, &body), &message)?;
            if message.role == Role::Assistant
                || !members::load(tx, &tip.folder)?.agent_accounts.contains(account)
            {
                return Ok(());
            }
            // It was taken for a person's, and the model must not read its own words as theirs.
            let fields = [("role".into(), "assistant".into()), ("turn".into(), run.id.as_str().into())];
            logs::set_fields(tx, &tip.folder, files::MESSAGES, [(message.seq, fields.into())].into())
        }
        _ => hide_if_deleted(tx, &tip.folder, &message, None),
    }
}

fn store(
    tx: &mut Tx,
    folder: &Folder,
    run: &Run,
    old: Option<Stored<Effect>>,
    effect: &Effect,
    step: StepKind,
) -> Result<()> {
    effect_files::store(tx, folder, old.as_ref(), effect)?;
    record(tx, folder, run, step, &effect.key, 0, Json::default())
}
