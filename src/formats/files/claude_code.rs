//! A transcript of Claude Code or the Claude Agent SDK: one record on each line, linked into a tree by `parentUuid`.

use std::collections::HashSet;

use super::tree::Tree;
use super::{Chat, ChatId, Extras, Fields, Format, Import, Node, Said, fields_of, transcript};
use crate::error::{Error, Result};
use crate::model::Role;
use crate::model::{TITLE_CHARS, excerpt};

pub struct ClaudeCode;

/// The kinds of record that may lack a `sessionId`.
const BARE_KINDS: &[&str] = &["summary", "file-history-snapshot"];
/// The records and fields that give a title, best first.
const TITLES: &[(&str, &str)] = &[
    ("custom-title", "customTitle"),
    ("ai-title", "aiTitle"),
    ("last-prompt", "lastPrompt"),
    ("summary", "summary"),
];

impl Format for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn recognises(&self, record: &Fields) -> bool {
        let is_linked = record.has("uuid") && record.has("message");
        !record.has("messages")
            && record.has("type")
            && (record.has("sessionId") || is_linked || BARE_KINDS.contains(&record.kind()))
    }

    fn read(&self, first: &Fields, import: &mut dyn Import) -> Result<()> {
        let records = transcript(first, import, begins_another_session())?;
        let records = fields_of(&records);
        let mut extras = Extras::default();
        let mut messages = Vec::new();
        let mut seen = HashSet::new();
        for (record, is_live) in records.iter().zip(live_records(&records)) {
            if !is_message(record) || !seen.insert(record.get("uuid").word()) {
                extras.records.push(record.whole.to_json());
                continue;
            }
            let mut said = Said::new(record.whole, record.get("uuid").label(), record.get("timestamp"));
            // One reply takes a line for each of its blocks, and each states the usage so far.
            let reply = record.get("message").fields();
            if let Some(id) = reply.get("id").label() {
                extras.count_usage_in(reply.whole, id.clone(), reply.get("model"), said.message.at);
                said.message.turn = Some(id);
            }
            let is_injected = record.get("isMeta").is_true() || record.get("isCompactSummary").is_true();
            messages.push(if is_injected { said.by(Role::System) } else { said }.inactive(!is_live));
        }
        // A transcript that was resumed begins with lines of the session before.
        let Some(last) = records.iter().rfind(|record| is_message(record)) else {
            return Err(Error::Invalid("a Claude Code transcript without messages".into()));
        };
        let session = format!("{}-{}", self.name(), last.get("sessionId").or(last.get("uuid")).text());
        let mut chat = Chat { extras, ..Chat::new(ChatId::Source(session.clone()), messages) };
        chat.session.title = title(&records);
        chat.session.metadata.extend(last.has("cwd").then(|| ("cwd".into(), last.get("cwd").to_json())));
        if let Some(agent) = last.get("agentId").label().filter(|_| records.iter().all(is_not_main)) {
            describe_sub_agent(&mut chat, &session, &agent, import)?;
        }
        import.add(chat)
    }

    fn is_companion(&self, name: &str) -> bool {
        name.ends_with(".meta.json") || name == "sessions-index.json"
    }
}

/// Files may have been joined with `cat`. A session that is resumed has lines of the one before it too, but no second root.
fn begins_another_session() -> impl FnMut(Node) -> bool {
    let mut session = None;
    move |record| {
        let record = record.fields();
        if !record.has("uuid") || !record.has("sessionId") {
            return false;
        }
        let is_root = record.first(&["parentUuid", "logicalParentUuid"]).is_null();
        let own = record.get("sessionId").text();
        session.replace(own.clone()).is_some_and(|before| is_root && before != own)
    }
}

fn is_message(record: &Fields) -> bool {
    matches!(record.kind(), "user" | "assistant") && record.has("uuid") && record.get("message").is_object()
}

fn is_not_main(record: &Fields) -> bool {
    !is_message(record) || record.get("isSidechain").is_true() || record.has("teamName")
}

/// For each record, whether it is on the branch that ends at the latest message.
fn live_records(records: &[Fields]) -> Vec<bool> {
    let links = links(records);
    let links = links.iter().copied();
    let tree = Tree::new(links.clone());
    let latest_main =
        records.iter().rposition(|record| !is_not_main(record) && !record.get("isMeta").is_true());
    let on_path = tree.path_to(latest_main.or_else(|| records.iter().rposition(is_message)));
    let live_ids: HashSet<_> =
        links.clone().zip(&on_path).filter(|(_, on)| **on).map(|((id, _), _)| id).collect();
    let mut is_live: Vec<_> = links.map(|(id, _)| live_ids.contains(id)).collect();

    // Parallel calls fork the tree, so the other blocks of a reply and their results lie beside the branch.
    let reply_id = |place: usize| records[place].get("message").get("id").word();
    let live_replies: HashSet<_> = (0..records.len()).filter(|&place| is_live[place]).map(reply_id).collect();
    let blocks = |place: usize| records[place].get("message").get("content").items();
    let results =
        |place: usize| blocks(place).map(|block| block.get("tool_use_id").word()).filter(|id| !id.is_empty());
    let mut answered: HashSet<_> =
        (0..records.len()).filter(|&place| is_live[place]).flat_map(results).collect();
    for place in 0..records.len() {
        if is_live[place] {
            continue;
        }
        is_live[place] = match records[place].kind() {
            "assistant" => !reply_id(place).is_empty() && live_replies.contains(reply_id(place)),
            _ => {
                tree.parent(place).is_some_and(|parent| is_live[parent])
                    && results(place).any(|id| answered.insert(id))
            }
        };
    }
    is_live
}

/// Each record's id and its parent's.
fn links<'a>(records: &[Fields<'a>]) -> Vec<(&'a str, &'a str)> {
    let ids: HashSet<_> = records.iter().map(|record| record.get("uuid").word()).collect();
    let mut previous = "";
    let link = |record: &Fields<'a>| {
        let id = record.get("uuid").word();
        // A compaction starts a new root, which names the history before it as its logical parent.
        let named = record.first(&["parentUuid", "logicalParentUuid"]).word();
        // A line that is lost must not take all before it off the branch.
        let parent = if named.is_empty() || ids.contains(named) { named } else { previous };
        if !id.is_empty() {
            previous = id;
        }
        (id, parent)
    };
    records.iter().map(link).collect()
}

fn title(records: &[Fields]) -> Option<String> {
    TITLES.iter().find_map(|&(kind, field)| {
        let title = records.iter().rfind(|record| record.kind() == kind)?.get(field).label()?;
        // Cut like any title that is taken from a message, so that a purge of that message knows it.
        if kind == "last-prompt" { excerpt(&title, TITLE_CHARS) } else { Some(title) }
    })
}

/// Its task, and the call that started it, are in a file beside its transcript.
fn describe_sub_agent(chat: &mut Chat, session: &str, agent: &str, import: &mut dyn Import) -> Result<()> {
    let about = import.records_of(&format!("{}.meta.json", import.path().trim_end_matches(".jsonl")))?;
    let fields = about.first().map_or(Node::NULL, |about| Node::of(about.as_str())).fields();
    let above = fields.get("parentAgentId").label().map(|above| format!("{session}-{above}"));
    let call = fields.get("toolUseId").label();
    chat.id = ChatId::Source(format!("{session}-{agent}"));
    chat.parents = above.into_iter().chain([session.into()]).map(|parent| (parent, call.clone())).collect();
    chat.session.title = fields.get("description").label().or(chat.session.title.take());
    chat.session.agent = fields.get("agentType").label();
    chat.extras.records.extend(about);
    Ok(())
}
