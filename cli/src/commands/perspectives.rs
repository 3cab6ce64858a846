//! `capture`, `recover` and `search`.

use super::Context;
use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _: &mut Context) -> Result {
    match command {}
}
