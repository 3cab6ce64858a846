//! An agent streams, calls a tool, is killed in the middle of a reply, resumes, and compacts.
//!
//! Run it with `cargo run --example agent_loop`. `agent.rs` is the part to copy; this file only starts and kills it.

mod agent;
mod model;
#[path = "../support/supervisor.rs"]
mod supervisor;

use std::process::Command;

use sheafdb::{ExportFormat, Store};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(store) = supervisor::assignment() {
        return Ok(agent::converse(&Store::open(store)?, supervisor::step)?);
    }
    let (directory, mut this_program) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
    supervisor::supervise(&mut this_program, directory.path(), 12)?;
    supervisor::supervise(&mut this_program, directory.path(), usize::MAX)?;
    Store::open(directory.path())?.export(agent::CHAT, ExportFormat::Markdown, std::io::stdout())?;
    Ok(())
}
