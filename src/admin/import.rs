//! Imports chats in the OpenAI format: objects with `messages`, one per line or in an array.

use std::collections::HashMap;
use std::io::Read;

use jiff::{SignedDuration, Timestamp};
use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::error::{Damage, Error, Result};
use crate::limits;
use crate::model::{Content, Conversation, NewMessage, Role, Session, SessionId, excerpt};
use crate::repo::chats::headers::TITLE_CHARS;
use crate::repo::chats::new_messages::NewMessages;
use crate::repo::chats::{files, messages, sessions};
use crate::repo::tx::Tx;
use crate::repo::{Locks, Repo, Writes, documents};
use crate::text::{self, Frame, FrameKind, Frames, Json, Object};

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
    /// About what it adds to a commit.
    bytes: usize,
    session: Session,
    fields: Object,
    messages: NewMessages,
}

/// Parses on the caller's thread while another commits what was parsed before.
pub fn import(
    repo: &Repo,
    name: &str,
    source: impl Read,
    options: &ImportOptions,
    report: &mut dyn FnMut(ImportEvent),
) -> Result<()> {
    let mut parser = Parser {
        repo,
        frames: Frames::new(text::decoded(source), limits::COMMIT_BYTES),
        name,
        options,
        occurrences: HashMap::new(),
        last_line: 1,
    };
    let mut last_created = Timestamp::MIN;
    let mut chats = parser.next_commit(report)?;
    while !chats.is_empty() {
        let (stored, next) = std::thread::scope(|scope| {
            let committer = scope.spawn(|| commit(repo, name, chats, &mut last_created));
            let next = parser.next_commit(report);
            (committer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), next)
        });
        stored?.into_iter().for_each(&mut *report);
        chats = next?;
    }
    if parser.frames.in_array() {
        report(skipped(name, parser.last_line, "the file ends before its array does"));
    }
    Ok(())
}

struct Parser<'a, R> {
    repo: &'a Repo,
    frames: Frames<R>,
    name: &'a str,
    options: &'a ImportOptions,
    /// How often each content has come up, so that two identical chats in one file are two chats.
    occurrences: HashMap<blake3::Hash, u32>,
    last_line: u64,
}

impl<R: Read> Parser<'_, R> {
    /// The chats for one commit; none at the end.
    fn next_commit(&mut self, report: &mut dyn FnMut(ImportEvent)) -> Result<Vec<Chat>> {
        let (mut chats, mut bytes) = (Vec::new(), 0);
        while chats.len() < COMMIT_CHATS
            && bytes < COMMIT_BYTES
            && let Some(Frame { line, bytes: json, kind, .. }) =
                self.frames.next().map_err(|cause| Error::io(self.name, cause))?
        {
            self.last_line = line;
            let chat = match kind {
                FrameKind::Object => parse(self.repo, line, json, self.options, &mut self.occurrences)
                    .map_err(|error| error.to_string()),
                FrameKind::Damage(problem) => Err(problem),
                FrameKind::MoreDamage => continue,
            };
            bytes += chat.as_ref().map_or(0, |chat| chat.bytes);
            chat.map_or_else(|problem| report(skipped(self.name, line, problem)), |chat| chats.push(chat));
        }
        Ok(chats)
    }
}

