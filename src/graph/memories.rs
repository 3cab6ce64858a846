//! Memories: chains of revisions that never change.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Serialize;

use super::Perspective;
use crate::backend::{Folder, Header, Indexer, Key, Order, View};
use crate::error::{Damage, Error, Result};
use crate::model::perspective::{
    Actor, Audience, Conversation, Memory, MemoryId, NewMemory, Source, Widening,
};
use crate::repo::chats::messages;
use crate::repo::documents::{self, id_in};
use crate::repo::logs::{ALL, objects};
use crate::repo::tx::Tx;
use crate::repo::{List, Lockable, Locks, Page, Query, Reads, Repo, Scope, Writes, indexing};
use crate::text::Object;

pub const COLLECTION: &str = "memories";
pub const REVISIONS: &str = "revisions.jsonl";

/// Everything that an agent remembers, whoever may hear it. What a turn may use comes from
/// [`Perspective::context`] alone.
///
/// ```
/// # use sheafdb::{*, graph::*};
/// # use serde_json::json;
/// # let scout = Store::memory().perspective("scout")?;
/// let said = scout.capture(Observation::new("slack", "D1", "U7", "1", json!({"text": "I am vegan"})))?;
/// let memory = NewMemory::new("Ada is vegan", Audience::actors([&said.actor])).citing(said.reference());
/// let memory = scout.memories().remember(memory)?;
/// assert!(scout.memories().revise(&memory.id, NewMemory::new("Ada is vegan", Audience::Everyone)).is_err());
///
/// let consent = Widening { by: "U7".into(), reason: "She asked to tell the caterer".into(), releases_lineage: true };
/// assert_eq!(scout.memories().widen(&memory, Audience::Everyone, consent)?.revision, 2);
/// # Ok::<(), Error>(())
/// ```
pub struct Memories<'a, S = Repo>(&'a Perspective<S>);

/// A line of `revisions.jsonl`, whose seq is the revision.
#[derive(Serialize)]
struct NewLine<'a> {
    id: &'a MemoryId,
    at: Timestamp,
    text: &'a str,
    audience: &'a Audience,
    lineage: &'a BTreeSet<Source>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    released: &'a BTreeSet<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    widening: &'a Option<Widening>,
    #[serde(skip_serializing_if = "Object::is_empty")]
    metadata: &'a Object,
}

pub const INDEXER: Indexer = Indexer { version: 1, inputs: &[REVISIONS], compute: header };

fn header(view: &dyn View, folder: &Folder) -> Option<Header> {
    let (at, provisional) = match latest(view, folder) {
        Ok(memory) => (memory?.at, false),
        Err(error) => (Timestamp::MAX, !matches!(error, Error::Damaged(_))),
    };
    let rank = [&indexing::oldest_first(at).map(|byte| !byte), folder.name().as_bytes()].concat();
    Some(Header { summary: Vec::new(), rank, groups: Vec::new(), provisional })
}

impl<S: Scope> Perspective<S> {
    /// Its memories, unfiltered.
    pub fn memories(&self) -> Memories<'_, S> {
        Memories(self)
    }

    /// For a transaction to lock: a memory, and what `revision` refers to.
    pub fn lock_memory(&self, id: &MemoryId, revision: &NewMemory) -> impl Lockable + use<S> {
        self.memories().plan(id, &revision.audience, &revision.lineage).map(|(locks, _)| locks)
    }
}

impl<'a, S: Reads> Memories<'a, S> {
    /// A memory's latest revision.
    pub fn get(&self, id: impl Into<MemoryId>) -> Result<Option<Memory>> {
        let folder = self.0.folder_in(COLLECTION, id.into())?;
        self.0.look(&folder, |view| latest(view, &folder))
    }

    /// Lists the latest revision of each memory, newest first.
    pub fn list(&self) -> Query<'a, Memory, Perspective<S>> {
        Query::new(self.0, Ok(self.0.repo().collection(COLLECTION)), Vec::new(), |perspective, all, row| {
            let folder = all.folder(&row.name);
            perspective.look(&folder, |view| latest(view, &folder))
        })
    }

    /// Lists a memory's revisions, oldest first.
    pub fn revisions(&self, id: impl Into<MemoryId>) -> List<'a, Memory> {
        let (perspective, id): (_, MemoryId) = (self.0, id.into());
        let open = move |first| {
            let folder = perspective.folder_in(COLLECTION, &id)?;
            perspective.look(&folder, |view| {
                view.size(&folder, REVISIONS)?.ok_or_else(|| Error::not_found("memory", &id))?;
                read(view, &folder, first..=u64::MAX, Order::Ascending)
            })
        };
        List::by_seq(open, |memory| memory.revision)
    }
}

