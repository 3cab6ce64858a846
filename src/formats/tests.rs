//! Bodies that no SDK of today makes. `tests/it/formats` has those that they do.

use super::*;

/// The role, the text, each call as `id:name:arguments` and each result as `id=text`.
fn read(body: &str) -> String {
    let body = body.parse().unwrap();
    let Content { text, tool_calls, tool_results, .. } = Content::of(&body);
    let calls = tool_calls.iter().map(|call| format!("{}:{}:{}", call.id, call.name, call.arguments));
    let results = tool_results.iter().map(|result| format!("{}={}", result.call_id, result.text));
    [role_of(&body).to_string(), text].into_iter().chain(calls).chain(results).collect::<Vec<_>>().join("|")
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
    let custom =
        r#"{"role":"assistant","tool_calls":[{"id":"c","type":"custom","custom":{"name":"f","input":"x"}}]}"#;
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
fn an_applications_own_types_hide_no_text() {
    for body in [
        r#"{"type":"chat","text":"a"}"#,
        r#"{"type":"system","message":{"content":"a"}}"#,
        r#"{"type":"ai","content":"a","data":{}}"#,
        r#"{"role":"user","type":"voice_call","content":"a"}"#,
        r#"{"role":"assistant","type":"final_output","content":"a"}"#,
        r#"{"kwargs":{"content":"a"}}"#,
    ] {
        assert!(read(body).ends_with("|a"), "{body}");
    }
    assert_eq!(read(r#"{"type":"tool_use","id":"c","name":"f","input":{}}"#), "unknown||c:f:{}");
    let counted = r#"{"role":"assistant","content":"","usage":{"input_tokens":1},"tool_calls":[{"id":"c"}]}"#;
    assert_eq!(read(counted), "assistant||c::");
}

#[test]
fn counts_and_times_are_read_however_they_are_written() {
    assert_eq!(["12", "12.0", r#""12""#, "null"].map(|json| Node::of(json).count()), [12, 12, 12, 0]);
    for json in ["1700000000.5", r#""1700000000.5""#, "1700000000500", r#""2023-11-14T22:13:20.5Z""#] {
        assert_eq!(Node::of(json).time().unwrap().as_millisecond(), 1_700_000_000_500, "{json}");
    }
}

#[test]
fn odd_bodies_have_what_can_be_read() {
    assert_eq!(read(r#"{"role":"critic","content":7,"tool_calls":"none"}"#), "critic|");
    assert_eq!(read(r#"{"role":"assistant","tool_calls":[{},7,{"id":"c"}]}"#), "assistant||c::");
    assert!(read(r#"{"role":"user","content":"a\ud800b"}"#).starts_with("user|a\u{fffd}"));
}
