//! The `data` folder of the mindconnect agent runtime, with a file for each agent, session, conversation and message.

use std::collections::BTreeMap;

use super::{Chat, ChatId, Fields, Format, Import, Node, Said};
use crate::error::{Error, Result};
use crate::formats::reader::{Outcome, Reader};
use crate::model::Agent;
use crate::text::{Json, Object};

pub struct Mindconnect;

/// The files of one conversation.
#[derive(Default)]
struct Conversation<'a> {
    document: Option<&'a str>,
    messages: Vec<&'a str>,
    session: Option<Json>,
}

impl Format for Mindconnect {
    fn name(&self) -> &'static str {
        "mindconnect"
    }

    fn recognises(&self, record: &Fields) -> bool {
        is_message(record) || record.has("agentDefinitionId")
    }

    fn read(&self, _: &Fields, _: &mut dyn Import) -> Result<()> {
        Err(Error::Invalid("one file of a mindconnect store; import its whole `data` folder".into()))
    }

    fn read_folder(&self, import: &mut dyn Import) -> Result<()> {
        let paths = import.paths();
        let mut conversations = BTreeMap::<String, Conversation>::new();
        let mut documents = Vec::new();
        for path in paths.iter().filter(|path| path.ends_with(".json")) {
            match path.rsplit('/').collect::<Vec<_>>()[..] {
                [name, "messages", id, "conversations", ..]
                    if name.starts_with(|c: char| c.is_ascii_digit()) =>
                {
                    conversations.entry(id.into()).or_default().messages.push(path);
                }
                ["conversation.json", id, "conversations", ..] => documents.push((id, path)),
                ["session.json", _, "sessions", ..] => {
                    for session in import.records_of(path)? {
                        let fields = Node::of(session.as_str()).fields();
                        if let Some(id) = fields.get("conversationId").label() {
                            conversations.entry(id).or_default().session = Some(session);
                            import.mark_as_read(path);
                        }
                    }
                }
                [_, "agents", "system", ..] => {
                    import.mark_as_read(path);
                    import.records_of(path)?.iter().try_for_each(|record| import.add_agent(agent(record)))?;
                }
                _ => {}
            }
        }
        for (id, path) in documents {
            conversations.entry(id.into()).and_modify(|conversation| conversation.document = Some(path));
        }
        // A session begins after the one that started it.
        let mut conversations = Vec::from_iter(conversations);
        conversations.sort_by_cached_key(|(_, conversation)| conversation.session().get("startedAt").time());
        conversations.iter().try_for_each(|(id, conversation)| conversation.read(id, import))
    }

    fn is_companion(&self, name: &str) -> bool {
        name.ends_with(".tmp")
    }

    fn read_message(&self, message: &Fields, reader: &mut Reader) -> bool {
        if !is_message(message) {
            return false;
        }
        let content = message.get("content");
        let inner = || content.text().parse::<Json>().unwrap_or_default();
        match message.kind() {
            "TOOL_CALL" => {
                reader.role("assistant");
                for call in Node::of(inner().as_str()).get("toolCalls").items().map(Node::fields) {
                    reader.call(call.get("id"), &call.get("name").text(), call.get("arguments"));
                }
            }
            "TOOL_RESULT" => {
                reader.role("tool");
                let inner = inner();
                let result = Node::of(inner.as_str()).fields();
                let outcome = Outcome::of(result.get("toolCallId"), result.get("result").or(content));
                reader.result(Outcome { name: result.get("toolName"), ..outcome });
            }
            kind => {
                let speaker = if message.get("senderType").word() == "USER" { "user" } else { "assistant" };
                reader.role(if kind == "CHAT" { speaker } else { "system" });
                reader.data(content);
            }
        }
        true
    }
}

fn is_message(record: &Fields) -> bool {
    record.has("senderType") && record.has("sequenceNum")
}

impl Conversation<'_> {
    fn session(&self) -> Fields<'_> {
        self.session.as_ref().map_or(Node::NULL, |session| Node::of(session.as_str())).fields()
    }

    fn read(&self, id: &str, import: &mut dyn Import) -> Result<()> {
        let mut messages = Vec::new();
        self.messages.iter().chain(&self.document).for_each(|path| import.mark_as_read(path));
        // The names begin with the number, which may repeat, and end with the id.
        for path in &self.messages {
            let name = path.rsplit('/').next().map(|name| name.trim_end_matches(".json").to_owned());
            for record in import.records_of(path)? {
                let fields = Node::of(record.as_str()).fields();
                let mut said = Said::new(fields.whole, name.clone(), fields.get("sentAt"));
                said.message.sender = fields.get("senderId").label();
                said.message.turn = fields.get("turnId").label();
                said.message.token_count = Some(fields.get("tokenCount").count()).filter(|&count| count > 0);
                messages.push(said);
            }
        }
        let document = self.document.map(|path| import.records_of(path)).transpose()?.unwrap_or_default();
        let about = document.first().map_or(Node::NULL, |document| Node::of(document.as_str())).fields();
        let session = self.session();
        let id = session.get("id").label().unwrap_or_else(|| id.into());
        let mut chat = Chat::new(ChatId::Source(format!("mindconnect-{id}")), messages).titled(
            session.get("title").or(about.get("topic")),
            session.get("startedAt").or(about.get("createdAt")),
        );
        chat.parents.extend(
            session.get("parentSessionId").label().map(|parent| (format!("mindconnect-{parent}"), None)),
        );
        chat.session.user = session.get("userId").label();
        chat.session.agent = session.get("agentDefinitionId").label();
        chat.session.ended_at = session.get("completedAt").time();
        if let Some(status) = session.get("status").label() {
            chat.session.status = status.to_lowercase().as_str().into();
        }
        chat.extras.records = self.session.iter().chain(&document).cloned().collect();
        import.add(chat)
    }
}

fn agent(record: &Json) -> Agent {
    let fields = Node::of(record.as_str()).fields();
    Agent {
        id: fields.get("id").label().unwrap_or_else(|| fields.get("name").text()).into(),
        description: fields.get("description").label(),
        system_prompt: fields.get("systemPrompt").label(),
        llm_config: fields.get("llmConfigName").label(),
        tools: fields.get("tools").items().map(Node::to_json).collect(),
        max_iterations: fields.get("maxIterations").json().parse().ok(),
        status: fields
            .get("status")
            .label()
            .map(|status| status.to_lowercase().as_str().into())
            .unwrap_or_default(),
        metadata: Object::from([("mindconnect".into(), record.clone())]),
        ..Agent::named(fields.get("name").text())
    }
}
