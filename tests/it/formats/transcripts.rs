//! Claude Code, Codex and Gemini CLI, which add lines to a file as a chat goes on.

use serde_json::{Value, json};
use sheafdb::*;

use super::{import, lines, outline};

pub fn claude(uuid: &str, parent: Option<&str>, message: Value) -> Value {
    let time = "2026-01-02T10:00:00Z";
    json!({"type": message["role"], "uuid": uuid, "parentUuid": parent, "sessionId": "s1", "timestamp": time, "message": message})
}

pub fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn block(id: &str, output_tokens: u64, block: Value) -> Value {
    let usage = json!({"input_tokens": 10, "output_tokens": output_tokens});
    json!({"id": id, "role": "assistant", "model": "m", "content": [block], "usage": usage})
}

pub fn claude_code() -> Vec<Value> {
    let call = |id: &str| json!({"type": "tool_use", "id": id, "name": id, "input": {}});
    let result = |id: &str| user(json!([{"type": "tool_result", "tool_use_id": id, "content": id}]));
    vec![
        json!({"type": "file-history-snapshot", "snapshot": {"note": "secret"}}),
        claude("1", None, user("List files")),
        claude("2", Some("1"), block("m1", 1, call("ls"))),
        claude("3", Some("2"), block("m1", 7, call("pwd"))),
        claude("4", Some("3"), result("pwd")),
        claude("5", Some("2"), result("ls")),
        claude("6", Some("5"), user("A prompt that was taken back")),
        json!({"type": "system", "subtype": "compact_boundary", "uuid": "7", "parentUuid": null, "logicalParentUuid": "5"}),
        claude("8", Some("7"), user("Go on")),
        claude("9", Some("8"), block("m2", 3, json!({"type": "text", "text": "Done"}))),
        json!({"type": "custom-title", "customTitle": "Files", "sessionId": "s1"}),
        json!({"type": "last-prompt", "lastPrompt": "Go on", "sessionId": "s1"}),
    ]
}

const CLAUDE_CODE: [&str; 7] = [
    "user: List files",
    "assistant: ls()",
    "assistant: pwd()",
    "user: =pwd",
    "user: =ls",
    "user: Go on",
    "assistant: Done",
];

pub fn codex_line(kind: &str, payload: Value) -> Value {
    json!({"timestamp": "2026-01-02T10:00:00Z", "type": kind, "payload": payload})
}

pub fn codex_says(role: &str, text: &str) -> Value {
    codex_line(
        "response_item",
        json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
    )
}

pub fn codex() -> Vec<Value> {
    let usage = json!({"input_tokens": 10, "output_tokens": 4, "total_tokens": 14});
    let count =
        json!({"type": "token_count", "info": {"last_token_usage": usage, "total_token_usage": usage}});
    vec![
        codex_line("session_meta", json!({"id": "t1", "timestamp": "2026-01-02T09:00:00Z"})),
        codex_says("user", "<environment_context>here</environment_context>"),
        codex_says("user", "Again"),
        codex_line("event_msg", json!({"type": "user_message", "message": "Again"})),
        codex_says("assistant", "Done"),
        codex_line("event_msg", count.clone()),
        codex_line("event_msg", count),
        codex_says("user", "Oops"),
        codex_says("assistant", "What?"),
        codex_line("event_msg", json!({"type": "thread_rolled_back", "num_turns": 1})),
        codex_says("user", "Again"),
    ]
}

pub fn gemini_cli() -> Vec<Value> {
    let said = |id: &str, kind: &str, text: &str| json!({"id": id, "type": kind, "timestamp": "2026-01-02T10:00:00Z", "content": text});
    let mut reply = said("2", "gemini", "Looking");
    reply["tokens"] = json!({"input": 10, "output": 3, "thoughts": 1});
    let mut with_call = reply.clone();
    let result = json!([{"functionResponse": {"id": "a", "response": {"output": "a.txt"}}}]);
    with_call["toolCalls"] =
        json!([{"id": "a", "name": "ls", "args": {}, "status": "success", "result": result}]);
    vec![
        json!({"sessionId": "g1", "projectHash": "h", "startTime": "2026-01-02T09:00:00Z"}),
        said("1", "user", "List files"),
        reply,
        json!({"$set": {"summary": "Files"}}),
        with_call,
        said("3", "user", "Oops"),
        json!({"$rewindTo": "3"}),
        said("4", "user", "Thanks"),
    ]
}

/// Imports the records at once, and into another store line by line as they grow.
#[track_caller]
fn assert_imports(records: &[Value], title: &str, shown: &[&str], tokens: [u64; 2]) {
    let (whole, grown) = (Store::memory(), Store::memory());
    let id = import(&whole, lines(records)).only_chat().id;
    assert_eq!(whole.sessions().get(&id).unwrap().unwrap().title.as_deref(), Some(title));
    (1..=records.len()).for_each(|length| _ = import(&grown, lines(&records[..length])));
    for store in [&whole, &grown] {
        assert_eq!(outline(store.messages(&id).all()), shown);
        assert!(
            store
                .messages(&id)
                .all()
                .unwrap()
                .iter()
                .all(|message| message.at.to_string() == "2026-01-02T10:00:00Z")
        );
        assert!(import(store, lines(records)).only_chat().duplicate);
        let Tokens { input, output, .. } = store.traces(&id).tokens().unwrap();
        assert_eq!([input, output], tokens);
        assert_eq!(store.sessions().get(&id).unwrap().unwrap().title.as_deref(), Some(title));
        assert_eq!(store.check().unwrap(), []);
    }
}

