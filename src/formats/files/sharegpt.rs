//! ShareGPT, as data sets for fine-tuning have it.

use super::{Chat, ChatId, Fields, Format, Import, Node, Said};
use crate::error::Result;
use crate::formats::reader::{Outcome, Reader};

pub struct ShareGpt;

impl Format for ShareGpt {
    fn name(&self) -> &'static str {
        "sharegpt"
    }

    fn recognises(&self, record: &Fields) -> bool {
        record.get("conversations").is_array() && !record.has("messages")
    }

    /// Its ids repeat from one data set to the next, so a chat is known by its content.
    fn read(&self, record: &Fields, import: &mut dyn Import) -> Result<()> {
        let system = record.get("system");
        let prompt = format!(r#"{{"from":"system","value":{}}}"#, system.json());
        let prompt = (!system.word().is_empty()).then(|| Node::of(&prompt));
        let bodies = prompt.into_iter().chain(record.get("conversations").items());
        let chat =
            Chat::new(ChatId::by_content(record), bodies.map(|body| Said::new(body, None, Node::NULL)));
        import.add(chat.titled(record.get("title"), Node::NULL).keeping_fields(record, &["conversations"]))
    }

    fn read_message(&self, message: &Fields, reader: &mut Reader) -> bool {
        let (from, value) = (message.get("from").word(), message.get("value"));
        match from {
            _ if from.is_empty() || value.is_null() => return false,
            "function_call" => {
                reader.role("assistant");
                let text = value.text();
                let calls = text.parse::<crate::text::Json>().unwrap_or_default();
                let calls = Node::of(calls.as_str());
                // Parallel calls get one observation, so they count as one.
                reader.call(
                    Node::NULL,
                    calls.get("name").label().as_deref().unwrap_or("tools"),
                    calls.get("arguments").or(value),
                );
            }
            "observation" | "function_response" | "tool" => {
                reader.role("tool");
                reader.result(Outcome::of(Node::NULL, value));
            }
            _ => {
                reader.role(if matches!(from, "gpt" | "chatgpt" | "bing" | "bard") {
                    "assistant"
                } else {
                    from
                });
                reader.parts(value);
            }
        }
        true
    }
}
