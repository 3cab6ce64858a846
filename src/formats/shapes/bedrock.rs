//! Amazon Bedrock Converse: content blocks, and a whole response.

use crate::formats::node::Fields;
use crate::formats::reader::{Outcome, Reader};

pub fn message(response: &Fields, reader: &mut Reader) -> bool {
    let message = response.get("output").get("message");
    if !message.is_object() {
        return false;
    }
    reader.message(message);
    // Its `inputTokens` leave out those that were read from the cache or written to it.
    let usage = response.get("usage").fields();
    let cached = usage.get("cacheReadInputTokens").count();
    let fresh = usage.get("inputTokens").count().saturating_add(usage.get("cacheWriteInputTokens").count());
    reader.usage(fresh.saturating_add(cached), usage.get("outputTokens").count(), cached);
    true
}

/// A block has one field, whose key says what it is. One with `text` is the same as Gemini's.
pub fn block(block: &Fields, reader: &mut Reader) -> bool {
    let Some((key, value)) = block.iter().find(|(_, value)| !value.is_null()) else { return false };
    let fields = value.fields();
    match key {
        "json" => reader.data(value),
        "toolUse" => reader.call(fields.get("toolUseId"), &fields.get("name").text(), fields.get("input")),
        "toolResult" => {
            let outcome = Outcome::of(fields.get("toolUseId"), fields.get("content"));
            reader.result(Outcome { is_error: fields.get("status").word() == "error", ..outcome });
        }
        "reasoningContent" => reader.reasoning(fields.get("reasoningText").get("text")),
        "citationsContent" | "searchResult" => reader.parts(fields.get("content")),
        "guardContent" => reader.text(fields.get("text").get("text")),
        "image" | "audio" | "video" | "document" if fields.has("source") => {
            let media_type = match (key, fields.get("format").word()) {
                ("document", "pdf") => "application/pdf".into(),
                ("document", _) | (_, "") => key.into(),
                (_, format) => format!("{key}/{format}"),
            };
            let source = fields.get("source").fields();
            let source = source.first(&["bytes", "text"]).or(source.get("s3Location").get("uri"));
            reader.media(&media_type, fields.get("name"), source);
        }
        _ => return false,
    }
    true
}
