//! OpenAI Chat Completions: a message, or a whole completion.

use crate::formats::node::{Fields, Node};
use crate::formats::reader::{Outcome, Reader};

pub fn message(message: &Fields, reader: &mut Reader) {
    let role = message.get("role");
    reader.role(&role.string().unwrap_or_default());
    let content = message.first(&["content", "text"]);
    let choice = message.get("choices").items().next().unwrap_or(Node::NULL);
    let wrapped = message.first(&["message", "data", "kwargs"]).or(choice.get("message"));
    if wrapped.is_object() && !message.has("content") {
        reader.message(wrapped);
    } else if message.kind().ends_with("tool_use") || message.has("tool_use_id") {
        // A block that is stored as a message of its own.
        reader.parts(message.whole);
    } else {
        read_unwrapped(message, content, reader);
    }
    if matches!(message.kind(), "user" | "assistant" | "system") {
        reader.role(message.kind());
    }
    let usage = message.get("usage").fields();
    let cached = usage.get("prompt_tokens_details").get("cached_tokens");
    reader.usage(usage.get("prompt_tokens").count(), usage.get("completion_tokens").count(), cached.count());
}

fn read_unwrapped(message: &Fields, content: Node, reader: &mut Reader) {
    let (call_id, name) = (message.get("tool_call_id"), message.get("name"));
    match message.get("role").word() {
        // The oldest form has no ids, so there the function's name stands for one.
        "function" => return reader.result(Outcome { name, ..Outcome::of(name, content) }),
        // Some serializers give every message an empty `tool_call_id`.
        role if role == "tool" && content.is_string() || !call_id.text().is_empty() => {
            return reader.result(Outcome { name, ..Outcome::of(call_id, content) });
        }
        _ => {}
    }
    // Servers that copy this API add it under one of these names.
    let reasoning = message.first(&["reasoning_content", "reasoning"]);
    if !reasoning.word().is_empty() {
        reader.reasoning(reasoning);
    }
    reader.parts(content);
    reader.text(message.get("refusal"));
    let audio = message.get("audio").fields();
    if audio.has("data") {
        reader.text(audio.get("transcript"));
        reader.media("audio", Node::NULL, audio.get("data"));
    }
    let function = message.get("function_call").fields();
    reader.call(function.get("name"), &function.get("name").text(), function.get("arguments"));
    read_calls(message.get("tool_calls"), reader);
}

/// A call that the message's content has had already is not added again.
pub fn read_calls(calls: Node, reader: &mut Reader) {
    if !reader.wants_everything() {
        return;
    }
    let known: std::collections::HashSet<_> = reader.calls().iter().map(|call| call.id.clone()).collect();
    for call in calls.items().map(Node::fields).filter(|call| !known.contains(&call.get("id").text())) {
        let tool = call.first(&["function", "custom"]).or(call.whole).fields();
        reader.call(call.get("id"), &tool.get("name").text(), tool.first(&["arguments", "args", "input"]));
    }
}

pub fn part(part: &Fields, reader: &mut Reader) -> bool {
    match part.kind() {
        "text" if part.has("text") => reader.text(part.get("text")),
        "refusal" => reader.text(part.get("refusal")),
        "image_url" => {
            let image = part.get("image_url");
            reader.media("image", Node::NULL, image.get("url").or(image));
        }
        "input_audio" => reader.media("audio", Node::NULL, part.get("input_audio").get("data")),
        "file" if part.has("file") => {
            let file = part.get("file").fields();
            reader.media("", file.get("filename"), file.first(&["file_data", "file_id"]));
        }
        _ => return false,
    }
    true
}
