//! A chat as a format has read it.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Fields, Node};
use crate::formats::reader::{Reader, Wanted};
use crate::model::{NewMessage, Role, Session, Tokens, TraceHeader};
use crate::text::{self, Json, Object};

/// What tells a chat from all others, so that importing it again finds it.
pub enum ChatId {
    /// The source's own id, after the format's name. The chat may have grown when it comes again.
    Source(String),
    /// A hash of its content, the same whatever the file's indentation and line ends.
    Content(Box<blake3::Hasher>),
}

pub struct Chat<'a> {
    pub id: ChatId,
    /// Its id and parent are filled in when it is stored.
    pub session: Session,
    /// When the source last changed it, if it says so. That tells a newer export from an older one.
    pub updated_at: Option<Timestamp>,
    /// The chats that it may be a sub-session of, best first, with the call that started it.
    pub parents: Vec<(String, Option<String>)>,
    /// Parents come before their replies. They are taken one at a time, so that too many are never in memory.
    pub messages: Box<dyn Iterator<Item = Said> + 'a>,
    pub extras: Extras,
}

/// What a chat has besides its messages.
#[derive(Default)]
pub struct Extras {
    /// The source's fields for the whole chat.
    pub fields: Object,
    /// The records that are no messages.
    pub records: Vec<Json>,
    /// One for each call to a model.
    pub usage: Vec<TraceHeader>,
    /// The external ids of messages that the source has had, and no longer has.
    pub replaced: Vec<String>,
}

/// A message of the source.
pub struct Said {
    pub message: NewMessage,
    /// It was undone, or is on another branch than the one that the source shows.
    pub is_inactive: bool,
    /// The paths of the files to attach.
    pub files: Vec<String>,
}

impl ChatId {
    /// By the source's id if it has one, and otherwise by the content of `record`.
    pub fn of(format: &str, id: Node, record: &Fields) -> Self {
        match id.text() {
            id if id.is_empty() => Self::by_content(record),
            id => Self::Source(format!("{format}-{id}")),
        }
    }

    pub fn by_content(record: &Fields) -> Self {
        let mut hasher = Box::new(blake3::Hasher::new());
        hasher.update(&text::without_spaces(record.whole.json()));
        Self::Content(hasher)
    }
}

impl<'a> Chat<'a> {
    pub fn new(id: ChatId, messages: impl IntoIterator<Item = Said> + 'a) -> Self {
        let messages = Box::new(messages.into_iter());
        Self {
            id,
            session: Session::default(),
            updated_at: None,
            parents: Vec::new(),
            messages,
            extras: Extras::default(),
        }
    }

    pub fn titled(mut self, title: Node, began: Node) -> Self {
        self.session.title = title.label();
        self.session.created_at = began.time().unwrap_or_default();
        self
    }

    pub fn updated(self, at: Node) -> Self {
        Self { updated_at: at.time(), ..self }
    }

    /// Keeps the fields of `record`, but for those that hold the messages.
    pub fn keeping_fields(mut self, record: &Fields, but: &[&str]) -> Self {
        let others = record.iter().filter(|(key, _)| !but.contains(key));
        self.extras.fields = others.map(|(key, value)| (key.into(), value.to_json())).collect();
        self
    }
}

impl Extras {
    /// A later count under the same id replaces the one before it.
    pub fn count(&mut self, id: String, model: Node, at: Option<Timestamp>, tokens: Tokens) {
        self.usage.pop_if(|last| last.id == id.as_str());
        let started_at = at.unwrap_or_default();
        self.usage.push(TraceHeader {
            id: id.into(),
            model: model.label(),
            started_at,
            tokens,
            ..Default::default()
        });
    }

    /// Counts the usage that a body states.
    pub fn count_usage_in(&mut self, body: Node, id: String, model: Node, at: Option<Timestamp>) {
        if let Some(tokens) = Reader::read(body, Wanted::Role).usage {
            self.count(id, model, at, tokens);
        }
    }
}

impl Said {
    pub fn new(body: Node, external_id: Option<String>, at: Node) -> Self {
        let message = NewMessage { external_id, at: at.time(), ..NewMessage::new(body.to_json()) };
        Self { message, is_inactive: false, files: Vec::new() }
    }

    pub fn by(mut self, role: Role) -> Self {
        self.message.role = Some(role);
        self
    }

    pub fn inactive(self, is_inactive: bool) -> Self {
        Self { is_inactive, ..self }
    }
}

/// Makes ids for records that have none, from their content and how often that has come.
#[derive(Default)]
pub struct ContentIds(HashMap<blake3::Hash, u32>);

impl ContentIds {
    pub fn next(&mut self, record: &str) -> String {
        self.of_hash(blake3::hash(&text::without_spaces(record)))
    }

    pub fn of_hash(&mut self, hash: blake3::Hash) -> String {
        let (digest, occurrence) = (&hash.to_hex()[..24], self.0.entry(hash).or_default());
        *occurrence += 1;
        if *occurrence == 1 { digest.into() } else { format!("{digest}-{occurrence}") }
    }
}
