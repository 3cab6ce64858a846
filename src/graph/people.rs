//! Connectors, identities and actors.

use jiff::Timestamp;

use super::Perspective;
use crate::backend::{Folder, Group, Header, View, name_for};
use crate::error::{Error, Result};
use crate::model::perspective::{Actor, ActorId, Connector, ConnectorId, Identity, IdentityId, Sender};
use crate::repo::documents::{self, document};
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Locks, Query, Reads, Repo, Scope, Writes};
use crate::text::Object;

/// The connectors that an agent has used.
pub type Connectors<'a, S = Repo> = Documents<'a, Connector, Perspective<S>>;

/// The people whom an agent has met.
pub type Actors<'a, S = Repo> = Documents<'a, Actor, Perspective<S>>;

/// The accounts that an agent has met.
///
/// ```
/// # use sheafdb::{*, graph::*};
/// # let scout = Store::memory().perspective("scout")?;
/// let on_slack = scout.identities().upsert("slack", Sender::from("U7").name("Ada"))?;
/// let on_phone = scout.identities().upsert("phone", "+44 7700 900123")?;
/// scout.identities().link(&on_phone.id, &on_slack.actor)?;
/// assert_eq!(scout.identities().list().actor(&on_slack.actor).fetch()?.len(), 2);
/// # Ok::<(), Error>(())
/// ```
pub type Identities<'a, S = Repo> = Documents<'a, Identity, Perspective<S>>;

impl Document for Connector {
    document!(ConnectorId, "connector", "connectors", "connector.json");
}

impl Document for Actor {
    document!(ActorId, "actor", "actors", "actor.json");
}

impl Document for Identity {
    document!(IdentityId, "identity", "identities", "identity.json");

    fn index(&self, header: &mut Header) {
        header.groups.push(Group::new("actor", self.actor.as_str()));
    }
}

impl<S: Scope> Perspective<S> {
    /// Its connectors.
    pub fn connectors(&self) -> Connectors<'_, S> {
        Documents::new(self)
    }

    /// Its identities.
    pub fn identities(&self) -> Identities<'_, S> {
        Documents::new(self)
    }

    /// Its actors.
    pub fn actors(&self) -> Actors<'_, S> {
        Documents::new(self)
    }
}

impl<'f, S: Writes<'f>> Connectors<'_, S> {
    /// Sets keys of a connector's metadata. A `null` removes its key.
    pub fn annotate(&self, id: impl Into<ConnectorId>, metadata: Object) -> S::Out<Connector> {
        edit(self, id.into(), |connector| merge(&mut connector.metadata, metadata))
    }
}

impl<'f, S: Writes<'f>> Actors<'_, S> {
    /// Sets keys of an actor's metadata. A `null` removes its key.
    pub fn annotate(&self, id: impl Into<ActorId>, metadata: Object) -> S::Out<Actor> {
        edit(self, id.into(), |actor| merge(&mut actor.metadata, metadata))
    }
}

impl<'f, S: Writes<'f>> Identities<'_, S> {
    /// Creates or updates an identity as a capture does, for someone who has not spoken yet.
    pub fn upsert(&self, connector: &str, sender: impl Into<Sender>) -> S::Out<Identity> {
        let plan = || Sighting::new(self.scope, connector, sender.into()).map(|seen| (seen.locks(), seen));
        self.scope.write(plan, |tx, sighting| sighting.upsert(tx, None))
    }

    /// Says that an identity is this actor's. From then on it hears what that actor may, and no longer what was
    /// only for its former one.
    pub fn link(&self, identity: impl Into<IdentityId>, actor: impl Into<ActorId>) -> S::Out<Identity> {
        let (id, actor): (IdentityId, ActorId) = (identity.into(), actor.into());
        let folders = self.folder(id.as_str()).and_then(|own| Ok([own, self.scope.folder::<Actor>(&actor)?]));
        let plan = || folders.map(|folders| (Locks::all(&folders), folders));
        self.scope.write(plan, move |tx, [own, theirs]| {
            documents::require::<Actor>(tx, &theirs, actor.as_str())?;
            documents::update(tx, &own, id.as_str(), |identity: &mut Identity, _| {
                identity.actor = actor;
                Ok(())
            })
        })
    }
}

impl<S: Reads> Query<'_, Identity, S> {
    /// Only this actor's.
    pub fn actor(self, actor: impl Into<ActorId>) -> Self {
        self.within(Group::new("actor", actor.into().as_str()))
    }
}

