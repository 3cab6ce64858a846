//! A command that commits in steps says what a failure has left.

use std::fs;

use crate::support::{Sandbox, assert_ends};

#[test]
fn append_says_that_the_lines_before_a_bad_one_are_stored() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "--id", "a"], "");
    let first = sandbox.run(&["append", "a", "--envelopes"], "\n[{\"body\":{}},{}]\n");
    assert!(first.status == 1 && !first.stderr.contains("stored"), "{first:?}");
    assert_ends(&sandbox.run(&["append", "a"], "{}\n[{},7]\n{}\n"), 1, "The lines before it are stored");
    assert_eq!(sandbox.json(&["show", "a"], "").len(), 1);
}

#[test]
fn an_import_or_a_copy_that_fails_says_that_running_it_again_goes_on() {
    let sandbox = Sandbox::new();
    let chats: String =
        (0..100).map(|number| format!("{{\"messages\":[{{\"content\":\"{number}\"}}]}}\n")).collect();
    let imported = sandbox.json(&["import", "-"], &chats);
    let last = imported[99]["id"].as_str().unwrap();
    for (target, args) in [("a", &["--data", "a", "import", "-"][..]), ("b", &["copy", "--to", "b"])] {
        sandbox.json(&["--data", target, "new"], "");
        let obstacle = sandbox.path(&format!("{target}/default/conversations/{last}"));
        fs::write(&obstacle, "a file in the place of a folder").unwrap();
        assert_ends(&sandbox.run(args, &chats), 1, "running the command again goes on");
        fs::remove_file(obstacle).unwrap();
        sandbox.json(args, &chats);
        assert_eq!(sandbox.json(&["--data", target, "ls", "--all"], "").len(), 101);
    }
}

#[test]
fn rm_of_several_chats_is_one_commit() {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "--id", "a"], "");
    assert_ends(&sandbox.run(&["rm", "a", "b"], ""), 1, "does not exist");
    assert_eq!(sandbox.json(&["ls"], "").len(), 1);
}
