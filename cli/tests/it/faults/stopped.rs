//! A process that is stopped, as by Ctrl-Z or a debugger, holds up no reader.

use std::process::Child;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use sheafdb::{Error, NewMessage, Store};

use super::writer::{BusyWriter, PATIENCE, assert_has_all};
use crate::support::Sandbox;

/// A process that is stopped until this is dropped.
struct Stopped(Pid);

impl Stopped {
    fn new(process: &Child) -> Self {
        let pid = Pid::from_child(process);
        kill_process(pid, Signal::STOP).unwrap();
        let (_, status) = waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap();
        assert!(status.stopped(), "it had ended");
        Self(pid)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::CONT);
    }
}

#[test]
fn others_read_and_write_while_a_writer_is_stopped_and_a_busy_write_never_lands() {
    let sandbox = Sandbox::new();
    ["a", "b"].into_iter().for_each(|chat| drop(sandbox.json(&["new", "--id", chat], "")));
    sandbox.json(&["append", "b"], r#"{"role":"user","content":"lighthouse"}"#);
    let writer = BusyWriter::start(&sandbox, "a");
    let mut stored = 1;
    for _ in 0..25 {
        writer.await_progress();
        let _stopped = Stopped::new(&writer.process);
        // A read that waited for the writer would fail, since the writer stays stopped.
        assert_eq!(sandbox.json(&["ls"], "").len(), 2);
        assert_eq!(sandbox.json(&["search", "lighthouse"], "").len(), 1);
        assert_eq!(sandbox.json(&["show", "b"], "").len(), stored);
        assert_eq!(sandbox.json(&["show", "a", "--last", "1"], "").len(), 1);

        let store =
            Store::options().lock_timeout(Duration::from_millis(50)).open(sandbox.path("data")).unwrap();
        match store.messages("b").append(NewMessage::user("more")) {
            Err(Error::Busy(_)) => {}
            appended => stored = appended.unwrap().message.seq as usize,
        }
    }
    assert_has_all(&sandbox, "a", writer.finish());
    assert!(stored > 1, "every write was held up");
    assert_eq!(sandbox.json(&["show", "b"], "").len(), stored);
}

#[test]
fn searches_go_on_while_one_is_stopped_in_building_the_index() {
    let sandbox = Sandbox::new();
    let chat = |number| {
        format!("{{\"messages\":[{}]}}\n", vec![format!(r#"{{"content":"word{number}"}}"#); 100].join(","))
    };
    sandbox.json(&["import", "-"], (0..100).map(chat).collect::<String>());
    let search = ["--json", "search", "word7", "--limit", "1000"];
    let first = sandbox.command(&search).spawn().unwrap();
    let is_building = || {
        let files = sandbox.path("data/.sheaf/cache/derived").read_dir();
        files.is_ok_and(|files| files.count() > 1)
    };
    let began = Instant::now();
    while !is_building() {
        assert!(began.elapsed() < PATIENCE, "the search has not begun");
    }

    let stopped = Stopped::new(&first);
    let began = Instant::now();
    assert_eq!(sandbox.run(&search, "").lines().len(), 100);
    assert!(began.elapsed() < PATIENCE, "it has waited for the stopped search");
    drop(stopped);

    assert_eq!(String::from_utf8(first.wait_with_output().unwrap().stdout).unwrap().lines().count(), 100);
    // Both have saved an index of the same messages.
    assert_eq!(sandbox.run(&search, "").lines().len(), 100);
}
