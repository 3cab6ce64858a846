//! What `opencode export` writes.

use super::{Chat, ChatId, Extras, Fields, Format, Import, Node, Said};
use crate::error::Result;
use crate::formats::reader::{Outcome, Reader};

pub struct Opencode;

impl Format for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn recognises(&self, record: &Fields) -> bool {
        record.has("messages") && !record.get("info").get("projectID").is_null()
    }

    fn read(&self, record: &Fields, import: &mut dyn Import) -> Result<()> {
        let about = record.get("info").fields();
        let mut extras = Extras::default();
        let mut messages = Vec::new();
        for message in record.get("messages").items() {
            let info = message.get("info").fields();
            let said = Said::new(message, info.get("id").label(), info.get("time").get("created"));
            extras.count_usage_in(message, info.get("id").text(), info.get("modelID"), said.message.at);
            messages.push(said);
        }
        let mut chat =
            Chat { extras, ..Chat::new(ChatId::of(self.name(), about.get("id"), record), messages) };
        chat.updated_at = about.get("time").get("updated").time();
        chat.parents
            .extend(about.get("parentID").label().map(|parent| (format!("{}-{parent}", self.name()), None)));
        import.add(
            chat.titled(about.get("title"), about.get("time").get("created"))
                .keeping_fields(record, &["messages"]),
        )
    }

    fn read_message(&self, message: &Fields, reader: &mut Reader) -> bool {
        if !message.get("info").is_object() || !message.has("parts") {
            return false;
        }
        reader.role(message.get("info").get("role").word());
        for part in message.get("parts").items().map(Node::fields) {
            match part.kind() {
                "tool" => read_tool(&part, reader),
                "file" => reader.media(part.get("mime").word(), part.get("filename"), part.get("url")),
                _ => reader.parts(part.whole),
            }
        }
        let tokens = message.get("info").get("tokens").fields();
        let cached = tokens.get("cache").get("read").count();
        let fresh = tokens.get("input").count().saturating_add(tokens.get("cache").get("write").count());
        let output = tokens.get("output").count().saturating_add(tokens.get("reasoning").count());
        reader.usage(fresh.saturating_add(cached), output, cached);
        true
    }
}

fn read_tool(part: &Fields, reader: &mut Reader) {
    let (id, state) = (part.get("callID"), part.get("state").fields());
    reader.call(id, &part.get("tool").text(), state.get("input"));
    if let status @ ("completed" | "error") = state.get("status").word() {
        reader.result(Outcome {
            is_error: status == "error",
            ..Outcome::of(id, state.first(&["output", "error"]))
        });
    }
}
