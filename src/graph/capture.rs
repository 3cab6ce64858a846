//! Stores an observation, with all that it says of its connector, conversation and sender, in one commit.

use super::Perspective;
use super::conversations::{self, Visit};
use super::deletions::{self, DELETION_OF, EDIT_OF, ERASED};
use super::intake::queue::{EVENTS, Event, Queue};
use super::members::Made;
use super::people::Sighting;
use crate::backend::{Folder, Key, name_for};
use crate::error::{Error, Result};
use crate::model::perspective::{Captured, IdentityId, Observation, Participation};
use crate::model::{Appended, Message, NewMessage, Role, role_of};
use crate::repo::chats::messages::{self, Tip};
use crate::repo::tx::Tx;
use crate::repo::{Lockable, Locks, Scope, Writes, logs, slot};

impl<S: Scope> Perspective<S> {
    /// Stores an observation. A repeat of its conversation and external id returns the stored message, and changes
    /// nothing: neither the body, nor participation, nor the members, which may have moved on since. If the
    /// conversation has been deleted in between, the message that is returned has seq 0 and no body.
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
        let states_undated = conversation.members.is_some() && conversation.at.or(at).is_none();
        let visit = Visit::new(self, &connector, conversation)?;
        Ok(Capture {
            erased: self.folder_in(ERASED, &visit.id)?,
            queue: states_undated.then(|| self.folder::<Queue>(&visit.id)).transpose()?,
            visit,
            sighting: Sighting::new(self, &connector, sender)?,
            message: NewMessage { at, ..message },
            edit_of: observation.edit_of,
            deletion_of: observation.deletion_of,
        })
    }
}

struct Capture {
    visit: Visit,
    erased: Folder,
    /// Where to look for a time, if it states the members and has none.
    queue: Option<Folder>,
    sighting: Sighting,
    message: NewMessage,
    edit_of: Option<String>,
    deletion_of: Option<String>,
}

impl Capture {
    fn locks(&self) -> Locks {
        Locks::all([&self.visit.folder, &self.erased].into_iter().chain(&self.queue))
            .and(self.sighting.locks())
    }

    fn run(self, tx: &mut Tx) -> Result<Captured> {
        let Self { visit, erased, queue, sighting, message, edit_of, deletion_of } = self;
        let (conversation, folder, identity) = (visit.id.clone(), visit.folder.clone(), sighting.id.clone());
        let (at, tip) = (message.at, Tip::of_any(tx, folder, conversation.as_str().into())?);
        let (external_id, folder) = (message.external_id.clone().unwrap_or_default(), &tip.folder);
        let is_erased = deletions::is_listed(tx, &erased, &external_id)?
            || edit_of.as_ref().map_or(Ok(false), |original| deletions::is_listed(tx, &erased, original))?;
        let Appended { message, duplicate } = if is_erased {
            deletions::list(tx, &erased, external_id.clone())?;
            let blank = Message::bare(0, Default::default(), tx.now(), Role::Unknown, Default::default());
            Appended { message: Message { external_id: message.external_id, ..blank }, duplicate: true }
        } else {
            messages::append(tx, &tip, vec![message])?.remove(0)
        };
        if duplicate {
            return Ok(Captured { conversation, identity, actor: sighting.actor(tx)?, message, duplicate });
        }
        let queued =
            queue.map(|queue| logs::find::<Event>(tx, &queue, EVENTS, Key::ExternalId, &external_id));
        let undated =
            queued.transpose()?.flatten().map_or(Made::BeforeNow, |event| Made::BeforeQueuing(event.at));
        visit.upsert(tx, at.map_or(undated, Made::At))?;
        let actor = sighting.upsert(tx, at)?.actor;
        take_part(tx, folder, &identity, &message)?;
        deletions::hide_if_deleted(tx, folder, &message, edit_of.as_deref())?;
        deletion_of.map(|deleted| deletions::hide(tx, folder, deleted)).transpose()?;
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
