//! What goes in comes out, and a model would accept it.

use serde_json::json;
use sheafdb::{Budget, Error, Json, NewMessage, NewSession, Store, Trace};

use super::site::{LOG, SESSION, Site, row, say, sidebar, texts};

fn body(json: &str) -> NewMessage {
    NewMessage::new(serde_json::from_str::<Json>(json).unwrap())
}

#[test]
fn a_body_comes_back_byte_for_byte_and_unredacted() {
    let bodies = [
        r#"{"z":0.1,"a":1.50,"e":1E+400,"minus":-0.0,"big":123456789012345678901234567890,"unknown":{"a":1,"a":2}}"#,
        r#"{"role":"user", "content" : "é\u00e9 \/ \ud83d\ude00 \ud800"}"#,
        r#"{"role":"user","content":"Authorization: Bearer sk-not-a-key","api_key":"sk-not-a-key"}"#,
    ];
    let site = Site::with_chats(&["a"]);
    site.open().messages("a").append_all(bodies.map(body)).unwrap();
    let read = site.open().messages("a").range(4..).unwrap().whole().unwrap();
    assert_eq!(read.iter().map(|message| message.body.as_str()).collect::<Vec<_>>(), bodies);
}

#[test]
fn a_field_that_a_person_added_survives_an_update() {
    const FIELD: &str = r#""mine": 123456789012345678901234567890.10"#;
    let site = Site::with_chats(&["a"]);
    site.replace("a", SESSION, r#""title""#, &format!("{FIELD},\n  \"title\""));
    site.open().sessions().update("a", |session| session.pinned = true).unwrap();
    assert!(site.read("a", SESSION).contains(FIELD));
}

#[test]
fn what_could_not_be_read_back_is_refused() {
    let site = Site::with_chats(&["a"]);
    let (store, before) = (site.open(), site.read("a", LOG));
    assert!(matches!(store.messages("a").append(body("[1]")), Err(Error::Invalid(_))));
    assert!(store.collection::<f64>("numbers").save(("nan", f64::NAN)).is_err());
    assert_eq!((site.read("a", LOG), store.collection::<f64>("numbers").get("nan").unwrap()), (before, None));
}

#[test]
fn zeros_and_line_separators_round_trip() {
    const AWKWARD: &str = "a\0b\u{2028}c\u{2029}d\u{85}e\r\nf\u{feff}";
    let site = Site::empty();
    for store in [site.open(), Store::memory()] {
        store.sessions().create(NewSession::new().id("a").title(AWKWARD)).unwrap();
        say(&store, "a", AWKWARD);
        assert_eq!(
            (texts(&store, "a"), row(&store, "a").title.as_deref()),
            (vec![AWKWARD.into()], Some(AWKWARD))
        );
    }
    assert_eq!(site.read("a", LOG).lines().count(), 1);
}

#[test]
fn a_preview_is_cut_between_characters() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    for lead in 0..4 {
        let text = "x".repeat(lead) + &"𝄞".repeat(500);
        say(&store, "a", &text);
        let preview = sidebar(&store)[0].preview.clone().unwrap();
        assert!(preview.len() < text.len() && text.starts_with(preview.trim_end_matches('…')), "{preview}");
    }
}

#[test]
fn a_lone_surrogate_in_a_log_loses_no_message() {
    let site = Site::with_chats(&["a"]);
    site.replace("a", LOG, "three", r"thr\ud83dee");
    let store = site.open();
    assert_eq!(row(&store, "a").message_count, 3);
    say(&store, "a", "four");
    let read = texts(&store, "a");
    assert_eq!([&read[0], &read[1], &read[3]], ["one", "two", "four"]);
}

#[test]
fn a_call_without_its_result_is_pending_and_no_window_starts_at_a_result() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    let call = |id| json!({"id": id, "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let bodies = [
        json!({"role": "assistant", "tool_calls": [call("c1"), call("c2")]}),
        json!({"role": "tool", "tool_call_id": "c1", "content": "done"}),
    ];
    let messages = store.messages("a");
    messages.append_all(bodies.map(NewMessage::new)).unwrap();
    let pending = messages.pending_tool_calls().unwrap();
    assert_eq!((pending.len(), &serde_json::to_value(&pending[0].call).unwrap()["id"]), (1, &json!("c2")));
    for size in 1..=5 {
        assert!(messages.window(Budget::Messages(size)).unwrap()[0].seq <= 4);
    }
}

#[test]
fn after_a_delete_or_a_purge_no_file_holds_the_text() {
    const SECRET: &str = "the launch code";
    let erasures: [fn(&Store); 2] = [
        |store| assert!(store.sessions().delete("a").unwrap()),
        |store| store.messages("a").purge(4..).unwrap(),
    ];
    for erase in erasures {
        let site = Site::with_chats(&["a", "b"]);
        site.save("a", LOG, site.read("a", LOG) + "{\"torn\":\"" + SECRET);
        let store = site.open();
        say(&store, "a", &SECRET.repeat(20_000));
        say(&store, "a", SECRET);
        store.traces("a").record(Trace::new(SECRET, "")).unwrap();
        store.working_memory("a").update(|memory| memory.entries.push(SECRET.into())).unwrap();
        sidebar(&store);
        let holders = format!("{:?}", site.holders_of(SECRET));
        assert!(
            ["journal", "cache", "lost+found", "blobs"].iter().all(|place| holders.contains(place)),
            "{holders}"
        );
        erase(&store);
        assert!(site.holders_of(SECRET).is_empty(), "{:?}", site.holders_of(SECRET));
        drop(store);
        assert!(site.holders_of(SECRET).is_empty(), "{:?}", site.holders_of(SECRET));
    }
}
