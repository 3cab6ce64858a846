//! Anthropic Messages: content blocks, and the usage of a reply.

use crate::formats::node::Fields;
use crate::formats::reader::{Outcome, Reader};

pub fn message(message: &Fields, reader: &mut Reader) -> bool {
    let usage = message.get("usage").fields();
    if !usage.has("input_tokens") || !message.has("content") {
        return false;
    }
    reader.role(message.get("role").word());
    reader.parts(message.get("content"));
    super::openai_chat::read_calls(message.get("tool_calls"), reader);
    // Its `input_tokens` leave out those that were read from the cache or written to it.
    let cached = usage.get("cache_read_input_tokens").count();
    let fresh =
        usage.get("input_tokens").count().saturating_add(usage.get("cache_creation_input_tokens").count());
    reader.usage(fresh.saturating_add(cached), usage.get("output_tokens").count(), cached);
    true
}

pub fn block(block: &Fields, reader: &mut Reader) -> bool {
    match block.kind() {
        "thinking" | "redacted_thinking" => reader.reasoning(block.get("thinking")),
        kind @ ("image" | "document") if block.has("source") => {
            let source = block.get("source").fields();
            match source.kind() {
                "text" | "content" => reader.parts(source.first(&["data", "content"])),
                _ => {
                    let media_type = source.get("media_type").label().unwrap_or_else(|| kind.into());
                    reader.media(&media_type, block.get("title"), source.first(&["data", "url", "file_id"]));
                }
            }
        }
        kind if kind.ends_with("tool_use") => {
            reader.call(block.get("id"), &block.get("name").text(), block.get("input"));
        }
        kind if kind.ends_with("tool_result") && !block.has("tool_call_id") => {
            let output = block.get("content");
            let is_error = block.get("is_error").is_true() || output.get("type").word().ends_with("_error");
            reader.result(Outcome {
                call_id: block.get("tool_use_id"),
                name: block.get("name"),
                output,
                is_error,
            });
        }
        _ => return false,
    }
    true
}
