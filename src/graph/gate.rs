//! The one rule that decides what a turn may use. It reads the documents, never an index, and whatever it cannot
//! read stays out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::{Perspective, memories};
use crate::backend::{Folder, Key, View};
use crate::error::{Error, Result};
use crate::model::Message;
use crate::model::perspective::{
    ActorId, Audience, Conversation, ConversationId, IdentityId, Memory, MessageRef, Recalled, Source,
};
use crate::repo::Document;
use crate::repo::chats::amendments::Amendments;
use crate::repo::chats::messages;

/// It remembers what it has read, so it serves one call.
pub struct Gate<'a> {
    perspective: &'a Perspective,
    turn: ConversationId,
    /// Who will read the reply; nobody if that is unknown.
    listeners: Rc<BTreeSet<IdentityId>>,
    actors: HashMap<IdentityId, Option<ActorId>>,
    conversations: HashMap<ConversationId, bool>,
    /// Sources that have passed with all of their lineage, each with whether audiences were binding.
    cleared: HashSet<(Source, bool)>,
}

impl<'a> Gate<'a> {
    pub fn new(perspective: &'a Perspective, turn: ConversationId) -> Result<Self> {
        let listeners =
            members(perspective, &turn)?.ok_or_else(|| Error::not_found(Conversation::KIND, &turn))?;
        let (actors, conversations, cleared) = Default::default();
        Ok(Self { perspective, turn, listeners: listeners.into(), actors, conversations, cleared })
    }

    /// What `source` names, if it exists and the turn may use it.
    pub fn admit(&mut self, source: &Source) -> Result<Option<Recalled>> {
        match source {
            Source::Message(reference) if self.admits_messages_of(&reference.conversation)? => {
                Ok(self.message(reference)?.map(Recalled::Message))
            }
            Source::Message(_) => Ok(None),
            Source::Memory { .. } => {
                let Some(memory) = self.memory(source, true)? else { return Ok(None) };
                Ok(self.admits_lineage(&memory)?.then(|| Recalled::Memory(as_heard(memory))))
            }
        }
    }

    pub fn admits_messages_of(&mut self, conversation: &ConversationId) -> Result<bool> {
        Ok(*conversation == self.turn || self.all_can_read(conversation)?)
    }

    /// `memory` is a latest revision.
    pub fn admit_memory(&mut self, memory: Memory) -> Result<Option<Memory>> {
        Ok((self.all_are_in(&memory.audience)? && self.admits_lineage(&memory)?).then(|| as_heard(memory)))
    }

    #[cfg(feature = "search")]
    pub fn is_turn(&self, conversation: &Folder) -> bool {
        conversation.name() == self.turn.as_str()
    }

    /// Without recursion, since a lineage can be as deep as an agent is old.
    fn admits_lineage(&mut self, memory: &Memory) -> Result<bool> {
        let sources = |memory: &Memory, binds: bool| {
            let binding = memory.lineage.iter().map(move |source| (source.clone(), binds));
            binding.chain(memory.released.iter().map(|source| (source.clone(), false))).collect::<Vec<_>>()
        };
        let (mut left, mut seen) = (sources(memory, true), HashSet::new());
        while let Some(next @ (_, binds)) = left.pop() {
            if self.cleared.contains(&next) || !seen.insert(next.clone()) {
                continue;
            }
            let passes = match &next.0 {
                Source::Message(reference) => {
                    (!binds || self.all_can_read(&reference.conversation)?)
                        && self.message(reference)?.is_some()
                }
                source => {
                    self.memory(source, binds)?.map(|found| left.extend(sources(&found, binds))).is_some()
                }
            };
            if !passes {
                return Ok(false);
            }
        }
        self.cleared.extend(seen);
        Ok(true)
    }

