//! The messages of one append, measured as they are collected.

use crate::error::{Error, Result};
use crate::formats::role_of;
use crate::limits;
use crate::model::{NewMessage, Role};
use crate::repo::Repo;
use crate::text::Json;

/// A line without its seq, id, role and body, and with the shortest time.
const EMPTY_LINE: &str = r#"{"seq":,"id":"","at":"1970-01-01T00:00:00Z","role":"","body":}"#;
const UUID_BYTES: usize = 36;

/// Messages that may fit in one commit. A body of two bytes makes a line of over a hundred, so a short input can be
/// far past the limit; this finds out before much of it is in memory, and before any lock is taken.
pub struct NewMessages {
    held: Vec<Held>,
    line_bytes: usize,
}

/// Most messages are only a body, and a whole `NewMessage` takes several times the room.
enum Held {
    Bare(Role, Json),
    Whole(Box<NewMessage>),
}

impl NewMessages {
    /// Stops reading `messages` as soon as they are past the limit. Repeats count too: only the locked chat can
    /// tell that they are repeats.
    pub fn collect(repo: &Repo, messages: impl IntoIterator<Item = NewMessage>) -> Result<Self> {
        let new_id_bytes = if repo.settings().ids.is_some() { 1 } else { UUID_BYTES };
        let mut held = Vec::new();
        let mut line_bytes = 0;
        for mut message in messages {
            let role = interpret(repo, &mut message);
            let seq_digits = (held.len() + 1).ilog10() as usize + 1;
            let id_bytes = message.id.assigned().map_or(new_id_bytes, str::len);
            line_bytes +=
                EMPTY_LINE.len() + seq_digits + id_bytes + role.as_str().len() + own_bytes(&message);
            if line_bytes > limits::COMMIT_BYTES {
                return Err(Error::TooLarge {
                    what: format!("a commit of {} or more messages, with their envelopes,", held.len() + 1),
                    limit: format!("{} MiB", limits::COMMIT_BYTES >> 20),
                });
            }
            held.push(match is_bare(&message) {
                true => Held::Bare(role, message.body),
                false => Held::Whole(Box::new(message.role(role))),
            });
        }
        Ok(Self { held, line_bytes })
    }

    /// About what they take in a log, and a little less.
    pub fn line_bytes(&self) -> usize {
        self.line_bytes
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    /// Each one's role, and what its content is read from.
    pub fn readable(&self) -> impl Iterator<Item = (&Role, &Json)> {
        self.held.iter().map(|held| match held {
            Held::Bare(role, body) => (role, body),
            Held::Whole(message) => (
                message.role.as_ref().expect("it was set"),
                message.read_as.as_ref().unwrap_or(&message.body),
            ),
        })
    }

    pub fn into_messages(self) -> impl Iterator<Item = NewMessage> {
        self.held.into_iter().map(|held| match held {
            Held::Bare(role, body) => NewMessage::new(body).role(role),
            Held::Whole(message) => *message,
        })
    }
}

/// Gives a message its `read_as` if it has one of the application's shapes, and returns its role.
pub fn interpret(repo: &Repo, message: &mut NewMessage) -> Role {
    if message.read_as.is_none() {
        message.read_as = repo.settings().shapes.iter().find_map(|translate| translate(&message.body));
    }
    message.role.take().unwrap_or_else(|| role_of(message.read_as.as_ref().unwrap_or(&message.body)))
}

/// The least that the body and the optional fields add to a line.
fn own_bytes(message: &NewMessage) -> usize {
    let field = |key: &str, value: &str| r#","":"#.len() + key.len() + value.len();
    let texts = [("sender", &message.sender), ("turn", &message.turn), ("external_id", &message.external_id)];
    let texts = texts.iter().filter_map(|(key, text)| Some(field(key, text.as_ref()?)));
    let metadata = message.metadata.iter().map(|(key, value)| field(key, value.as_str()));
    let read_as = message.read_as.iter().map(|json| field("read_as", json.as_str()));
    message.body.as_str().len() + read_as.sum::<usize>() + texts.chain(metadata).sum::<usize>()
}

fn is_bare(message: &NewMessage) -> bool {
    // Every field is named, so that a new one cannot be dropped unnoticed.
    let NewMessage {
        body: _,
        role: _,
        id,
        at,
        sender,
        turn,
        external_id,
        token_count,
        read_as,
        metadata,
        attachments,
    } = message;
    id.is_unassigned()
        && at.is_none()
        && sender.is_none()
        && turn.is_none()
        && external_id.is_none()
        && token_count.is_none()
        && read_as.is_none()
        && metadata.is_empty()
        && attachments.is_empty()
}
