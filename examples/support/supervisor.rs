//! Runs an example in a process of its own, a step at a time, so that it can be killed between any two.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Is set in the supervised process.
const DIRECTORY: &str = "SHEAF_EXAMPLE_DIRECTORY";

/// In the supervised process, the directory to work in.
pub fn assignment() -> Option<PathBuf> {
    std::env::var_os(DIRECTORY).map(Into::into)
}

/// Reports a step, and waits to be let on or killed.
pub fn step(what: &str) {
    eprintln!("{what}");
    io::stdin().lines().next();
}

/// Runs `program`, and kills it after `most_steps`. Says whether it got to its end.
pub fn supervise(program: &mut Command, directory: &Path, most_steps: usize) -> io::Result<bool> {
    let mut child = program.env(DIRECTORY, directory).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (mut go_on, steps) = child.stdin.take().zip(child.stderr.take()).expect("both are piped");
    for (step, count) in BufReader::new(steps).lines().zip(1..) {
        println!("{}", step?);
        if count == most_steps {
            child.kill()?;
            println!("-- killed --");
            break;
        }
        writeln!(go_on)?;
    }
    Ok(child.wait()?.success())
}
