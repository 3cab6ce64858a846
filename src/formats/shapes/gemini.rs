//! Gemini's `Content`, a whole response, and the events of Google's ADK. Python writes keys in snake case, and the
//! API in camel case.

use crate::formats::node::{Fields, Node};
use crate::formats::reader::{Outcome, Reader};

pub fn message(message: &Fields, reader: &mut Reader) -> bool {
    if message.get("parts").is_array() && !message.has("content") {
        reader.role(message.get("role").word());
        reader.parts(message.get("parts"));
        return true;
    }
    let candidate = message.get("candidates").items().next().unwrap_or(Node::NULL);
    let content = message.get("content").or(candidate.get("content"));
    let is_event = message.get("author").is_string() && message.has("actions");
    if !is_event && !content.get("parts").is_array() {
        return false;
    }
    reader.message(content);
    reader.text(message.first(&["error_message", "errorMessage"]));
    reader.role(if message.get("author").word() == "user" { "user" } else { "assistant" });
    let usage = message.first(&["usage_metadata", "usageMetadata"]).fields();
    let count = |keys: [&str; 2]| usage.first(&keys).count();
    let said = count(["candidates_token_count", "candidatesTokenCount"]);
    reader.usage(
        count(["prompt_token_count", "promptTokenCount"]),
        said.saturating_add(count(["thoughts_token_count", "thoughtsTokenCount"])),
        count(["cached_content_token_count", "cachedContentTokenCount"]),
    );
    true
}

/// A part has no type. Its one field that is set says what it is.
pub fn part(part: &Fields, reader: &mut Reader) -> bool {
    !part.has("type")
        && part.iter().any(|(key, value)| !value.is_null() && read_field(part, key, value, reader))
}

fn read_field(part: &Fields, key: &str, value: Node, reader: &mut Reader) -> bool {
    let fields = value.fields();
    let id = fields.get("id");
    match key {
        "text" if part.get("thought").is_true() => reader.reasoning(value),
        "text" => reader.text(value),
        "function_call" | "functionCall" | "tool_call" | "toolCall" => {
            let name = fields.first(&["name", "tool_name", "toolName", "tool_type", "toolType"]);
            reader.call(id, &name.text(), fields.get("args"));
        }
        "function_response" | "functionResponse" | "tool_response" | "toolResponse" => {
            let output = fields.get("response");
            let is_error = !output.get("error").is_null();
            reader.result(Outcome { call_id: id, name: fields.get("name"), output, is_error });
            reader.parts(fields.get("parts"));
        }
        "executable_code" | "executableCode" => reader.call(id, "code_execution", fields.get("code")),
        "code_execution_result" | "codeExecutionResult" => {
            let is_error = fields.get("outcome").word() != "OUTCOME_OK";
            reader.result(Outcome { is_error, ..Outcome::of(id, fields.get("output")) });
        }
        "inline_data" | "inlineData" | "file_data" | "fileData" => reader.media(
            fields.first(&["mime_type", "mimeType"]).word(),
            fields.first(&["display_name", "displayName"]),
            fields.first(&["data", "file_uri", "fileUri"]),
        ),
        _ => return false,
    }
    true
}
