//! Claude.ai, ShareGPT, opencode and Open WebUI, and what is in no known format.

use serde_json::{Value, json};
use sheafdb::*;

use super::{chatgpt, import, lines, outline, transcripts};

/// Each with its format and its messages.
fn samples() -> Vec<(Value, &'static str, Vec<&'static str>)> {
    let time = "2023-11-14T22:13:20Z";
    let claude = |uuid: &str, parent: &str, sender: &str, text: &str| {
        let content = json!([{"type": "text", "text": text}]);
        json!({"uuid": uuid, "parent_message_uuid": parent, "sender": sender, "text": text, "content": content, "created_at": time})
    };
    let claude = [
        claude("1", "0", "human", "Hi"),
        claude("2", "1", "assistant", "Old"),
        claude("3", "1", "assistant", "Hello"),
    ];
    let said = |from: &str, value: &str| json!({"from": from, "value": value});
    let share = [
        said("human", "Hi"),
        said("function_call", r#"{"name":"f","arguments":{}}"#),
        said("observation", "42"),
        said("gpt", "Hello"),
    ];
    let opencode = |id: &str, role: &str, part: Value| json!({"info": {"id": id, "role": role, "time": {"created": 1_700_000_000_000u64}}, "parts": [part]});
    let tool = json!({"type": "tool", "tool": "f", "callID": "a", "state": {"status": "completed", "input": {}, "output": "42"}});
    let opencode =
        [opencode("1", "user", json!({"type": "text", "text": "Hi"})), opencode("2", "assistant", tool)];
    let web = |parent: Option<&str>, role: &str, text: &str| json!({"parentId": parent, "role": role, "content": text, "timestamp": 1_700_000_000});
    let web = json!({"currentId": "a", "messages": {"a": web(Some("b"), "assistant", "Hello"), "b": web(None, "user", "Hi")}});
    let greeting = vec!["user: Hi", "assistant: Hello"];
    vec![
        (
            json!({"uuid": "c", "name": "Hi", "created_at": time, "chat_messages": claude}),
            "claude-ai",
            greeting.clone(),
        ),
        (json!({"id": "w", "chat": {"title": "Hi", "history": web, "messages": []}}), "open-webui", greeting),
        (
            json!({"info": {"id": "o", "projectID": "p", "title": "Hi"}, "messages": opencode}),
            "opencode",
            vec!["user: Hi", "assistant: f() =42"],
        ),
        (
            json!({"id": "0", "system": "Be brief", "conversations": share}),
            "sharegpt",
            vec!["system: Be brief", "user: Hi", "assistant: f()", "tool: =42", "assistant: Hello"],
        ),
        (json!({"messages": [said("human", "Hi")]}), "openai", vec!["user: Hi"]),
    ]
}

#[test]
fn each_format_is_told_from_its_content() -> Result<()> {
    for (record, format, shown) in samples() {
        let store = Store::memory();
        let chat = import(&store, json!([record]).to_string()).only_chat();
        let header = store.sessions().header(&chat.id)?.unwrap();
        assert_eq!((chat.format, header.title.as_deref()), (format, Some("Hi")));
        assert_eq!(outline(store.messages(&chat.id).all()), shown);
        assert_eq!(
            header.updated_at.as_second() == 1_700_000_000,
            !["sharegpt", "openai"].contains(&format),
            "{format}"
        );
        assert!(
            import(&store, format!("{record:#}").replace('\n', "\r\n")).only_chat().duplicate,
            "{format}"
        );
    }
    Ok(())
}

#[test]
fn what_is_not_understood_is_named() {
    for (source, stored, problem) in [
        (
            r#"{"messages":[{"role":"user","content":"Hi"},{"speaker":"x"}]}"#,
            1,
            "1 of its 2 messages have a shape",
        ),
        (r#"{"messages":[{"role":"user","utterance":"Hi"}]}"#, 1, "nothing to read"),
        (r#"{"turns":[]}"#, 0, "not a chat"),
        (r#"{"messages":[{"role":"user","score":NaN}]}"#, 0, "JSON has no NaN"),
        (r#"{"messages":[{"role":"user","score":-Infinity}]}"#, 0, "JSON has no Infinity"),
        (r#"{"senderType":"USER","sequenceNum":1}"#, 0, "mindconnect"),
    ] {
        let told = import(&Store::memory(), source);
        assert!(
            told.chats.len() == stored && told.skipped.len() == 1 && told.skipped[0].contains(problem),
            "{told:?}"
        );
    }
}

/// Any value, from among those that mean something to a reader.
fn mutate(value: &mut Value, all: &[Value], random: &mut fastrand::Rng) {
    let inside: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    match random.choice(inside).filter(|_| random.u8(..5) > 0) {
        Some(inner) => mutate(inner, all, random),
        None => *value = all[random.usize(..all.len())].clone(),
    }
}

fn parts_of(value: &Value) -> Vec<Value> {
    let inside = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
    inside.flat_map(parts_of).chain([value.clone()]).collect()
}

/// `SHEAF_FUZZ_SECONDS` runs it for that long.
#[test]
fn fuzzed_files_and_bodies_are_stored_readably_or_named() -> Result<()> {
    let node = chatgpt::node("q", "root", "user", chatgpt::text("Hi"));
    let shapes = super::shapes::SHAPES
        .iter()
        .map(|(shape, _)| vec![json!({"messages": super::shapes::bodies(shape)})]);
    let mut files = vec![
        transcripts::claude_code(),
        transcripts::codex(),
        transcripts::gemini_cli(),
        vec![chatgpt::conversation("q", &[node])],
    ];
    files.extend(samples().into_iter().map(|(record, ..)| vec![record]).chain(shapes));
    let store = Store::memory();
    let (id, mut exported) = (import(&store, lines(&files[0])).only_chat().id, Vec::new());
    store.export(id, ExportFormat::Sheaf, &mut exported)?;
    files.push(serde_json::Deserializer::from_slice(&exported).into_iter().map(Result::unwrap).collect());
    let odd = [
        json!(null),
        json!(u64::MAX),
        json!(-1e300),
        json!(""),
        json!("../\0"),
        json!("9999-12-30T21:00:00Z"),
        json!([[]]),
    ];
    let all =
        Vec::from_iter(files.iter().flatten().flat_map(parts_of).chain(odd.into_iter().cycle().take(700)));

    let seconds = std::env::var("SHEAF_FUZZ_SECONDS").map(|seconds| seconds.parse().unwrap()).ok();
    let began = std::time::Instant::now();
    for seed in
        (0..).take_while(|&seed| seconds.map_or(seed < 600, |seconds| began.elapsed().as_secs() < seconds))
    {
        let (store, mut random) = (Store::memory(), fastrand::Rng::with_seed(seed));
        let mut records = files[random.usize(..files.len())].clone();
        for _ in 0..random.usize(1..6) {
            let place = random.usize(..records.len());
            mutate(&mut records[place], &all, &mut random);
        }
        println!("seed {seed}");
        let told = import(&store, lines(&records));
        assert!(!told.chats.is_empty() || !told.skipped.is_empty() || records.iter().all(Value::is_array));
        for chat in told.chats.iter().filter(|chat| chat.format != "sheaf") {
            store.messages(&chat.id).window(Budget::Tokens(50))?.whole()?;
            store.export(&chat.id, ExportFormat::Markdown, std::io::sink())?;
            assert_eq!(store.check()?, []);
        }
        let before = Store::memory();
        store.copy_to(&before, &CopyOptions::default(), |_| {})?;
        import(&store, lines(&records));
        let difference = testing::difference(&before, &store)?;
        assert!(
            told.chats.iter().any(|chat| chat.format == "sheaf") || difference.is_empty(),
            "{difference}"
        );
    }
    Ok(())
}
