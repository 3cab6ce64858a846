//! `demo`, `new`, `append`, `ls`, `show`, `fork`, `rm`, `watch` and `check`.

use std::io::Write;

use serde_json::json;

use super::*;

#[test]
fn demo_shows_a_sidebar_fills_every_port_and_adds_nothing_the_second_time() {
    let sandbox = Sandbox::new();
    let first = sandbox.run(&["demo"], "");
    assert!(first.status == 0 && first.stdout.contains("Trip to Lyon"), "{first:?}");
    let stats = sandbox.json(&["stats"], "");
    let kinds = "agents sessions conversations messages working-memory summaries todos traces llm-configs \
                 workspace-files uploads workflows workflow-runs";
    for kind in kinds.split(' ') {
        assert!(stats.iter().any(|line| line["kind"] == kind && line["count"] != 0), "no {kind}");
    }
    assert_eq!(sandbox.json(&["demo"], "")[0]["pinned"], true);
    assert_eq!(sandbox.json(&["stats"], ""), stats);
    assert!(sandbox.json(&["check"], "").is_empty());
}

#[test]
fn new_prints_the_id_and_refuses_one_that_is_taken() {
    let sandbox = Sandbox::new();
    let id = sandbox.run(&["new"], "").stdout;
    assert_eq!(sandbox.json(&["new", "--id", "Sub/1", "--parent", id.trim()], "")[0]["id"], "Sub/1");
    assert_ends(&sandbox.run(&["new", "--id", "Sub/1"], ""), 1, "already exists");
    assert_ends(&sandbox.run(&["new", "--parent", "absent"], ""), 1, "absent");
    assert_eq!(column(&sandbox.json(&["ls"], ""), "id"), json!([id.trim()]));
}

#[test]
fn append_takes_a_body_or_an_array_on_each_line_and_stops_at_a_bad_one() {
    let (sandbox, body) = (with_chat(0), said("Hi"));
    let outcome = sandbox
        .run(&["--json", "append", "a"], format!("\u{feff}{body}\r\n\n[{body},{body}]\n[{body},7]\n{body}"));
    assert_ends(&outcome, 1, "stdin:4: ");
    assert_eq!(column(&outcome.lines(), "seq"), json!([1, 2, 3]));
    assert_eq!(column(&outcome.lines(), "id"), column(&sandbox.json(&["show", "a"], ""), "id"));
    assert_ends(&sandbox.run(&["append", "a"], b"{\"a\":\"\xff\"}"), 1, "UTF-8");
    assert_ends(&sandbox.run(&["append", "absent"], body), 1, "\"absent\" does not exist");
}

