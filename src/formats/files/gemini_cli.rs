//! A session of Gemini CLI: a header and then one record on each line, or in older files one object with `messages`.

use std::collections::HashMap;

use super::{Chat, ChatId, Extras, Fields, Format, Import, Node, Said, fields_of, transcript};
use crate::error::Result;
use crate::formats::reader::{Outcome, Reader};
use crate::text::Object;

pub struct GeminiCli;

impl Format for GeminiCli {
    fn name(&self) -> &'static str {
        "gemini-cli"
    }

    fn recognises(&self, record: &Fields) -> bool {
        record.has("sessionId") && record.has("projectHash")
    }

    fn read(&self, header: &Fields, import: &mut dyn Import) -> Result<()> {
        let is_other_header = |record: Node| {
            let id = record.get("sessionId");
            id.is_string() && id.json() != header.get("sessionId").json()
        };
        let records = if header.has("messages") {
            vec![header.whole.to_json()]
        } else {
            transcript(header, import, is_other_header)?
        };
        let mut session = Session::default();
        fields_of(&records).iter().for_each(|record| session.add(record));
        let Session { messages, mut extras, fields, .. } = session;
        for Said { message, .. } in &messages {
            let body = Node::of(message.body.as_str());
            extras.count_usage_in(body, body.get("id").text(), body.get("model"), message.at);
        }
        let title = fields.get("summary").map_or(Node::NULL, |summary| Node::of(summary.as_str()));
        let chat = Chat::new(ChatId::of(self.name(), header.get("sessionId"), header), messages);
        let mut chat = chat.titled(title, header.get("startTime"));
        chat.updated_at = fields.get("lastUpdated").and_then(|time| Node::of(time.as_str()).time());
        // A sub-agent's file lies in a folder that is named for the session which started it.
        let folder = import.path().rsplit('/').nth(1).filter(|_| header.get("kind").word() == "subagent");
        chat.parents.extend(folder.map(|parent| (format!("{}-{parent}", self.name()), None)));
        import.add(Chat { extras: Extras { fields, ..extras }, ..chat })
    }

    fn is_companion(&self, name: &str) -> bool {
        name == "logs.json"
    }

    fn read_message(&self, message: &Fields, reader: &mut Reader) -> bool {
        match message.kind() {
            "gemini" => reader.role("assistant"),
            "info" | "warning" | "error" if message.has("timestamp") && message.has("content") => {
                reader.role("system")
            }
            _ => return false,
        }
        message.get("thoughts").items().for_each(|thought| reader.reasoning(thought.get("description")));
        reader.parts(message.get("content"));
        for call in message.get("toolCalls").items().map(Node::fields) {
            let id = call.get("id");
            reader.call(id, &call.get("name").text(), call.get("args"));
            let results = call.get("result");
            let first = results.items().next().unwrap_or(results);
            if !first.is_null() {
                let response = first.get("functionResponse").get("response");
                let output = response.fields().first(&["output", "error"]).or(response).or(first);
                reader.result(Outcome {
                    is_error: call.get("status").word() != "success",
                    ..Outcome::of(id, output)
                });
            }
            results.items().skip(1).for_each(|media| reader.parts(media));
        }
        let tokens = message.get("tokens").fields();
        let output = tokens.get("output").count().saturating_add(tokens.get("thoughts").count());
        reader.usage(tokens.get("input").count(), output, tokens.get("cached").count());
        true
    }
}

#[derive(Default)]
struct Session {
    messages: Vec<Said>,
    /// The place of each id among the messages.
    places: HashMap<String, usize>,
    extras: Extras,
    fields: Object,
}

impl Session {
    fn add(&mut self, record: &Fields) {
        if record.has("id") && record.has("type") {
            return self.add_message(record);
        }
        if let Some(&from) = self.places.get(&record.get("$rewindTo").text()) {
            self.messages[from..].iter_mut().for_each(|said| said.is_inactive = true);
        }
        let update = if record.has("sessionId") { record.whole } else { record.get("$set") };
        for (key, value) in update.members() {
            match key {
                "messages" => value.items().for_each(|message| self.add_message(&message.fields())),
                _ => drop(self.fields.insert(key.into(), value.to_json())),
            }
        }
        if !record.has("messages") {
            self.extras.records.push(record.whole.to_json());
        }
    }

    /// A message is written again when its tools have run.
    fn add_message(&mut self, record: &Fields) {
        let id = record.get("id").text();
        let said = Said::new(record.whole, Some(id.clone()), record.get("timestamp"));
        let Some(&place) = self.places.get(&id) else {
            self.places.insert(id, self.messages.len());
            return self.messages.push(said);
        };
        let old = std::mem::replace(&mut self.messages[place], said).message;
        self.extras.records.push(old.body);
    }
}
