use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::text::{Json, Object};

id! {
    /// The id of a message, unique within its conversation.
    MessageId
}

open_enum! {
    /// Who speaks in a message.
    Role { Unknown = "unknown", User = "user", Assistant = "assistant", System = "system", Tool = "tool" }
}

/// A stored message: Sheaf's envelope around the caller's body.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// Its place in the conversation. Seqs start at 1, are never reused, and are the only order.
    pub seq: u64,
    /// Its id.
    pub id: MessageId,
    /// When it was said.
    pub at: Timestamp,
    /// Who speaks.
    pub role: Role,
    /// Who sent it, among several with one role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// The turn that it belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    /// Its id in the system that it came from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    /// Its length in tokens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_count: Option<u64>,
    /// A shorter text to put in a context window in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compressed: Option<String>,
    /// The files that came with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    /// The application's own fields.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub metadata: Object,
    /// The same message in a shape that Sheaf knows, if the body has one of the application's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_as: Option<Json>,
    /// The caller's JSON, verbatim.
    pub body: Json,
}

impl Message {
    /// With none of the optional fields.
    pub(crate) fn bare(seq: u64, id: MessageId, at: Timestamp, role: Role, body: Json) -> Self {
        let (sender, turn, external_id, token_count, compressed, attachments, metadata) = Default::default();
        Self {
            seq,
            id,
            at,
            role,
            sender,
            turn,
            external_id,
            token_count,
            compressed,
            attachments,
            metadata,
            read_as: None,
            body,
        }
    }

    pub(crate) fn readable(&self) -> &Json {
        self.read_as.as_ref().unwrap_or(&self.body)
    }
}

/// A file that came with a message. It lives in the conversation's own folder.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Attachment {
    /// Its file name.
    pub name: String,
    /// Its media type, such as `image/png`.
    pub media_type: String,
    /// Its size in bytes.
    pub size: u64,
    /// The blake3 hash of its content, in hex.
    pub blake3: String,
}

/// A message to append. As JSON it is an envelope: an object with `body` and any of the other fields.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewMessage {
    pub(crate) body: Json,
    #[serde(default)]
    pub(crate) id: MessageId,
    pub(crate) at: Option<Timestamp>,
    pub(crate) role: Option<Role>,
    pub(crate) sender: Option<String>,
    pub(crate) turn: Option<String>,
    pub(crate) external_id: Option<String>,
    #[serde(default, deserialize_with = "whole_number")]
    pub(crate) token_count: Option<u64>,
    pub(crate) read_as: Option<Json>,
    #[serde(default, deserialize_with = "crate::text::metadata")]
    pub(crate) metadata: Object,
    #[serde(skip)]
    pub(crate) attachments: Vec<Attachment>,
}

impl NewMessage {
    /// A message with this body, which must be a JSON object. The role is read from it, unless one is set.
    pub fn new(body: impl Into<Json>) -> Self {
        let (id, at, role, sender, turn, external_id, token_count, metadata, attachments) =
            Default::default();
        Self {
            body: body.into(),
            id,
            at,
            role,
            sender,
            turn,
            external_id,
            token_count,
            read_as: None,
            metadata,
            attachments,
        }
    }

    /// A message whose body is `body`, serialized.
    pub fn from_body<T: Serialize + ?Sized>(body: &T) -> Result<Self> {
        Json::new(body).map(Self::new)
    }

    /// `{"role": role, "content": text}`
    pub fn text(role: Role, text: impl AsRef<str>) -> Self {
        let body =
            Object::from([("role".into(), role.as_str().into()), ("content".into(), text.as_ref().into())]);
        Self::new(Json::new(&body).expect("two strings are JSON")).role(role)
    }

    /// A user's text.
    pub fn user(text: impl AsRef<str>) -> Self {
        Self::text(Role::User, text)
    }

    /// An assistant's text.
    pub fn assistant(text: impl AsRef<str>) -> Self {
        Self::text(Role::Assistant, text)
    }

    /// A system prompt.
    pub fn system(text: impl AsRef<str>) -> Self {
        Self::text(Role::System, text)
    }

    setters! {
        /// Chooses the id.
        id: MessageId => id;
        /// Sets the time, which is otherwise now.
        at: Timestamp => at;
        /// Sets the role.
        role: Role => role;
        /// Sets the sender.
        sender: String => sender;
        /// Sets the turn.
        turn: String => turn;
        /// Sets the external id. Appending a second message with it returns the first, and changes nothing.
        external_id: String => external_id;
        /// Sets the application's own fields.
        metadata: Object => metadata;
        /// For a body in a shape of your own: the same message in a shape that Sheaf knows. It is stored with the
        /// message, so that previews, search and windows go by it in every program.
        read_as: Json => read_as;
    }

    /// Sets the length in tokens.
    #[must_use]
    pub fn token_count(self, token_count: u64) -> Self {
        Self { token_count: Some(token_count), ..self }
    }
}

/// What an append did.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Appended {
    /// The message as it is stored.
    pub message: Message,
    /// Whether its external id was there already, so that nothing changed.
    pub duplicate: bool,
}

/// A change to a message's envelope. Fields that are left out stay as they are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Amendment {
    /// Replaces the token count.
    #[serde(skip_serializing_if = "Option::is_none", deserialize_with = "whole_number")]
    #[cfg_attr(test, schemars(with = "Option<u64>"))]
    pub token_count: Option<u64>,
    /// Replaces the compressed text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compressed: Option<String>,
    /// Sets these keys of the metadata; a `null` removes its key.
    #[serde(skip_serializing_if = "Object::is_empty")]
    pub metadata: Object,
}

impl Amendment {
    pub(crate) fn apply_to(&self, message: &mut Message) {
        message.token_count = self.token_count.or(message.token_count);
        message.compressed = self.compressed.clone().or(message.compressed.take());
        for (key, value) in &self.metadata {
            if value.is_null() {
                message.metadata.shift_remove(key);
            } else {
                message.metadata.insert(key.clone(), value.clone());
            }
        }
    }
}

/// A reply that is still being streamed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Draft {
    /// The id that its message will have.
    pub id: MessageId,
    /// When its first chunk came.
    pub started_at: Timestamp,
    /// How many chunks have come.
    pub chunks: u64,
    /// The chunks, joined.
    pub text: String,
}

/// Python and spreadsheets write a count as `12.0`.
fn whole_number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let Some(number) = Option::<Json>::deserialize(deserializer)? else { return Ok(None) };
    let digits = match number.as_str().split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => number.as_str(),
    };
    digits
        .parse()
        .map(Some)
        .map_err(|_| serde::de::Error::custom("a count must be a whole number, 0 or more"))
}