#[test]
fn append_with_envelopes_reports_duplicates_and_wrong_fields() {
    let (sandbox, line) = (with_chat(0), "{\"body\":{\"n\":1},\"external_id\":\"k\",\"sender\":\"ada\"}\n");
    let lines = sandbox.json(&["append", "a", "--envelopes"], line.repeat(2));
    assert_eq!((column(&lines, "seq"), column(&lines, "duplicate")), (json!([1, 1]), json!([false, true])));
    assert_ends(
        &sandbox.run(&["append", "a", "--envelopes"], r#"{"body":{},"externalId":"k"}"#),
        1,
        "externalId",
    );
}

#[test]
fn append_with_an_expected_seq_goes_on_from_it_or_writes_nothing() {
    let (sandbox, two) = (with_chat(1), format!("{0}\n{0}\n", said("Hi")));
    assert_ends(&sandbox.run(&["append", "a", "--expect-seq", "0"], &two), 1, "is 1, not 0");
    assert_eq!(column(&sandbox.json(&["append", "a", "--expect-seq", "1"], &two), "seq"), json!([2, 3]));
}

#[test]
fn append_acknowledges_a_line_before_the_next_comes_and_show_follows() {
    let sandbox = with_chat(1);
    let mut follower = Running::start(&sandbox, &["--json", "show", "a", "--follow"]);
    assert!(follower.line().contains("m1"));
    let mut writer = Running::start(&sandbox, &["append", "a"]);
    writeln!(writer.0.stdin.as_mut().unwrap(), "{}", said("live")).unwrap();
    assert!(writer.line().starts_with("2 ") && follower.line().contains("live"));
}

#[test]
fn watch_prints_changes_as_they_happen() {
    let sandbox = with_chat(0);
    let mut watcher = Running::start(&sandbox, &["watch"]);
    watcher.line();
    sandbox.json(&["rm", "a"], "");
    assert_eq!(watcher.line(), "removed  a");
}

#[test]
fn ls_has_fifty_sessions_pinned_first_and_then_by_activity() {
    let sandbox = with_chat(0);
    sandbox.json(&["put", "session", "pinned"], r#"{"pinned": true, "user": "ada", "title": "Kept"}"#);
    sandbox.json(&["import", "-"], "{\"messages\":[]}\n".repeat(60));
    sandbox.json(&["append", "a"], said("Hi"));
    let all = sandbox.json(&["ls", "--all"], "");
    assert_eq!((all.len(), &sandbox.json(&["ls"], "")[..]), (62, &all[..50]));
    let top = sandbox.json(&["ls", "--limit", "2"], "");
    let fields = ["id", "title", "user", "message_count", "damaged"].map(|field| column(&top, field));
    assert_eq!(
        json!(fields),
        json!([["pinned", "a"], ["Kept", null], ["ada", null], [0, 1], [false, false]])
    );
    assert_eq!(top[1]["updated_at"], sandbox.json(&["show", "a"], "")[0]["at"]);
    assert_eq!(sandbox.json(&["ls", "--user", "ada"], ""), top[..1]);
}

#[test]
fn show_prints_messages_oldest_first() {
    let sandbox = with_chat(3);
    let lines = sandbox.json(&["show", "a", "--last", "2"], "");
    assert_eq!((column(&lines, "seq"), column(&lines, "role")), (json!([2, 3]), json!(["user", "user"])));
    assert_eq!(lines[1]["body"].to_string(), said("m3"));
    assert!(sandbox.run(&["show", "a"], "").stdout.contains("\n  m1\n"));
}

#[test]
fn fork_copies_up_to_a_message() {
    let sandbox = with_chat(3);
    let fork = sandbox.json(&["fork", "a", "--at", "2"], "").remove(0);
    assert_eq!(
        sandbox.json(&["show", fork["id"].as_str().unwrap()], ""),
        sandbox.json(&["show", "a"], "")[..2]
    );
    assert_ends(&sandbox.run(&["fork", "a", "--at", "4"], ""), 1, "no message 4");
}

#[test]
fn rm_leaves_no_trace_of_a_chat_and_deletes_nothing_if_one_id_is_wrong() {
    let sandbox = with_chat(0);
    sandbox.json(&["new", "--id", "child", "--parent", "a", "--title", "confidential"], "");
    sandbox.json(&["append", "a"], said("confidential"));
    sandbox.json(&["ls"], "");
    assert_ends(&sandbox.run(&["rm", "a", "absent"], ""), 1, "absent");
    assert!(grep(&sandbox, "confidential"));
    assert_eq!(sandbox.json(&["rm", "a"], ""), [json!({"id": "a"})]);
    assert!(!grep(&sandbox, "confidential"));
}

#[test]
fn damage_is_named_hides_nothing_else_and_is_repaired() {
    let (sandbox, path) = (with_chat(2), "default/conversations/a/messages.jsonl");
    let log = sandbox.path("data").join(path);
    fs::write(&log, fs::read_to_string(&log).unwrap().replacen('\n', "\nnot JSON\n", 1)).unwrap();
    for (args, lines) in [(&["show", "a"][..], 2), (&["ls"], 1), (&["export", "a"], 1)] {
        let outcome = sandbox.run(&[&["--json"], args].concat(), "");
        assert_ends(&outcome, 3, path);
        assert_eq!(outcome.lines().len(), lines);
    }
    let checked = sandbox.run(&["--json", "check"], "");
    assert_eq!((checked.status, column(&checked.lines(), "path")), (3, json!([path])));
    assert!(checked.lines()[0]["problem"].is_string());
    sandbox.run(&["check", "--repair"], "");
    assert!(sandbox.json(&["check"], "").is_empty() && grep(&sandbox, "not JSON"));
}
