//! Reads text, tool calls and tool results out of the common body shapes: OpenAI chat and Responses,
//! Anthropic, and LangChain. A body of any other shape simply has none.

use std::collections::HashSet;
use std::fmt;

use serde::de::Visitor;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::Role;
use crate::text::{Json, elements};

/// How many wrappers and lists of parts are looked into.
const DEPTH: usize = 6;

/// What a message says.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Content {
    /// Its text parts, joined by line breaks.
    pub text: String,
    /// The tools that it calls.
    pub tool_calls: Vec<ToolCall>,
    /// The results that it brings.
    pub tool_results: Vec<ToolResult>,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The call's id. Real transcripts reuse them.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its arguments, as JSON text.
    pub arguments: String,
}

/// What a tool returned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call that it answers.
    pub call_id: String,
    /// Its text.
    pub text: String,
}

/// Every field that any of the shapes uses, in a message or in a part of one.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Fields<'a> {
    role: Raw<'a>,
    r#type: Raw<'a>,
    content: Raw<'a>,
    text: Raw<'a>,
    refusal: Raw<'a>,
    id: Raw<'a>,
    name: Raw<'a>,
    tool_calls: Raw<'a>,
    invalid_tool_calls: Raw<'a>,
    function_call: Raw<'a>,
    function: Raw<'a>,
    custom: Raw<'a>,
    action: Raw<'a>,
    arguments: Raw<'a>,
    args: Raw<'a>,
    input: Raw<'a>,
    output: Raw<'a>,
    call_id: Raw<'a>,
    tool_call_id: Raw<'a>,
    tool_use_id: Raw<'a>,
    message: Raw<'a>,
    data: Raw<'a>,
    kwargs: Raw<'a>,
}

type Raw<'a> = Option<&'a RawValue>;

impl<'a> Fields<'a> {
    fn of(json: &'a str) -> Option<Self> {
        json.starts_with('{').then(|| serde_json::from_str(json).ok())?
    }

    /// The message itself, out of the wrapper that some frameworks save it in.
    fn unwrapped(&self) -> Option<Self> {
        let inner = self.message.or(self.data).or(self.kwargs).filter(|_| self.content.is_none())?;
        Self::of(inner.get())
    }
}

impl Content {
    /// The content of a message body.
    pub fn of(body: &Json) -> Self {
        Reader::default().read(body.as_str(), DEPTH)
    }

    /// Its text alone, without the cost of building its calls and results.
    pub(crate) fn text_of(body: &Json) -> String {
        Reader::of_text().read(body.as_str(), DEPTH).text
    }
}

#[derive(Default)]
struct Reader {
    content: Content,
    skips_tools: bool,
}

impl Reader {
    fn of_text() -> Self {
        Self { skips_tools: true, ..Self::default() }
    }

    fn read(mut self, json: &str, depth: usize) -> Content {
        self.add(json, depth);
        self.content
    }

    fn add(&mut self, json: &str, depth: usize) {
        if let Some(text) = string(json).filter(|text| !text.is_empty()) {
            if !self.content.text.is_empty() {
                self.content.text.push('\n');
            }
            return self.content.text.push_str(&text);
        }
        if depth == 0 {
            return;
        }
        if let Some(fields) = Fields::of(json) {
            self.add_object(&fields.unwrapped().unwrap_or(fields), depth - 1);
        } else {
            elements(json).for_each(|part| self.add(part, depth - 1));
        }
    }

