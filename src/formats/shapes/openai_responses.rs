//! OpenAI Responses: an item, or a whole response.

use crate::formats::node::{Fields, Node};
use crate::formats::reader::{Outcome, Reader};

pub fn item(item: &Fields, reader: &mut Reader) -> bool {
    let (kind, id) = (item.kind(), item.first(&["call_id", "callId", "id"]));
    match kind {
        // Applications give their own messages types of all sorts.
        _ if item.has("role") => return false,
        "" if item.get("object").word() == "response" => response(item, reader),
        "reasoning" => {
            reader.role("assistant");
            reader.reasoning(Node::NULL);
            let parts = item.get("summary").items().chain(item.get("content").items());
            parts.for_each(|part| reader.reasoning(part.get("text")));
        }
        "mcp_approval_response" => {
            reader.role("tool");
            let outcome = Outcome::of(item.get("approval_request_id"), item.first(&["reason", "approve"]));
            reader.result(Outcome { is_error: !item.get("approve").is_true(), ..outcome });
        }
        _ if kind.ends_with("_output") || kind == "function_call_result" => {
            reader.role("tool");
            let outcome = Outcome::of(id, item.first(&["output", "result", "tools"]));
            reader.result(Outcome { is_error: has_failed(item), ..outcome });
        }
        _ if kind.ends_with("_call")
            || ["program", "mcp_approval_request", "mcp_list_tools"].contains(&kind) =>
        {
            reader.role("assistant");
            call(item, id, reader);
        }
        _ => return false,
    }
    true
}

fn call(item: &Fields, id: Node, reader: &mut Reader) {
    let kind = item.kind();
    let arguments = item.first(&[
        "arguments",
        "input",
        "action",
        "actions",
        "operation",
        "code",
        "queries",
        "revised_prompt",
    ]);
    reader.call(id, &item.get("name").label().unwrap_or_else(|| kind.into()), arguments);
    // Without a `call_id` the provider has run the tool, and no other item brings the result.
    if item.first(&["call_id", "callId"]).is_null() && kind != "mcp_approval_request" {
        let output = item.first(&["error", "output", "outputs", "results", "tools"]);
        reader.result(Outcome { is_error: has_failed(item), ..Outcome::of(id, output) });
    }
    if kind == "image_generation_call" && item.has("result") {
        reader.media("image", Node::NULL, item.get("result"));
    }
}

fn has_failed(item: &Fields) -> bool {
    item.has("error") || item.get("status").word() == "failed"
}

fn response(response: &Fields, reader: &mut Reader) {
    reader.role("assistant");
    response.get("output").items().for_each(|item| reader.message(item));
    let usage = response.get("usage").fields();
    let cached = usage.get("input_tokens_details").get("cached_tokens");
    reader.usage(usage.get("input_tokens").count(), usage.get("output_tokens").count(), cached.count());
}

pub fn part(part: &Fields, reader: &mut Reader) -> bool {
    match part.kind() {
        "input_text" | "output_text" => reader.text(part.get("text")),
        "input_image" | "computer_screenshot" => {
            reader.media("image", Node::NULL, part.first(&["image_url", "image", "file_id"]));
        }
        "input_file" => {
            reader.media("", part.get("filename"), part.first(&["file_data", "file_url", "file_id"]))
        }
        _ => return false,
    }
    true
}
