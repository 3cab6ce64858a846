//! `list`, `get`, `put`, `delete`, `seed` and `stats`.

use serde_json::json;

use super::*;

#[test]
fn a_document_is_put_with_defaults_listed_fetched_and_deleted() {
    let sandbox = Sandbox::new();
    let stored = sandbox.json(&["put", "agent", "Planner"], "\u{feff}{\r\n  \"max_iterations\": 8\r\n}\r\n");
    assert_eq!(["id", "name", "status"].map(|field| &stored[0][field]), ["Planner", "Planner", "active"]);
    assert_eq!(sandbox.json(&["list", "agent"], ""), stored);
    assert!(sandbox.run(&["list", "agent"], "").stdout.contains("\nPlanner  Planner  20"));
    let shown = sandbox.run(&["get", "agent", "Planner"], "").stdout;
    assert_eq!(sandbox.json(&["put", "agent", "Planner"], shown), stored);
    assert_eq!(sandbox.json(&["delete", "agent", "Planner"], ""), [json!({"id": "Planner"})]);
    assert_ends(&sandbox.run(&["get", "agent", "Planner"], ""), 1, "agent \"Planner\" does not exist");
    assert_ends(&sandbox.run(&["delete", "agent", "Planner"], ""), 1, "does not exist");
}

#[test]
fn a_listing_goes_on_across_pages_and_past_damage() {
    let sandbox = Sandbox::new();
    sandbox.json(&["put", "workflow", "damaged"], "{}");
    for number in 0..510 {
        let folder = sandbox.path(&format!("data/default/workflows/w{number}"));
        fs::create_dir(&folder).and_then(|()| fs::write(folder.join("workflow.json"), "{}")).unwrap();
    }
    fs::write(sandbox.path("data/default/workflows/damaged/workflow.json"), "{").unwrap();
    let outcome = sandbox.run(&["--json", "list", "workflow"], "");
    assert_ends(&outcome, 3, "damaged/workflow.json");
    assert_eq!(outcome.lines().len(), 510);
    assert_eq!(
        sandbox.run(&["--json", "list", "workflow", "--limit", "3"], "").lines(),
        outcome.lines()[..3]
    );
}

#[test]
fn a_wrong_kind_field_or_path_is_named_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    assert_ends(&sandbox.run(&["put", "agnet", "a"], "{}"), 1, "agnet");
    assert_ends(&sandbox.run(&["put", "file", "a"], ""), 2, "--user");
    assert_ends(&sandbox.run(&["put", "agent", "a", "--user", "ada"], "{}"), 2, "`file`");
    assert_ends(&sandbox.run(&["put", "agent", "a", "--content", "-"], "{}"), 2, "`upload`");
    assert!(!sandbox.path("data").exists());
    assert_ends(&sandbox.run(&["put", "agent", "a"], r#"{"sytem_prompt": "x"}"#), 1, "sytem_prompt");
    assert_ends(&sandbox.run(&["put", "file", "../x", "--user", "ada"], "x"), 1, "../x");
    assert!(sandbox.json(&["stats"], "").is_empty());
}

#[test]
fn uploads_and_workspace_files_pass_through_as_bytes() {
    let (sandbox, content) = (with_chat(0), Vec::from_iter((0..200_000).map(|index| (index % 251) as u8)));
    let fetched = |args: &[&str]| sandbox.command(args).output().unwrap().stdout;
    fs::write(sandbox.path("map.pdf"), &content).unwrap();
    let upload = sandbox.json(&["put", "upload", "map", "--content", "map.pdf"], "").remove(0);
    assert_eq!(json!([upload["name"], upload["size"]]), json!(["map.pdf", 200_000]));
    assert!(fetched(&["get", "upload", "map", "--content"]) == content);

    sandbox.json(&["put", "file", "maps/Lyon.pdf", "--session", "a"], &content);
    assert!(
        fs::read(sandbox.path("data/default/conversations/a/workspace/maps/Lyon.pdf")).unwrap() == content
    );
    assert!(fetched(&["get", "file", "maps/Lyon.pdf", "--session", "a"]) == content);
    assert_eq!(
        column(&sandbox.json(&["list", "file", "--session", "a"], ""), "path"),
        json!(["maps/Lyon.pdf"])
    );
    assert!(sandbox.json(&["list", "file", "--user", "a", "--agent", "b"], "").is_empty());
    assert_ends(&sandbox.run(&["delete", "file", "", "--session", "a"], ""), 2, "empty");
    sandbox.json(&["delete", "file", "maps", "--session", "a"], "");
    assert_ends(&sandbox.run(&["get", "file", "maps/Lyon.pdf", "--session", "a"], ""), 1, "does not exist");
}

#[test]
fn an_upload_that_was_altered_fails_to_read_and_to_check() {
    let sandbox = Sandbox::new();
    sandbox.json(&["put", "upload", "u", "--content", "-"], "right");
    fs::write(sandbox.path("data/default/uploads/u/content"), "wrong").unwrap();
    assert_ends(&sandbox.run(&["get", "upload", "u", "--content"], ""), 1, "no longer has the hash");
    assert_eq!(
        column(&sandbox.run(&["--json", "check"], "").lines(), "path"),
        json!(["default/uploads/u/content"])
    );
}

#[test]
fn seed_adds_the_bundled_data_once() {
    let sandbox = Sandbox::new();
    assert_eq!(column(&sandbox.json(&["seed"], ""), "added"), json!([true; 7].to_vec()));
    sandbox.json(&["delete", "agent", "summarizer"], "");
    assert_eq!(column(&sandbox.json(&["seed"], ""), "added"), json!([false; 7].to_vec()));
    assert_eq!(column(&sandbox.json(&["list", "agent"], ""), "id"), json!(["assistant"]));
}

#[test]
fn seed_takes_a_folder_whole_or_not_at_all() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("own/agents")).unwrap();
    fs::write(sandbox.path("own/agents/guide.json"), "\u{feff}{}\r\n").unwrap();
    fs::write(sandbox.path("own/agents/typo.json"), r#"{"nmae": "x"}"#).unwrap();
    assert_ends(&sandbox.run(&["seed", "--from", "own"], ""), 1, "typo.json: there is no field `nmae`");
    assert!(!sandbox.path("data").exists());
    fs::remove_file(sandbox.path("own/agents/typo.json")).unwrap();
    assert_eq!(column(&sandbox.json(&["seed", "--from", "own"], ""), "id"), json!(["guide"]));
}

#[test]
fn stats_has_a_line_for_each_kind_and_each_chat() {
    let sandbox = with_chat(2);
    sandbox.json(&["put", "trace:a", "t"], r#"{"header": {"tokens": {"input": 1200, "output": 34}}}"#);
    let lines = sandbox.json(&["stats"], "");
    let size = fs::metadata(sandbox.path("data/default/conversations/a/messages.jsonl")).unwrap().len();
    assert_eq!(lines[1], json!({"kind": "messages", "count": 2, "bytes": size, "tokens": 0}));
    assert_eq!(json!([lines[3]["tokens"], lines[4]["id"], lines[4]["messages"]]), json!([1234, "a", 2]));
    assert!(sandbox.run(&["stats"], "").stdout.ends_with("1,200   34\n"));
}