impl<'f, S: Writes<'f>> Memories<'_, S> {
    /// Begins a memory. Its sources, and those whom its audience names, must be in this perspective.
    pub fn remember(&self, memory: NewMemory) -> S::Out<Memory> {
        self.remember_as(self.0.repo().new_id(), memory)
    }

    /// As [`remember`](Self::remember), with an id from [`Store::new_id`](crate::Store::new_id), for a
    /// transaction to lock. Never use a forgotten memory's id again: what cited that one would cite this.
    pub fn remember_as(&self, id: impl Into<MemoryId>, new: NewMemory) -> S::Out<Memory> {
        let id: MemoryId = id.into();
        let plan = self.plan(&id, &new.audience, &new.lineage);
        self.0.write(
            || plan,
            move |tx, (folder, references)| {
                if tx.size(&folder, REVISIONS)?.is_some() {
                    return Err(Error::exists("memory", id));
                }
                references.check(tx)?;
                let NewMemory { text, audience, lineage, metadata } = new;
                let (released, widening, at) = Default::default();
                tx.create_folder(&folder)?;
                append(
                    tx,
                    &folder,
                    Memory { id, revision: 0, at, text, audience, lineage, released, widening, metadata },
                )
            },
        )
    }

    /// Adds a revision, which inherits the lineage of those before it. Its audience may be the same or narrower.
    /// Sources that a widening has released bind it again, unless it says the same as the revision before.
    pub fn revise(&self, id: impl Into<MemoryId>, new: NewMemory) -> S::Out<Memory> {
        let id: MemoryId = id.into();
        let plan = self.plan(&id, &new.audience, &new.lineage);
        self.0.write(
            || plan,
            move |tx, (folder, references)| {
                let mut old = latest(tx, &folder)?.ok_or_else(|| Error::not_found("memory", &id))?;
                references.check(tx)?;
                let NewMemory { text, audience, mut lineage, metadata } = new;
                if !audience.is_within(&old.audience) {
                    return Err(Error::Invalid(format!(
                        "a revision cannot widen the audience of memory {id:?}; use `widen`"
                    )));
                }
                lineage.append(&mut old.lineage);
                if (&text, &metadata) != (&old.text, &old.metadata) {
                    lineage.append(&mut old.released);
                }
                append(tx, &folder, Memory { text, audience, lineage, metadata, widening: None, ..old })
            },
        )
    }

    /// Gives a memory any other audience, in a revision that records who decided and why. The decision was about
    /// one text, so it fails with [`Error::Conflict`] unless `memory` is the latest revision.
    pub fn widen(&self, memory: &Memory, audience: Audience, widening: Widening) -> S::Out<Memory> {
        let (id, revision) = (memory.id.clone(), memory.revision);
        let plan = self.plan(&id, &audience, &BTreeSet::new());
        self.0.write(
            || plan,
            move |tx, (folder, references)| {
                let mut memory = latest(tx, &folder)?.ok_or_else(|| Error::not_found("memory", &id))?;
                references.check(tx)?;
                if widening.by.trim().is_empty() || widening.reason.trim().is_empty() {
                    return Err(Error::Invalid("a widening must say who decided, and why".into()));
                }
                if memory.revision != revision {
                    return Err(Error::Conflict(format!(
                        "memory {id:?} has been revised since; decide again"
                    )));
                }
                if widening.releases_lineage {
                    memory.released.append(&mut memory.lineage);
                }
                append(tx, &folder, Memory { audience, widening: Some(widening), ..memory })
            },
        )
    }

    /// Erases a memory with all its revisions, and says whether there was one. Those that came from it enter no
    /// context again.
    pub fn forget(&self, id: impl Into<MemoryId>) -> S::Out<bool> {
        self.0.write_to(self.0.folder_in(COLLECTION, id.into()), |tx, folder| {
            match tx.size(folder, REVISIONS)? {
                Some(_) => tx.remove_folder(folder).map(|()| true),
                None => Ok(false),
            }
        })
    }
}

