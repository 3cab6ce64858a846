use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::Object;

id! {
    /// The id of a session, and of its conversation.
    SessionId
}

open_enum! {
    /// How far a session has come.
    SessionStatus { Active = "active", Completed = "completed", Error = "error", Cancelled = "cancelled" }
}

/// One run of a chat with an agent. Its messages are its conversation's, which has the same id.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Session {
    /// Its id.
    pub id: SessionId,
    /// What a sidebar calls it.
    pub title: Option<String>,
    /// Whose it is.
    pub user: Option<String>,
    /// The agent that answers in it.
    pub agent: Option<String>,
    /// How far it has come.
    pub status: SessionStatus,
    /// Labels to filter by.
    pub tags: Vec<String>,
    /// Pinned sessions are listed first.
    pub pinned: bool,
    /// Put away, but kept.
    pub archived: bool,
    /// The session that started this one. It cannot be changed to another.
    pub parent: Option<Parent>,
    /// Where it was copied from. A fork is not a child.
    pub forked_from: Option<ForkPoint>,
    /// When it started. The store fills in a default.
    #[cfg_attr(test, schemars(with = "crate::schemas::Time"))]
    pub created_at: Timestamp,
    /// When it ended.
    #[cfg_attr(test, schemars(with = "Option<crate::schemas::Time>"))]
    pub ended_at: Option<Timestamp>,
    /// The application's own fields.
    pub metadata: Object,
}

/// The place in another session from which a sub-session was started.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Parent {
    /// That session.
    pub session: SessionId,
    /// Its turn.
    pub turn: Option<String>,
    /// The tool call that started the sub-session.
    pub tool_call: Option<String>,
}

impl<Id: Into<SessionId>> From<Id> for Parent {
    fn from(session: Id) -> Self {
        Self { session: session.into(), ..Self::default() }
    }
}

/// The place at which a session was forked.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ForkPoint {
    /// The original.
    pub session: SessionId,
    /// The last message that was copied.
    pub seq: u64,
}

/// Builds a [`Session`] to create.
#[derive(Debug, Clone, Default)]
pub struct NewSession(Session);

impl NewSession {
    /// A session that belongs to nobody in particular.
    pub fn new() -> Self {
        Self::default()
    }

    /// A session of `user`.
    pub fn for_user(user: impl Into<String>) -> Self {
        Self(Session { user: Some(user.into()), ..Session::default() })
    }

    setters! {
        /// Chooses the id.
        id: SessionId => 0.id;
        /// Sets the title.
        title: String => 0.title;
        /// Sets the agent.
        agent: String => 0.agent;
        /// Makes it a sub-session.
        parent: Parent => 0.parent;
        /// Sets the start, which is otherwise now.
        created_at: Timestamp => 0.created_at;
        /// Sets the application's own fields.
        metadata: Object => 0.metadata;
    }

    /// Adds a tag.
    #[must_use]
    pub fn tag(mut self, tag: impl Into<String>) -> Self {
        self.0.tags.push(tag.into());
        self
    }
}

impl From<NewSession> for Session {
    fn from(new: NewSession) -> Self {
        new.0
    }
}

/// What a sidebar shows of a session.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SessionHeader {
    /// The session's id.
    pub id: SessionId,
    /// Its title.
    pub title: Option<String>,
    /// Its user.
    pub user: Option<String>,
    /// Its agent.
    pub agent: Option<String>,
    /// Its status.
    pub status: SessionStatus,
    /// Its tags.
    pub tags: Vec<String>,
    /// Whether it is pinned.
    pub pinned: bool,
    /// Whether it is archived.
    pub archived: bool,
    /// The session that started it.
    pub parent: Option<SessionId>,
    /// How many messages it has, without the retracted ones.
    pub message_count: u64,
    /// When it started.
    pub created_at: Timestamp,
    /// Its last activity: the time of its last message, or its start. Renaming and pinning do not count.
    pub updated_at: Timestamp,
    /// The beginning of the last thing said.
    pub preview: Option<String>,
    /// Whether one of its files is damaged or cannot be read.
    pub damaged: bool,
    /// If so, which and how.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}
