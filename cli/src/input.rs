//! What people give: standard input, a line at a time, and arguments that need parsing.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read};

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use sheafdb::limits;

use crate::failure::{Failure, Result};

/// Hands each line that is not blank to `handle` as soon as it has come, and stops at the first that fails,
/// naming it. Each line is a commit, so those before it stay.
pub fn each_line(mut handle: impl FnMut(&str) -> Result) -> Result {
    let (mut input, mut line) = (BufReader::new(sheafdb::decoded(io::stdin())), Vec::new());
    let mut stored = "";
    for number in 1u64.. {
        let failure =
            move |problem: &dyn Display| Failure::Input(format!("stdin:{number}: {problem}{stored}"));
        line.clear();
        let read = input.by_ref().take(limits::COMMIT_BYTES as u64 + 1).read_until(b'\n', &mut line);
        match (read.map_err(|error| failure(&error))?, str::from_utf8(line.trim_ascii())) {
            (0, _) => break,
            (length, _) if length > limits::COMMIT_BYTES => {
                let limit = limits::COMMIT_BYTES >> 20;
                return Err(failure(&format_args!("the line is past the limit of {limit} MiB")));
            }
            (_, Err(_)) => return Err(failure(&"the text is not UTF-8")),
            (_, Ok("")) => {}
            (_, Ok(text)) => {
                handle(text).map_err(|problem| failure(&problem))?;
                stored = ". The lines before it are stored, so do not send them again";
            }
        }
    }
    Ok(())
}

/// Parses an argument: a time, a date in UTC, or an age.
pub fn moment(text: &str) -> std::result::Result<Timestamp, String> {
    let age = || Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(text.parse::<Span>()?.abs());
    let civil = || text.parse::<DateTime>()?.to_zoned_datetime(TimeZone::UTC);
    let moment =
        text.parse().or_else(|_: jiff::Error| civil().or_else(|_| age()).map(|zoned| zoned.timestamp()));
    moment.map_err(|_| {
        "write a date (2025-03-01), a time (2025-03-01T09:00:00Z) or an age (90d, 6mo, 12h)".into()
    })
}
