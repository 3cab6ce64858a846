//! What the page asks for. LLM configs, uploads and workspace files are not among it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sheafdb::graph::{Recalled, Source};
use sheafdb::search::Snippet;
use sheafdb::{Error, Page, PageToken, Result, Store};

use super::chat;
use super::live::Live;

const PAGE: usize = 100;
const CHATS_IN_USAGE: usize = 15;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    /// A chat.
    pub id: String,
    /// The agent in whose perspective to look.
    pub perspective: Option<String>,
    pub from: Option<u64>,
    pub to: Option<u64>,
    trace: String,
    text: String,
    user: Option<String>,
    agent: Option<String>,
    tag: Option<String>,
    archived: Option<bool>,
    after: Option<String>,
    limit: Option<usize>,
    cursor: Option<String>,
}

impl Asked {
    fn after(&self) -> Result<Option<PageToken>> {
        self.after.as_deref().map(str::parse).transpose()
    }

    fn limit(&self) -> usize {
        self.limit.unwrap_or(PAGE)
    }
}

pub fn answer(live: &Live, name: &str, asked: &Asked) -> Result<String> {
    let (store, id) = (live.store(), &asked.id);
    let perspective = asked.perspective.as_deref().map(|agent| listed(store, agent)).transpose()?;
    let value = match (name.strip_prefix("api/").unwrap_or_default(), &perspective) {
        ("changes", _) => live.changes(asked.cursor.as_deref())?,
        ("perspectives", _) => store.perspectives()?.iter().map(|own| own.agent()).collect(),
        ("chats", None) => sessions(live, asked)?,
        ("chats", Some(own)) => {
            page(own.conversations().headers().after(asked.after()?).limit(asked.limit()).fetch()?)
        }
        ("search", _) => search(store, asked)?,
        ("chat", None) => chat::session(live, id)?,
        ("chat", Some(own)) => chat::conversation(own, id)?,
        ("messages", None) => chat::messages(&store.messages(id), asked)?,
        ("messages", Some(own)) => chat::messages(&own.messages(id), asked)?,
        ("raw", None) => return verbatim(&chat::message(&store.messages(id), asked)?),
        ("raw", Some(own)) => return verbatim(&chat::message(&own.messages(id), asked)?),
        ("traces", None) => {
            page(store.traces(id).headers().after(asked.after()?).limit(asked.limit()).fetch()?)
        }
        ("trace", None) => return verbatim(&store.traces(id).get(&asked.trace)?),
        ("memory", None) => return verbatim(&store.working_memory(id).get()?),
        ("todos", None) => json!(store.todos(id).get()?.map(|list| list.items)),
        ("usage", None) => {
            let mut stats = store.stats()?;
            let largest = json!(stats.chats[..stats.chats.len().min(CHATS_IN_USAGE)]);
            stats
                .chats
                .sort_by_key(|chat| std::cmp::Reverse(chat.tokens.input.saturating_add(chat.tokens.output)));
            stats.chats.truncate(CHATS_IN_USAGE);
            json!({"kinds": stats.kinds, "largest": largest, "costliest": stats.chats, "damage": stats.damage})
        }
        ("work", Some(own)) => {
            let (queues, dead) = (
                own.intake().queues().limit(PAGE).fetch()?,
                own.intake().dead_letters().limit(PAGE).fetch()?,
            );
            let titles = queues
                .iter()
                .map(|queue| Ok((&queue.conversation, chat::title(own, queue.conversation.as_str())?)));
            let titles: std::collections::BTreeMap<_, _> = titles.collect::<Result<_>>()?;
            return verbatim(&Work {
                titles: json!(titles),
                queues: page(queues),
                dead: dead.items,
                recovery: own.recover()?,
            });
        }
        _ => return Err(Error::NotFound { kind: "page", id: name.into() }),
    };
    Ok(value.to_string())
}

/// A perspective is listed by the name of its folder, which is not its agent's unless that is a plain id.
fn listed(store: &Store, name: &str) -> Result<sheafdb::graph::Perspective> {
    let found = store.perspectives()?.into_iter().find(|own| own.agent() == name);
    found.map_or_else(|| store.perspective(name), Ok)
}

#[derive(Serialize)]
struct Work {
    titles: Value,
    queues: Value,
    dead: Vec<sheafdb::graph::IntakeItem>,
    recovery: sheafdb::graph::Recovery,
}

/// For whatever holds a caller's JSON, which a `Value` would round or refuse.
fn verbatim(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Error::Invalid(error.to_string()))
}

fn page<T: Serialize>(Page { items, next, damage, .. }: Page<T>) -> Value {
    json!({"items": items, "next": next.map(|next| next.to_string()), "damage": damage})
}

fn sessions(live: &Live, asked: &Asked) -> Result<Value> {
    let query = live.store().sessions().headers().after(asked.after()?).limit(asked.limit());
    let query = asked.user.iter().fold(query, |query, user| query.user(user));
    let query = asked.agent.iter().fold(query, |query, agent| query.agent(agent));
    let query = asked.tag.iter().fold(query, |query, tag| query.tag(tag));
    let query = asked.archived.into_iter().fold(query, |query, archived| query.archived(archived));
    if live.is_ready() { query } else { query.cached() }.fetch().map(page)
}

fn search(store: &Store, asked: &Asked) -> Result<Value> {
    let Some(agent) = &asked.perspective else {
        let hits = asked
            .user
            .iter()
            .fold(store.search(&asked.text), |search, user| search.user(user))
            .limit(asked.limit())
            .fetch()?;
        let describe = |hit: &sheafdb::search::Hit| {
            let title = store.sessions().get(&hit.session).ok().flatten().and_then(|session| session.title);
            json!({"id": hit.session, "seq": hit.message.seq, "title": title, "pieces": pieces(&hit.snippet)})
        };
        return Ok(json!({"items": Value::from_iter(hits.iter().map(describe)), "damage": hits.damage}));
    };
    let own = listed(store, agent)?;
    let hits = own.search_unfiltered(&asked.text).limit(asked.limit()).fetch()?;
    let describe = |hit: &sheafdb::search::Recollection| match (&hit.source, &hit.item) {
        (Source::Message(source), Recalled::Message(message)) => {
            let (id, title) = (&source.conversation, chat::title(&own, source.conversation.as_str()).ok());
            json!({"id": id, "seq": message.seq, "title": title, "pieces": pieces(&hit.snippet)})
        }
        _ => json!({"title": "Memory", "pieces": pieces(&hit.snippet)}),
    };
    Ok(json!({"items": Value::from_iter(hits.iter().map(describe)), "damage": hits.damage}))
}

/// Every second one is a match.
fn pieces(Snippet { text, highlights, .. }: &Snippet) -> Vec<&str> {
    let cuts: Vec<_> = [0]
        .into_iter()
        .chain(highlights.iter().flat_map(|range| [range.start, range.end]))
        .chain([text.len()])
        .collect();
    cuts.windows(2).map(|cut| &text[cut[0]..cut[1]]).collect()
}
