//! A store in a temporary directory, with what a person does to its files.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sheafdb::{Message, NewMessage, NewSession, SessionHeader, Store};
use tempfile::TempDir;
use walkdir::WalkDir;

/// How long a test waits for what must happen. It says nothing of speed.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const LOG: &str = "messages.jsonl";
pub const SESSION: &str = "session.json";

pub struct Site(TempDir);

impl Site {
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A closed store. Each chat is titled with its id, and holds "one", "two" and "three".
    pub fn with_chats(chats: &[&str]) -> Self {
        let site = Self::empty();
        let store = site.open();
        let mut batch = store.batch();
        for &chat in chats {
            batch.sessions().create(NewSession::for_user("ada").id(chat).title(chat));
            batch.messages(chat).append_all(["one", "two", "three"].map(NewMessage::user));
        }
        batch.commit().map(|()| site).unwrap()
    }

    pub fn open(&self) -> Store {
        Store::open(self.root()).unwrap()
    }

    /// The directory that holds the store's.
    pub fn outside(&self) -> &Path {
        self.0.path()
    }

    pub fn root(&self) -> PathBuf {
        self.outside().join("data")
    }

    pub fn chat(&self, chat: &str) -> PathBuf {
        self.root().join("default/conversations").join(chat)
    }

    pub fn read(&self, chat: &str, file: &str) -> String {
        fs::read_to_string(self.chat(chat).join(file)).unwrap()
    }

    /// Saves a file as an editor does: under another name first.
    pub fn save(&self, chat: &str, file: &str, content: impl AsRef<[u8]>) {
        let temp = self.chat(chat).join(".edited.swp");
        fs::write(&temp, content).and_then(|()| fs::rename(temp, self.chat(chat).join(file))).unwrap();
    }

    pub fn replace(&self, chat: &str, file: &str, from: &str, to: &str) {
        let text = self.read(chat, file);
        assert!(text.contains(from), "{from} is not in {text}");
        self.save(chat, file, text.replace(from, to));
    }

    pub fn retitle(&self, chat: &str, title: &str) {
        let mut session: serde_json::Value = self.read(chat, SESSION).parse().unwrap();
        session["title"] = title.into();
        self.save(chat, SESSION, session.to_string());
    }

    /// Every file in the store, with its bytes.
    pub fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        files_in(&self.root()).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// The same, without the files that an open handle changes although nothing is stored.
    pub fn stored_contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let mut files = self.contents();
        files.retain(|path, _| !["state", "heartbeat", "lock"].iter().any(|name| path.ends_with(name)));
        files
    }

    pub fn holders_of(&self, text: impl AsRef<[u8]>) -> Vec<PathBuf> {
        let holds = |bytes: &[u8]| memchr::memmem::find(bytes, text.as_ref()).is_some();
        self.contents().into_iter().filter(|(_, bytes)| holds(bytes)).map(|(path, _)| path).collect()
    }

    pub fn has_set_aside(&self, text: impl AsRef<[u8]>) -> bool {
        self.holders_of(text).iter().any(|path| path.starts_with(self.root().join(".sheaf/lost+found")))
    }
}

pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(directory).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// `cp -r`.
pub fn copy_tree(from: &Path, to: &Path) {
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).and_then(|()| fs::copy(file, copy)).unwrap();
    }
}

pub fn say(store: &Store, chat: &str, text: &str) -> Message {
    store.messages(chat).append(NewMessage::user(text)).unwrap().message
}

pub fn texts(store: &Store, chat: &str) -> Vec<String> {
    store.messages(chat).all().unwrap().iter().map(|message| message.content().text).collect()
}

pub fn sidebar(store: &Store) -> Vec<Arc<SessionHeader>> {
    store.sessions().headers().limit(usize::MAX).fetch().unwrap().whole().unwrap()
}

/// The ids in the sidebar, sorted.
pub fn listed(store: &Store) -> Vec<String> {
    let mut ids: Vec<_> = sidebar(store).iter().map(|header| header.id.to_string()).collect();
    ids.sort();
    ids
}

pub fn row(store: &Store, chat: &str) -> Arc<SessionHeader> {
    sidebar(store).into_iter().find(|header| header.id.as_str() == chat).expect("it is listed")
}
