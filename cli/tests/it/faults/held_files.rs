//! A file that cannot be changed, as when Excel has it open or Finder has locked it, affects its own chat alone.

use std::path::PathBuf;
use std::process::Command;

use super::mounts::{may_use, run};
use crate::support::{Sandbox, assert_ends};

/// A file that is immutable until this is dropped.
struct Held(PathBuf);

impl Held {
    fn new(path: PathBuf) -> Self {
        run(Command::new("chattr").arg("+i").arg(&path));
        Self(path)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        _ = Command::new("chattr").arg("-i").arg(&self.0).status();
    }
}

const WRITE_REPORT: &[&str] = &["put", "file", "report.csv", "--session", "a"];

fn with_two_chats() -> Sandbox {
    let sandbox = Sandbox::new();
    for chat in ["a", "b"] {
        sandbox.json(&["new", "--id", chat], "");
        sandbox.json(&["append", chat], "{}");
    }
    sandbox.json(WRITE_REPORT, "first");
    sandbox
}

#[test]
fn a_write_to_a_held_file_fails_with_its_name_and_everything_else_goes_on() {
    let Some(()) = may_use("chattr") else { return };
    let writes = [
        ("workspace/report.csv", WRITE_REPORT, "second"),
        ("messages.jsonl", &["append", "a"], "{}"),
        ("session.json", &["put", "session", "a"], r#"{"title":"New"}"#),
    ];
    for (file, overwrite, input) in writes {
        for write in [overwrite, &["rm", "a"]] {
            let sandbox = with_two_chats();
            let chat_a = || {
                [
                    &["show", "a"][..],
                    &["get", "session", "a"],
                    &["get", "file", "report.csv", "--session", "a"],
                ]
                .map(|read| sandbox.run(read, "").stdout)
            };
            let before = chat_a();
            let held = Held::new(sandbox.path("data/default/conversations/a").join(file));
            assert_ends(&sandbox.run(write, input), 1, file);

            sandbox.json(&["append", "b"], "{}");
            assert_eq!(sandbox.json(&["ls"], "").len(), 2);
            sandbox.json(&["backup", "backup"], "");
            assert!(sandbox.json(&["check", "--repair"], "").is_empty());
            sandbox.json(&["rm", "b"], "");

            drop(held);
            assert_eq!(chat_a(), before, "{write:?} was applied after it had failed");
            sandbox.json(write, input);
        }
    }
}
