//! The commands that keep a store for years.

use super::Context;
use crate::failure::Result;

#[derive(clap::Subcommand)]
pub enum Command {}

pub fn run(command: Command, _: &mut Context) -> Result {
    match command {}
}
