use serde_json::json;
use sheafdb::search::{Hit, Search};
use sheafdb::*;

use super::chat_of;

fn is_found(query: &str, body: serde_json::Value) -> bool {
    let store = Store::memory();
    chat_of(&store, [body]);
    !store.search(query).fetch().unwrap().is_empty()
}

fn result(text: &str) -> serde_json::Value {
    json!({"role": "tool", "tool_call_id": "a", "content": text})
}

#[test]
fn text_is_found_as_a_person_reads_it() {
    for (query, text) in [
        ("Köln 東京 🚆", r#"{"cities": ["K\u00f6ln", "\u6771\u4eac", "\ud83d\ude86"]}"#),
        ("walrus", r#"{"reply": "{\"letter\": \"Dear Bo,\\nwalrus day\"}"}"#),
        ("walrus", r#"{"cut": "Dear Bo,\nwalrus da"#),
        ("new", r"[INFO] wrote C:\new\table"),
        ("\"3 failed\"", "3 \u{1b}[1;31mfailed\u{1b}[0m"),
        ("failed", r#"{"stderr": "\u001b[31mfailed\u001b[0m"}"#),
        ("later", "\u{1b}]0;a title that never ends\nlater"),
        ("⭐ ⏰ 🇫🇷 ‼️ 🀄 #️⃣", "⭐⏰🇩🇪🇫🇷‼🀄#️⃣"),
        ("👍", "👍🏽"),
        ("123", "١٢٣"),
        ("۱۲۳", "१२३"),
        ("м'яч don't", "мʼяч don’t"),
        ("کتاب علی", "كتاب علي"),
        ("C++ c#", "in C++17 or C#."),
        ("a+b", "a + b"),
        ("acme", "Acme™"),
        ("train*", "two trains"),
        ("\"night tr*\"", "the night train"),
        ("profile userProfile loaduserprofile", "loadUserProfile"),
        ("\"call loadUserProfile now\"", "call loadUserProfile now"),
        ("server http prof*", "HTTPServer myProfile"),
        ("YouTube", "youtube"),
    ] {
        assert!(is_found(query, result(text)), "{query} in {text}");
    }
    let arguments = json!({"letter": "Dear Bo,\nwalrus day"});
    for arguments in [arguments.to_string().into(), arguments] {
        let call = json!({"id": "a", "function": {"name": "send", "arguments": arguments}});
        assert!(is_found("walrus", json!({"role": "assistant", "tool_calls": [call]})));
    }
}

#[test]
fn what_a_person_would_not_read_there_is_not_found() {
    for (query, text) in [
        ("C++", "plan C"),
        ("C#", "plan C"),
        ("⭐ today", "rain today"),
        ("🇫🇷", "🇦🇫🇷🇺"),
        ("31m", "\u{1b}[31m failed"),
        ("nwalrus", r#"{"letter": "Dear Bo,\nwalrus day"}"#),
        ("train", "two trains"),
        ("\"night tr*\"", "the train at night"),
        ("file", "loadUserProfile"),
        ("*", "anything"),
    ] {
        assert!(!is_found(query, result(text)), "{query} in {text}");
    }
}

#[test]
fn a_prefix_finds_every_word_that_begins_so() -> Result<()> {
    let store = Store::memory();
    chat_of(&store, (0..300).map(|number| result(&format!("see item{number}"))));
    for query in ["item*", "\"see it*\"", "see i*"] {
        assert_eq!(store.search(query).limit(1000).fetch()?.len(), 300, "{query}");
    }
    Ok(())
}

fn found(search: Search<Hit>) -> Vec<String> {
    let describe = |hit: Hit| {
        format!("{}{}", hit.session, if hit.is_title { "!".into() } else { hit.message.seq.to_string() })
    };
    search.fetch().unwrap().into_iter().map(describe).collect()
}

#[test]
fn titles_are_searched_as_they_are_now() -> Result<()> {
    let store = testing::Throwaway::on_disk(testing::deterministic());
    for (id, title, said) in
        [("a", "Trip to Lyon", "Hello"), ("b", "Lyon by night", "Lyon by night?"), ("c", "Other", "Lyon")]
    {
        store.sessions().create(NewSession::new().id(id).title(title))?;
        store.messages(id).append(NewMessage::user(said))?;
    }
    store.sessions().create(NewSession::new().id("empty").title("Lyonnais"))?;
    assert_eq!(found(store.search("lyon")), ["b1", "a!", "c1"]);
    assert_eq!(found(store.search("lyonn*")), ["empty!"]);
    assert_eq!(found(store.search("lyon").role(Role::User)), ["c1", "b1"]);
    store.sessions().update("a", |session| session.title = Some("Trip to Turin".into()))?;
    store.sessions().delete("b")?;
    assert_eq!([found(store.search("lyon")), found(store.search("turin"))], [["c1"], ["a!"]]);
    Ok(())
}

#[test]
fn hits_are_filtered_paged_and_given_once_for_each_chat() -> Result<()> {
    let store = testing::Throwaway::in_memory(testing::deterministic());
    for session in [
        NewSession::new().id("a").tag("work"),
        NewSession::new().id("b").agent("guide"),
        NewSession::new().id("c").parent("a"),
    ] {
        let messages = store.messages(store.sessions().create(session)?.id);
        messages.append_all([NewMessage::user("train"), NewMessage::assistant("a train and much else")])?;
    }
    store.sessions().update("b", |session| session.archived = true)?;
    let search = || store.search("train");
    assert_eq!(found(search().one_per_chat()), ["c1", "b1", "a1"]);
    assert_eq!(found(search().role("assistant").top_level()), ["b2", "a2"]);
    assert_eq!([found(search().tag("work")), found(search().agent("guide"))], [["a1", "a2"], ["b1", "b2"]]);
    assert_eq!(found(search().archived(false).one_per_chat()), ["c1", "a1"]);

    let first = search().limit(4).fetch()?;
    let second =
        search().limit(4).after(first.next.as_ref().unwrap().to_string().parse::<PageToken>()?).fetch()?;
    assert_eq!((second.next, [first.items, second.items].concat()), (None, search().fetch()?.items));
    Ok(())
}
