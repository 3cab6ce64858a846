//! Envelopes around an application's own types.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::Object;

id! {
    /// The id of a document, or the name of a log, in an application's own collection.
    ItemId
}

/// A document of an application's own type. It is made from `(id, value)`, and dereferences to the value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Item<T> {
    /// Its id.
    #[serde(default)]
    pub id: ItemId,
    /// When it was made. The store fills in a default.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// Fields beside the value.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    pub metadata: Object,
    /// The application's value.
    pub value: T,
}

impl<Id: Into<ItemId>, T> From<(Id, T)> for Item<T> {
    fn from((id, value): (Id, T)) -> Self {
        Self { id: id.into(), created_at: Timestamp::UNIX_EPOCH, metadata: Object::new(), value }
    }
}

impl<T> std::ops::Deref for Item<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> std::ops::DerefMut for Item<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// A line of an application's own log.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LogEntry<T> {
    /// Its place in the log. Seqs start at 1 and are never reused.
    pub seq: u64,
    /// What it is deduplicated by.
    #[serde(rename = "external_id")]
    pub key: Option<String>,
    /// When it was appended.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub at: Timestamp,
    /// The application's value.
    pub value: T,
}

impl<T> From<T> for LogEntry<T> {
    /// An entry that has no seq yet.
    fn from(value: T) -> Self {
        Self { seq: 0, key: None, at: Timestamp::UNIX_EPOCH, value }
    }
}

/// What is known of an application's own log without reading it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct LogInfo {
    /// Its name.
    pub id: ItemId,
    /// When it was begun.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// The highest seq at its last rewrite, so that none of those is used again.
    pub rewritten_through: u64,
    /// The application's own fields.
    pub metadata: Object,
}
