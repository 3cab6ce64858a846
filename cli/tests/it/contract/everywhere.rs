//! What holds for all commands.

use serde_json::json;

use super::*;

const READERS: [&[&str]; 7] = [
    &["ls"],
    &["show", "a"],
    &["export", "--all"],
    &["check"],
    &["list", "agent"],
    &["get", "session", "a"],
    &["stats"],
];

#[test]
fn commands_that_read_never_create_a_store() {
    let sandbox = Sandbox::new();
    for args in READERS.into_iter().chain([&["watch"][..]]) {
        assert_ends(&sandbox.run(args, ""), 1, "does not exist");
        assert!(!sandbox.path("data").exists(), "{args:?}");
    }
}

#[test]
fn commands_that_read_leave_a_fresh_checkout_as_it_is() {
    let sandbox = with_chat(1);
    fs::remove_dir_all(sandbox.path("data/.sheaf")).unwrap();
    let before = files(&sandbox);
    READERS.iter().for_each(|args| _ = sandbox.json(args, ""));
    assert_eq!(files(&sandbox), before);
}

#[test]
fn the_store_is_chosen_by_flag_or_environment_and_the_namespace_by_flag() {
    let sandbox = Sandbox::new();
    let new = |args: &[&str]| Outcome::of(sandbox.command(args).env("SHEAF_DATA", "env"), b"");
    new(&["new", "--id", "a"]);
    new(&["--data", "flag", "--namespace", "other", "new", "--id", "b"]);
    assert!(sandbox.path("env/default/conversations/a/session.json").exists());
    assert_eq!(
        column(&sandbox.json(&["ls", "--data", "flag", "--namespace", "other"], ""), "id"),
        json!(["b"])
    );
    assert!(sandbox.json(&["ls", "--data", "flag"], "").is_empty());
}

#[test]
fn wrong_usage_has_the_status_2() {
    let sandbox = Sandbox::new();
    for args in [&[][..], &["frobnicate"], &["ls", "--limit", "x"], &["export"], &["rm"], &["get", "agent"]] {
        assert_eq!(sandbox.run(args, "").status, 2, "{args:?}");
    }
}

#[test]
fn the_help_of_every_command_has_an_example() {
    let sandbox = Sandbox::new();
    let help = sandbox.run(&["-h"], "").stdout;
    let lines =
        help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands: Vec<_> = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    assert!(commands.contains(&"put"));
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert!(sandbox.run(&[command, "--help"], "").stdout.contains("Example"), "{command}");
    }
}

#[test]
fn a_reader_that_has_seen_enough_ends_the_command_quietly() {
    let sandbox = with_chat(0);
    sandbox.json(&["append", "a"], said(&"long\n".repeat(50_000)));
    sandbox.json(&["put", "session", "a"], json!({"title": "x".repeat(300_000)}).to_string());
    for args in [&["--json", "ls"][..], &["ls"], &["show", "a"], &["export", "a"], &["get", "session", "a"]] {
        let mut child = sandbox.command(args).spawn().unwrap();
        drop(child.stdout.take());
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{args:?}: {output:?}");
    }
}

#[test]
fn stored_control_characters_are_spelled_out_for_people() {
    let (sandbox, text) = (Sandbox::new(), "x\u{1b}[2J\u{9b}\u{7}\r\u{202e}y");
    sandbox.json(&["new", "--id", text, "--title", text, "--user", text], "");
    sandbox.json(&["append", text], json!({"role": text, "content": text}).to_string());
    let mut listings = vec![&["ls"][..], &["stats"], &["list", "session"]];
    // Windows has no file names with control characters.
    if cfg!(unix) {
        sandbox.json(&["put", "file", text, "--user", "ada"], "");
        listings.push(&["list", "file", "--user", "ada"]);
    }
    for args in listings.into_iter().chain([&["show", text][..], &["get", "session", text], &["rm", text]]) {
        let shown = sandbox.run(args, "").stdout;
        assert!(shown.contains("x\\u001b[2J"), "{args:?}: {shown}");
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\u{7}', '\r', '\u{202e}']), "{args:?}: {shown}");
    }
}
