//! Imports chats in the OpenAI format: objects with `messages`, one per line or in an array.

use std::collections::HashMap;
use std::io::Read;

use indexmap::IndexMap;
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::error::{Damage, Error, Result};
use crate::limits;
use crate::model::{Content, Conversation, NewMessage, Role, Session, SessionId, excerpt, role_of};
use crate::repo::messages::{self, Tip};
use crate::repo::tx::Tx;
use crate::repo::{Locks, Repo, Writes, chat, documents, sessions};
use crate::text::{self, Frame, FrameKind, Frames, Json, Object};

const TITLE_CHARS: usize = 60;
/// A commit takes chats until it has this many, or this many bytes.
const COMMIT_CHATS: usize = 64;
const COMMIT_BYTES: usize = 2 << 20;

/// How chats are imported.
#[derive(Debug, Clone, Default)]
pub struct ImportOptions {
    /// Whose sessions they become.
    pub user: Option<String>,
}

/// What became of one chat in a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ImportEvent {
    /// It is in the store, durably.
    Stored(ImportedChat),
    /// It could not be read, and the import goes on.
    Skipped(Damage),
}

/// A chat that an import has stored, or found stored.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ImportedChat {
    /// Its session. The id follows from the content, which is why importing a file twice adds nothing.
    pub id: SessionId,
    /// How many messages it has in the file.
    pub messages: usize,
    /// Whether an earlier import had stored it.
    pub duplicate: bool,
}

struct Chat {
    line: u64,
    session: Session,
    fields: Object,
    messages: Vec<NewMessage>,
}

pub struct Importer<'a> {
    repo: &'a Repo,
    name: &'a str,
    options: &'a ImportOptions,
    report: &'a mut dyn FnMut(ImportEvent),
    /// How often each content has come up, so that two identical chats in one file are two chats.
    occurrences: HashMap<blake3::Hash, u32>,
    last_created: Timestamp,
}

impl<'a> Importer<'a> {
    pub fn new(
        repo: &'a Repo,
        name: &'a str,
        options: &'a ImportOptions,
        report: &'a mut dyn FnMut(ImportEvent),
    ) -> Self {
        Self { repo, name, options, report, occurrences: HashMap::new(), last_created: Timestamp::MIN }
    }

    pub fn run(mut self, source: impl Read) -> Result<()> {
        let mut frames = Frames::new(text::decoded(source), limits::COMMIT_BYTES);
        let (mut chats, mut bytes, mut last_line) = (Vec::new(), 0, 1);
        while let Some(Frame { line, bytes: json, kind, .. }) =
            frames.next().map_err(|cause| Error::io(self.name, cause))?
        {
            last_line = line;
            if chats.len() == COMMIT_CHATS || (bytes + json.len() > COMMIT_BYTES && !chats.is_empty()) {
                self.commit(std::mem::take(&mut chats))?;
                bytes = 0;
            }
            let chat = match kind {
                FrameKind::Object => self.parse(line, json).map_err(|error| error.to_string()),
                FrameKind::Damage(problem) => Err(problem),
                FrameKind::MoreDamage => continue,
            };
            bytes += json.len();
            chat.map_or_else(|problem| self.skip(line, problem), |chat| chats.push(chat));
        }
        if frames.in_array() {
            self.skip(last_line, "the file ends before its array does".into());
        }
        self.commit(chats)
    }

    fn parse(&mut self, line: u64, json: &[u8]) -> Result<Chat> {
        let json = text::one_line(str::from_utf8(json).expect("an object is valid UTF-8"));
        let invalid = |error: serde_json::Error| Error::Invalid(text::reason(&error));
        let fields: IndexMap<String, &RawValue> = serde_json::from_str(&json).map_err(invalid)?;
        let list = fields.get("messages").filter(|list| list.get().starts_with('['));
        let list = list.ok_or_else(|| Error::Invalid(r#"not a chat: it needs a "messages" array"#.into()))?;
        let bodies: Vec<Json> = serde_json::from_str(list.get()).map_err(invalid)?;

        let given_title =
            fields.get("title").and_then(|title| serde_json::from_str::<String>(title.get()).ok());
        let said_by_user = bodies.iter().filter(|body| role_of(body) == Role::User);
        let title = given_title.or_else(|| {
            said_by_user.into_iter().find_map(|body| excerpt(&Content::of(body).text, TITLE_CHARS))
        });
        let messages: Vec<_> = bodies.into_iter().map(NewMessage::new).collect();
        for (index, message) in messages.iter().enumerate() {
            messages::check(message)
                .map_err(|error| Error::Invalid(format!("message {}: {error}", index + 1)))?;
        }
        let keep = |(key, value): (String, &RawValue)| {
            let value = if key == "messages" { Json::default() } else { value.get().parse()? };
            Ok((key, value))
        };
        let fields = if fields.len() > 1 {
            fields.into_iter().map(keep).collect::<Result<_>>()?
        } else {
            Object::new()
        };
        let session =
            Session { id: self.id_for(&json), title, user: self.options.user.clone(), ..Session::default() };
        Ok(Chat { line, session, fields, messages })
    }

    /// The same whatever the file's indentation and line ends.
    fn id_for(&mut self, json: &str) -> SessionId {
        let user = self.options.user.as_deref().unwrap_or_default();
        let content =
            blake3::Hasher::new().update(&text::without_spaces(json)).update(user.as_bytes()).finalize();
        let (digest, occurrence) = (&content.to_hex()[..24], self.occurrences.entry(content).or_default());
        *occurrence += 1;
        if *occurrence == 1 { digest.into() } else { format!("{digest}-{occurrence}").into() }
    }

    fn commit(&mut self, chats: Vec<Chat>) -> Result<()> {
        let Some(first_line) = chats.first().map(|chat| chat.line) else { return Ok(()) };
        let folders = chats.iter().map(|chat| self.repo.chat(&chat.session.id)).collect::<Result<_>>()?;
        let (is_alone, last_created) = (chats.len() == 1, &mut self.last_created);
        let stored = self.repo.write(Ok(Locks { folders, ..Locks::default() }), |tx| {
            let store = |chat: Chat| {
                // A microsecond apart, so that listings and exports keep the file's order.
                *last_created = tx.now().max(*last_created + SignedDuration::from_micros(1));
                chat.store(tx, *last_created)
            };
            chats.into_iter().map(store).collect::<Result<Vec<_>>>()
        });
        match stored {
            Ok(stored) => stored.into_iter().for_each(|chat| (self.report)(ImportEvent::Stored(chat))),
            // A chat that large has a commit to itself.
            Err(error @ Error::TooLarge { .. }) if is_alone => self.skip(first_line, error.to_string()),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn skip(&mut self, line: u64, problem: String) {
        (self.report)(ImportEvent::Skipped(Damage::new(self.name, Some(line), problem)));
    }
}

impl Chat {
    fn store(self, tx: &mut Tx, created_at: Timestamp) -> Result<ImportedChat> {
        let (id, folder) = (self.session.id.clone(), tx.repo().chat(&self.session.id)?);
        let outcome = ImportedChat {
            id: id.clone(),
            messages: self.messages.len(),
            duplicate: chat::exists(tx, &folder)?,
        };
        if !outcome.duplicate {
            let session = Session { created_at, ..self.session };
            documents::write(
                tx,
                &folder,
                None,
                Conversation { imported: self.fields, ..sessions::conversation_of(&session) },
            )?;
            documents::write(tx, &folder, None, session)?;
            messages::append(tx, &Tip { id, folder, last_seq: 0, expected_seq: None }, self.messages)?;
        }
        Ok(outcome)
    }
}
