//! The parts of the AI SDK's `ModelMessage`.

use crate::formats::node::Fields;
use crate::formats::reader::{Outcome, Reader};

pub fn part(part: &Fields, reader: &mut Reader) -> bool {
    let (call_id, name) = (part.get("toolCallId"), part.get("toolName"));
    match part.kind() {
        "reasoning" if part.has("text") => reader.reasoning(part.get("text")),
        "tool-call" => reader.call(call_id, &name.text(), part.first(&["input", "args"])),
        "tool-result" => {
            let output = part.get("output").fields();
            let is_error = output.kind().starts_with("error-")
                || output.kind() == "execution-denied"
                || part.get("isError").is_true();
            let output = output.first(&["value", "reason"]).or(part.get("result"));
            reader.result(Outcome { call_id, name, output, is_error });
        }
        // The answer makes no sense without the request, so they are paired as a call and its result are.
        "tool-approval-request" => reader.call(part.get("approvalId"), "approval", call_id),
        "tool-approval-response" => {
            let outcome = Outcome::of(part.get("approvalId"), part.first(&["reason", "approved"]));
            reader.result(Outcome { is_error: !part.get("approved").is_true(), ..outcome });
        }
        "" => return false,
        kind if part.has("image") || part.has("mediaType") || kind == "image-url" => {
            let source = part.first(&["image", "data", "url"]);
            let source = source.fields().first(&["data", "url", "text"]).or(source);
            let sort = if kind.starts_with("image") { "image" } else { "" };
            let media_type = part.get("mediaType").label().unwrap_or_else(|| sort.into());
            reader.media(&media_type, part.get("filename"), source);
        }
        _ => return false,
    }
    true
}