fn edit<'f, T: Document, S: Writes<'f>>(
    all: &Documents<T, Perspective<S>>,
    id: T::Id,
    change: impl FnOnce(&mut T) + Send + 'f,
) -> S::Out<T> {
    all.scope.write_to(all.folder(id.as_ref()), move |tx, folder| {
        documents::update(tx, folder, id.as_ref(), |document, _| {
            change(document);
            Ok(())
        })
    })
}

/// A `null` removes its key.
pub fn merge(metadata: &mut Object, changes: Object) {
    for (key, value) in changes {
        if value.is_null() {
            metadata.shift_remove(&key)
        } else {
            metadata.insert(key, value)
        };
    }
}

/// The time of a connector's statement, unless one that is stored is newer. No statement is from the future.
pub fn unless_outdated(at: Option<Timestamp>, stored: Timestamp, tx: &Tx) -> Option<Timestamp> {
    match at {
        Some(at) => Some(at.min(tx.now())).filter(|&at| at >= stored),
        None => Some(tx.now().max(stored)),
    }
}

/// A connector, with where it is stored.
pub struct KnownConnector {
    pub id: ConnectorId,
    pub folder: Folder,
}

impl KnownConnector {
    pub fn new<S: Scope>(perspective: &Perspective<S>, name: &str) -> Result<Self> {
        Ok(Self { id: name.into(), folder: perspective.folder::<Connector>(name)? })
    }

    pub fn register(&self, tx: &mut Tx) -> Result<()> {
        create_if_absent(tx, &self.folder, Connector { id: self.id.clone(), ..Connector::default() })
    }
}

/// An account that a connector has described.
pub struct Sighting {
    pub id: IdentityId,
    pub folder: Folder,
    sender: Sender,
    connector: KnownConnector,
    own_actor: (ActorId, Folder),
}

impl Sighting {
    pub fn new<S: Scope>(perspective: &Perspective<S>, connector: &str, sender: Sender) -> Result<Self> {
        name_for(&sender.id)?;
        let id = perspective.identity_id(connector, &sender.id);
        let actor = perspective.derive("actor", &[id.as_str()]);
        Ok(Self {
            folder: perspective.folder::<Identity>(&id)?,
            id,
            sender,
            connector: KnownConnector::new(perspective, connector)?,
            own_actor: (actor.as_str().into(), perspective.folder::<Actor>(&actor)?),
        })
    }

    /// The connector is locked only for a new identity, or all of its captures would wait for each other.
    pub fn locks(&self) -> Locks {
        let (identity, rest) =
            (self.folder.clone(), [&self.connector.folder, &self.own_actor.1].map(Clone::clone));
        Locks::of(self.folder.clone()).and(Locks::when_locked(move |view| {
            Ok(if view.size(&identity, Identity::FILE)?.is_none() { rest.to_vec() } else { Vec::new() })
        }))
    }

    /// Whose it is, without a change to it.
    pub fn actor(&self, view: &dyn View) -> Result<ActorId> {
        let stored = documents::read::<Identity>(view, &self.folder)?;
        Ok(stored.map_or_else(|| self.own_actor.0.clone(), |identity| identity.actor))
    }

    pub fn upsert(self, tx: &mut Tx, at: Option<Timestamp>) -> Result<Identity> {
        let Self { id, folder, sender, connector, own_actor: (actor, actor_folder) } = self;
        let old = documents::load::<Identity>(tx, &folder)?;
        let before = match &old {
            Some(old) => Identity { id, ..old.value.clone() },
            None => {
                connector.register(tx)?;
                create_if_absent(tx, &actor_folder, Actor { id: actor.clone(), ..Actor::default() })?;
                let (external_id, changed_at) = (sender.id, Timestamp::MIN);
                Identity {
                    id,
                    connector: connector.id,
                    external_id,
                    actor,
                    changed_at,
                    ..Identity::default()
                }
            }
        };
        let Some(changed_at) = unless_outdated(at, before.changed_at, tx) else { return Ok(before) };
        let mut identity = Identity { name: sender.name.or(before.name.clone()), ..before.clone() };
        merge(&mut identity.metadata, sender.metadata);
        if old.is_some() && identity == before {
            return Ok(before);
        }
        documents::write(tx, &folder, old.as_ref(), Identity { changed_at, ..identity })
    }
}

fn create_if_absent<T: Document>(tx: &mut Tx, folder: &Folder, document: T) -> Result<(), Error> {
    if T::exists(tx, folder)? { Ok(()) } else { documents::write(tx, folder, None, document).map(drop) }
}
