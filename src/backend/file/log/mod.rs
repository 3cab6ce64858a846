//! Logs as files.
//!
//! A *plain* log has each object alone on its line, in order of seq, so it can be read from anywhere. Any
//! other (indented, UTF-16, shuffled) is still read correctly, from its start.

mod keys;
mod lines;
mod open;
mod read;
mod rewrite;
mod scan;
mod summary;

pub use open::Log;
pub use rewrite::{Rewrite, replace, rewrite};
pub use scan::{Reports, Scanner};
pub use summary::{LogSummary, SummaryCache};
