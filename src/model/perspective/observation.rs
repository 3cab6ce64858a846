//! What a connector reports.

use jiff::Timestamp;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};

use super::{ActorId, ConversationId, IdentityId, MessageRef};
use crate::model::{ConversationKind, Message, Role};
use crate::text::{self, Json, Object};

/// One message as a connector saw it. In JSON, `conversation` and `sender` may each be a bare id, and any id may
/// be an integer.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Observation {
    /// The connector's name.
    pub connector: String,
    /// Where it was said.
    #[serde(deserialize_with = "id_or_object")]
    pub conversation: Place,
    /// Who said it. A deletion needs none.
    #[serde(default, deserialize_with = "id_or_object")]
    pub sender: Sender,
    /// The connector's id for it, which is unique within the conversation. An edit or a deletion may have one of its
    /// own, as on Slack, or that of the message which it concerns, as on Telegram and Discord.
    #[serde(deserialize_with = "id")]
    pub external_id: String,
    /// The message, which must be a JSON object. A deletion needs none.
    #[serde(default)]
    pub body: Json,
    /// When it was said or edited; by default now. With it, an event that arrives late cannot undo a newer one.
    #[serde(default, deserialize_with = "optional_time")]
    pub at: Option<Timestamp>,
    /// Who speaks; by default what the body says, or else a user.
    pub role: Option<Role>,
    /// The external id of the original message or of an earlier edit, if this is an edit.
    #[serde(default, deserialize_with = "optional_id")]
    pub edit_of: Option<String>,
    /// The external id of a message that was deleted at the source. That and its edits are retracted.
    #[serde(default, deserialize_with = "optional_id")]
    pub deletion_of: Option<String>,
    /// The application's own fields.
    #[serde(default, deserialize_with = "text::metadata")]
    pub metadata: Object,
}

/// A conversation as a connector describes it. What is left out stays as it is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Place {
    /// The connector's id for it.
    #[serde(deserialize_with = "id")]
    pub id: String,
    /// Its sort.
    pub kind: Option<ConversationKind>,
    /// Its name, or what it is about.
    pub topic: Option<String>,
    /// The ids of all who can read it, without the agent's own. An empty list says that they are unknown.
    #[serde(default, deserialize_with = "optional_ids")]
    pub members: Option<Vec<String>>,
    /// When this was so, by the source's clock; by default the time of its observation, if that has one.
    #[serde(default, deserialize_with = "optional_time")]
    pub at: Option<Timestamp>,
    /// Keys to set in its metadata.
    #[serde(default, deserialize_with = "text::metadata")]
    pub metadata: Object,
}

/// An account as a connector describes it. What is left out stays as it is stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sender {
    /// The connector's id for it.
    #[serde(deserialize_with = "id")]
    pub id: String,
    /// Its display name.
    pub name: Option<String>,
    /// Whether it is the agent's own account, whose messages start no run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_agent: bool,
    /// Keys to set in its metadata.
    #[serde(default, deserialize_with = "text::metadata")]
    pub metadata: Object,
}

/// What a capture did.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Captured {
    /// The conversation.
    pub conversation: ConversationId,
    /// The sender; an empty id for a deletion without one.
    pub identity: IdentityId,
    /// Whose identity that is.
    pub actor: ActorId,
    /// The message as it is stored.
    pub message: Message,
    /// Whether it had been captured before, so that nothing changed.
    pub duplicate: bool,
}

impl Observation {
    /// A message with this body.
    pub fn new(
        connector: impl Into<String>,
        conversation: impl Into<Place>,
        sender: impl Into<Sender>,
        external_id: impl Into<String>,
        body: impl Into<Json>,
    ) -> Self {
        Self {
            connector: connector.into(),
            conversation: conversation.into(),
            sender: sender.into(),
            external_id: external_id.into(),
            body: body.into(),
            ..Self::default()
        }
    }

