//! LangChain, in Python and in JavaScript: a message as it is dumped, stored or serialized, and its standard blocks.

use super::openai_chat;
use crate::formats::node::{Fields, Node};
use crate::formats::reader::{Outcome, Reader};

pub fn message(outer: &Fields, reader: &mut Reader) -> bool {
    let class = match outer.kind() {
        "constructor" => outer.get("id").items().last().unwrap_or(Node::NULL).word(),
        kind => kind,
    };
    let inner = outer.first(&["kwargs", "data"]);
    let message = if inner.is_object() && !outer.has("content") { inner } else { outer.whole };
    // Others have messages of the types `system` and `tool` too, and then a role beside them.
    if outer.has("role") && !matches!(class, "chat" | "generic") {
        return false;
    }
    let role = match class.trim_end_matches("Chunk").trim_end_matches("Message").to_ascii_lowercase().as_str()
    {
        "human" => "user",
        "ai" => "assistant",
        "system" => "system",
        "tool" | "function" => "tool",
        "chat" | "generic" => message.get("role").word(),
        _ if outer.kind() == "constructor" => message.get("type").word(),
        _ => return false,
    };
    reader.role(role);
    let message = message.fields();
    if message
        .first(&["content", "content_blocks", "contentBlocks", "tool_calls", "invalid_tool_calls"])
        .is_null()
    {
        return false;
    }
    read_fields(&message, role == "tool", reader);
    true
}

fn read_fields(message: &Fields, is_result: bool, reader: &mut Reader) {
    let content = message.first(&["content", "content_blocks", "contentBlocks"]);
    if is_result {
        let outcome = Outcome::of(message.get("tool_call_id"), content);
        let is_error = message.get("status").word() == "error";
        return reader.result(Outcome { name: message.get("name"), is_error, ..outcome });
    }
    let reasoning = message.get("additional_kwargs").get("reasoning_content");
    if reasoning.is_string() {
        reader.reasoning(reasoning);
    }
    reader.parts(content);
    openai_chat::read_calls(message.get("tool_calls"), reader);
    openai_chat::read_calls(message.get("invalid_tool_calls"), reader);
    let usage = message.get("usage_metadata").fields();
    let cached = usage.get("input_token_details").get("cache_read");
    reader.usage(usage.get("input_tokens").count(), usage.get("output_tokens").count(), cached.count());
}

pub fn block(block: &Fields, reader: &mut Reader) -> bool {
    match block.kind() {
        "reasoning" => {
            reader.reasoning(block.get("reasoning"));
            block.get("summary").items().for_each(|part| reader.reasoning(part.get("text")));
        }
        "tool_call" | "server_tool_call" | "function_call" => {
            let id = block.first(&["call_id", "id"]);
            reader.call(id, &block.get("name").text(), block.first(&["args", "arguments"]));
        }
        "server_tool_result" => {
            let outcome = Outcome::of(block.first(&["tool_call_id", "toolCallId"]), block.get("output"));
            reader.result(Outcome { is_error: block.get("status").word() == "error", ..outcome });
        }
        kind @ ("image" | "audio" | "video" | "file") => {
            let source = block.first(&["base64", "data", "url", "file_id", "fileId"]);
            if source.is_null() {
                return false;
            }
            let media_type = block.first(&["mime_type", "mimeType"]).label().unwrap_or_else(|| kind.into());
            reader.media(&media_type, block.get("filename"), source);
        }
        _ => return false,
    }
    true
}
