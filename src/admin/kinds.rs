//! Documents of any kind as JSON, for callers that learn the kind at run time.

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::limits;
use crate::model::*;
use crate::repo::catalog::items::Items;
use crate::repo::chats::summaries::Summaries;
use crate::repo::chats::traces::Traces;
use crate::repo::{Document, Documents, Page, PageToken, Repo};
use crate::text::{self, Json};

/// The documents of one kind, as JSON.
///
/// The kinds are `agent`, `session`, `conversation`, `llm-config`, `upload`, `workflow`, `workflow-run`,
/// `vector-template` and `vector-store`;
/// `working-memory` and `todos`, whose id is their chat's; `summary:CHAT` and `trace:CHAT`;
/// `collection:NAME`, whose documents are the application's bare values; and `log:NAME`, that collection's
/// logs, each an object with `entries`.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// store.kind("agent")?.put("planner", br#"{"max_iterations": 8}"#)?;
/// assert_eq!(store.agents().get("planner")?.unwrap().max_iterations, Some(8));
/// assert!(store.kind("agent")?.put("planner", br#"{"max_iteration": 8}"#).is_err());
/// # Ok::<(), Error>(())
/// ```
pub struct AnyKind<'a>(Box<dyn Kind + 'a>);

const NAMES: &str = "agent, session, conversation, working-memory, todos, summary:CHAT, trace:CHAT, llm-config, \
                     upload, workflow, workflow-run, vector-template, vector-store, collection:NAME and log:NAME";

impl<'a> AnyKind<'a> {
    pub(crate) fn new(repo: &'a Repo, name: &str) -> Result<Self> {
        fn of<T: Document>(repo: &Repo) -> Box<dyn Kind + '_> {
            Box::new(Documents::<T>::new(repo))
        }
        Ok(Self(match name.split_once(':').unwrap_or((name, "")) {
            ("agent" | "agents", "") => of::<Agent>(repo),
            ("session" | "sessions", "") => of::<Session>(repo),
            ("conversation" | "conversations", "") => of::<Conversation>(repo),
            ("working-memory", "") => of::<WorkingMemory>(repo),
            ("todos", "") => of::<TodoList>(repo),
            ("llm-config" | "llm-configs", "") => of::<LlmConfig>(repo),
            ("upload" | "uploads", "") => of::<Upload>(repo),
            ("workflow" | "workflows", "") => of::<Workflow>(repo),
            ("workflow-run" | "workflow-runs", "") => of::<WorkflowRun>(repo),
            ("vector-template" | "vector-templates", "") => of::<VectorTemplate>(repo),
            ("vector-store" | "vector-stores", "") => of::<VectorStore>(repo),
            ("summary" | "summaries", chat) if !chat.is_empty() => {
                Box::new(Summaries::summaries(repo, chat.into()))
            }
            ("trace" | "traces", chat) if !chat.is_empty() => Box::new(Traces::traces(repo, chat.into())),
            ("collection", name) if !name.is_empty() => Box::new(Bare(Items::collection(repo, name.into()))),
            ("log" | "logs", name) if !name.is_empty() => {
                Box::new(Logs(Items::collection(repo, name.into())))
            }
            _ => return Err(Error::Invalid(format!("there is no kind {name:?}; the kinds are {NAMES}"))),
        }))
    }

    /// Up to `limit` documents, in their port's order. Traces come as headers, and a collection's values in
    /// envelopes with their ids.
    pub fn list(&self, after: Option<PageToken>, limit: usize) -> Result<Page<Json>> {
        self.0.page(after, limit)
    }

    /// One document, or `None` if there is none.
    pub fn get(&self, id: &str) -> Result<Option<Json>> {
        self.0.one(id)
    }

    /// Creates or replaces a document, and returns it as it is stored. Absent fields take their defaults, and a
    /// field that the kind does not have is an error.
    pub fn put(&self, id: &str, json: &[u8]) -> Result<Json> {
        limits::check_bytes("a document", json.len(), limits::VALUE_BYTES)?;
        self.0.store(id, json)
    }

    /// Deletes a document, and says whether there was one.
    pub fn delete(&self, id: &str) -> Result<bool> {
        self.0.erase(id)
    }
}

