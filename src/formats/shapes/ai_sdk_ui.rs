//! The AI SDK's `UIMessage`, in which one part holds both a call and its result.

use crate::formats::node::{Fields, Node};
use crate::formats::reader::{Outcome, Reader};

pub fn message(message: &Fields, reader: &mut Reader) -> bool {
    let parts = message.get("parts");
    // Gemini's parts have no type.
    if !message.has("role") || parts.items().next().is_none_or(|first| first.get("type").is_null()) {
        return false;
    }
    reader.role(message.get("role").word());
    for part in parts.items().map(Node::fields) {
        match part.kind() {
            // Before version 5.
            "tool-invocation" if part.has("toolInvocation") => {
                let invocation = part.get("toolInvocation").fields();
                tool(&invocation, invocation.get("toolName").word(), reader);
            }
            "dynamic-tool" => tool(&part, part.get("toolName").word(), reader),
            kind => match kind.strip_prefix("tool-") {
                Some(name) => tool(&part, name, reader),
                None => reader.parts(part.whole),
            },
        }
    }
    true
}

fn tool(part: &Fields, name: &str, reader: &mut Reader) {
    let id = part.get("toolCallId");
    reader.call(id, name, part.first(&["input", "rawInput", "args"]));
    match part.get("state").word() {
        "output-available" | "result" => reader.result(Outcome::of(id, part.first(&["output", "result"]))),
        "output-error" | "output-denied" => {
            let reason = part.get("errorText").or(part.get("approval").get("reason"));
            reader.result(Outcome { is_error: true, ..Outcome::of(id, reason) });
        }
        _ => {}
    }
}
