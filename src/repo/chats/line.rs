//! A message as a line of `messages.jsonl`.

use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::files;
use super::headers::PREVIEW_CHARS;
use crate::backend::{Folder, Line, View};
use crate::error::{Damage, Error, Result};
use crate::model::{Attachment, Content, Message, MessageId, Role, excerpt, role_of};
use crate::repo::tx::{Tx, write_numbered};
use crate::text::{self, Json, Object};

/// A longer body goes to `blobs/`, so that no line is slow to pass and a repeated body is stored once.
const INLINE_BYTES: usize = 128 << 10;

/// What precedes the body, which is the last field.
const BODY_KEY: &str = ",\"body\":";

/// A person who adds a line by hand need give only `seq` and `body`.
#[derive(Deserialize)]
pub struct StoredLine {
    pub seq: u64,
    pub id: Option<MessageId>,
    #[serde(default)]
    pub at: Timestamp,
    pub role: Option<Role>,
    sender: Option<String>,
    turn: Option<String>,
    pub external_id: Option<String>,
    token_count: Option<u64>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    metadata: Option<Box<Object>>,
    pub body: Option<Json>,
    /// The hash of a body that is in `blobs/`, and how its text begins.
    pub blob: Option<String>,
    pub excerpt: Option<String>,
    /// The line only keeps the seq and ids of a purged message from being used again.
    #[serde(default)]
    pub purged: bool,
}

#[derive(Serialize)]
struct NewLine<'a> {
    id: &'a MessageId,
    at: Timestamp,
    role: &'a Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    sender: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    turn: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_id: &'a Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    token_count: &'a Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachments: &'a Vec<Attachment>,
    #[serde(skip_serializing_if = "Object::is_empty")]
    metadata: &'a Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    blob: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    excerpt: Option<String>,
}

/// Queues `message`, whose seq is the next.
pub fn append(tx: &mut Tx, folder: &Folder, message: &Message) -> Result<()> {
    let Message { id, at, role, sender, turn, external_id, token_count, attachments, metadata, body, .. } =
        message;
    let mut line = NewLine {
        id,
        at: *at,
        role,
        sender,
        turn,
        external_id,
        token_count,
        attachments,
        metadata,
        blob: None,
        excerpt: None,
    };
    if body.as_str().len() > INLINE_BYTES {
        let hash = blake3::hash(body.as_str().as_bytes()).to_string();
        let entry = files::blob(&hash)?;
        if tx.size(folder, &entry)? != Some(body.as_str().len() as u64) {
            tx.put(folder, &entry, body.as_str().into())?;
        }
        (line.blob, line.excerpt) = (Some(hash), excerpt(&Content::text_of(body), PREVIEW_CHARS));
    }
    let write = |seq, bytes: &mut Vec<u8>| {
        bytes.reserve(256 + body.as_str().len().min(INLINE_BYTES));
        write_numbered(seq, &line, bytes)?;
        if line.blob.is_none() {
            // Spliced in, since serde would validate the body once more.
            bytes.pop();
            [BODY_KEY, body.as_str(), "}"].iter().for_each(|piece| bytes.extend_from_slice(piece.as_bytes()));
        }
        Ok(())
    };
    tx.append(folder, files::MESSAGES, message.seq - 1, write).map(drop)
}

impl StoredLine {
    pub fn from_json(json: &[u8]) -> Result<Self, serde_json::Error> {
        let line: Self = match str::from_utf8(json) {
            // Checking all of the text at once is faster than checking each string.
            Ok(text) => serde_json::from_str(text),
            Err(_) => serde_json::from_slice(json),
        }?;
        let has_content = line.body.is_some() || line.blob.is_some() || line.purged;
        if has_content { Ok(line) } else { Err(serde::de::Error::missing_field("body")) }
    }

    pub fn parse(line: &Line, folder: &Folder) -> Result<Self> {
        Self::from_json(line.json).map_err(|error| damage(folder, line.seq, text::reason(&error)))
    }

    /// Parses a line that is as [`append`] wrote it, without going through its body. `scratch` is reused.
    pub fn parse_pristine(line: &Line, scratch: &mut String) -> Option<Self> {
        static BODY: LazyLock<Finder> = LazyLock::new(|| Finder::new(BODY_KEY));
        let (envelope, body) = simdutf8::basic::from_utf8(line.json).ok()?.split_at(BODY.find(line.json)?);
        scratch.clear();
        scratch.extend([envelope, "}"]);
        // If the key was inside the metadata, this fails.
        let parsed = serde_json::from_str(scratch).ok()?;
        Some(Self { body: Some(Json::from_valid(body[BODY_KEY.len()..].strip_suffix('}')?)), ..parsed })
    }

    /// The entries in `blobs/` that the message needs.
    pub fn blobs(&self) -> impl Iterator<Item = String> {
        self.blob
            .iter()
            .chain(self.attachments.iter().map(|file| &file.blake3))
            .filter_map(|hash| files::blob(hash).ok())
    }

    /// `fetch` is called only for a body that is in `blobs/`.
    pub fn into_message(self, fetch: impl FnOnce(u64, &str) -> Result<Json>) -> Result<Message> {
        let Self { seq, at, sender, turn, external_id, token_count, attachments, .. } = self;
        let body = match (self.body, self.blob) {
            (None, Some(hash)) => fetch(seq, &hash)?,
            (body, _) => body.unwrap_or_default(),
        };
        let id = self.id.unwrap_or_else(|| format!("seq-{seq}").into());
        let (role, metadata) = (
            self.role.unwrap_or_else(|| role_of(&body)),
            self.metadata.map(|boxed| *boxed).unwrap_or_default(),
        );
        Ok(Message {
            sender,
            turn,
            external_id,
            token_count,
            attachments,
            metadata,
            ..Message::bare(seq, id, at, role, body)
        })
    }
}

/// The message on a line that is as [`append`] wrote it, if it has no optional field and no escape in its envelope.
/// Most are like that, and this takes a third off the time to load a chat.
pub fn bare_message(line: &Line) -> Option<Message> {
    fn field<'a>(text: &'a str, key: &str) -> Option<(&'a str, &'a str)> {
        let text = text.strip_prefix(key)?;
        let (value, rest) = text.split_at(memchr::memchr2(b'"', b'\\', text.as_bytes())?);
        Some((value, rest.strip_prefix('"')?))
    }
    let after_seq = &line.json[memchr::memchr(b',', line.json)?..];
    let (id, rest) = field(simdutf8::basic::from_utf8(after_seq).ok()?, ",\"id\":\"")?;
    let (at, rest) = field(rest, ",\"at\":\"")?;
    let (role, rest) = field(rest, ",\"role\":\"")?;
    let body = Json::from_valid(rest.strip_prefix(BODY_KEY)?.strip_suffix('}')?);
    Some(Message::bare(line.seq, id.into(), at.parse().ok()?, role.into(), body))
}

pub fn fetch_body(view: &dyn View, folder: &Folder, seq: u64, hash: &str) -> Result<Json> {
    let entry = files::blob(hash).map_err(|error| damage(folder, seq, error))?;
    let bytes = view
        .get(folder, &entry)?
        .ok_or_else(|| damage(folder, seq, format!("its body, {entry}, is missing")))?;
    Ok(text::parse_document(|| folder.join(&entry), &bytes)?)
}

fn damage(folder: &Folder, seq: u64, problem: impl std::fmt::Display) -> Error {
    Damage::new(folder.join(files::MESSAGES), None, format!("message {seq}: {problem}")).into()
}
