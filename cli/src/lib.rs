//! The `sheaf` command, as a function for its binary and for the Python package to call.

mod args;
mod commands;
mod failure;
mod input;
mod location;
mod output;
mod table;
mod viewer;

use std::ffi::OsString;

use clap::Parser;

use crate::args::Cli;
use crate::commands::Context;
use crate::failure::Failure;
use crate::output::Output;

/// As clap returns it.
const WRONG_USAGE: u8 = 2;
/// Done, but something was damaged or skipped.
const INCOMPLETE: u8 = 3;

/// Runs the command line `args`, whose first is the program's name, and returns the exit status.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let Cli { location, json, command } = Cli::parse_from(args);
    let mut context = Context::new(location, Output::new(json));
    let outcome = commands::run(command, &mut context);
    let mut out = context.close();
    match outcome.and(out.flush()) {
        Err(failure) if !failure.is_closed_pipe() => {
            output::complain(&failure);
            if matches!(failure, Failure::Usage(_)) { WRONG_USAGE } else { 1 }
        }
        _ if out.has_warned() => INCOMPLETE,
        _ => 0,
    }
}
