use serde::Serialize;
use serde::de::DeserializeOwned;

use super::own_logs::OwnLog;
use crate::backend::{Collection, Folder, name_for};
use crate::error::{Error, Result};
use crate::model::{Item, ItemId, LogInfo};
use crate::repo::documents::document;
use crate::repo::tx::Tx;
use crate::repo::{Document, Documents, Lockable, Locks, Query, Reads, Repo, Scope};
use crate::text::{self, Json};

/// A type that an application can keep in a collection of its own.
pub trait Value: Serialize + DeserializeOwned + Clone + Send + 'static {}
impl<T: Serialize + DeserializeOwned + Clone + Send + 'static> Value for T {}

/// An application's own documents, and beside them its own logs.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// let counters = store.collection::<u64>("counters");
/// counters.save(("users/ada", 1))?;
/// counters.update("users/ada", |counter| counter.value += 1)?;
/// assert_eq!(counters.list().prefix("users/").fetch()?[0].value, 2);
///
/// counters.log("history").append_keyed("monday", 7)?;
/// assert!(!counters.log("history").append_keyed("monday", 8)?.1);
/// # Ok::<(), Error>(())
/// ```
pub type Items<'a, T, S = Repo> = Documents<'a, Item<T>, S>;

impl<T: Value> Document for Item<T> {
    document!(ItemId, "item", "collections/", "item.json");

    fn admit(&mut self, _: Option<&Self>, _: &mut Tx, _: &Folder) -> Result<()> {
        readable_json(&self.value).map(drop)
    }
}

impl Document for LogInfo {
    document!(ItemId, "log", "logs/", "log.json");
}

impl<'a, T: Value, S: Scope> Items<'a, T, S> {
    pub(crate) fn collection(scope: &'a S, name: String) -> Self {
        Self::within(scope, own::<Item<T>>(scope.repo(), &name))
    }

    /// One of the collection's logs. The first append makes it.
    pub fn log(&self, name: impl Into<ItemId>) -> OwnLog<'a, T, S> {
        OwnLog::new(self.logs(), name.into())
    }

    /// The collection's logs as documents, to list them or to delete one.
    pub fn logs(&self) -> Documents<'a, LogInfo, S> {
        let beside = |items: Collection| {
            let name = items.path().rsplit('/').next().unwrap_or_default();
            self.scope.repo().collection(&[LogInfo::COLLECTION, name].concat())
        };
        Documents::within(self.scope, self.collection.clone().map(beside))
    }
}

impl<T: Value, S: Reads> Query<'_, Item<T>, S> {
    /// Only those whose id begins with `prefix`.
    pub fn prefix(self, prefix: &str) -> Self {
        self.ranked_from(prefix.as_bytes())
    }
}

impl<S: Reads> Query<'_, LogInfo, S> {
    /// Only those whose name begins with `prefix`.
    pub fn prefix(self, prefix: &str) -> Self {
        self.ranked_from(prefix.as_bytes())
    }
}

/// For a transaction to lock: the document and the log with this id, in the collection of this name.
#[derive(Debug, Clone, Copy)]
pub struct InCollection<'a>(pub &'a str, pub &'a str);

impl Lockable for InCollection<'_> {
    fn locks(&self, repo: &Repo) -> Result<Locks> {
        let (items, logs, name) =
            (own::<Item<Json>>(repo, self.0)?, own::<LogInfo>(repo, self.0)?, name_for(self.1)?);
        Ok(Locks::of(items.folder(&name)).and(Locks::of(logs.folder(&name))))
    }
}

fn own<T: Document>(repo: &Repo, name: &str) -> Result<Collection> {
    Ok(repo.collection(&[T::COLLECTION, &name_for(name)?].concat()))
}

/// Refuses a value that could not be read back, such as a NaN.
pub fn readable_json<T: Value>(value: &T) -> Result<Json> {
    let json = Json::new(value)?;
    match serde_json::from_str::<T>(json.as_str()) {
        Ok(_) => Ok(json),
        Err(error) => {
            Err(Error::Invalid(format!("the value could not be read back: {}", text::reason(&error))))
        }
    }
}