fn parse(
    repo: &Repo,
    line: u64,
    json: &[u8],
    options: &ImportOptions,
    occurrences: &mut HashMap<blake3::Hash, u32>,
) -> Result<Chat> {
    let json = text::one_line(simdutf8::basic::from_utf8(json).expect("an object is valid UTF-8"));
    check_other_fields(&json)?;
    let Fields { mut others, bodies } =
        serde_json::from_str(&json).map_err(|error| Error::Invalid(text::reason(&error)))?;
    let bodies = bodies.ok_or_else(|| Error::Invalid(r#"not a chat: it needs a "messages" array"#.into()))?;
    let messages = text::elements(bodies.get()).map(|body| NewMessage::new(Json::from_valid(body)));
    let messages = NewMessages::collect(repo, messages)?;
    for (index, (_, body)) in messages.bodies().enumerate() {
        messages::check_body(body)
            .map_err(|error| Error::Invalid(format!("message {}: {error}", index + 1)))?;
    }
    others.values().try_for_each(|value| text::check_depth(value.as_str().as_bytes(), 0))?;
    let said_by_user = || messages.bodies().filter(|(role, _)| *role == Some(&Role::User));
    let title = others
        .get("title")
        .and_then(|title| title.parse().ok())
        .or_else(|| said_by_user().find_map(|(_, body)| excerpt(&Content::text_of(body), TITLE_CHARS)));
    if others.len() == 1 {
        others.clear();
    }
    // The id is the same whatever the file's indentation and line ends.
    let user = options.user.as_deref().unwrap_or_default();
    let content =
        blake3::Hasher::new().update(&text::without_spaces(&json)).update(user.as_bytes()).finalize();
    let (digest, occurrence) = (&content.to_hex()[..24], occurrences.entry(content).or_default());
    *occurrence += 1;
    let id = if *occurrence == 1 { digest.into() } else { format!("{digest}-{occurrence}").into() };
    let session = Session { id, title, user: options.user.clone(), ..Session::default() };
    let bytes = json.len() - bodies.get().len() + messages.line_bytes();
    Ok(Chat { line, bytes, session, fields: others, messages })
}

/// A chat's other fields become one document. If they are too many for one, they are refused before they are built.
fn check_other_fields(json: &str) -> Result<()> {
    if json.len() <= limits::VALUE_BYTES {
        return Ok(());
    }
    // Of keys with escapes, the parser tells later whether one is `messages`.
    let others = text::members(json).filter(|(key, _)| *key != r#""messages""# && !key.contains('\\'));
    let bytes = others.map(|(key, value)| key.len() + value.len() + ":,".len()).sum();
    limits::check_bytes("a document", bytes, limits::VALUE_BYTES)
}

/// A chat's object, read in one pass. In `others` a `null` keeps the place of `messages`.
#[derive(Default)]
struct Fields<'a> {
    others: Object,
    bodies: Option<&'a RawValue>,
}

impl<'de> Deserialize<'de> for Fields<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("a chat")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            let value = if key == "messages" {
                self.bodies = map.next_value()?;
                if self.bodies.is_some_and(|bodies| !bodies.get().starts_with('[')) {
                    return Err(A::Error::custom(r#"not a chat: "messages" must be an array"#));
                }
                Json::default()
            } else {
                map.next_value()?
            };
            if self.others.insert(key.clone(), value).is_some() {
                return Err(A::Error::custom(format_args!("the key {key:?} comes twice")));
            }
        }
        Ok(self)
    }
}

fn commit(
    repo: &Repo,
    name: &str,
    mut chats: Vec<Chat>,
    last_created: &mut Timestamp,
) -> Result<Vec<ImportEvent>> {
    // Only the last chat can be past a limit, and it must not take the others with it.
    let is_huge = |chat: &mut Chat| chat.bytes > limits::VALUE_BYTES / 2;
    if chats.len() > 1
        && let Some(huge) = chats.pop_if(is_huge)
    {
        let earlier = commit(repo, name, chats, last_created)?;
        return Ok([earlier, commit(repo, name, vec![huge], last_created)?].concat());
    }
    let folders = chats.iter().map(|chat| repo.chat(&chat.session.id)).collect::<Result<_>>()?;
    let only_line = (chats.len() == 1).then(|| chats[0].line);
    let stored = repo.write(Ok(Locks { folders, ..Locks::default() }), |tx| {
        let store = |chat: Chat| {
            // A microsecond apart, so that listings and exports keep the file's order.
            *last_created = tx.now().max(*last_created + SignedDuration::from_micros(1));
            chat.store(tx, *last_created).map(ImportEvent::Stored)
        };
        chats.into_iter().map(store).collect()
    });
    match (stored, only_line) {
        (Err(error @ Error::TooLarge { .. }), Some(line)) => Ok(vec![skipped(name, line, error)]),
        (stored, _) => stored,
    }
}

fn skipped(name: &str, line: u64, problem: impl std::fmt::Display) -> ImportEvent {
    ImportEvent::Skipped(Damage::new(name, Some(line), problem))
}

impl Chat {
    fn store(self, tx: &mut Tx, created_at: Timestamp) -> Result<ImportedChat> {
        let (id, folder) = (self.session.id.clone(), tx.repo().chat(&self.session.id)?);
        let outcome =
            ImportedChat { id, messages: self.messages.len(), duplicate: files::exists(tx, &folder)? };
        if !outcome.duplicate {
            let session = Session { created_at, ..self.session };
            documents::write(
                tx,
                &folder,
                None,
                Conversation { imported: self.fields, ..sessions::conversation_of(&session) },
            )?;
            documents::write(tx, &folder, None, session)?;
            messages::fill_new_chat(tx, &folder, self.messages)?;
        }
        Ok(outcome)
    }
}
