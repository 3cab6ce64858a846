//! The one rule that decides what a turn may use. It reads the documents, never an index, and whatever it cannot
//! read stays out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use jiff::Timestamp;

use super::deletions::DELETION_OF;
use super::edits::{Edits, says_the_same};
use super::intake::queue::Queue;
use super::outlook::Outlook;
use super::{Perspective, memories};
use crate::backend::{Folder, Key, View};
use crate::error::{Error, Result};
use crate::model::Message;
use crate::model::perspective::{
    ActorId, Audience, Conversation, ConversationId, IdentityId, Memory, MessageRef, Recalled, Source,
};
use crate::repo::chats::amendments::Amendments;
use crate::repo::chats::messages;
use crate::repo::{Document, Reads, Scope, documents};

/// It remembers what it has read, so it serves one call.
pub struct Gate<'a> {
    perspective: &'a Perspective,
    turn: ConversationId,
    /// Who will read the reply; nobody if that is unknown.
    listeners: Rc<BTreeSet<IdentityId>>,
    actors: HashMap<IdentityId, Option<ActorId>>,
    now: Timestamp,
    /// `None` for a conversation that does not exist.
    audiences: HashMap<ConversationId, Option<Rc<Audiences>>>,
    edits: HashMap<ConversationId, Edits>,
    /// Whether all listeners can read each conversation.
    conversations: HashMap<ConversationId, bool>,
    /// Sources that have passed with all of their lineage, each with whether audiences were binding.
    cleared: HashSet<(Source, bool)>,
}

/// An [`Outlook`], with identities in place of the connector's ids.
struct Audiences {
    listeners: Rc<BTreeSet<IdentityId>>,
    readers: BTreeSet<IdentityId>,
    changing: BTreeSet<String>,
}

impl<'a> Gate<'a> {
    pub fn new(perspective: &'a Perspective, turn: ConversationId) -> Result<Self> {
        let (listeners, actors, audiences, edits, conversations, cleared) = Default::default();
        let now = perspective.repo().now()?;
        let mut gate = Self {
            perspective,
            turn: turn.clone(),
            listeners,
            actors,
            now,
            audiences,
            edits,
            conversations,
            cleared,
        };
        let own = gate.audiences(&turn)?.ok_or_else(|| Error::not_found(Conversation::KIND, &turn))?;
        gate.listeners = own.listeners.clone();
        Ok(gate)
    }

    /// What `source` names, if it exists and the turn may use it.
    pub fn admit(&mut self, source: &Source) -> Result<Option<Recalled>> {
        match source {
            Source::Message(reference) if reference.conversation == self.turn => {
                let folder = self.perspective.folder::<Conversation>(&self.turn)?;
                let message = self
                    .perspective
                    .look(&folder, |view| visible_message(view, &folder, &reference.external_id));
                Ok(message?.map(Recalled::Message))
            }
            Source::Message(reference) if self.all_can_read(&reference.conversation)? => {
                Ok(self.standing_message(reference)?.map(Recalled::Message))
            }
            Source::Message(_) => Ok(None),
            Source::Memory { .. } => {
                let Some(memory) = self.memory(source, true)? else { return Ok(None) };
                Ok(self.admits_lineage(&memory)?.then(|| Recalled::Memory(as_heard(memory))))
            }
        }
    }

    #[cfg(feature = "search")]
    pub fn admits_messages_of(&mut self, conversation: &ConversationId) -> Result<bool> {
        Ok(*conversation == self.turn || self.all_can_read(conversation)?)
    }

    /// Whether the turn may use `message`, of a conversation whose messages it may.
    #[cfg(feature = "search")]
    pub fn admits_version(&mut self, reference: &MessageRef, message: &Message) -> Result<bool> {
        // A line that was added by hand has no external id, and so no other versions.
        Ok(reference.conversation == self.turn
            || message.external_id.is_none()
            || self.standing_message(reference)?.is_some_and(|current| current.seq == message.seq))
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
                        && self.standing_message(reference)?.is_some()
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

    /// The current version of a message, if that still says what the one in `reference` did.
    fn standing_message(&mut self, reference: &MessageRef) -> Result<Option<Message>> {
        let MessageRef { conversation, external_id } = reference;
        // In this order, so that an edit which is captured meanwhile is found one way or the other.
        let Some(audiences) = self.audiences(conversation)? else { return Ok(None) };
        let folder = self.perspective.folder::<Conversation>(conversation)?;
        if !self.edits.contains_key(conversation) {
            let edits = self.perspective.look(&folder, |view| Edits::load(view, &folder))?;
            self.edits.insert(conversation.clone(), edits);
        }
        let edits = &self.edits[conversation];
        let family = edits.family(external_id);
        if !family.is_disjoint(&audiences.changing) {
            return Ok(None);
        }
        self.perspective.look(&folder, |view| {
            let cited = visible_message(view, &folder, external_id)?;
            // A notice of a deletion may quote what was deleted.
            let Some(cited) = cited.filter(|cited| !cited.metadata.contains_key(DELETION_OF)) else {
                return Ok(None);
            };
            if family.len() == 1 {
                return Ok(Some(cited));
            }
            let versions = edits.versions(view, &folder, external_id)?;
            Ok(versions.surely_current().filter(|current| says_the_same(&current.body, &cited.body)).cloned())
        })
    }

    fn audiences(&mut self, id: &ConversationId) -> Result<Option<Rc<Audiences>>> {
        if !self.audiences.contains_key(id) {
            let found = audiences(self.perspective, id, self.now)?;
            self.audiences.insert(id.clone(), found.map(Rc::new));
        }
        Ok(self.audiences[id].clone())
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
        let Some(audiences) = self.audiences(conversation)? else { return Ok(false) };
        let readers = &audiences.readers;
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
fn audiences(perspective: &Perspective, id: &ConversationId, now: Timestamp) -> Result<Option<Audiences>> {
    let folders = [perspective.folder::<Conversation>(id)?, perspective.folder::<Queue>(id)?];
    perspective.read(&folders, |view| {
        let [folder, queue] = &folders;
        let Some(Conversation { connector, .. }) = documents::read(view, folder)? else { return Ok(None) };
        let Outlook { listeners, readers, changing } = Outlook::of(view, folder, queue, now)?;
        let identities = |ids: BTreeSet<String>| -> BTreeSet<_> {
            ids.iter().map(|id| perspective.identity_id(connector.as_str(), id)).collect()
        };
        Ok(Some(Audiences {
            listeners: identities(listeners).into(),
            readers: identities(readers),
            changing,
        }))
    })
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
