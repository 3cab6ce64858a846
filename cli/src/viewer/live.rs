//! The handle that the viewer reads through, and what has changed.
//!
//! Watching and checking a large store takes seconds. Until that is done, an unwatched handle serves what was
//! listed when the store was last closed.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::{Value, json};
use sheafdb::backend::{Cursor, name_for};
use sheafdb::{Result, Store};

/// Short, so that the thread of a page that has been closed ends soon.
const WAIT: Duration = Duration::from_secs(5);
/// The first screen is served before the slow work begins to compete with it.
const HEAD_START: Duration = Duration::from_millis(300);
const MOST_FOLDERS: usize = 256;

pub struct Live {
    first: Store,
    /// How the paths in its namespace begin.
    prefix: String,
    watched: OnceLock<Store>,
}

impl Live {
    pub fn start(
        first: Store,
        namespace: &str,
        watched: impl FnOnce() -> Result<Store> + Send + 'static,
    ) -> Result<Arc<Self>> {
        let live = Arc::new(Self { first, prefix: name_for(namespace)? + "/", watched: OnceLock::new() });
        let shared = live.clone();
        std::thread::spawn(move || {
            std::thread::sleep(HEAD_START);
            let ready =
                watched().and_then(|store| store.sessions().headers().limit(1).fetch().map(|_| store));
            // The first handle meets the same error, and shows it.
            shared.watched.get_or_init(|| ready.unwrap_or_else(|_| shared.first.clone()));
            shared.first.backend().wake();
        });
        Ok(live)
    }

    pub fn store(&self) -> &Store {
        self.watched.get().unwrap_or(&self.first)
    }

    pub fn is_ready(&self) -> bool {
        self.watched.get().is_some()
    }

    /// Waits for changes after `cursor`. The folders are `null` if anything may have changed.
    pub fn changes(&self, cursor: Option<&str>) -> Result<Value> {
        let is_ready = self.is_ready();
        let after = cursor.and_then(|cursor| serde_json::from_str::<(bool, [u64; 3])>(cursor).ok());
        let after = after.filter(|(was_ready, _)| *was_ready == is_ready).map(|(_, place)| Cursor(place));
        let changes = if is_ready { self.store() } else { &self.first }.backend().changes(after, WAIT)?;
        let folders = changes.folders.filter(|folders| after.is_some() && folders.len() <= MOST_FOLDERS);
        let paths = folders.as_ref().map(|folders| {
            Vec::from_iter(
                folders.iter().map(|folder| folder.path()).filter(|path| path.starts_with(&self.prefix)),
            )
        });
        Ok(json!({"cursor": json!([is_ready, changes.cursor.0]).to_string(), "folders": paths}))
    }
}
