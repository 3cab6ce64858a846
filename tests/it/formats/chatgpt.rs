use serde_json::{Value, json};
use sheafdb::*;

use super::{import, outline};

pub fn node(id: &str, parent: &str, role: &str, content: Value) -> Value {
    let time = 1_700_000_000.25 + id.len() as f64;
    let message = json!({"id": id, "author": {"role": role}, "create_time": time, "content": content, "recipient": "all"});
    json!({"id": id, "parent": parent, "message": message})
}

pub fn text(text: &str) -> Value {
    json!({"content_type": "text", "parts": [text]})
}

pub fn conversation(current: &str, nodes: &[Value]) -> Value {
    let root = json!({"id": "root", "parent": null, "message": null});
    let mapping = nodes.iter().rev().chain([&root]).map(|node| (node["id"].as_str().unwrap(), node.clone()));
    let mapping = Value::from_iter(mapping);
    json!({"id": "c1", "title": "Trip", "create_time": 1_700_000_000.5, "current_node": current, "mapping": mapping})
}

fn regenerated() -> Vec<Value> {
    vec![
        node("q", "root", "user", text("To Lyon?")),
        node("a1", "q", "assistant", text("No")),
        node("a22", "q", "assistant", text("Yes")),
    ]
}

#[test]
fn the_branch_that_was_shown_is_the_chat_and_the_others_are_kept() -> Result<()> {
    let store = Store::memory();
    let chat = import(&store, json!([conversation("a1", &regenerated())]).to_string()).only_chat();
    let (session, messages) = (store.sessions().get(&chat.id)?.unwrap(), store.messages(&chat.id));
    assert_eq!((chat.format, session.title.as_deref()), ("chatgpt", Some("Trip")));
    assert_eq!(session.created_at.to_string(), "2023-11-14T22:13:20.5Z");
    assert_eq!(outline(messages.all()), ["user: To Lyon?", "assistant: No"]);
    assert_eq!(outline(messages.retracted()), ["assistant: Yes"]);
    let since = Some(Timestamp::from_second(1_750_000_000).unwrap());
    assert_eq!(
        store.plan_prune(Prunable::Chats, &Retention { since, ..Retention::default() })?.items.len(),
        1
    );
    let first = &messages.all()?[0];
    assert_eq!(
        (first.at.to_string(), &first.body),
        ("2023-11-14T22:13:21.25Z".into(), &regenerated()[0]["message"].clone().into())
    );
    Ok(())
}

#[test]
fn a_later_export_adds_what_is_new_and_an_earlier_one_changes_nothing() -> Result<()> {
    let store = Store::memory();
    let earlier = conversation("a1", &regenerated()).to_string();
    let later =
        conversation("more", &[regenerated(), vec![node("more", "a22", "user", text("When?"))]].concat())
            .to_string();
    let messages = store.messages(import(&store, &earlier).only_chat().id);
    assert_eq!(import(&store, &later).only_chat().added, 1);
    assert_eq!(outline(messages.all()), ["user: To Lyon?", "assistant: Yes", "user: When?"]);

    messages.purge(1..=1)?;
    let before = testing::contents(&store)?;
    assert!(import(&store, earlier).only_chat().duplicate && import(&store, later).only_chat().duplicate);
    assert!(testing::contents(&store)? == before);
    Ok(())
}

#[test]
fn thoughts_tools_and_custom_instructions_are_told_from_what_was_said() {
    let mut call = node("ccc", "bb", "assistant", json!({"content_type": "code", "text": "6*7"}));
    call["message"]["recipient"] = "python".into();
    let nodes = [
        node(
            "a",
            "root",
            "user",
            json!({"content_type": "user_editable_context", "user_instructions": "Be brief"}),
        ),
        node(
            "bb",
            "a",
            "assistant",
            json!({"content_type": "thoughts", "thoughts": [{"content": "Multiply"}]}),
        ),
        call,
        node("dddd", "ccc", "tool", json!({"content_type": "execution_output", "text": "42"})),
    ];
    let store = Store::memory();
    let messages = store.messages(import(&store, conversation("dddd", &nodes).to_string()).only_chat().id);
    assert_eq!(
        outline(messages.all()),
        ["system: Be brief", "assistant: (Multiply)", "assistant: python()", "tool: =42"]
    );
}

#[test]
fn a_missing_current_node_and_a_cycle_lose_no_message() {
    let cycle = [node("a", "bb", "user", text("One")), node("bb", "a", "assistant", text("Two"))];
    for (chat, shown) in [(conversation("gone", &regenerated()), 2), (conversation("bb", &cycle), 2)] {
        let store = Store::memory();
        let imported = import(&store, chat.to_string()).only_chat();
        let messages = store.messages(&imported.id);
        assert_eq!(
            [messages.all().unwrap().len(), messages.retracted().unwrap().len()],
            [shown, imported.messages - shown]
        );
    }
}

#[test]
fn two_users_get_a_chat_each() -> Result<()> {
    let store = Store::memory();
    for user in ["ada", "bob", "ada"] {
        let options = ImportOptions { user: Some(user.into()), format: None };
        store.import("in", conversation("a1", &regenerated()).to_string().as_bytes(), &options, drop)?;
    }
    assert_eq!(
        [store.sessions().headers().fetch()?.len(), store.sessions().headers().user("bob").fetch()?.len()],
        [2, 1]
    );
    Ok(())
}

#[test]
fn a_rename_a_switch_and_a_finished_reply_are_followed_but_not_over_what_the_user_has_retracted() -> Result<()>
{
    let store = Store::memory();
    let export = |time: u64, current: &str, title: &str, reply: &str| {
        let mut chat = conversation(current, &regenerated());
        (chat["update_time"], chat["title"]) = ((1_800_000_000 + time).into(), title.into());
        chat["mapping"]["a22"]["message"]["content"] = text(reply);
        import(&store, chat.to_string()).only_chat().id
    };
    let id = export(1, "a1", "Trip", "Ye");
    store.messages(&id).retract(2..=2)?;
    export(3, "a22", "Lyon", "Yes");
    export(2, "a1", "Older", "Y");
    assert_eq!(outline(store.messages(&id).all()), ["user: To Lyon?", "assistant: Yes"]);
    assert_eq!(store.sessions().get(&id)?.unwrap().title.as_deref(), Some("Lyon"));
    export(4, "a1", "Lyon", "Yes");
    assert_eq!((outline(store.messages(&id).all()), store.check()?), (vec!["user: To Lyon?".into()], vec![]));
    Ok(())
}