impl<S: Scope> Memories<'_, S> {
    fn plan(
        &self,
        id: &MemoryId,
        audience: &Audience,
        lineage: &BTreeSet<Source>,
    ) -> Result<(Locks, (Folder, References))> {
        let mut all = Vec::new();
        match audience {
            Audience::Everyone => {}
            Audience::Conversation(id) => {
                all.push((self.0.folder::<Conversation>(id)?, Reference::Conversation))
            }
            Audience::Actors(actors) => {
                for actor in actors {
                    all.push((self.0.folder::<Actor>(actor)?, Reference::Actor));
                }
            }
        }
        for source in lineage {
            all.push((self.0.folder_of(source)?, Reference::Source(source.clone())));
        }
        let folder = self.0.folder_in(COLLECTION, id)?;
        Ok((Locks::all(all.iter().map(|(folder, _)| folder).chain([&folder])), (folder, References(all))))
    }
}

impl<S: Scope> Perspective<S> {
    pub(super) fn folder_of(&self, source: &Source) -> Result<Folder> {
        match source {
            Source::Message(message) => self.folder::<Conversation>(&message.conversation),
            Source::Memory { id, .. } => self.folder_in(COLLECTION, id),
        }
    }
}

struct References(Vec<(Folder, Reference)>);

enum Reference {
    Conversation,
    Actor,
    Source(Source),
}

impl References {
    fn check(&self, view: &dyn View) -> Result<()> {
        self.0.iter().try_for_each(|(folder, reference)| match reference {
            Reference::Conversation => documents::require::<Conversation>(view, folder, folder.name()),
            Reference::Actor => documents::require::<Actor>(view, folder, folder.name()),
            Reference::Source(Source::Message(message)) => {
                let found = messages::find(view, folder, Key::ExternalId, &message.external_id)?;
                found.map(drop).ok_or_else(|| Error::not_found("captured message", &message.external_id))
            }
            Reference::Source(Source::Memory { id, revision: number }) => revision(view, folder, *number)?
                .map(drop)
                .ok_or_else(|| Error::not_found("memory", format!("{id}, revision {number}"))),
        })
    }
}

/// Any damage is an error: the line that is lost may be the one that narrowed the audience.
pub fn latest(view: &dyn View, folder: &Folder) -> Result<Option<Memory>> {
    if view.log_state(folder, REVISIONS)?.damaged > 0 {
        return Err(Damage::new(folder.join(REVISIONS), None, "some lines are damaged").into());
    }
    read(view, folder, ALL, Order::Descending)?.next().transpose()
}

/// Whether any revision cannot be read, even one before the latest.
pub fn is_damaged(view: &dyn View, folder: &Folder) -> Result<bool> {
    Ok(!Page::gather(read(view, folder, ALL, Order::Ascending)?, usize::MAX)?.damage.is_empty())
}

/// Repeats the last revision that can be read, for nobody to hear.
pub fn withdraw(tx: &mut Tx, folder: &Folder) -> Result<()> {
    let (last, audience) =
        (Page::gather(read(tx, folder, ALL, Order::Descending)?, 1)?, Audience::Actors([].into()));
    let heard = last.into_iter().find(|last| last.audience != audience);
    heard.map_or(Ok(()), |last| append(tx, folder, Memory { audience, widening: None, ..last }).map(drop))
}

pub fn revision(view: &dyn View, folder: &Folder, number: u64) -> Result<Option<Memory>> {
    read(view, folder, number..=number, Order::Ascending)?.next().transpose()
}

fn read(
    view: &dyn View,
    folder: &Folder,
    seqs: crate::backend::Seqs,
    order: Order,
) -> Result<impl Iterator<Item = Result<Memory>> + use<>> {
    let (revisions, folder) = (objects::<Memory>(view, folder, REVISIONS, seqs, order)?, folder.clone());
    Ok(revisions.map(move |memory| {
        memory.map(|memory| Memory { id: id_in(&folder, memory.id.assigned()).into(), ..memory })
    }))
}

fn append(tx: &mut Tx, folder: &Folder, memory: Memory) -> Result<Memory> {
    let (Memory { id, text, audience, lineage, released, widening, metadata, .. }, at) = (&memory, tx.now());
    let line = NewLine { id, at, text, audience, lineage, released, widening, metadata };
    Ok(Memory { revision: tx.append_object(folder, REVISIONS, &line)?, at, ..memory })
}