trait Kind {
    fn page(&self, after: Option<PageToken>, limit: usize) -> Result<Page<Json>>;
    fn one(&self, id: &str) -> Result<Option<Json>>;
    fn store(&self, id: &str, json: &[u8]) -> Result<Json>;
    fn erase(&self, id: &str) -> Result<bool>;
}

impl<T: Document> Kind for Documents<'_, T> {
    fn page(&self, after: Option<PageToken>, limit: usize) -> Result<Page<Json>> {
        // A part of a chat has no listing of its own, and sub-sessions are documents like any other.
        let group = match T::OWNS_FOLDER {
            true => crate::repo::documents::listed::<T>(),
            false => crate::repo::documents::listed::<Conversation>(),
        };
        self.list_group(vec![group]).after(after).limit(limit).fetch()?.try_map(to_json)
    }

    fn one(&self, id: &str) -> Result<Option<Json>> {
        self.get(id.to_owned())?.map(to_json).transpose()
    }

    fn store(&self, id: &str, json: &[u8]) -> Result<Json> {
        check_lists::<T>(str::from_utf8(json).unwrap_or_default())?;
        let mut document: T = parse(T::KIND, json)?;
        check_id(document.id(), id)?;
        document.set_id(id.to_owned().into());
        self.save(document).and_then(to_json)
    }

    fn erase(&self, id: &str) -> Result<bool> {
        self.delete(id.to_owned())
    }
}

struct Bare<'a>(Items<'a, Json>);

impl Kind for Bare<'_> {
    fn page(&self, after: Option<PageToken>, limit: usize) -> Result<Page<Json>> {
        self.0.page(after, limit)
    }

    fn one(&self, id: &str) -> Result<Option<Json>> {
        Ok(self.0.get(id)?.map(|item| item.value))
    }

    fn store(&self, id: &str, json: &[u8]) -> Result<Json> {
        let value: Json = text::parse_document(|| "the value".into(), json)
            .map_err(|damage| Error::Invalid(damage.to_string()))?;
        Ok(self.0.save((id, value))?.value)
    }

    fn erase(&self, id: &str) -> Result<bool> {
        self.0.delete(id)
    }
}

struct Logs<'a>(Items<'a, Json>);

#[derive(Serialize, Deserialize)]
struct WholeLog {
    entries: Vec<WholeLogEntry>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct WholeLogEntry {
    seq: u64,
    key: Option<String>,
    at: Timestamp,
    value: Json,
}

impl Kind for Logs<'_> {
    fn page(&self, after: Option<PageToken>, limit: usize) -> Result<Page<Json>> {
        self.0.logs().page(after, limit)
    }

    fn one(&self, id: &str) -> Result<Option<Json>> {
        let entries = self.0.log(id).list().fetch()?.whole()?.into_iter();
        let entries = entries.map(|LogEntry { seq, key, at, value }| WholeLogEntry { seq, key, at, value });
        self.0.logs().get(id)?.map(|_| to_json(WholeLog { entries: entries.collect() })).transpose()
    }

    fn store(&self, id: &str, json: &[u8]) -> Result<Json> {
        // Each entry becomes a line of at least this, which is counted before any entry is built.
        const EMPTY_LINE: &str = r#"{"seq":1,"at":"1970-01-01T00:00:00Z","value":0}"#;
        let fields = text::members(str::from_utf8(json).unwrap_or_default());
        let entries = fields.flat_map(|(_, value)| text::elements(value)).count();
        limits::check_bytes("a commit", entries * EMPTY_LINE.len(), limits::COMMIT_BYTES)?;
        let new = parse::<WholeLog>("log", json)?.entries.into_iter();
        let new = new.map(|WholeLogEntry { seq, key, at, value }| LogEntry { seq, key, at, value });
        self.0.log(id).rewrite(|entries| *entries = new.collect())?;
        self.one(id)?.ok_or_else(|| Error::not_found(LogInfo::KIND, id))
    }