    /// The deletion of the message with this id, by nobody in particular.
    pub fn deletion(
        connector: impl Into<String>,
        conversation: impl Into<Place>,
        external_id: impl Into<String>,
    ) -> Self {
        let external_id = external_id.into();
        Self::new(connector, conversation, "", &external_id, Json::default()).deletion_of(external_id)
    }

    /// The external id under which it is stored. An edit or a deletion that has its message's id gets another, which
    /// is the same for each delivery.
    pub(crate) fn key(&self) -> String {
        let derived = |kind: &str, parts: &[&[u8]]| {
            let hashes: Vec<_> = parts.iter().flat_map(|part| *blake3::hash(part).as_bytes()).collect();
            format!("{kind}-{}", &blake3::hash(&hashes).to_hex()[..32])
        };
        let id = Some(&self.external_id);
        if self.deletion_of.as_ref() == id {
            return derived("deletion", &[self.external_id.as_bytes()]);
        }
        if self.edit_of.as_ref() == id {
            let at = self.at.map(|at| at.to_string()).unwrap_or_default();
            let body = text::without_spaces(self.body.as_str());
            return derived("edit", &[self.external_id.as_bytes(), at.as_bytes(), &body]);
        }
        self.external_id.clone()
    }

    pub(crate) fn check_complete(&self) -> crate::Result<()> {
        if self.deletion_of.is_none() && (self.sender.id.is_empty() || !self.body.as_str().starts_with('{')) {
            let problem = "an observation needs a `sender` and a JSON object as its `body`, unless it has `deletion_of`";
            return Err(crate::Error::Invalid(problem.into()));
        }
        Ok(())
    }

    setters! {
        /// Sets the time.
        at: Timestamp => at;
        /// Makes it an edit of the message with this external id.
        edit_of: String => edit_of;
        /// Makes it the deletion of the message with this external id.
        deletion_of: String => deletion_of;
    }
}

impl Place {
    setters! {
        /// Sets the sort.
        kind: ConversationKind => kind;
        /// Sets the topic.
        topic: String => topic;
        /// Sets the time.
        at: Timestamp => at;
    }

    /// States who can read it.
    #[must_use]
    pub fn members(self, members: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { members: Some(members.into_iter().map(Into::into).collect()), ..self }
    }
}

impl Sender {
    setters! {
        /// Sets the display name.
        name: String => name;
        /// Says whether it is the agent's own account.
        is_agent: bool => is_agent;
    }
}

impl<T: Into<String>> From<T> for Place {
    fn from(id: T) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

impl<T: Into<String>> From<T> for Sender {
    fn from(id: T) -> Self {
        Self { id: id.into(), ..Self::default() }
    }
}

impl Captured {
    /// The message's name, for a run to start from or a memory to cite.
    pub fn reference(&self) -> MessageRef {
        let external_id = self.message.external_id.clone().unwrap_or_default();
        MessageRef { conversation: self.conversation.clone(), external_id }
    }
}

/// Telegram's ids are integers. Their text is kept, since some do not fit a float.
fn text_of<E: serde::de::Error>(id: Json) -> Result<String, E> {
    let is_integer = id.as_str().trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    if is_integer {
        return Ok(id.to_string());
    }
    id.parse().map_err(|_| E::custom("an id must be a string or an integer"))
}

fn id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    text_of(Json::deserialize(deserializer)?)
}

fn optional_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Option::deserialize(deserializer)?.map(text_of).transpose()
}

fn optional_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    let problem = || D::Error::custom("a time must be RFC 3339, or seconds or milliseconds since 1970");
    Option::<Json>::deserialize(deserializer)?
        .map(|time| text::time(time.as_str()).ok_or_else(problem))
        .transpose()
}

fn optional_ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    Option::<Vec<_>>::deserialize(deserializer)?.map(|ids| ids.into_iter().map(text_of).collect()).transpose()
}

fn id_or_object<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: From<String> + DeserializeOwned,
{
    let json = Json::deserialize(deserializer)?;
    if !json.as_str().starts_with('{') {
        return text_of(json).map(T::from);
    }
    serde_json::from_str(json.as_str()).map_err(|error| D::Error::custom(text::reason(&error)))
}
