//! Two agents serve a channel whose connector redelivers, reorders and times out. The bot is killed just after a
//! booking, and still nothing is lost and nothing is done twice.
//!
//! Run it with `cargo run --example two_agents`. `bot.rs` is the part to copy.

mod bot;
mod connector;
#[path = "../support/supervisor.rs"]
mod supervisor;

use std::process::Command;

use bot::Bot;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(directory) = supervisor::assignment() {
        return Ok(Bot::start(&directory, supervisor::step)?.serve()?);
    }
    let directory = tempfile::tempdir()?;
    supervisor::supervise(&mut Command::new(std::env::current_exe()?), directory.path(), 9)?;

    let bot = Bot::start(directory.path(), |step| println!("{step}"))?;
    bot.serve()?;
    bot.resolve_doubts()?;
    bot.serve()?;
    let is_effect = |event: &&String| event.starts_with("booked") || event.starts_with("sent");
    println!(
        "\nWhat happened outside, each once: {:#?}",
        Vec::from_iter(bot.connector.record().iter().filter(is_effect))
    );
    Ok(())
}