    fn erase(&self, id: &str) -> Result<bool> {
        self.0.logs().delete(id)
    }
}

impl Kind for Summaries<'_> {
    fn page(&self, after: Option<PageToken>, limit: usize) -> Result<Page<Json>> {
        self.list().after(after).limit(limit).fetch()?.try_map(to_json)
    }

    fn one(&self, id: &str) -> Result<Option<Json>> {
        self.get(number(id)?)?.map(to_json).transpose()
    }

    fn store(&self, id: &str, json: &[u8]) -> Result<Json> {
        self.save(Summary { number: number(id)?, ..parse("summary", json)? }).and_then(to_json)
    }

    fn erase(&self, id: &str) -> Result<bool> {
        self.delete(number(id)?)
    }
}

impl Kind for Traces<'_> {
    fn page(&self, after: Option<PageToken>, limit: usize) -> Result<Page<Json>> {
        self.headers().after(after).limit(limit).fetch()?.try_map(to_json)
    }

    fn one(&self, id: &str) -> Result<Option<Json>> {
        self.get(id)?.map(to_json).transpose()
    }

    fn store(&self, id: &str, json: &[u8]) -> Result<Json> {
        let mut fields = text::members(str::from_utf8(json).unwrap_or_default());
        if let Some((_, body)) = fields.find(|(key, _)| *key == r#""body""#) {
            check_lists::<crate::model::TraceBody>(body)?;
        }
        let trace: Trace = parse("trace", json)?;
        check_id(trace.header.id.assigned(), id)?;
        self.record(trace.id(id)).and_then(to_json)
    }

    fn erase(&self, id: &str) -> Result<bool> {
        self.delete(id)
    }
}

fn parse<T: DeserializeOwned>(kind: &str, json: &[u8]) -> Result<T> {
    text::parse_strictly(json).map_err(|problem| Error::Invalid(format!("not a valid {kind}: {problem}")))
}

/// Refuses a `T` whose lists and maps will be past the limit once they are indented, before their items are built.
/// Those are the fields that are `[]` or `{}` by default; any other JSON is stored as it is.
fn check_lists<T: DeserializeOwned + Serialize>(json: &str) -> Result<()> {
    const BETWEEN_ITEMS: &str = ",\n    ";
    // Indenting cannot make a document eight times as long.
    if json.len() < limits::VALUE_BYTES / 8 {
        return Ok(());
    }
    let Ok(default) = serde_json::from_str::<T>("{}") else { return Ok(()) };
    let default = to_json(default)?;
    let is_list =
        |key| text::members(default.as_str()).any(|field| field == (key, "[]") || field == (key, "{}"));
    // Spaces and escapes may not be stored.
    let least = |part: &str| if part.contains([' ', '\t', '\r', '\n', '\\']) { 1 } else { part.len() };
    let mut bytes = 0;
    for (_, list) in text::members(json).filter(|(key, _)| is_list(*key)) {
        let members = text::members(list).map(|(key, value)| least(key) + ": ".len() + least(value));
        let items = text::elements(list).map(least).chain(members);
        bytes += items.map(|item| item + BETWEEN_ITEMS.len()).sum::<usize>();
    }
    limits::check_bytes("a document", bytes, limits::VALUE_BYTES)
}

fn check_id(stated: Option<&str>, id: &str) -> Result<()> {
    match stated.filter(|stated| *stated != id) {
        Some(stated) => Err(Error::Invalid(format!("the document's `id` is {stated:?}, not {id:?}"))),
        None => Ok(()),
    }
}

fn number(id: &str) -> Result<u64> {
    id.parse().map_err(|_| Error::Invalid(format!("the id of a summary is its number, not {id:?}")))
}

fn to_json(document: impl Serialize) -> Result<Json> {
    // Not `Json::new`: the document's own levels do not count toward the limit on nesting.
    serde_json::to_string(&document)
        .map(|text| Json::from_valid(&text))
        .map_err(|error| Error::Invalid(error.to_string()))
}
