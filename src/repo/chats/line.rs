//! A message as a line of `messages.jsonl`.

use std::sync::LazyLock;

use jiff::Timestamp;
use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::headers::PREVIEW_CHARS;
use super::{files, media};
use crate::backend::{Folder, Line, View};
use crate::error::{Damage, Error, Result};
use crate::formats::role_of;
use crate::model::{Attachment, Content, Message, MessageId, Role, excerpt};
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
    pub read_as: Option<Json>,
    pub body: Option<Json>,
    /// The hashes of the strings that have been taken out of the body.
    #[serde(default)]
    media: Vec<String>,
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
    read_as: &'a Option<Json>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    media: Vec<String>,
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
        read_as: &message.read_as,
        media: Vec::new(),
        blob: None,
        excerpt: None,
    };
    let taken_out = media::take_out(body.as_str());
    let body = taken_out.as_ref().map_or(body.as_str(), |(rest, _)| rest);
    for (hash, content) in taken_out.iter().flat_map(|(_, media)| media) {
        store_blob(tx, folder, hash, content)?;
        line.media.push(hash.clone());
    }
    if body.len() > INLINE_BYTES {
        let hash = blake3::hash(body.as_bytes()).to_string();
        store_blob(tx, folder, &hash, body)?;
        line.blob = Some(hash);
    }
    if line.blob.is_some() || !line.media.is_empty() {
        line.excerpt = excerpt(&Content::text_of(message.readable()), PREVIEW_CHARS);
    }
    let write = |seq, bytes: &mut Vec<u8>| {
        bytes.reserve(256 + body.len().min(INLINE_BYTES));
        write_numbered(seq, &line, bytes)?;
        if line.blob.is_none() {
            // Spliced in, since serde would validate the body once more.
            bytes.pop();
            [BODY_KEY, body, "}"].iter().for_each(|piece| bytes.extend_from_slice(piece.as_bytes()));
        }
        Ok(())
    };
    tx.append(folder, files::MESSAGES, message.seq - 1, write).map(drop)
}

fn store_blob(tx: &mut Tx, folder: &Folder, hash: &str, content: &str) -> Result<()> {
    let entry = files::blob(hash)?;
    if tx.size(folder, &entry)? == Some(content.len() as u64) {
        Ok(())
    } else {
        tx.put(folder, &entry, content.into())
    }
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
            .chain(&self.media)
            .chain(self.attachments.iter().map(|file| &file.blake3))
            .filter_map(|hash| files::blob(hash).ok())
    }

    /// `fetch` gives the content of an entry in `blobs/`, if the line needs any.
    pub fn into_message(
        self,
        folder: &Folder,
        fetch: impl Fn(&str) -> Result<Option<Vec<u8>>>,
    ) -> Result<Message> {
        let Self { seq, at, sender, turn, external_id, token_count, attachments, read_as, .. } = self;
        let blob = |hash: &str| -> Result<_> {
            let entry = files::blob(hash).map_err(|error| damage(folder, seq, error))?;
            let missing = || damage(folder, seq, format!("its body, {entry}, is missing"));
            Ok((fetch(&entry)?.ok_or_else(missing)?, folder.join(&entry)))
        };
        let mut body = match (self.body, self.blob) {
            (None, Some(hash)) => {
                blob(&hash).and_then(|(bytes, path)| Ok(text::parse_document(|| path, &bytes)?))?
            }
            (body, _) => body.unwrap_or_default(),
        };
        if !self.media.is_empty() {
            let whole = media::put_back(body.as_str(), &self.media, |hash| -> Result<_> {
                let (bytes, path) = blob(hash)?;
                let content = String::from_utf8(bytes)
                    .ok()
                    .filter(|text| *blake3::hash(text.as_bytes()).to_hex() == *hash);
                Ok(content.ok_or_else(|| {
                    Damage::new(path, None, "its content does not have the hash in its name")
                })?)
            })?;
            body = whole.parse().map_err(|error| damage(folder, seq, error))?;
        }
        let id = self.id.unwrap_or_else(|| format!("seq-{seq}").into());
        let (role, metadata) = (
            self.role.unwrap_or_else(|| role_of(read_as.as_ref().unwrap_or(&body))),
            self.metadata.map(|boxed| *boxed).unwrap_or_default(),
        );
        Ok(Message {
            sender,
            turn,
            external_id,
            token_count,
            attachments,
            metadata,
            read_as,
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

fn damage(folder: &Folder, seq: u64, problem: impl std::fmt::Display) -> Error {
    Damage::new(folder.join(files::MESSAGES), None, format!("message {seq}: {problem}")).into()
}
