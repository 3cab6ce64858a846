//! Transcripts of the Claude Agent SDK: a chat for each, with a message for each entry. A subagent's is a
//! sub-session.

use std::sync::Arc;

use pyo3::prelude::*;
use serde::{Deserialize, Serialize};
use sheafdb::{Error, Json, NewMessage, NewSession, Result, SessionHeader, SessionId, Store, Transaction};

use super::or_empty;
use crate::call::{Answer, Call, bodies, invalid, parse, to_python, value};
use crate::handles;

/// The key in a session's metadata under which the SDK's summary is kept.
const SUMMARY: &str = "claude_summary";

#[derive(Deserialize)]
struct Key {
    project_key: String,
    session_id: String,
    subpath: Option<String>,
}

impl Key {
    /// `project/session`
    fn main(&self) -> SessionId {
        format!("{}/{}", escape(&self.project_key), escape(&self.session_id)).into()
    }

    fn chat(&self) -> SessionId {
        self.subpath
            .as_ref()
            .map_or_else(|| self.main(), |subpath| format!("{}/{subpath}", self.main()).into())
    }
}

fn escape(part: &str) -> String {
    part.replace('%', "%25").replace('/', "%2F")
}

fn tag(project_key: &str) -> String {
    format!("claude:{project_key}")
}

#[derive(Serialize)]
struct Listed {
    session_id: String,
    mtime: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Json>,
}

pub fn call(store: &Store, call: &mut Call) -> Result<Answer> {
    methods!(call {
        load(key: Key) => {
            let page = or_empty(store.messages(key.chat()).all())?;
            bodies(page.iter().map(|message| &message.body), &page.damage)
        },
        sessions(project_key: String, summaries: bool) => value(sessions(store, &project_key, summaries)),
        subkeys(key: Key) => {
            let (children, prefix) = (store.sessions().headers().children_of(key.main()), format!("{}/", key.main()));
            value(Ok(named_below(&prefix, &children.fetch()?).map(|(subpath, _)| subpath).collect::<Vec<_>>()))
        },
        delete(key: Key) => value(store.sessions().delete(key.chat())),
    })
}

/// The chats with messages whose id begins with `prefix`, each with the rest of its id. A fork has its
/// original's tags, but not such an id.
fn named_below<'a>(
    prefix: &'a str,
    headers: &'a [Arc<SessionHeader>],
) -> impl Iterator<Item = (&'a str, &'a SessionHeader)> {
    let written = headers.iter().filter(|header| header.message_count > 0);
    written.filter_map(move |header| Some((header.id.as_str().strip_prefix(prefix)?, &**header)))
}

fn sessions(store: &Store, project_key: &str, with_summaries: bool) -> Result<Vec<Listed>> {
    let (headers, mut listed) = (store.sessions().headers().tag(&tag(project_key)).fetch()?, Vec::new());
    for (name, header) in named_below(&format!("{}/", escape(project_key)), &headers) {
        // The SDK makes up for a missing summary by loading the transcript.
        let session =
            if with_summaries && !header.damaged { store.sessions().get(&header.id)? } else { None };
        let data = session.and_then(|mut session| session.metadata.swap_remove(SUMMARY));
        if data.is_some() == with_summaries {
            let session_id = name.replace("%2F", "/").replace("%25", "%");
            listed.push(Listed { session_id, mtime: header.updated_at.as_millisecond(), data });
        }
    }
    Ok(listed)
}

/// The fields of an entry that are looked at. Any of them may hold anything.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    uuid: Json,
    custom_title: Json,
    ai_title: Json,
}

impl Entry {
    fn of(body: &Json) -> Self {
        body.parse().unwrap_or_default()
    }
}

/// Appends the entries whose `uuid` is new. In the same commit, `fold(summary, new entries)` returns the next
/// summary as JSON.
#[pyfunction]
pub fn append_transcript(
    py: Python,
    store: &handles::Store,
    key: &str,
    entries: &str,
    fold: Py<PyAny>,
) -> PyResult<()> {
    let fold = |summary: &Json, entries: &[Json]| {
        let entries = serde_json::to_string(entries).map_err(invalid)?;
        let folded = Python::attach(|py| -> PyResult<String> {
            fold.bind(py).call1((to_python(py, summary.as_str())?, to_python(py, &entries)?))?.extract()
        });
        folded.map_err(|error| Error::io("the summary", std::io::Error::other(error)))?.parse()
    };
    store.with(py, |store| {
        let (key, entries): (Key, Vec<Json>) = (parse("key", key)?, parse("entries", entries)?);
        store.transaction(&[&key.main(), &key.chat()], |tx| {
            let added = append(tx, &key, entries)?;
            if key.subpath.is_some() || added.is_empty() { Ok(()) } else { describe(tx, &key, &added, fold) }
        })
    })
}

fn append(tx: &Transaction, key: &Key, entries: Vec<Json>) -> Result<Vec<Json>> {
    tx.sessions().get_or_create(NewSession::new().id(key.main()).tag(tag(&key.project_key)))?;
    if key.subpath.is_some() {
        tx.sessions().get_or_create(NewSession::new().id(key.chat()).parent(key.main()))?;
    }
    let messages = entries.into_iter().map(|body| {
        let uuid = Entry::of(&body).uuid.parse::<String>().ok().filter(|uuid| !uuid.is_empty());
        uuid.into_iter().fold(NewMessage::new(body), NewMessage::external_id)
    });
    let appended = tx.messages(key.chat()).append_all(messages)?.into_iter();
    Ok(appended.filter(|appended| !appended.duplicate).map(|appended| appended.message.body).collect())
}

fn describe(
    tx: &Transaction,
    key: &Key,
    added: &[Json],
    fold: impl FnOnce(&Json, &[Json]) -> Result<Json> + Send,
) -> Result<()> {
    let updated = tx.sessions().try_update(key.main(), |session| {
        let summary = session.metadata.entry(SUMMARY.into()).or_default();
        *summary = fold(summary, added)?;
        for entry in added.iter().map(Entry::of) {
            session.title =
                entry.custom_title.parse().ok().or(session.title.take()).or(entry.ai_title.parse().ok());
        }
        Ok(())
    });
    updated.map(drop)
}
