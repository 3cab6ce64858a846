//! What an agent remembers, and who may hear it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{ActorId, ConversationId, MessageRef};
use crate::model::Message;
use crate::text::Object;

id! {
    /// The id of a memory.
    MemoryId
}

/// Who may hear something.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// Anybody.
    Everyone,
    /// These people.
    Actors(BTreeSet<ActorId>),
    /// Whoever can read this conversation at the time.
    Conversation(ConversationId),
}

impl Audience {
    /// These people.
    pub fn actors(actors: impl IntoIterator<Item = impl Into<ActorId>>) -> Self {
        Self::Actors(actors.into_iter().map(Into::into).collect())
    }

    /// Whether it can never hold anyone whom `other` does not.
    pub(crate) fn is_within(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Everyone) => true,
            (Self::Actors(own), Self::Actors(others)) => own.is_subset(others),
            _ => self == other,
        }
    }
}

/// Something that a memory came from, or that a turn would like to use.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A message.
    Message(MessageRef),
    /// One revision of a memory.
    Memory {
        /// The memory.
        id: MemoryId,
        /// The revision.
        revision: u64,
    },
}

impl From<MessageRef> for Source {
    fn from(message: MessageRef) -> Self {
        Self::Message(message)
    }
}

impl From<&Memory> for Source {
    fn from(memory: &Memory) -> Self {
        Self::Memory { id: memory.id.clone(), revision: memory.revision }
    }
}

/// One revision of a memory. It never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Memory {
    /// The memory's id.
    pub id: MemoryId,
    /// The revision's number, from 1.
    #[serde(alias = "seq")]
    pub revision: u64,
    /// When it was written.
    #[serde(default)]
    pub at: Timestamp,
    /// What is remembered.
    pub text: String,
    /// Who may hear it, provided that they may hear its lineage.
    pub audience: Audience,
    /// What this revision and the earlier ones came from.
    pub lineage: BTreeSet<Source>,
    /// Sources whose audiences a widening has set aside. They must still exist.
    #[serde(default)]
    pub released: BTreeSet<Source>,
    /// The act that made this revision, if it is a widening. A context leaves it out.
    pub widening: Option<Widening>,
    /// The application's own fields.
    #[serde(default)]
    pub metadata: Object,
}

/// A memory, or a revision of one, to write.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewMemory {
    /// What is remembered.
    pub text: String,
    /// Who may hear it.
    pub audience: Audience,
    /// What it came from: everything that the model could see when it wrote the text.
    #[serde(default)]
    pub lineage: BTreeSet<Source>,
    /// The application's own fields.
    #[serde(default)]
    pub metadata: Object,
}

impl NewMemory {
    /// `text`, for `audience`.
    pub fn new(text: impl Into<String>, audience: Audience) -> Self {
        Self { text: text.into(), audience, lineage: BTreeSet::new(), metadata: Object::new() }
    }

    /// Adds a source to its lineage.
    #[must_use]
    pub fn citing(mut self, source: impl Into<Source>) -> Self {
        self.lineage.insert(source.into());
        self
    }
}

/// The record of a decision to let more people hear a memory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Widening {
    /// Who decided.
    pub by: String,
    /// Why.
    pub reason: String,
    /// Whether the audiences of its sources so far no longer bind it. They stay as private as they were.
    #[serde(default)]
    pub releases_lineage: bool,
}

/// What a [`Source`] names.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Recalled {
    /// A message.
    Message(Message),
    /// A revision of a memory.
    Memory(Memory),
}
