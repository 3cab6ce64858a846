//! An agent streams, calls a tool, is killed in the middle of a reply, resumes, and compacts.
//!
//! Run it with `cargo run --example agent_loop`. `agent.rs` is the part to copy; this file only starts and kills it.

pub mod agent;
mod model;

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use sheafdb::Store;

/// Is set in the agent's process, to the store.
const STORE: &str = "AGENT_LOOP_STORE";

fn main() -> Result<(), Box<dyn Error>> {
    if be_agent_if_asked()? {
        return Ok(());
    }
    let (directory, mut this_program) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
    supervise(&mut this_program, directory.path(), 12)?;
    supervise(&mut this_program, directory.path(), usize::MAX)?;
    Store::open(directory.path())?.export(agent::CHAT, sheafdb::ExportFormat::Markdown, io::stdout())?;
    Ok(())
}

/// In the agent's process, runs the loop, which waits for a line of input after each step.
pub fn be_agent_if_asked() -> sheafdb::Result<bool> {
    let Some(store) = std::env::var_os(STORE) else { return Ok(false) };
    let report = |step: &str| {
        eprintln!("{step}");
        io::stdin().lines().next();
    };
    agent::converse(&Store::open(store)?, report).map(|()| true)
}

/// Runs `program` as the agent, and kills it after `most_steps`. Says whether it got to its end.
pub fn supervise(program: &mut Command, store: &Path, most_steps: usize) -> io::Result<bool> {
    let mut agent = program.env(STORE, store).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (mut go_on, steps) = agent.stdin.take().zip(agent.stderr.take()).expect("both are piped");
    for (step, count) in BufReader::new(steps).lines().zip(1..) {
        println!("agent {}", step?);
        if count == most_steps {
            agent.kill()?;
            println!("-- killed --");
            break;
        }
        writeln!(go_on)?;
    }
    Ok(agent.wait()?.success())
}
