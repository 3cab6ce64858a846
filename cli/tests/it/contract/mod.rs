//! The command-line contract: what each command prints, and its exit status.

mod chats;
mod documents;
mod everywhere;
mod keys;
mod transfer;

use std::fs;

use walkdir::WalkDir;

use crate::support::{Outcome, Running, Sandbox, assert_ends, column};

/// A store with the chat `a`, whose messages are `m1` to `m<count>`.
fn with_chat(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.json(&["new", "--id", "a"], "");
    sandbox.json(&["append", "a"], String::from_iter((1..=count).map(|seq| said(&format!("m{seq}")) + "\n")));
    sandbox
}

fn said(text: &str) -> String {
    serde_json::json!({"role": "user", "content": text}).to_string()
}

/// Every file under `data`, with `.sheaf/`, by its path.
fn files(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    let all = WalkDir::new(sandbox.path("data")).sort_by_file_name().into_iter().map(Result::unwrap);
    let read = |file: walkdir::DirEntry| (file.path().display().to_string(), fs::read(file.path()).unwrap());
    all.filter(|entry| entry.file_type().is_file()).map(read).collect()
}

fn grep(sandbox: &Sandbox, text: &str) -> bool {
    files(sandbox).iter().any(|(_, bytes)| String::from_utf8_lossy(bytes).contains(text))
}
