//! Get, save, update, delete and list, written once for every kind of document that has a folder of its own.

use std::marker::PhantomData;

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::slot::{self, Revision, Stored};
use super::tx::Tx;
use super::vectors::registry;
use super::{Locks, Query, Reads, Repo, Scope, Writes};
use crate::backend::{Collection, Folder, Group, Header, View, is_plain, name_for};
use crate::error::{Error, Result};

/// A kind of document that a [`Documents`] port holds.
pub trait Document: Serialize + DeserializeOwned + Clone + Send + 'static {
    /// The type of its id.
    type Id: AsRef<str> + From<String> + Send + 'static;

    #[doc(hidden)]
    const KIND: &'static str;
    #[doc(hidden)]
    const COLLECTION: &'static str;
    #[doc(hidden)]
    const FILE: &'static str;

    /// If not, it lies in the folder of something else, which it neither creates nor deletes.
    #[doc(hidden)]
    const OWNS_FOLDER: bool = true;

    #[doc(hidden)]
    fn id(&self) -> Option<&str>;
    #[doc(hidden)]
    fn set_id(&mut self, id: Self::Id);
    #[doc(hidden)]
    fn created_at(&mut self) -> &mut Timestamp;

    /// What to lock, besides its folder, to write `new` or, for `None`, to update a document.
    #[doc(hidden)]
    fn guards(_new: Option<&Self>, _: &Collection) -> Result<Locks> {
        Ok(Locks::default())
    }

    /// Checks and completes a document that is about to replace `old`.
    #[doc(hidden)]
    fn admit(&mut self, _old: Option<&Self>, _: &mut Tx, _: &Folder) -> Result<()> {
        Ok(())
    }

    /// Whether a stored document still holds. One that does not counts as absent.
    #[doc(hidden)]
    fn is_served(&self, _: &dyn View, _: &Folder) -> Result<bool> {
        Ok(true)
    }

    /// Adds what its listings go by to its header.
    #[doc(hidden)]
    fn index(&self, _: &mut Header) {}

    /// Finds the folders that are deleted along with a document's.
    #[doc(hidden)]
    const DEPENDENTS: Option<Dependents> = None;

    /// The groups that `list` starts from.
    #[doc(hidden)]
    fn listed_by_default() -> Vec<Group> {
        vec![listed::<Self>()]
    }

    /// Whether a folder holds something for `delete` to remove.
    #[doc(hidden)]
    fn exists(view: &dyn View, folder: &Folder) -> Result<bool> {
        Ok(view.size(folder, Self::FILE)?.is_some())
    }
}

/// With `true` the folders are locked, and what the headers say is checked against the documents.
pub type Dependents = fn(&dyn View, &Folder, bool) -> Result<Vec<Folder>>;

/// Declares the part of a [`Document`] that follows from its fields.
macro_rules! document {
    ($id:ty, $kind:literal, $collection:expr, $file:expr) => {
        type Id = $id;
        const KIND: &'static str = $kind;
        const COLLECTION: &'static str = $collection;
        const FILE: &'static str = $file;

        fn id(&self) -> Option<&str> {
            self.id.assigned()
        }

        fn set_id(&mut self, id: $id) {
            self.id = id;
        }

        fn created_at(&mut self) -> &mut jiff::Timestamp {
            &mut self.created_at
        }
    };
}
pub(crate) use document;

/// Declares how a kind's port is made, and that a transaction can lock its ids.
macro_rules! port {
    ($name:ident, $document:ty $(, $id:ty)?) => {
        impl<'a, S: $crate::repo::Scope> $crate::repo::Documents<'a, $document, S> {
            pub(crate) fn $name(scope: &'a S) -> Self {
                Self::new(scope)
            }
        }

        $(impl $crate::repo::Lockable for $id {
            fn locks(&self, repo: &$crate::repo::Repo) -> $crate::Result<$crate::repo::Locks> {
                $crate::repo::documents::locks_of::<$document>(repo, self.as_str())
            }
        })?
    };
}
pub(crate) use port;

/// The documents of one kind. `S` is where the operations run: in a store, a batch or a transaction.
pub struct Documents<'a, T, S = Repo> {
    pub(crate) scope: &'a S,
    /// An error if the application gave it an invalid name.
    pub(crate) collection: Result<Collection>,
    kind: PhantomData<fn() -> T>,
}

impl<'a, T: Document, S: Scope> Documents<'a, T, S> {
    pub(crate) fn new(scope: &'a S) -> Self {
        Self::within(scope, Ok(scope.repo().collection(T::COLLECTION)))
    }

    pub(crate) fn within(scope: &'a S, collection: Result<Collection>) -> Self {
        Self { scope, collection, kind: PhantomData }
    }

    pub(crate) fn folder(&self, id: &str) -> Result<Folder> {
        Ok(self.collection.clone()?.folder(&name_for(id)?))
    }

