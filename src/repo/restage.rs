//! Streams a log into staged content, changing its lines on the way.

use std::io::{self, Read};

use super::tx::Tx;
use crate::backend::{Folder, Line, LogReader, Order, Seqs, Staged, View};
use crate::error::Result;

/// Stages the lines of a log that are in `seqs`, each as `write` puts it; it may write nothing for a line.
/// Damage is an error, since the copy would lose it silently.
pub fn restage(
    tx: &Tx,
    folder: &Folder,
    log: &str,
    seqs: Seqs,
    write: impl FnMut(&Line, &mut Vec<u8>) -> Result<()>,
) -> Result<Staged> {
    let lines = tx.read_log(folder, log, seqs, Order::Ascending)?;
    tx.repo().backend().stage(&mut Rewritten { lines, write, line: io::Cursor::default() })
}

struct Rewritten<F> {
    lines: Box<dyn LogReader>,
    write: F,
    line: io::Cursor<Vec<u8>>,
}

impl<F: FnMut(&Line, &mut Vec<u8>) -> Result<()>> Read for Rewritten<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.line.position() == self.line.get_ref().len() as u64 {
            let Some(line) = self.lines.next_line().map_err(io::Error::other)? else { return Ok(0) };
            self.line.set_position(0);
            let bytes = self.line.get_mut();
            bytes.clear();
            (self.write)(&line, bytes).map_err(io::Error::other)?;
            bytes.extend((!bytes.is_empty()).then_some(b'\n'));
        }
        self.line.read(buffer)
    }
}
