//! Runs the command on a store in a temporary directory.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self::within(&std::env::temp_dir())
    }

    pub fn within(directory: &Path) -> Self {
        Self(tempfile::tempdir_in(directory).unwrap())
    }

    /// The store is `data`, which does not exist at first.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    /// With all three streams piped.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_sheaf"));
        command.args(args).current_dir(self.0.path()).env_remove("SHEAF_DATA").env_remove("SHEAF_SECRET_KEY");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Outcome {
        Outcome::of(&mut self.command(args), stdin.as_ref())
    }

    /// Runs with `--json`, requires success, and returns the lines.
    #[track_caller]
    pub fn json(&self, args: &[&str], stdin: impl AsRef<[u8]>) -> Vec<Value> {
        let outcome = self.run(&[&["--json"], args].concat(), stdin);
        assert_eq!(outcome.status, 0, "{args:?}: {}", outcome.stderr);
        outcome.lines()
    }
}

impl Outcome {
    pub fn of(command: &mut Command, stdin: &[u8]) -> Self {
        let mut child = command.spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            // A command that refuses its input need not read all of it.
            scope.spawn(move || pipe.write_all(stdin));
            child.wait_with_output().unwrap()
        });
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        Self { status: output.status.code().expect("it was killed"), stdout, stderr }
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// One field of each line, as a JSON array.
pub fn column(lines: &[Value], field: &str) -> Value {
    lines.iter().map(|line| line[field].clone()).collect()
}

#[track_caller]
pub fn assert_ends(outcome: &Outcome, status: i32, complaint: &str) {
    assert!(outcome.status == status && outcome.stderr.contains(complaint), "{outcome:?}");
}

/// A command that goes on until it is dropped.
pub struct Running(pub Child, BufReader<std::process::ChildStdout>);

impl Running {
    pub fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut child = sandbox.command(args).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self(child, stdout)
    }

    pub fn line(&mut self) -> String {
        (&mut self.1).lines().next().expect("the command ended").unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