    /// A revision, if it exists and its audience allows. The latest one's must too, so that narrowing a memory
    /// narrows what came from it.
    fn memory(&mut self, source: &Source, audience_binds: bool) -> Result<Option<Memory>> {
        let (Source::Memory { revision, .. }, folder) = (source, self.perspective.folder_of(source)?) else {
            return Ok(None);
        };
        let found = self.perspective.look(&folder, |view| {
            let Some(latest) = memories::latest(view, &folder)? else { return Ok(None) };
            Ok(memories::revision(view, &folder, *revision)?.map(|cited| (cited, latest.audience)))
        })?;
        let Some((cited, latest_audience)) = found else { return Ok(None) };
        let is_allowed =
            !audience_binds || (self.all_are_in(&cited.audience)? && self.all_are_in(&latest_audience)?);
        Ok(is_allowed.then_some(cited))
    }

    fn message(&self, MessageRef { conversation, external_id }: &MessageRef) -> Result<Option<Message>> {
        let folder = self.perspective.folder::<Conversation>(conversation)?;
        self.perspective.look(&folder, |view| visible_message(view, &folder, external_id))
    }

    fn all_are_in(&mut self, audience: &Audience) -> Result<bool> {
        match audience {
            Audience::Everyone => Ok(true),
            Audience::Conversation(conversation) => self.all_can_read(conversation),
            Audience::Actors(actors) => self.all_listeners(|gate, listener| {
                Ok(gate.actor_of(listener)?.is_some_and(|actor| actors.contains(&actor)))
            }),
        }
    }

    fn all_can_read(&mut self, conversation: &ConversationId) -> Result<bool> {
        if let Some(&verdict) = self.conversations.get(conversation) {
            return Ok(verdict);
        }
        let readers = members(self.perspective, conversation)?.unwrap_or_default();
        let verdict = self.all_listeners(|gate, listener| {
            if readers.contains(listener) {
                return Ok(true);
            }
            let Some(actor) = gate.actor_of(listener)? else { return Ok(false) };
            // The index only proposes the actor's other identities: each is read.
            let linked = gate.perspective.identities().list().actor(&actor).fetch()?;
            Ok(linked.iter().any(|other| other.actor == actor && readers.contains(&other.id)))
        })?;
        self.conversations.insert(conversation.clone(), verdict);
        Ok(verdict)
    }

    /// False while the listeners are unknown.
    fn all_listeners(
        &mut self,
        mut holds: impl FnMut(&mut Self, &IdentityId) -> Result<bool>,
    ) -> Result<bool> {
        let listeners = self.listeners.clone();
        for listener in listeners.iter() {
            if !holds(self, listener)? {
                return Ok(false);
            }
        }
        Ok(!listeners.is_empty())
    }

    fn actor_of(&mut self, id: &IdentityId) -> Result<Option<ActorId>> {
        if !self.actors.contains_key(id) {
            let actor = self.perspective.identities().get(id)?.map(|identity| identity.actor);
            self.actors.insert(id.clone(), actor.filter(|actor| !actor.as_str().is_empty()));
        }
        Ok(self.actors[id].clone())
    }
}

/// Who agreed to a widening, and why, is not among what was agreed to.
fn as_heard(memory: Memory) -> Memory {
    Memory { widening: None, ..memory }
}

/// `None` if there is no such conversation.
fn members(perspective: &Perspective, id: &ConversationId) -> Result<Option<BTreeSet<IdentityId>>> {
    let conversations = perspective.conversations();
    let Some(Conversation { connector, .. }) = conversations.get(id)? else { return Ok(None) };
    let members = match conversations.members(id) {
        Err(Error::NotFound { .. }) => return Ok(None),
        members => members?.external_ids,
    };
    Ok(Some(members.iter().map(|member| perspective.identity_id(connector.as_str(), member)).collect()))
}

/// Damaged amendments are an error: the line that is lost may be this message's retraction.
fn visible_message(view: &dyn View, folder: &Folder, external_id: &str) -> Result<Option<Message>> {
    let Some((message, false)) = messages::find(view, folder, Key::ExternalId, external_id)? else {
        return Ok(None);
    };
    Amendments::load(view, folder, message.seq)?
        .damage
        .pop()
        .map_or(Ok(Some(message)), |damage| Err(damage.into()))
}
