//! Ollama: a message, or a whole response. It is OpenAI's chat shape with more fields, and its calls have no ids.

use super::openai_chat;
use crate::formats::node::{Fields, Node};
use crate::formats::reader::{Outcome, Reader};

pub fn message(message: &Fields, reader: &mut Reader) -> bool {
    if message.has("done") && message.get("message").is_object() {
        reader.message(message.get("message"));
        reader.usage(message.get("prompt_eval_count").count(), message.get("eval_count").count(), 0);
        return true;
    }
    if !message.has("role") || message.first(&["thinking", "images", "tool_name"]).is_null() {
        return false;
    }
    reader.role(message.get("role").word());
    if !message.get("thinking").word().is_empty() {
        reader.reasoning(message.get("thinking"));
    }
    message
        .get("images")
        .items()
        .for_each(|image| reader.media("image", Node::NULL, image.get("value").or(image)));
    if message.get("role").word() == "tool" {
        let outcome = Outcome::of(message.get("tool_call_id"), message.get("content"));
        reader.result(Outcome { name: message.get("tool_name"), ..outcome });
    } else {
        openai_chat::message(message, reader);
    }
    true
}
