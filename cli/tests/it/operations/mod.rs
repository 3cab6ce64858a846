//! `backup`, `restore`, `copy`, `prune`, `migrate`, routes and completions.

use std::fs;

use serde_json::json;

use crate::support::{Sandbox, assert_ends, column};

fn with_demo() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json(&["demo"], "");
    sandbox
}

#[test]
fn a_backup_and_a_copy_hold_the_same_chats() {
    let sandbox = with_demo();
    assert_eq!(sandbox.json(&["backup", "b"], ""), sandbox.json(&["--data", "restored", "restore", "b"], ""));
    sandbox.json(&["copy", "--to", "copied", "--kind", "chats,uploads"], "");
    for store in ["restored", "copied"] {
        assert_eq!(
            sandbox.json(&["--data", store, "export", "--all"], ""),
            sandbox.json(&["export", "--all"], "")
        );
    }
    assert_eq!(sandbox.json(&["copy", "--to", "restored"], "")[0]["copied"], 0);
    sandbox.json(&["append", "demo-trip"], "{}");
    assert_ends(
        &sandbox.run(&["copy", "--to", "copied"], ""),
        3,
        "demo-trip: the target has it with other content",
    );
    assert_ends(&sandbox.run(&["backup", "b"], ""), 1, "already exists");
}

#[test]
fn a_restore_that_is_refused_writes_nothing() {
    let sandbox = with_demo();
    sandbox.json(&["backup", "b"], "");
    fs::write(sandbox.path("cut"), &fs::read(sandbox.path("b")).unwrap()[..900]).unwrap();
    assert_ends(&sandbox.run(&["--data", "new", "restore", "cut"], ""), 1, "not a whole Sheaf backup");
    assert_ends(&sandbox.run(&["--data", ".", "restore", "b"], ""), 1, "not empty");
    assert_ends(&sandbox.run(&["restore", "b"], ""), 1, "not empty");
    assert!(!sandbox.path("new").exists() && !sandbox.path("sheaf.json").exists());
}

#[test]
fn prune_only_shows_until_it_is_confirmed() {
    let sandbox = with_demo();
    let (all, shown) = (sandbox.json(&["ls"], ""), sandbox.json(&["prune", "chats", "--keep", "1"], ""));
    assert!(!shown.is_empty() && shown[0]["erased"] == false && sandbox.json(&["ls"], "") == all);
    assert!(
        sandbox.json(&["prune", "chats", "--older-than", "1y", "--max-size", "1GB", "--yes"], "").is_empty()
    );
    assert_eq!(
        column(&sandbox.json(&["prune", "chats", "--keep", "1", "--yes"], ""), "id"),
        column(&shown, "id")
    );
    assert_eq!(sandbox.json(&["ls"], "").len(), all.len() - shown.len());
    assert_ends(&sandbox.run(&["prune", "chats", "--yes"], ""), 2, "--older-than");
}

#[test]
fn a_new_migration_is_rehearsed_applied_and_recorded() {
    let sandbox = with_demo();
    let created = sandbox.json(&["migrate", "new", "cap", "--kind", "agent"], "");
    fs::write(sandbox.path(created[0]["path"].as_str().unwrap()), "# kind: agent\n.max_iterations = 99")
        .unwrap();
    let outcome = |args: &[&str]| {
        sandbox.json(args, "").first().map(|status| json!([status["state"], status["changed"]]))
    };
    assert_eq!(outcome(&["migrate", "--dry-run"]), Some(json!(["pending", 3])));
    assert_eq!(outcome(&["migrate", "status"]), Some(json!(["pending", 0])));
    assert_eq!(outcome(&["migrate"]), Some(json!(["applied", 3])));
    assert_eq!(sandbox.json(&["get", "agent", "assistant"], "")[0]["max_iterations"], 99);
}

#[test]
fn a_route_keeps_a_section_elsewhere_and_no_error_repeats_a_password() {
    let sandbox = Sandbox::new();
    sandbox.json(&["--route", "uploads=volume", "put", "upload", "map", "--content", "-"], "bytes");
    assert!(sandbox.path("volume/default/uploads/map/content").exists());
    let url = "postgres://ada:hunter2@localhost:port/app?a=b";
    for args in
        [["--data", url, "ls"], ["--route", url, "ls"], ["--pgvector", url, "ls"], ["copy", "--to", url]]
    {
        let outcome = sandbox.run(&args, "");
        assert!(outcome.status == 1 && !outcome.stderr.contains("hunter2"), "{outcome:?}");
    }
}

#[test]
fn completions_name_the_commands() {
    assert!(Sandbox::new().run(&["completions", "bash"], "").stdout.contains("--older-than"));
}

#[test]
fn a_backup_without_the_stores_route_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.json(&["--route", "uploads=volume", "put", "upload", "map", "--content", "-"], "bytes");
    assert_ends(&sandbox.run(&["backup", "b"], ""), 1, "keeps its uploads in volume");
    sandbox.json(&["--route", "uploads=volume", "backup", "b"], "");
    sandbox.json(&["--data", "restored", "restore", "b"], "");
    assert_eq!(column(&sandbox.json(&["--data", "restored", "list", "upload"], ""), "id"), json!(["map"]));
    sandbox.json(&["unroute", "uploads"], "");
    assert!(sandbox.json(&["list", "upload"], "").is_empty());
}