    fn add_object(&mut self, fields: &Fields, depth: usize) {
        let kind = text_of(fields.r#type);
        // OpenAI's oldest form has no ids, so there the function's name stands for one.
        let answered = (fields.tool_call_id.or(fields.tool_use_id))
            .or(fields.call_id.filter(|_| kind.ends_with("_output")))
            .or(fields.id.filter(|_| kind.ends_with("_call_output")))
            .or(fields.name.filter(|_| text_of(fields.role) == "function"));
        if answered.is_some() {
            self.add_result(answered, fields.content.or(fields.output), depth);
        } else if kind.ends_with("tool_use")
            || kind.ends_with("tool_call")
            || (kind.ends_with("_call") && fields.call_id.is_some())
        {
            self.add_call(fields);
        } else {
            let calls_before = self.content.tool_calls.len();
            let parts = fields.content.or(fields.text).into_iter().chain(fields.refusal);
            parts.for_each(|part| self.add(part.get(), depth));
            if let Some(call) = fields.function_call.and_then(|call| Fields::of(call.get())) {
                self.add_call(&Fields { id: call.name, ..call });
            }
            self.add_listed_calls(fields, calls_before);
        }
    }

    fn add_result(&mut self, call_id: Raw, output: Raw, depth: usize) {
        if self.skips_tools {
            return;
        }
        let text = output.map(|output| Self::of_text().read(output.get(), depth).text);
        let text = text.filter(|text| !text.is_empty()).unwrap_or_else(|| text_of(output));
        self.content.tool_results.push(ToolResult { call_id: text_of(call_id), text });
    }

    /// The calls from `first_own` on were found in the content of the same message.
    fn add_listed_calls(&mut self, message: &Fields, first_own: usize) {
        if self.skips_tools || message.tool_calls.or(message.invalid_tool_calls).is_none() {
            return;
        }
        // LangChain lists an Anthropic call a second time.
        let known: HashSet<_> =
            self.content.tool_calls[first_own..].iter().map(|call| call.id.clone()).collect();
        let lists = message.tool_calls.into_iter().chain(message.invalid_tool_calls);
        for call in lists.flat_map(|calls| elements(calls.get())).filter_map(Fields::of) {
            if !known.contains(&text_of(call.id)) {
                self.add_call(&call);
            }
        }
    }

    fn add_call(&mut self, call: &Fields) {
        if self.skips_tools {
            return;
        }
        let function = call.function.or(call.custom).and_then(|function| Fields::of(function.get()));
        let tool = function.as_ref().unwrap_or(call);
        let call = ToolCall {
            id: text_of(call.call_id.or(call.id)),
            name: text_of(tool.name.or(call.r#type)),
            arguments: text_of(tool.arguments.or(tool.args).or(tool.input).or(tool.action)),
        };
        // An object with none of the three is not a call.
        if !(call.id.is_empty() && call.name.is_empty() && call.arguments.is_empty()) {
            self.content.tool_calls.push(call);
        }
    }
}

/// The role that a body states or implies.
pub fn role_of(body: &Json) -> Role {
    // Most bodies begin with it, and then the rest need not be parsed.
    let leading =
        body.as_str().strip_prefix(r#"{"role":"#).and_then(|rest| rest.trim_start().strip_prefix('"'));
    if let Some((role, _)) =
        leading.and_then(|rest| rest.split_once('"')).filter(|(role, _)| !role.contains('\\'))
    {
        return role.into();
    }
    let Some(outer) = Fields::of(body.as_str()) else { return Role::Unknown };
    let inner = outer.role.is_none().then(|| outer.unwrapped()).flatten().unwrap_or_default();
    if let Some(role) = outer.role.or(inner.role).and_then(|role| string(role.get())) {
        return role.as_str().into();
    }
    match text_of(inner.r#type.or(outer.r#type)).as_str() {
        "human" | "user" => Role::User,
        "system" => Role::System,
        kind if kind == "tool" || kind.ends_with("_output") => Role::Tool,
        kind if matches!(kind, "ai" | "assistant" | "reasoning") || kind.ends_with("_call") => {
            Role::Assistant
        }
        _ => Role::Unknown,
    }
}

/// Whether a body is a Responses item of reasoning, which the API wants together with the item after it.
pub(crate) fn is_reasoning(body: &Json) -> bool {
    body.as_str().contains("\"reasoning\"")
        && Fields::of(body.as_str()).is_some_and(|fields| text_of(fields.r#type) == "reasoning")
}

/// The first `most` characters of `text` on one line, with an ellipsis if there were more.
pub fn excerpt(text: &str, most: usize) -> Option<String> {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let mut kept: Vec<char> = words.skip(1).take(most + 1).collect();
    if kept.len() > most {
        kept.truncate(most - 1);
        kept.pop_if(|last| *last == ' ');
        kept.push('…');
    }
    (!kept.is_empty()).then(|| kept.into_iter().collect())
}

/// A string's text, or the JSON of any other value.
fn text_of(raw: Raw) -> String {
    raw.map(|raw| string(raw.get()).unwrap_or_else(|| raw.get().into())).unwrap_or_default()
}

/// Read as bytes, since a lone surrogate escape is valid JSON but not a valid `str`.
fn string(json: &str) -> Option<String> {
    struct Lossy;
    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    json.starts_with('"').then(|| serde_json::Deserializer::from_str(json).deserialize_bytes(Lossy).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The role, the text, each call as `id:name:arguments` and each result as `id=text`.
    fn read(body: &str) -> String {
        let body = body.parse().unwrap();
        let Content { text, tool_calls, tool_results } = Content::of(&body);
        let calls = tool_calls.iter().map(|call| format!("{}:{}:{}", call.id, call.name, call.arguments));
        let results = tool_results.iter().map(|result| format!("{}={}", result.call_id, result.text));
        [role_of(&body).to_string(), text]
            .into_iter()
            .chain(calls)
            .chain(results)
            .collect::<Vec<_>>()
            .join("|")
    }

    #[test]
    fn openai_chat_bodies_are_read() {
        assert_eq!(
            read(r#"{"role":"user","content":[{"type":"text","text":"a"},{"type":"text","text":"b"}]}"#),
            "user|a\nb"
        );
        let call = r#"{"role":"assistant","content":null,"tool_calls":[{"id":"c","function":{"name":"f","arguments":"{}"}}]}"#;
        assert_eq!(read(call), "assistant||c:f:{}");
        assert_eq!(read(r#"{"role":"tool","tool_call_id":"c","content":"42"}"#), "tool||c=42");
        let custom = r#"{"role":"assistant","tool_calls":[{"id":"c","type":"custom","custom":{"name":"f","input":"x"}}]}"#;
        assert_eq!(read(custom), "assistant||c:f:x");
        assert_eq!(
            read(r#"{"role":"assistant","function_call":{"name":"f","arguments":"{}"}}"#),
            "assistant||f:f:{}"
        );
        assert_eq!(read(r#"{"role":"function","name":"f","content":"42"}"#), "function||f=42");
        assert_eq!(read(r#"{"role":"assistant","content":"","refusal":"no"}"#), "assistant|no");
    }

    #[test]
    fn openai_responses_items_are_read() {
        assert_eq!(
            read(r#"{"type":"message","role":"assistant","content":[{"type":"output_text","text":"a"}]}"#),
            "assistant|a"
        );
        assert_eq!(
            read(r#"{"type":"function_call","id":"fc","call_id":"c","name":"f","arguments":"{}"}"#),
            "assistant||c:f:{}"
        );
        assert_eq!(read(r#"{"type":"function_call_output","call_id":"c","output":"42"}"#), "tool||c=42");
        assert_eq!(read(r#"{"type":"local_shell_call_output","id":"c","output":"42"}"#), "tool||c=42");
    }

    #[test]
    fn anthropic_bodies_are_read() {
        let call = r#"{"role":"assistant","content":[{"type":"text","text":"a"},{"type":"tool_use","id":"c","name":"f","input":{"x":1}}]}"#;
        assert_eq!(read(call), r#"assistant|a|c:f:{"x":1}"#);
        assert_eq!(read(&format!(r#"{{"type":"assistant","message":{call}}}"#)), read(call));
        let result = r#"{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":[{"type":"text","text":"42"}]}]}"#;
        assert_eq!(read(result), "user||c=42");
    }

    #[test]
    fn langchain_bodies_are_read() {
        let blocks = r#"[{"type":"server_tool_call","id":"c","name":"f","args":{}},{"type":"server_tool_result","tool_call_id":"c","output":"42"}]"#;
        assert_eq!(read(&format!(r#"{{"type":"ai","content":{blocks}}}"#)), "assistant||c:f:{}|c=42");
        assert_eq!(
            read(r#"{"type":"ai","invalid_tool_calls":[{"id":"c","name":"f","args":"{"}]}"#),
            "assistant||c:f:{"
        );
        assert_eq!(read(r#"{"type":"human","data":{"content":"a"}}"#), "user|a");
        assert_eq!(
            read(r#"{"type":"ai","content":"","tool_calls":[{"id":"c","name":"f","args":{}}]}"#),
            "assistant||c:f:{}"
        );
        assert_eq!(
            read(r#"{"type":"constructor","kwargs":{"type":"tool","tool_call_id":"c","content":"42"}}"#),
            "tool||c=42"
        );
    }

    #[test]
    fn odd_bodies_have_what_can_be_read() {
        assert_eq!(read(r#"{"role":"critic","content":7,"tool_calls":"none"}"#), "critic|");
        assert_eq!(read(r#"{"role":"assistant","tool_calls":[{},7,{"id":"c"}]}"#), "assistant||c::");
        assert!(read(r#"{"role":"user","content":"a\ud800b"}"#).starts_with("user|a\u{fffd}"));
    }

    #[test]
    fn an_excerpt_is_cut_between_characters() {
        assert_eq!(excerpt(" 日本語の\n テキスト", 4).unwrap(), "日本語…");
        assert_eq!(excerpt("a\t b", 3).unwrap(), "a b");
        assert_eq!(excerpt(" \n", 3), None);
    }
}
