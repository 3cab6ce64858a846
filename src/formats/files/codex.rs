//! A rollout of OpenAI's Codex: one record on each line. What the model saw is in those of the type `response_item`.

use super::{Chat, ChatId, ContentIds, Extras, Fields, Format, Import, Node, Said, fields_of, transcript};
use crate::error::{Error, Result};
use crate::model::{Role, Tokens};
use crate::text::Json;

pub struct Codex;

/// How many files a thread is followed through.
const MOST_FILES: usize = 64;
/// Codex puts these in the user's role, although the user did not say them.
const INJECTED: &[&str] =
    &["<environment_context>", "<user_instructions>", "<turn_aborted>", "# AGENTS.md instructions"];

impl Format for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn recognises(&self, record: &Fields) -> bool {
        // The oldest files have a bare header, and items without an envelope.
        let is_bare_header =
            ["id", "timestamp", "instructions"].iter().all(|key| record.iter().any(|(name, _)| name == *key));
        let is_enveloped = matches!(record.kind(), "session_meta" | "response_item") && record.has("payload");
        is_enveloped || (is_bare_header && !record.has("messages"))
    }

    fn read(&self, first: &Fields, import: &mut dyn Import) -> Result<()> {
        let about = first.get("payload").or(first.whole).fields();
        let own = transcript(first, import, |_| false)?;
        let (records, all_earlier) = with_earlier_files(own, import)?;
        let mut thread = Thread::of(&records);
        // What an earlier file has beyond the place where this one goes on is no longer the thread's.
        let earlier = all_earlier.iter().flat_map(|records| Thread::of(records).messages);
        thread.extras.replaced.extend(earlier.filter_map(|said| said.message.external_id));
        if thread.messages.is_empty() {
            return Err(Error::Invalid("a Codex rollout without messages".into()));
        }
        let id = ChatId::of(
            self.name(),
            if first.kind() == "response_item" { Node::NULL } else { about.get("id") },
            first,
        );
        let mut chat = Chat::new(id, thread.messages).titled(Node::NULL, about.get("timestamp"));
        let spawn = about.get("source").get("subagent").get("thread_spawn");
        let parent = about.get("parent_thread_id").or(spawn.get("parent_thread_id")).label();
        chat.parents.extend(parent.map(|parent| (format!("{}-{parent}", self.name()), None)));
        chat.updated_at =
            records.iter().filter_map(|record| Node::of(record.as_str()).get("timestamp").time()).max();
        chat.session.title = thread.title;
        chat.session.agent = about.get("agent_nickname").label();
        chat.session.metadata.extend(about.has("cwd").then(|| ("cwd".into(), about.get("cwd").to_json())));
        import.add(Chat { extras: thread.extras, ..chat })
    }
}

/// A thread may go on from the beginning of another rollout, whose id ends its file's name. Returns the thread's
/// records, and each earlier file's.
fn with_earlier_files(
    mut records: Vec<Json>,
    import: &mut dyn Import,
) -> Result<(Vec<Json>, Vec<Vec<Json>>)> {
    let mut all_earlier = Vec::new();
    let mut visited = vec![import.path().to_owned()];
    while visited.len() < MOST_FILES {
        let base = Node::of(records[0].as_str()).get("payload").get("history_base").fields();
        let Some(rollout) = base.get("thread_id").label() else { break };
        let is_it = |path: &&String| path.ends_with(&format!("{rollout}.jsonl")) && !visited.contains(path);
        let path = import.paths().iter().find(is_it).cloned();
        let mut earlier = path.as_ref().map(|path| import.records_of(path)).transpose()?.unwrap_or_default();
        let end = base.get("end_ordinal_exclusive").count();
        let is_past = |(line, record): (usize, &Json)| {
            let ordinal = Node::of(record.as_str()).get("ordinal");
            (if ordinal.is_null() { line as u64 } else { ordinal.count() }) >= end
        };
        all_earlier.push(earlier.clone());
        earlier.truncate(earlier.iter().enumerate().position(is_past).unwrap_or(earlier.len()));
        if earlier.is_empty() {
            let problem =
                format!("the thread begins in the rollout {rollout}; import the folder that has both");
            return Err(Error::Invalid(problem));
        }
        visited.extend(path);
        records.splice(..0, earlier);
    }
    Ok((records, all_earlier))
}

#[derive(Default)]
struct Thread {
    messages: Vec<Said>,
    extras: Extras,
    title: Option<String>,
    model: Json,
    ids: ContentIds,
    /// The place among the messages at which each turn that stands begins.
    turns: Vec<usize>,
}

impl Thread {
    fn of(records: &[Json]) -> Self {
        let mut thread = Self::default();
        fields_of(records).iter().for_each(|record| thread.add(record));
        thread
    }

    fn add(&mut self, record: &Fields) {
        let payload = record.get("payload").or(record.whole).fields();
        let is_item = record.kind() == "response_item" || (!record.has("payload") && record.has("type"));
        if is_item && payload.kind() != "ghost_snapshot" {
            return self.add_item(record, &payload);
        }
        self.extras.records.push(record.whole.to_json());
        match (record.kind(), payload.kind()) {
            ("turn_context", _) => self.model = payload.get("model").to_json(),
            (_, "thread_name_updated") => self.title = payload.get("thread_name").label(),
            (_, "thread_rolled_back") => {
                let kept = self.turns.len().saturating_sub(payload.get("num_turns").count() as usize);
                let from = self.turns.drain(kept..).next().unwrap_or(self.messages.len());
                self.messages[from..].iter_mut().for_each(|said| said.is_inactive = true);
            }
            (_, "token_count") if payload.has("info") => {
                let last = payload.get("info").get("last_token_usage").fields();
                let [input, output, cached] =
                    ["input_tokens", "output_tokens", "cached_input_tokens"].map(|key| last.get(key).count());
                // The event is repeated when only the rate limits change, and the running total tells.
                let id = format!(
                    "up-to-{}",
                    payload.get("info").get("total_token_usage").get("total_tokens").count()
                );
                let model = Node::of(self.model.as_str());
                self.extras.count(
                    id,
                    model,
                    record.get("timestamp").time(),
                    Tokens { input, output, cached },
                );
            }
            _ => {}
        }
    }

    fn add_item(&mut self, record: &Fields, item: &Fields) {
        let mut said =
            Said::new(item.whole, Some(self.ids.next(record.whole.json())), record.get("timestamp"));
        if record.has("payload") {
            let envelope = record.iter().filter(|(key, _)| !["timestamp", "type", "payload"].contains(key));
            said.message.metadata = envelope.map(|(key, value)| (key.into(), value.to_json())).collect();
        }
        if item.kind() == "agent_message" {
            said = said.by(Role::Assistant);
        } else if item.get("role").word() == "user" {
            let text =
                item.get("content").items().next().map(|part| part.get("text").word()).unwrap_or_default();
            if INJECTED.iter().any(|start| text.starts_with(start)) {
                said = said.by(Role::System);
            } else {
                self.turns.push(self.messages.len());
            }
        }
        self.messages.push(said);
    }
}
