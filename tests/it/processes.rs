//! Runs the present test again in other processes, in which it plays another part.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

const STORE: &str = "SHEAF_TEST_STORE";

pub fn this_test() -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--nocapture"]);
    command
}

/// Starts a process for which [`worker`] answers with `location`.
pub fn spawn(location: impl AsRef<OsStr>) -> Child {
    this_test().env(STORE, location).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

pub fn worker() -> Option<PathBuf> {
    std::env::var_os(STORE).map(Into::into)
}

/// Requires it to pass, and returns what it printed.
pub fn finish(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(output.status.success() && printed.contains(" 1 passed"), "{printed}");
    printed
}
