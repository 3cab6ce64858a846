//! The `sheaf` command.

mod args;
mod commands;
mod failure;
mod output;
mod table;

use std::process::ExitCode;

use clap::Parser;

use crate::args::Cli;
use crate::commands::Context;
use crate::output::Output;

/// Done, but something was damaged or skipped. Wrong usage is 2, which clap returns.
const INCOMPLETE: u8 = 3;

fn main() -> ExitCode {
    let Cli { location, json, command } = Cli::parse();
    let mut context = Context::new(location, Output::new(json));
    let outcome = commands::run(command, &mut context);
    let mut out = context.close();
    match outcome.and(out.flush()) {
        Err(failure) if !failure.is_closed_pipe() => {
            output::complain(&failure);
            ExitCode::FAILURE
        }
        _ if out.has_warned() => ExitCode::from(INCOMPLETE),
        _ => ExitCode::SUCCESS,
    }
}
