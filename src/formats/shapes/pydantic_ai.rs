//! Pydantic AI's `ModelRequest` and `ModelResponse`.

use crate::formats::node::{Fields, Node};
use crate::formats::reader::{Outcome, Reader};

pub fn message(message: &Fields, reader: &mut Reader) -> bool {
    let parts = message.get("parts");
    match message.get("kind").word() {
        "response" if parts.is_array() => {
            reader.role("assistant");
            reader.parts(parts);
            let usage = message.get("usage").fields();
            let input = usage.first(&["input_tokens", "request_tokens"]).count();
            let output = usage.first(&["output_tokens", "response_tokens"]).count();
            reader.usage(input, output, usage.get("cache_read_tokens").count());
        }
        "request" if parts.is_array() => request(parts, reader),
        _ => return false,
    }
    true
}

/// One request may hold the system prompt, results and what the user says.
fn request(parts: Node, reader: &mut Reader) {
    let has = |kinds: &[&str]| parts.items().any(|part| kinds.contains(&part.get("part_kind").word()));
    let role = match () {
        () if has(&["user-prompt", "speech"]) => "user",
        () if has(&["tool-return", "retry-prompt"]) => "tool",
        () => "system",
    };
    reader.role(role);
    for part in parts.items() {
        match part.get("part_kind").word() {
            "system-prompt" | "capability" if role != "system" => reader.instructions(part.get("content")),
            _ => reader.parts(part),
        }
    }
}

pub fn part(part: &Fields, reader: &mut Reader) -> bool {
    let (call_id, name, content) = (part.get("tool_call_id"), part.get("tool_name"), part.get("content"));
    match part.first(&["part_kind", "kind"]).word() {
        "thinking" => reader.reasoning(content),
        "speech" => reader.text(part.get("transcript")),
        "tool-call" | "builtin-tool-call" => reader.call(call_id, &name.text(), part.get("args")),
        "tool-return" | "builtin-tool-return" => {
            let is_error = !matches!(part.get("outcome").word(), "" | "success");
            reader.result(Outcome { call_id, name, output: content, is_error });
        }
        // Without a tool's name it is about the reply, and its id belongs to no call.
        "retry-prompt" if name.is_null() => reader.data(content),
        "retry-prompt" => reader.result(Outcome { call_id, name, output: content, is_error: true }),
        "binary" | "image-url" | "audio-url" | "video-url" | "document-url" | "uploaded-file" => {
            reader.media(part.get("media_type").word(), Node::NULL, part.first(&["data", "url", "file_id"]));
        }
        _ => return false,
    }
    true
}
