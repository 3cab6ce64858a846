//! What a chat application asks of its store. Each side implements it through its public API.

use std::path::Path;

use anyhow::Result;
use sheafdb::{Json, Trace, WorkingMemory};

#[derive(Clone, Copy, Default)]
pub struct Setup {
    /// Single appends are not flushed.
    pub buffered: bool,
    /// Outside edits are watched for. SQLite has none.
    pub watch: bool,
}

/// What a read returned, so that it can be checked.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub items: usize,
    /// The bytes in the bodies of messages, or the messages in the sessions of a sidebar.
    pub sum: u64,
}

impl FromIterator<u64> for Tally {
    fn from_iter<I: IntoIterator<Item = u64>>(amounts: I) -> Self {
        let add = |tally: Self, amount| Self { items: tally.items + 1, sum: tally.sum + amount };
        amounts.into_iter().fold(Self::default(), add)
    }
}

/// How many of its newest trace bodies each chat keeps. It is Sheaf's default.
pub const TRACE_BODIES: usize = 50;

/// What an agent stores after each reply.
pub struct Turn<'a> {
    pub messages: [&'a Json; 4],
    pub trace: Trace,
    pub memory: WorkingMemory,
}

/// What the turns of a chat have left.
#[derive(Debug, PartialEq)]
pub struct Kept {
    pub trace_headers: usize,
    pub trace_bodies: usize,
    pub memory_turn: Option<String>,
}

pub trait Engine: Send + Sized {
    const NAME: &str;

    fn open(directory: &Path, setup: Setup) -> Result<Self>;
    /// A handle for another thread.
    fn share(&self) -> Result<Self>;
    /// Moves everything from the journal or the write-ahead log to its final place.
    fn checkpoint(&mut self) -> Result<()>;

    /// Creates sessions, each with an id and a user, in one commit.
    fn create(&mut self, sessions: &[(String, String)]) -> Result<()>;
    fn rename(&mut self, chat: &str, title: &str) -> Result<()>;
    fn title(&mut self, chat: &str) -> Result<Option<String>>;
    fn delete(&mut self, chat: &str) -> Result<()>;
    fn sidebar(&mut self, user: &str, limit: usize) -> Result<Tally>;

    /// Appends to any chats in one commit.
    fn append(&mut self, messages: &[(&str, &Json)]) -> Result<()>;
    /// Stores a turn in one commit, and lets the oldest trace body expire.
    fn turn(&mut self, chat: &str, turn: Turn) -> Result<()>;
    fn kept(&mut self, chat: &str) -> Result<Kept>;
    fn load(&mut self, chat: &str) -> Result<Tally>;
    fn last(&mut self, chat: &str, count: usize) -> Result<Tally>;
    fn import(&mut self, file: &Path, user: &str) -> Result<()>;
}
