//! Huge input and huge damage, under a cap on memory.

use std::fs::OpenOptions;
use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::{Outcome, Sandbox, assert_ends};

const MIB: usize = 1 << 20;

/// The cap is on what is allocated, so that the size of the program does not count.
fn capped(sandbox: &Sandbox, mib: usize, args: &[&str], stdin: &str) -> Outcome {
    let script = format!("ulimit -c 0 && ulimit -d {} && \"$0\" \"$@\"", mib << 10);
    let mut command = Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_sheaf"), "--data", "data"]).args(args);
    command.current_dir(sandbox.path("")).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Outcome::of(&mut command, stdin.as_bytes())
}

fn with_chat() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "--id", "a"], "");
    sandbox.json(&["append", "a"], r#"{"role":"user","content":"before"}"#);
    sandbox
}

fn empty_objects(count: usize) -> String {
    format!("[{}{{}}]", "{},".repeat(count - 1))
}

#[test]
fn ten_million_empty_objects_are_refused_in_little_memory() {
    let sandbox = with_chat();
    let array = empty_objects(10_000_000);
    assert_ends(&capped(&sandbox, 384, &["append", "a"], &array), 1, "256 MiB");
    assert_ends(
        &capped(&sandbox, 384, &["import", "-"], &format!(r#"{{"messages":{array}}}"#)),
        3,
        "256 MiB",
    );
    assert_ends(
        &capped(&sandbox, 256, &["put", "agent", "x"], &format!(r#"{{"tools":{array}}}"#)),
        1,
        "64 MiB",
    );
    let log = format!(r#"{{"entries":{array}}}"#);
    assert_ends(&capped(&sandbox, 256, &["put", "log:x", "y"], &log), 1, "256 MiB");
    assert_eq!(sandbox.json(&["ls"], "").len(), 1);
    assert_eq!(sandbox.json(&["show", "a"], "").len(), 1);
}

#[test]
fn a_message_of_a_million_empty_calls_is_stored_and_read_in_little_memory() {
    let sandbox = with_chat();
    let body =
        format!(r#"{{"role":"assistant","content":"calls","tool_calls":{}}}"#, empty_objects(1_000_000));
    for args in [&["append", "a"][..], &["ls"], &["show", "a"], &["search", "calls"]] {
        assert_ends(&capped(&sandbox, 256, args, &body), 0, "");
    }
}

#[test]
fn damage_larger_than_memory_is_reported_and_passed() {
    const CAP_MIB: usize = 128;
    let after = "\n{\"seq\":2,\"body\":{\"role\":\"user\",\"content\":\"after\"}}\n";
    for (filler, rest, last) in [(0, "", "rm"), (0, "", "append"), (0, after, "repair"), (b'x', after, "rm")]
    {
        let sandbox = with_chat();
        let path = sandbox.path("data/default/conversations/a/messages.jsonl");
        let mut log = OpenOptions::new().append(true).open(path).unwrap();
        let piece = vec![filler; MIB];
        (0..CAP_MIB + 8).for_each(|_| log.write_all(&piece).unwrap());
        log.write_all(rest.as_bytes()).unwrap();

        let run = |args: &[&str]| capped(&sandbox, CAP_MIB, args, "{}");
        let shown = run(&["--json", "show", "a"]);
        assert_ends(&shown, 3, "messages.jsonl:2");
        assert_eq!(shown.lines().len(), if rest.is_empty() { 1 } else { 2 });
        assert!(run(&["search", "before"]).stdout.contains("before"));
        match last {
            "rm" => assert_ends(&run(&["rm", "a"]), 0, ""),
            "append" => assert_ends(&run(&["append", "a"]), 3, "set aside"),
            _ => assert_ends(&run(&["check", "--repair"]), 3, "1 repaired"),
        }
        assert_ends(&run(&["check"]), 0, "");
    }
}