    /// Gives a document a new id unless it has one, and returns its id.
    pub(crate) fn assign_id(&self, document: &mut T) -> String {
        let id = document.id().map_or_else(|| self.scope.repo().new_id(), Into::into);
        document.set_id(id.clone().into());
        id
    }

    pub(crate) fn guards(&self, new: Option<&T>) -> Result<Locks> {
        T::guards(new, self.collection.as_ref().map_err(Clone::clone)?)
    }
}

impl<'a, T: Document, S: Reads> Documents<'a, T, S> {
    /// The document, or `None` if there is none. A damaged one is an error.
    pub fn get(&self, id: impl Into<T::Id>) -> Result<Option<T>> {
        Ok(self.load(id.into())?.map(|(document, _)| document))
    }

    /// The document with its revision, for [`save_if`](Self::save_if).
    pub fn get_with_revision(&self, id: impl Into<T::Id>) -> Result<Option<(T, Revision)>> {
        Ok(self.load(id.into())?.map(|(document, stored)| (document, stored.revision())))
    }

    /// Lists the documents. Sessions (the top-level ones) and conversations come pinned first and then by
    /// latest activity; all other kinds by id.
    pub fn list(&self) -> Query<'a, T, S> {
        self.list_group(T::listed_by_default())
    }

    pub(crate) fn list_group(&self, groups: Vec<Group>) -> Query<'a, T, S> {
        Query::new(self.scope, self.collection.clone(), groups, |scope, collection, row| {
            let folder = collection.folder(&row.name);
            scope.read(std::slice::from_ref(&folder), |view| read(view, &folder))
        })
    }

    fn load(&self, id: T::Id) -> Result<Option<(T, Stored<T>)>> {
        let folder = self.folder(id.as_ref())?;
        let stored = self.scope.read(std::slice::from_ref(&folder), |view| load::<T>(view, &folder))?;
        Ok(stored.map(|stored| (with_id(stored.value.clone(), id), stored)))
    }
}

impl<'f, T: Document, S: Writes<'f>> Documents<'_, T, S> {
    /// Stores a new document and returns it, with its id. Fails if that id is taken.
    pub fn create(&self, document: impl Into<T>) -> S::Out<T> {
        self.put(document.into(), |new, old, _| match old {
            Some(_) => Err(Error::exists(T::KIND, new.id().unwrap_or_default())),
            None => Ok(Keep::New),
        })
    }

    /// Returns the stored document with this one's id, after storing this one if there was none.
    pub fn get_or_create(&self, document: impl Into<T>) -> S::Out<T> {
        self.put(document.into(), |_, old, _| Ok(if old.is_some() { Keep::Old } else { Keep::New }))
    }

    /// Creates or replaces a document. Fields in its file that Sheaf does not know are kept.
    pub fn save(&self, document: impl Into<T>) -> S::Out<T> {
        self.put(document.into(), |_, _, _| Ok(Keep::New))
    }

    /// Replaces a document if it is still at `revision`, and fails with [`Error::Conflict`] if not.
    pub fn save_if(&self, document: impl Into<T>, revision: Revision) -> S::Out<T> {
        self.put(document.into(), move |_, old, folder| {
            slot::check_revision(old, revision, || folder.join(T::FILE)).map(|()| Keep::New)
        })
    }

    /// Changes a document under its lock, so that no other change is lost, and returns the result.
    pub fn update(&self, id: impl Into<T::Id>, change: impl FnOnce(&mut T) + Send + 'f) -> S::Out<T> {
        self.try_update(id, |document| {
            change(document);
            Ok(())
        })
    }

    /// As [`update`](Self::update), but `change` may refuse, and then nothing is written.
    pub fn try_update(
        &self,
        id: impl Into<T::Id>,
        change: impl FnOnce(&mut T) -> Result<()> + Send + 'f,
    ) -> S::Out<T> {
        let id = id.into().as_ref().to_owned();
        self.write_to(&id.clone(), self.guards(None), move |tx, folder| {
            update(tx, folder, &id, |document, _| change(document))
        })
    }

    /// Deletes a document, damaged or not, with all that belongs to it, and says whether there was one. No
    /// copy is left in any file of the store.
    pub fn delete(&self, id: impl Into<T::Id>) -> S::Out<bool> {
        let id = id.into();
        let dependents = self.folder(id.as_ref()).map(|folder| dependents_of::<T>(&folder));
        self.write_to(id.as_ref(), dependents, |tx, folder| {
            if !T::OWNS_FOLDER {
                return tx.delete(folder, T::FILE);
            }
            if !T::exists(tx, folder)? {
                return Ok(false);
            }
            let dependents =
                T::DEPENDENTS.map(|find| find(tx, folder, true)).transpose()?.unwrap_or_default();
            dependents.iter().try_for_each(|dependent| tx.check_locked(dependent))?;
            remove_all(tx, dependents.iter().chain([folder])).map(|()| true)
        })
    }

    fn put(
        &self,
        mut document: T,
        decide: impl FnOnce(&T, Option<&Stored<T>>, &Folder) -> Result<Keep> + Send + 'f,
    ) -> S::Out<T> {
        let id = self.assign_id(&mut document);
        self.write_to(&id.clone(), self.guards(Some(&document)), move |tx, folder| {
            let old = load::<T>(tx, folder)?;
            match (decide(&document, old.as_ref(), folder)?, old) {
                (Keep::Old, Some(old)) => Ok(with_id(old.value, id.into())),
                (_, old) => write(tx, folder, old.as_ref(), document),
            }
        })
    }

    /// Runs `op` on the folder of `id`, with that and `guards` locked.
    pub(crate) fn write_to<R: Send + 'static>(
        &self,
        id: &str,
        guards: Result<Locks>,
        op: impl FnOnce(&mut Tx, &Folder) -> Result<R> + Send + 'f,
    ) -> S::Out<R> {
        let folder = self.folder(id);
        let locks = folder.clone().and_then(|folder| Ok(Locks::of(folder).and(guards?)));
        self.scope.write(locks, move |tx| op(tx, &folder?))
    }
}

