//! Stores an observation, with all that it says of its connector, conversation and sender, in one commit.

use super::Perspective;
use super::conversations::{self, DELETIONS, Deletion, Visit, is_deleted_at_source};
use super::people::Sighting;
use crate::backend::{Folder, Key, Order, name_for};
use crate::error::{Error, Result};
use crate::model::perspective::{Captured, IdentityId, Observation, Participation};
use crate::model::{Message, NewMessage, Role, role_of};
use crate::repo::chats::amendments::{self, Action};
use crate::repo::chats::messages::{self, Tip};
use crate::repo::chats::stream::Source;
use crate::repo::logs::ALL;
use crate::repo::tx::Tx;
use crate::repo::{Lockable, Locks, Scope, Writes, slot};

/// The keys of a message's metadata that say which message it refers to.
const EDIT_OF: &str = "edit_of";
const DELETION_OF: &str = "deletion_of";

impl<S: Scope> Perspective<S> {
    /// Stores an observation. A repeat of its conversation and external id returns the stored message, and changes
    /// nothing: neither the body, nor participation, nor the members, which may have moved on since.
    pub fn capture<'f>(&self, observation: Observation) -> S::Out<Captured>
    where
        S: Writes<'f>,
    {
        self.write(
            || self.plan(observation).map(|capture| (capture.locks(), capture)),
            |tx, capture| capture.run(tx),
        )
    }

    /// For a transaction to lock: what capturing `observation` and starting a run from it need.
    pub fn lock_capture(&self, observation: &Observation) -> impl Lockable + use<S> {
        let run = self.folder::<super::Run>(self.run_id(&self.reference(observation)));
        self.plan(observation.clone()).and_then(|capture| Ok(capture.locks().and(Locks::of(run?))))
    }

    fn plan(&self, observation: Observation) -> Result<Capture> {
        let Observation {
            connector, conversation, sender, external_id, body, at, role, mut metadata, ..
        } = observation;
        for (key, target) in [(EDIT_OF, &observation.edit_of), (DELETION_OF, &observation.deletion_of)] {
            let Some(target) = target else { continue };
            if name_for(target)? == name_for(&external_id)? {
                return Err(Error::Invalid(format!(
                    "`{key}` names the observation itself; give it an id of its own"
                )));
            }
            metadata.insert(key.into(), target.as_str().into());
        }
        let role =
            role.or_else(|| Some(role_of(&body)).filter(|role| *role != Role::Unknown)).unwrap_or(Role::User);
        let message =
            NewMessage::new(body).role(role).sender(&sender.id).external_id(external_id).metadata(metadata);
        messages::check(&message)?;
        Ok(Capture {
            visit: Visit::new(self, &connector, conversation)?,
            sighting: Sighting::new(self, &connector, sender)?,
            message: NewMessage { at, ..message },
            edit_of: observation.edit_of,
            deletion_of: observation.deletion_of,
        })
    }
}

struct Capture {
    visit: Visit,
    sighting: Sighting,
    message: NewMessage,
    edit_of: Option<String>,
    deletion_of: Option<String>,
}

impl Capture {
    fn locks(&self) -> Locks {
        Locks::of(self.visit.folder.clone()).and(self.sighting.locks())
    }

    fn run(self, tx: &mut Tx) -> Result<Captured> {
        let Self { visit, sighting, message, edit_of, deletion_of } = self;
        let (conversation, folder, identity) = (visit.id.clone(), visit.folder.clone(), sighting.id.clone());
        let (at, tip) = (message.at, Tip::of_any(tx, folder, conversation.as_str().into())?);
        let (appended, folder) = (messages::append(tx, &tip, vec![message])?.remove(0), &tip.folder);
        let (message, duplicate) = (appended.message, appended.duplicate);
        if duplicate {
            return Ok(Captured { conversation, identity, actor: sighting.actor(tx)?, message, duplicate });
        }
        visit.upsert(tx, at)?;
        let actor = sighting.upsert(tx, at)?.actor;
        take_part(tx, folder, &identity, &message)?;
        hide_if_deleted(tx, folder, &message, edit_of.as_deref())?;
        deletion_of.map(|deleted| delete(tx, folder, deleted)).transpose()?;
        Ok(Captured { conversation, identity, actor, message, duplicate })
    }
}

fn take_part(tx: &mut Tx, folder: &Folder, identity: &IdentityId, message: &Message) -> Result<()> {
    let entry = conversations::participant(identity.as_str());
    let old = slot::load::<Participation>(tx, folder, &entry)?;
    let before = old.as_ref().map(|old| &old.value);
    let participation = Participation {
        identity: identity.clone(),
        messages: before.map_or(1, |before| before.messages.saturating_add(1)),
        first_seq: before.map_or(message.seq, |before| before.first_seq),
        last_seq: message.seq,
        last_at: before.map_or(message.at, |before| before.last_at.max(message.at)),
    };
    slot::store(tx, folder, &entry, old.as_ref(), &participation)
}

/// Connectors reorder, so a message or an edit of it may arrive after its deletion.
pub fn hide_if_deleted(tx: &mut Tx, folder: &Folder, message: &Message, edit_of: Option<&str>) -> Result<()> {
    for external_id in message.external_id.as_deref().into_iter().chain(edit_of) {
        if is_deleted_at_source(tx, folder, external_id)? {
            return retract(tx, folder, message.seq);
        }
    }
    Ok(())
}

fn delete(tx: &mut Tx, folder: &Folder, external_id: String) -> Result<()> {
    if is_deleted_at_source(tx, folder, &external_id)? {
        return Ok(());
    }
    let original = messages::find(tx, folder, Key::ExternalId, &external_id)?.map(|(message, _)| message.seq);
    let (mut seqs, target) = (Vec::from_iter(original), external_id.as_str().into());
    // An edit may have arrived before its original, so all are looked at.
    for message in Source::visible(tx, folder, ALL, Order::Descending)? {
        match message {
            Ok(message) => {
                seqs.extend((message.metadata.get(EDIT_OF) == Some(&target)).then_some(message.seq))
            }
            Err(Error::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
    }
    seqs.into_iter().try_for_each(|seq| retract(tx, folder, seq))?;
    tx.append_object(folder, DELETIONS, &Deletion { external_id }).map(drop)
}

fn retract(tx: &mut Tx, folder: &Folder, seq: u64) -> Result<()> {
    amendments::record(tx, folder, Action::Retract, seq..=seq, None)
}
