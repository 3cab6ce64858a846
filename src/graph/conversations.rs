//! A perspective's conversations.

use std::sync::Arc;

use jiff::Timestamp;

use super::deletions::{self, ERASED};
use super::intake::queue::{self, Queue};
use super::members::{self, Made};
use super::people::{KnownConnector, merge, unless_outdated};
use super::{Perspective, edits, open_runs};
use crate::backend::{Folder, Group, Header, Indexer, Scan, View, name_for};
use crate::error::{Error, Result};
use crate::model::perspective::{Conversation, ConversationId, Members, Participation, Place, Run};
use crate::model::{self, ConversationKind, SessionHeader};
use crate::repo::chats::messages::Messages;
use crate::repo::chats::stream::Follower;
use crate::repo::chats::{files, headers};
use crate::repo::documents::{self, document, listed};
use crate::repo::tx::Tx;
use crate::repo::{
    Document, Documents, List, Lockable, Locks, Page, Query, Reads, Repo, Scope, Writes, slot,
};

/// The conversations that an agent has seen, listed by latest activity.
///
/// ```
/// # use sheafdb::{*, graph::*};
/// # let scout = Store::memory().perspective("scout")?;
/// let room = scout.conversations().upsert("slack", Place::from("C42").topic("Release").members(["U7", "U9"]))?;
/// assert_eq!(scout.conversations().members(&room.id)?.external_ids.len(), 2);
/// assert_eq!(scout.conversations().headers().fetch()?[0].title.as_deref(), Some("Release"));
/// # Ok::<(), Error>(())
/// ```
pub type Conversations<'a, S = Repo> = Documents<'a, Conversation, Perspective<S>>;

impl Document for Conversation {
    document!(ConversationId, "conversation", files::COLLECTION, files::CONVERSATION);

    fn listed_by_default() -> Vec<Group> {
        vec![listed::<model::Conversation>()]
    }

    fn exists(view: &dyn View, folder: &Folder) -> Result<bool> {
        files::exists(view, folder)
    }
}

pub const INDEXER: Indexer = Indexer { compute: header, ..headers::CHATS };

/// A chat's header, with the topic for a title.
fn header(view: &dyn View, folder: &Folder) -> Option<Header> {
    let mut header = (headers::CHATS.compute)(view, folder)?;
    if let Ok(Some(Conversation { topic, connector, external_id, .. })) = documents::read(view, folder) {
        let title = topic.or(Some(format!("{connector} {external_id}")));
        let summary = SessionHeader { title, ..slot::parse(&header.summary).ok()? };
        header.summary = serde_json::to_vec(&summary).ok()?;
    }
    Some(header)
}

impl<S: Scope> Perspective<S> {
    /// Its conversations.
    pub fn conversations(&self) -> Conversations<'_, S> {
        Documents::new(self)
    }

    /// The messages of one of its conversations, to read. [`capture`](Self::capture) and replies add to them.
    pub fn messages(&self, conversation: impl Into<ConversationId>) -> Messages<'_, Self> {
        Messages::messages(self, conversation.into().as_str().into())
    }

    /// For a transaction to lock: a conversation with its queue and its runs.
    pub fn lock(&self, conversation: &ConversationId) -> impl Lockable + use<S> {
        self.whole_conversation(conversation.clone()).map(|whole| whole.locks())
    }

    pub(super) fn whole_conversation(&self, id: ConversationId) -> Result<Whole> {
        let runs = Scan::new(self.repo().collection(Run::COLLECTION), vec![open_runs::in_conversation(&id)]);
        let (folder, queue) = (self.folder::<Conversation>(&id)?, self.folder::<Queue>(&id)?);
        Ok(Whole { folder, queue, erased: self.folder_in(ERASED, &id)?, runs })
    }
}

impl Perspective {
    /// Follows a conversation's messages after `seq` as they arrive.
    pub fn follow(&self, conversation: impl Into<ConversationId>, seq: u64) -> Follower {
        Follower::new(self.repo().clone(), conversation.into().as_str().into(), seq)
    }
}

impl<'a, S: Reads> Conversations<'a, S> {
    /// Lists what a sidebar shows, from memory. The title is the topic, or else the connector's name for it.
    pub fn headers(&self) -> Query<'a, Arc<SessionHeader>, Perspective<S>> {
        let (all, collection) = (Conversation::listed_by_default(), self.collection.clone());
        Query::new(self.scope, collection, all, |_, _, row| headers::decode(row).map(Some))
    }

    /// Who can read a conversation.
    pub fn members(&self, id: impl Into<ConversationId>) -> Result<Members> {
        self.scope.look_into::<Conversation, _>(id.into().as_str(), members::load)
    }

    /// Lists who has spoken in a conversation, by their first message.
    pub fn participants(&self, id: impl Into<ConversationId>) -> List<'a, Participation> {
        let (perspective, id) = (self.scope, id.into());
        let all =
            |view: &dyn View, folder: &Folder| Page::gather(members::participants(view, folder)?, usize::MAX);
        List::sorted(
            move || perspective.look_into::<Conversation, _>(id.as_str(), all),
            |one| one.first_seq.to_be_bytes().into(),
        )
    }
}