enum Keep {
    Old,
    New,
}

/// The group that holds every document of a kind.
pub fn listed<T: Document>() -> Group {
    Group::new("kind", T::KIND)
}

pub fn dependents_of<T: Document>(folder: &Folder) -> Locks {
    let folder = folder.clone();
    let discover =
        T::DEPENDENTS.map(|find| std::sync::Arc::new(move |view: &dyn View| find(view, &folder, false)) as _);
    Locks { folders: Vec::new(), discover: discover.into_iter().collect() }
}

/// Erases folders, with what they keep outside the store.
pub fn remove_all<'a>(tx: &mut Tx, mut folders: impl Iterator<Item = &'a Folder>) -> Result<()> {
    folders.try_for_each(|folder| registry::release(tx, folder).and_then(|()| tx.remove_folder(folder)))
}

pub fn locks_of<T: Document>(repo: &Repo, id: &str) -> Result<Locks> {
    let collection = repo.collection(T::COLLECTION);
    Ok(Locks::of(collection.folder(&name_for(id)?)).and(T::guards(None, &collection)?))
}

pub fn require<T: Document>(view: &dyn View, folder: &Folder, id: &str) -> Result<()> {
    if T::exists(view, folder)? { Ok(()) } else { Err(Error::not_found(T::KIND, id)) }
}

pub fn load<T: Document>(view: &dyn View, folder: &Folder) -> Result<Option<Stored<T>>> {
    match slot::load::<T>(view, folder, T::FILE)? {
        Some(stored) if stored.value.is_served(view, folder)? => Ok(Some(stored)),
        _ => Ok(None),
    }
}

pub fn update<T: Document>(
    tx: &mut Tx,
    folder: &Folder,
    id: &str,
    change: impl FnOnce(&mut T, &Tx) -> Result<()>,
) -> Result<T> {
    let old = load::<T>(tx, folder)?.ok_or_else(|| Error::not_found(T::KIND, id))?;
    let mut document = with_id(old.value.clone(), id.to_owned().into());
    change(&mut document, tx)?;
    if document.id() != Some(id) {
        return Err(Error::Invalid(format!("an update cannot change the id of {} {id:?}", T::KIND)));
    }
    write(tx, folder, Some(&old), document)
}

/// The document in a folder whose id is not known yet.
pub fn read<T: Document>(view: &dyn View, folder: &Folder) -> Result<Option<T>> {
    Ok(load::<T>(view, folder)?.map(|Stored { value, .. }| {
        let id = id_in(folder, value.id());
        with_id(value, id.into())
    }))
}

/// The id of a folder whose document states `stated`. The name wins, so that a copied folder is a new one.
pub fn id_in(folder: &Folder, stated: Option<&str>) -> String {
    let leads_here =
        |id: &&str| !is_plain(folder.name()) && name_for(id).is_ok_and(|name| name == folder.name());
    stated.filter(leads_here).unwrap_or(folder.name()).into()
}

pub fn write<T: Document>(
    tx: &mut Tx,
    folder: &Folder,
    old: Option<&Stored<T>>,
    mut document: T,
) -> Result<T> {
    if *document.created_at() == Timestamp::UNIX_EPOCH {
        *document.created_at() = old.map_or_else(|| tx.now(), |old| *old.value.clone().created_at());
    }
    document.admit(old.map(|old| &old.value), tx, folder)?;
    slot::store(tx, folder, T::FILE, old, &document)?;
    if old.is_none() && T::OWNS_FOLDER {
        tx.create_folder(folder)?;
    }
    Ok(document)
}

fn with_id<T: Document>(mut document: T, id: T::Id) -> T {
    document.set_id(id);
    document
}
