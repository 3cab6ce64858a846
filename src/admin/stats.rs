//! Counts, bytes and tokens.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::backend::{Entry, Folder, View};
use crate::error::{Damage, Error, Result};
use crate::model::{SessionId, Tokens};
use crate::repo::chats::conversations::Conversations;
use crate::repo::chats::files;
use crate::repo::chats::messages::Messages;
use crate::repo::chats::traces::Traces;
use crate::repo::last_use::LAST_USE;
use crate::repo::{Reads, Repo};

/// What a namespace holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// By kind, in order of its name. Every byte is counted under one kind.
    pub kinds: Vec<KindStats>,
    /// By chat, largest first.
    pub chats: Vec<ChatStats>,
    /// What could not be counted.
    pub damage: Vec<Damage>,
}

/// What there is of one kind.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct KindStats {
    /// The kind, such as `messages`.
    pub kind: String,
    /// How many. Retracted messages count, since they take room.
    pub count: u64,
    /// The bytes in their files.
    pub bytes: u64,
    /// For messages, their token counts; for traces, the tokens in and out.
    pub tokens: u64,
}

/// What one chat holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChatStats {
    /// The chat.
    pub id: SessionId,
    /// Its title.
    pub title: Option<String>,
    /// How many messages it has, without the retracted ones.
    pub messages: u64,
    /// The bytes in its folder.
    pub bytes: u64,
    /// The sum of its messages' token counts.
    pub message_tokens: u64,
    /// What its calls to models cost.
    pub tokens: Tokens,
}

pub fn stats(repo: &Repo) -> Result<Stats> {
    let (mut kinds, mut stats, mut chat_bytes) =
        (BTreeMap::<String, KindStats>::new(), Stats::default(), BTreeMap::new());
    for (path, collection) in repo.collections("")? {
        for folder in
            repo.read(&[], |view| view.folders(&collection))?.iter().map(|name| collection.folder(name))
        {
            let counted = repo.read(std::slice::from_ref(&folder), |view| {
                let count = |entry: &Entry| (classify(view, &path, &folder, entry), entry.size);
                Ok(view.entries(&folder, "")?.iter().map(count).collect::<Vec<_>>())
            });
            for (classified, bytes) in stats.note(counted)?.into_iter().flatten() {
                let Some((kind, count)) = stats.note(classified)? else { continue };
                let sum = kinds.entry(kind.into()).or_default();
                (sum.count, sum.bytes) = (sum.count + count, sum.bytes + bytes);
                *chat_bytes.entry(folder.clone()).or_default() += bytes;
            }
        }
    }
    for header in Conversations::conversations(repo).headers().fetch()? {
        let bytes = chat_bytes.get(&repo.chat(&header.id)?).copied().unwrap_or(0);
        let (id, title, messages) = (header.id.clone(), header.title.clone(), header.message_count);
        let mut chat = ChatStats { id, title, messages, bytes, ..ChatStats::default() };
        for message in stats.note(Messages::messages(repo, chat.id.clone()).stream(..))?.into_iter().flatten()
        {
            let tokens = stats.note(message)?.and_then(|message| message.token_count);
            chat.message_tokens = chat.message_tokens.saturating_add(tokens.unwrap_or(0));
        }
        chat.tokens = stats.note(Traces::traces(repo, chat.id.clone()).tokens())?.unwrap_or_default();
        for (kind, tokens) in [
            ("messages", chat.message_tokens),
            ("traces", chat.tokens.input.saturating_add(chat.tokens.output)),
        ] {
            kinds.get_mut(kind).into_iter().for_each(|sum| sum.tokens = sum.tokens.saturating_add(tokens));
        }
        stats.chats.push(chat);
    }
    stats.chats.sort_by(|a, b| b.bytes.cmp(&a.bytes).then_with(|| a.id.cmp(&b.id)));
    stats.kinds = kinds.into_iter().map(|(kind, sum)| KindStats { kind, ..sum }).collect();
    Ok(stats)
}

/// The kind that an entry belongs to, and how many of that kind it is.
fn classify<'a>(
    view: &dyn View,
    collection: &'a str,
    folder: &Folder,
    entry: &Entry,
) -> Result<(&'a str, u64)> {
    let lines = || view.log_state(folder, &entry.name).map(|state| state.count);
    Ok(match (collection, entry.name.split('/').next().unwrap_or_default()) {
        (_, "workspace") => ("workspace-files", 1),
        (files::COLLECTION, LAST_USE) => ("sessions", 0),
        (files::COLLECTION, files::SESSION) => ("sessions", 1),
        (files::COLLECTION, files::CONVERSATION) => ("conversations", 1),
        (files::COLLECTION, files::MESSAGES) => ("messages", lines()?),
        (files::COLLECTION, files::AMENDMENTS | files::BLOBS | files::RECORDS) => ("messages", 0),
        (files::COLLECTION, files::TRACES) => ("traces", lines()?),
        (files::COLLECTION, files::TRACE_BODIES) => ("traces", 0),
        (files::COLLECTION, files::WORKING_MEMORY) => ("working-memory", 1),
        (files::COLLECTION, files::TODOS) => ("todos", 1),
        (files::COLLECTION, files::SUMMARIES) => ("summaries", 1),
        (files::COLLECTION, files::DRAFTS) => ("drafts", 1),
        (files::COLLECTION, _) => ("other-files", 1),
        (_, LAST_USE) => (collection, 0),
        _ => (collection, u64::from(entry.name.ends_with(".json"))),
    })
}

impl Stats {
    /// What is damaged, unreadable or deleted meanwhile hides nothing else.
    fn note<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        match outcome {
            Err(Error::Damaged(damage)) => self.damage.push(damage),
            Err(Error::Io { path, cause }) => {
                self.damage.push(Damage::new(path.display().to_string(), None, cause))
            }
            Err(Error::NotFound { .. }) => {}
            outcome => return outcome.map(Some),
        }
        Ok(None)
    }
}
