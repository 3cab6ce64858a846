//! Stores an observation, with all that it says of its connector, conversation and sender, in one commit.

use super::Perspective;
use super::answers::is_reply;
use super::conversations::Visit;
use super::deletions::{self, DELETION_OF, ERASED};
use super::edits::{self, EDIT_OF, Edit, UNDATED};
use super::intake::queue::{EVENTS, Event, Queue};
use super::members::{self, Made};
use super::open_runs::OpenRuns;
use super::people::Sighting;
use crate::backend::{Folder, Key, name_for};
use crate::error::Result;
use crate::formats::role_of;
use crate::model::perspective::{Captured, IdentityId, Observation, Participation};
use crate::model::{Message, NewMessage, Role};
use crate::repo::chats::messages::{self, Tip};
use crate::repo::tx::Tx;
use crate::repo::{Lockable, Locks, Scope, Writes, logs, slot};
use crate::text::{Json, Object};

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
        let message = self.reference(observation);
        self.plan(observation.clone()).and_then(|capture| {
            let run = Locks::of(self.folder::<super::Run>(self.run_id(&message))?);
            Ok(capture.locks().and(run).and(OpenRuns::of(self.repo(), &message.conversation)?.locks()))
        })
    }

    fn plan(&self, observation: Observation) -> Result<Capture> {
        observation.check_complete()?;
        let (key, message) = (observation.key(), message_of(&observation)?);
        let Observation { connector, conversation, sender, at, edit_of, deletion_of, .. } = observation;
        let visit = Visit::new(self, &connector, conversation)?;
        Ok(Capture {
            erased: self.folder_in(ERASED, &visit.id)?,
            queue: at.is_none().then(|| self.folder::<Queue>(&visit.id)).transpose()?,
            visit,
            is_from_agent: sender.is_agent,
            sighting: (!sender.id.is_empty()).then(|| Sighting::new(self, &connector, sender)).transpose()?,
            key,
            message,
            edit_of,
            deletion_of,
        })
    }
}

fn message_of(observation: &Observation) -> Result<NewMessage> {
    let Observation { sender, external_id, body, at, role, edit_of, deletion_of, .. } = observation;
    name_for(external_id)?;
    let mut metadata = observation.metadata.clone();
    for (key, target) in [(EDIT_OF, edit_of), (DELETION_OF, deletion_of)] {
        if let Some(target) = target {
            name_for(target)?;
            metadata.insert(key.into(), target.as_str().into());
        }
    }
    if edit_of.is_some() && at.is_none() {
        metadata.insert(UNDATED.into(), Json::new(&true)?);
    }
    // What comes with a deletion under the message's own id is the deleted message.
    let is_blank = body.is_null() || deletion_of.as_ref() == Some(external_id);
    let body = if is_blank { Json::new(&Object::new())? } else { body.clone() };
    let stated = role.clone().or_else(|| Some(role_of(&body)).filter(|role| *role != Role::Unknown));
    let role = stated.unwrap_or(if sender.is_agent { Role::Assistant } else { Role::User });
    let message = NewMessage::new(body).role(role).external_id(observation.key()).metadata(metadata);
    let message =
        NewMessage { at: *at, sender: Some(sender.id.clone()).filter(|id| !id.is_empty()), ..message };
    messages::check(&message).map(|()| message)
}

struct Capture {
    visit: Visit,
    erased: Folder,
    /// Where to look for a time, if it has none.
    queue: Option<Folder>,
    sighting: Option<Sighting>,
    is_from_agent: bool,
    /// The message's external id.
    key: String,
    message: NewMessage,
    edit_of: Option<String>,
    deletion_of: Option<String>,
}

impl Capture {
    fn locks(&self) -> Locks {
        Locks::all([&self.visit.folder, &self.erased].into_iter().chain(&self.queue))
            .and(self.sighting.as_ref().map(Sighting::locks).unwrap_or_default())
    }

