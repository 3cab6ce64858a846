//! `capture`, `recover`, `search`, and `--agent`.

use serde_json::json;

use crate::support::{Sandbox, assert_ends, column};

const HELLO: &str = r#"{"connector":"telegram","conversation":-100,"sender":7,"external_id":1,"body":{"text":"Grüße aus Köln"}}"#;

#[test]
fn what_is_captured_is_listed_shown_and_found_for_that_agent_alone() {
    let sandbox = Sandbox::new();
    let captured = sandbox.json(&["capture", "--agent", "scout"], format!("\u{feff}{HELLO}\r\n\r\n{HELLO}"));
    assert_eq!(
        (column(&captured, "seq"), column(&captured, "duplicate")),
        (json!([1, 1]), json!([false, true]))
    );
    let id = captured[0]["conversation_id"].as_str().unwrap();
    assert_eq!(column(&sandbox.json(&["ls", "--agent", "scout"], ""), "id"), json!([id]));
    assert_eq!(column(&sandbox.json(&["show", id, "--agent", "scout"], ""), "sender"), json!(["7"]));
    assert_eq!(column(&sandbox.json(&["search", "koln", "--agent", "scout"], ""), "session"), json!([id]));

    sandbox.json(&["capture", "--agent", "clerk"], HELLO);
    assert_ends(&sandbox.run(&["show", id, "--agent", "clerk"], ""), 1, "does not exist");
    assert_ends(&sandbox.run(&["ls", "--agent", "scoot"], ""), 1, "no perspective");
    assert!(sandbox.json(&["ls"], "").is_empty() && sandbox.json(&["search", "koln"], "").is_empty());
}

#[test]
fn a_bad_observation_is_named_and_stops_the_capture() {
    let sandbox = Sandbox::new();
    for (line, problem) in
        [("[]", "JSON object"), (r#"{"connector":"a"}"#, "missing field"), (r#"{"colour":1}"#, "colour")]
    {
        let outcome = sandbox.run(&["capture", "--agent", "scout"], format!("{HELLO}\n{line}\n{HELLO}"));
        assert_ends(&outcome, 1, problem);
        assert!(outcome.stderr.contains("stdin:2") && outcome.stdout.lines().count() == 1);
    }
}

#[test]
fn the_demo_has_something_to_recover_and_to_find() {
    let sandbox = Sandbox::new();
    sandbox.json(&["demo"], "");
    assert_eq!(
        column(&sandbox.json(&["recover"], ""), "problem"),
        json!(["abandoned_run", "uncertain_reply"])
    );
    let hits = sandbox.json(&["search", "lyon", "--limit", "1", "--since", "30d"], "");
    assert!(
        hits.len() == 1 && hits[0]["snippet"].as_str().unwrap().contains("Lyon") && hits[0]["seq"].is_u64()
    );
    assert!(sandbox.json(&["search", "lyon", "--before", "2020-01-01"], "").is_empty());
    assert!(sandbox.json(&["search", "lyon", "--user", "nobody"], "").is_empty());
    assert_ends(&sandbox.run(&["search", "lyon", "--since", "soon"], ""), 2, "write a date");
}

#[test]
fn an_operator_erases_one_message_or_a_conversation() {
    let sandbox = Sandbox::new();
    let other = HELLO.replace(r#""external_id":1"#, r#""external_id":2"#).replace("Köln", "Bonn");
    let captured = sandbox.json(&["capture", "--agent", "scout"], format!("{HELLO}\n{other}"));
    let rm = ["rm", "--agent", "scout", captured[0]["conversation_id"].as_str().unwrap()];
    let found = || column(&sandbox.json(&["search", "aus", "--agent", "scout"], ""), "seq");
    assert_ends(&sandbox.run(&[&rm[..], &["--message", "3"]].concat(), ""), 1, "there is no message");
    sandbox.json(&[&rm[..], &["--message", "1"]].concat(), "");
    assert_eq!(found(), json!([2]));
    sandbox.json(&rm, "");
    assert_eq!(found(), json!([]));
}
