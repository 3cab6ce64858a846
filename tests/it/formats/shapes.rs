//! One exchange as each SDK writes it. `fixtures/shapes` has the programs that made the files.

use serde_json::json;
use sheafdb::*;

use super::{chat_of, outline, seqs};

/// Each with what its provider has no field for.
pub const SHAPES: &[(&str, &str)] = &[
    ("openai_chat", "reasoning errors"),
    ("openai_responses", "errors"),
    ("anthropic", ""),
    ("gemini", ""),
    ("gemini_camel_case", ""),
    ("adk", ""),
    ("bedrock", ""),
    ("ollama", "errors cache"),
    ("langchain", ""),
    ("langchain_stored", ""),
    ("langchain_serialized", ""),
    ("langchain_js", ""),
    ("langchain_js_stored", ""),
    ("pydantic_ai", ""),
    ("ai_sdk_ui", "usage"),
    ("ai_sdk_model", "usage"),
];

pub fn bodies(shape: &str) -> Vec<Json> {
    let text =
        std::fs::read_to_string(format!("{}/fixtures/shapes/{shape}.jsonl", env!("CARGO_MANIFEST_DIR")));
    text.unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn every_shape_gives_the_same_view() {
    for &(shape, lacks) in SHAPES {
        println!("{shape}");
        let all = Vec::from_iter(bodies(shape).iter().map(Content::of));
        let (first, last) = (&all[0], &all[all.len() - 1]);
        assert_eq!((&first.role, &*first.text), (&Role::User, "Weather here?"));
        let [image] = &first.media[..] else { panic!("{:?}", first.media) };
        assert!(image.media_type.starts_with("image/") && image.data.as_ref().unwrap().starts_with("iVBORw"));
        assert_eq!(
            (&all[1].role, &last.role, &*last.text),
            (&Role::Assistant, &Role::Assistant, "Sunny in Lyon.")
        );
        assert_eq!(all[1].reasoning.as_deref(), (!lacks.contains("reasoning")).then_some("Ask twice."));
        assert!(all[1..all.len() - 1].iter().all(|content| content.text.is_empty()));

        let calls = all.iter().flat_map(|content| &content.tool_calls);
        let calls = calls
            .map(|call| (&*call.name, serde_json::from_str::<serde_json::Value>(&call.arguments).unwrap()));
        assert_eq!(
            Vec::from_iter(calls),
            ["Lyon", "Atlantis"].map(|city| ("weather", json!({ "city": city })))
        );
        let [good, bad] = Vec::from_iter(all.iter().flat_map(|content| &content.tool_results))[..] else {
            panic!()
        };
        assert!(good.text.contains("sunny") && bad.text.contains("no such city"));
        assert_eq!((good.is_error, bad.is_error), (false, !lacks.contains("errors")));
        let usage = Tokens { input: 30, output: 5, cached: if lacks.contains("cache") { 0 } else { 20 } };
        assert_eq!(last.usage, (!lacks.contains("usage")).then_some(usage));
    }
}

#[test]
fn every_shape_has_a_preview_hits_and_no_call_left_pending() -> Result<()> {
    for &(shape, _) in SHAPES {
        let store = Store::memory();
        let messages = chat_of(&store, bodies(shape));
        assert_eq!(
            store.sessions().headers().fetch()?[0].preview.as_deref(),
            Some("Sunny in Lyon."),
            "{shape}"
        );
        assert!(messages.pending_tool_calls()?.is_empty(), "{shape}");
        assert!(messages.all()?.iter().all(|message| message.role == message.content().role), "{shape}");
        #[cfg(feature = "search")]
        for word in ["here", "atlantis", "such"] {
            assert_eq!(store.search(word).fetch()?.len(), 1, "{word} in {shape}");
        }
    }
    Ok(())
}

#[test]
fn the_items_of_the_providers_own_tools_are_paired() -> Result<()> {
    let store = Store::memory();
    let messages = chat_of(&store, bodies("openai_responses_tools"));
    let expected = [
        "assistant: ()",
        "assistant: One moment.",
        "assistant: program()",
        "tool: =sunny",
        "assistant: weather()",
        "tool: =true",
        "assistant: weather() =cloudy",
        "assistant: web_search_call() =",
    ];
    assert_eq!(outline(messages.all()), expected);
    assert!(messages.pending_tool_calls()?.is_empty());
    let window = |count| messages.window(Budget::Messages(count)).map(|window| seqs(&window)[0]);
    assert_eq!(Result::<Vec<_>>::from_iter((1..=8).map(window))?, [8, 7, 7, 5, 5, 5, 5, 1]);
    Ok(())
}

#[test]
fn roles_are_known_whatever_they_are_called() {
    for (name, role) in [
        ("User", "user"),
        ("human", "user"),
        ("AI", "assistant"),
        ("model", "assistant"),
        ("developer", "developer"),
    ] {
        for body in [
            format!(r#"{{"role":"{name}","content":"Hi"}}"#),
            format!(r#"{{"content":"Hi","role":"{name}"}}"#),
        ] {
            let store = Store::memory();
            assert_eq!(
                outline(chat_of(&store, [body.parse::<Json>().unwrap()]).all()),
                [format!("{role}: Hi")]
            );
        }
    }
}

#[test]
fn what_a_tool_returns_keeps_every_field() {
    let output = json!([{"text": "first", "score": 3}, {"type": "note", "content": "second"}]);
    let body = json!({"role": "tool", "tool_call_id": "a", "content": output});
    assert_eq!(Content::of(&body.into()).tool_results[0].text, output.to_string());
}

#[test]
fn a_shape_of_the_applications_own_is_understood_by_every_program() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let translate = |body: &Json| {
        let body: serde_json::Value = body.parse().ok()?;
        Some(json!({"role": body.get("who")?, "content": body["said"]}).into())
    };
    let body: Json = json!({"who": "user", "said": "To Lyon?"}).into();
    chat_of(&Store::options().shape(translate).open(folder.path())?, [body.clone()]);

    let other = Store::open(folder.path())?;
    let header = other.sessions().headers().fetch()?.items.remove(0);
    let messages = other.messages(&header.id);
    assert_eq!((header.preview.as_deref(), &messages.all()?[0].body), (Some("To Lyon?"), &body));
    assert_eq!(outline(messages.all()), ["user: To Lyon?"]);
    #[cfg(feature = "search")]
    assert_eq!(other.search("lyon").fetch()?.len(), 1);
    Ok(())
}

#[test]
fn an_envelope_takes_a_count_with_a_point_and_names_a_field_that_is_wrong() {
    let parse = |count: &str| {
        format!(r#"{{"body": {{}}, "token_count": {count}}}"#).parse::<Json>()?.parse::<NewMessage>()
    };
    let store = Store::memory();
    let appended = chat_of(&store, [json!({})]).append(parse("12.0").unwrap()).unwrap();
    assert_eq!(appended.message.token_count, Some(12));
    for (count, problem) in [("12.5", "`token_count`"), ("-1", "`token_count`"), ("NaN", "JSON has no NaN")] {
        assert!(parse(count).unwrap_err().to_string().contains(problem), "{count}");
    }
}