    fn run(self, tx: &mut Tx) -> Result<Captured> {
        let (conversation, folder) = (self.visit.id.clone(), self.visit.folder.clone());
        let identity = self.sighting.as_ref().map(|sighting| sighting.id.clone()).unwrap_or_default();
        if let Some(message) = self.repeated(tx)? {
            let actor = self.sighting.map(|sighting| sighting.actor(tx)).transpose()?.unwrap_or_default();
            return Ok(Captured { conversation, identity, actor, message, duplicate: true });
        }
        let (made, at) = (self.made(tx)?, self.message.at);
        let Self { visit, sighting, is_from_agent, key, mut message, edit_of, deletion_of, .. } = self;
        let accounts = members::load(tx, &folder).map(|members| members.agent_accounts).unwrap_or_default();
        if message.sender.as_ref().is_some_and(|sender| accounts.contains(sender))
            && message.role == Some(Role::User)
        {
            message.role = Some(Role::Assistant);
        }
        let tip = Tip::of_any(tx, folder.clone(), conversation.as_str().into())?;
        let message = messages::append(tx, &tip, [message])?.remove(0).message;
        if let Some(original) = &edit_of {
            edits::list(tx, &folder, &Edit { external_id: original.clone(), edited_by: key })?;
        }
        visit.upsert(tx, made)?;
        let sender = sighting.map(|sighting| sighting.upsert(tx, at)).transpose()?;
        deletions::hide_if_deleted(tx, &folder, &message, edit_of.as_deref())?;
        match deletion_of {
            Some(deleted) => deletions::hide(tx, &folder, deleted)?,
            None => {
                note_speaker(tx, &folder, &message, is_from_agent, made)?;
                take_part(tx, &folder, &identity, &message)?;
            }
        }
        let actor = sender.map(|sender| sender.actor).unwrap_or_default();
        Ok(Captured { conversation, identity, actor, message, duplicate: false })
    }

    /// The stored message if this has been captured before, or a blank one if it has been erased.
    fn repeated(&self, tx: &mut Tx) -> Result<Option<Message>> {
        for external_id in std::iter::once(&self.key).chain(&self.edit_of).chain(&self.deletion_of) {
            if deletions::is_listed(tx, &self.erased, external_id)? {
                deletions::list(tx, &self.erased, self.key.clone())?;
                let blank = Message::bare(0, Default::default(), tx.now(), Role::Unknown, Json::default());
                return Ok(Some(Message { external_id: Some(self.key.clone()), ..blank }));
            }
        }
        let folder = &self.visit.folder;
        let stored = messages::find(tx, folder, Key::ExternalId, &self.key)?.map(|(message, _)| message);
        if let Some((reply, account)) =
            stored.as_ref().filter(|stored| is_reply(stored)).zip(self.message.sender.as_ref())
        {
            members::learn_from_echo(tx, folder, (account, &self.message.body), reply)?;
            // An echo has not been seen before. Without a time it is as old as its reply, however often it comes.
            let made = match self.made(tx)? {
                Made::BeforeNow => Made::BeforeQueuing(reply.at),
                made => made,
            };
            self.visit.state_members(tx, made)?;
        }
        Ok(stored)
    }

    fn made(&self, tx: &Tx) -> Result<Made> {
        let queued = self
            .queue
            .as_ref()
            .map(|queue| logs::find::<Event>(tx, queue, EVENTS, Key::ExternalId, &self.key));
        let undated =
            queued.transpose()?.flatten().map_or(Made::BeforeNow, |event| Made::BeforeQueuing(event.at));
        Ok(self.message.at.map_or(undated, Made::At))
    }
}

fn note_speaker(tx: &mut Tx, folder: &Folder, message: &Message, is_agent: bool, made: Made) -> Result<()> {
    let speaker = message.sender.as_deref().unwrap_or_default();
    // A source that adds a preview to a reply may send that edit, and no echo.
    if let Some(original) = edits::target_of(&message.metadata)
        && let Some((reply, _)) = messages::find(tx, folder, Key::ExternalId, &original)?
        && is_reply(&reply)
    {
        members::learn_from_echo(tx, folder, (speaker, &message.body), &reply)?;
    }
    let noted = members::edit(tx, folder, |members, tx| {
        if is_agent {
            members.add_agent_account(speaker)
        } else {
            members.hear(speaker, made, tx.now())
        }
        Ok(())
    });
    // While the list is damaged nothing enters the context, and that must not cost the message.
    if matches!(noted, Err(crate::Error::Damaged(_))) { Ok(()) } else { noted }
}

fn take_part(tx: &mut Tx, folder: &Folder, identity: &IdentityId, message: &Message) -> Result<()> {
    let entry = members::participant(identity.as_str());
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