impl<'f, S: Writes<'f>> Conversations<'_, S> {
    /// Creates or updates a conversation as a capture does: when someone joins or leaves, for one.
    pub fn upsert(&self, connector: &str, place: impl Into<Place>) -> S::Out<Conversation> {
        let plan = || {
            let (visit, connector) = (
                Visit::new(self.scope, connector, place.into())?,
                KnownConnector::new(self.scope, connector)?,
            );
            Ok((Locks::all([&visit.folder, &connector.folder]), (visit, connector)))
        };
        self.scope.write(plan, |tx, (visit, connector)| {
            connector.register(tx).and_then(|()| visit.upsert(tx, Made::BeforeNow))
        })
    }

    /// Erases a conversation, its runs and its intake events, and says whether there was anything. The delivery
    /// keys and the external ids of its messages stay, so that a retry brings nothing back. Memories that came from it enter no context again.
    pub fn delete(&self, id: impl Into<ConversationId>) -> S::Out<bool> {
        let plan = || self.scope.whole_conversation(id.into()).map(|whole| (whole.locks(), whole));
        self.scope.write(plan, |tx, whole| {
            let (had_events, exists) = (queue::erase(tx, &whole.queue)?, files::exists(tx, &whole.folder)?);
            deletions::list_as_erased(tx, &whole.folder, &whole.erased)?;
            whole
                .runs(tx)?
                .iter()
                .chain(exists.then_some(&whole.folder))
                .try_for_each(|one| tx.remove_folder(one))?;
            Ok(exists || had_events)
        })
    }
}

/// Every folder that belongs to a conversation.
#[derive(Clone)]
pub struct Whole {
    pub folder: Folder,
    pub queue: Folder,
    pub erased: Folder,
    runs: Scan,
}

impl Whole {
    /// No run can start while the conversation is locked.
    pub fn locks(&self) -> Locks {
        let whole = self.clone();
        Locks::all([&self.folder, &self.queue, &self.erased])
            .and(Locks::when_locked(move |view| whole.runs(view)))
    }

    pub fn runs(&self, view: &dyn View) -> Result<Vec<Folder>> {
        Ok(view.scan(&self.runs)?.iter().map(|row| self.runs.collection.folder(&row.name)).collect())
    }
}

/// A conversation that a connector has described.
pub struct Visit {
    pub id: ConversationId,
    pub folder: Folder,
    connector: String,
    place: Place,
}

impl Visit {
    pub fn new<S: Scope>(perspective: &Perspective<S>, connector: &str, place: Place) -> Result<Self> {
        place.members.iter().flatten().chain([&place.id]).try_for_each(|id| name_for(id).map(drop))?;
        if place.kind == Some(ConversationKind::Session) {
            return Err(Error::Invalid("the kind `session` is for the conversations of sessions".into()));
        }
        let id = perspective.conversation_id(connector, &place.id);
        Ok(Self { folder: perspective.folder::<Conversation>(&id)?, id, connector: connector.into(), place })
    }

    pub fn state_members(&self, tx: &mut Tx, made: Made) -> Result<()> {
        let Some(listed) = &self.place.members else { return Ok(()) };
        members::state(
            tx,
            &self.folder,
            listed.iter().cloned().collect(),
            self.place.at.map_or(made, Made::At),
        )
    }

    pub fn upsert(self, tx: &mut Tx, made: Made) -> Result<Conversation> {
        self.state_members(tx, made)?;
        let Self { id, folder, connector, place } = self;
        let Place { id: external_id, kind, topic, at, metadata, .. } = place;
        let made = at.map_or(made, Made::At);
        let at = if let Made::At(at) = made { Some(at) } else { None };
        let old = documents::load::<Conversation>(tx, &folder)?;
        let before = old.as_ref().map(|old| old.value.clone()).unwrap_or_else(|| Conversation {
            created_at: at.map_or(tx.now(), |at| at.min(tx.now())),
            changed_at: Timestamp::MIN,
            ..Conversation::default()
        });
        if !before.is_tracked {
            edits::list_missing(tx, &folder)?;
            members::edit(tx, &folder, |members, tx| members.hear_past_speakers(tx, &folder, tx.now()))?;
        }
        let before =
            Conversation { id, connector: connector.into(), external_id, is_tracked: true, ..before };
        let Some(changed_at) = unless_outdated(at, before.changed_at, tx) else {
            return documents::write(tx, &folder, old.as_ref(), before);
        };
        let (kind, topic) = (kind.unwrap_or(before.kind.clone()), topic.or(before.topic.clone()));
        let mut conversation = Conversation { kind, topic, ..before.clone() };
        merge(&mut conversation.metadata, metadata);
        let changed_at = if old.is_some() && conversation == before { before.changed_at } else { changed_at };
        let conversation = Conversation { changed_at, ..conversation };
        if old.as_ref().is_some_and(|old| old.value == conversation) {
            return Ok(conversation);
        }
        documents::write(tx, &folder, old.as_ref(), conversation)
    }
}
