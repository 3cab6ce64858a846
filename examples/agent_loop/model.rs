//! Stands in for a language model and its one tool. It knows only what its context holds.

use serde_json::json;
use sheafdb::{Context, Json, Role, ToolCall};

pub enum Reply {
    Call(Json),
    /// Text, in the chunks that it streams in.
    Text(Vec<String>),
}

/// Answers the last message. Text goes on after `so_far`, as a model does with a prefilled reply.
pub fn respond(context: &Context, so_far: &str) -> Reply {
    let last = context.messages.last().expect("a turn begins with a question");
    let content = last.content();
    let text = match content.text.strip_prefix("Find me a train to ") {
        Some(city) => {
            let function = json!({"name": "find_train", "arguments": json!({"to": city}).to_string()});
            let calls = [json!({"id": "call_1", "type": "function", "function": function})];
            return Reply::Call(json!({"role": "assistant", "tool_calls": calls}).into());
        }
        None if last.role == Role::Tool => format!("Take the {}.", content.tool_results[0].text),
        None => format!("So far: {}", summarize(context)),
    };
    Reply::Text(text[so_far.len()..].split_inclusive(' ').map(String::from).collect())
}

pub fn summarize(context: &Context) -> String {
    let earlier = context.summaries.iter().map(|summary| summary.text.clone());
    let results = context.messages.iter().flat_map(|message| message.content().tool_results);
    earlier.chain(results.map(|result| result.text)).collect::<Vec<_>>().join(", ")
}

pub fn run_tool(call: &ToolCall) -> &'static str {
    if call.arguments.contains("Lyon") { "09:04 to Lyon" } else { "14:10 to Turin" }
}