#[test]
fn claude_code_has_its_live_branch_with_parallel_calls_and_the_history_before_a_compaction() {
    assert_imports(&claude_code(), "Files", &CLAUDE_CODE, [20, 10]);
}

#[test]
fn codex_has_what_the_model_saw_once_and_without_what_was_rolled_back() {
    let shown = [
        "system: <environment_context>here</environment_context>",
        "user: Again",
        "assistant: Done",
        "user: Again",
    ];
    assert_imports(&codex(), "Again", &shown, [10, 4]);
}

#[test]
fn gemini_cli_has_the_last_version_of_each_message() {
    assert_imports(
        &gemini_cli(),
        "Files",
        &["user: List files", "assistant: Looking ls() =a.txt", "user: Thanks"],
        [10, 4],
    );
}

#[test]
fn a_title_that_was_changed_in_the_store_stays() -> Result<()> {
    let (store, records) = (Store::memory(), claude_code());
    let id = import(&store, lines(&records[..3])).only_chat().id;
    store.sessions().update(&id, |session| session.title = Some("Mine".into()))?;
    import(&store, lines(&records));
    assert_eq!(store.sessions().get(&id)?.unwrap().title.as_deref(), Some("Mine"));
    Ok(())
}

#[test]
fn every_record_is_kept_until_a_purge_and_does_not_come_back() -> Result<()> {
    let store = Store::memory();
    let id = import(&store, lines(&claude_code())).only_chat().id;
    let files =
        || String::from_utf8(testing::contents(&store).unwrap().into_values().flatten().collect()).unwrap();
    assert!(claude_code().iter().all(|record| files().contains(&record.to_string())));
    store.messages(&id).purge(1..=1)?;
    import(&store, lines(&claude_code()));
    assert!(!files().contains("secret") && !files().contains("List files"));
    Ok(())
}

#[test]
fn a_torn_line_is_named_and_a_file_without_messages_is_refused_by_its_format() {
    let store = Store::memory();
    let told = import(&store, lines(&claude_code()) + r#"{"type":"user","uuid":"#);
    assert!(matches!(&told.skipped[..], [torn] if torn.starts_with("in:13:")), "{told:?}");
    assert_eq!(outline(store.messages(&told.chats[0].id).all()), CLAUDE_CODE);
    let (other, torn) = (Store::memory(), lines(&claude_code()).replace(r#""uuid":"8""#, "\"uuid"));
    assert_eq!(other.messages(&import(&other, torn).chats[0].id).all().unwrap().len(), CLAUDE_CODE.len() - 1);
    assert!(
        import(&store, lines(&claude_code()[..1])).skipped[0]
            .contains("Claude Code transcript without messages")
    );
}

#[test]
fn a_purged_message_does_not_come_back_with_a_later_version_or_record_of_it() -> Result<()> {
    let prompt = "A prompt that is longer than a title can be, and so is cut short in one";
    let last_prompt = json!({"type": "last-prompt", "lastPrompt": prompt, "sessionId": "s1"});
    let claude = vec![claude("1", None, user(prompt)), last_prompt.clone(), last_prompt.clone(), last_prompt];
    for (records, seq, text) in [(gemini_cli(), 2, "Looking"), (claude, 1, "longer")] {
        let store = Store::memory();
        store.messages(import(&store, lines(&records[..3])).only_chat().id).purge(seq..=seq)?;
        import(&store, lines(&records)).only_chat();
        assert!(
            testing::contents(&store)?.values().all(|bytes| !String::from_utf8_lossy(bytes).contains(text))
        );
    }
    Ok(())
}

#[test]
fn transcripts_that_were_joined_are_a_chat_each() {
    for (records, id) in [(claude_code(), "s1"), (gemini_cli(), "g1")] {
        let told = import(&Store::memory(), lines(&records) + &lines(&records).replace(id, "other"));
        assert!(
            matches!(&told.chats[..], [one, other] if one.added == other.added && one.id != other.id),
            "{told:?}"
        );
    }
}

#[test]
fn a_damaged_chat_in_the_store_holds_up_no_other() {
    let site = crate::faults::site::Site::empty();
    import(&site.open(), lines(&claude_code()[..3]));
    site.save("claude-code-s1", "session.json", "{");
    let told = import(&site.open(), lines(&claude_code()) + &lines(&claude_code()).replace("s1", "s2"));
    assert!(told.chats.len() == 1 && told.skipped[0].contains("session.json"), "{told:?}");
}
