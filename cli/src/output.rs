//! Standard output and standard error. Stored text never reaches a terminal as a control sequence.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, StdoutLock, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::failure::Result;

pub struct Output {
    pub is_json: bool,
    is_terminal: bool,
    stdout: BufWriter<StdoutLock<'static>>,
    progress: Option<ProgressBar>,
    has_warned: bool,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self {
            is_json,
            is_terminal: io::stdout().is_terminal(),
            stdout: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            progress: None,
            has_warned: false,
        }
    }

    pub fn json(&mut self, value: &impl Serialize) -> Result {
        // JSON itself escapes only some of the characters that a terminal acts on.
        let written = match self.is_terminal {
            true => serde_json::to_writer(Harmless(&mut self.stdout), value),
            false => serde_json::to_writer(&mut self.stdout, value),
        };
        written.map_err(io::Error::from)?;
        self.line("")
    }

    /// The caller has made `line` harmless.
    pub fn line(&mut self, line: impl Display) -> Result {
        Ok(writeln!(self.stdout, "{line}")?)
    }

    /// Prints `value` with `--json`, and otherwise `text`, which is made harmless.
    pub fn either(&mut self, value: &impl Serialize, text: impl Display) -> Result {
        if self.is_json { self.json(value) } else { self.line(one_line(&text.to_string())) }
    }

    /// A remark for people, which `--json` leaves out.
    pub fn remark(&mut self, text: impl Display) -> Result {
        if self.is_json { Ok(()) } else { self.line(console::style(one_line(&text.to_string())).dim()) }
    }

    /// Lets `write` print data, which stays as it is unless a terminal is reading.
    pub fn data<T>(&mut self, write: impl FnOnce(&mut dyn Write) -> sheafdb::Result<T>) -> Result<T> {
        if !self.is_terminal {
            return Ok(write(&mut self.stdout)?);
        }
        Ok(write(&mut Harmless(&mut self.stdout))?)
    }

    pub fn flush(&mut self) -> Result {
        Ok(self.stdout.flush()?)
    }

    /// Names something that was damaged or skipped, which makes the exit status 3.
    pub fn warn(&mut self, problem: impl Display) {
        self.has_warned = true;
        match &self.progress {
            Some(progress) => progress.suspend(|| complain(&problem)),
            None => complain(&problem),
        }
    }

    pub fn has_warned(&self) -> bool {
        self.has_warned
    }

    /// Shows progress through `total` bytes, or a spinner, if standard error is a terminal.
    pub fn start_progress(&mut self, what: &str, total: Option<u64>) -> ProgressBar {
        self.end_progress();
        let (bar, template) = match total {
            Some(total) => (ProgressBar::new(total), "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"),
            None => (ProgressBar::new_spinner(), "{spinner} {msg}"),
        };
        let bar = bar.with_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.set_message(one_line(what));
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(100));
        }
        self.progress.insert(bar).clone()
    }

    pub fn end_progress(&mut self) {
        self.progress.take().inspect(|progress| progress.finish_and_clear());
    }
}

/// A write is done whether or not anybody reads its acknowledgement, so a closed pipe does not stop it.
pub fn unless_closed(outcome: Result) -> Result {
    outcome.or_else(|failure| if failure.is_closed_pipe() { Ok(()) } else { Err(failure) })
}

pub fn complain(problem: &dyn Display) {
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(io::stderr(), "sheaf: {}", one_line(&problem.to_string()));
}

/// `text` with its control characters, and those that reverse the text's direction, spelled out.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn one_line(text: &str) -> String {
    harmless(text).replace(['\n', '\t', '\u{2028}', '\u{2029}'], " ")
}

/// "1 chat", "2,658 messages"
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", indicatif::HumanCount(number), if number == 1 { "" } else { "s" })
}

struct Harmless<W>(W);

impl<W: Write> Write for Harmless<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(harmless(&String::from_utf8_lossy(bytes)).as_bytes()).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// "map.png, image/png"
pub fn media_label(media: &sheafdb::Media) -> String {
    let name = media.name.as_ref().or(media.location.as_ref());
    name.map_or(media.media_type.clone(), |name| format!("{name}, {}", media.media_type))
}
