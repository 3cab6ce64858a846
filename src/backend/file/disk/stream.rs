//! Reads or writes a file from front to back.

use std::io::{self, Read};

use super::root::Handle;
use crate::error::Result;

/// Reads a file from `offset` up to `end`, whatever is appended meanwhile.
pub struct Stream<H> {
    pub file: H,
    pub offset: u64,
    pub end: u64,
}

impl<H: std::borrow::Borrow<Handle>> Read for Stream<H> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.end.saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        let read =
            self.file.borrow().read_at(&mut buffer[..wanted], self.offset).map_err(io::Error::other)?;
        self.offset += read as u64;
        Ok(read)
    }
}

/// Appends to a new file in large pieces.
pub struct Sink {
    file: Handle,
    buffer: Vec<u8>,
    is_mid_line: bool,
}

impl Sink {
    const BUFFER_BYTES: usize = 256 << 10;

    pub fn new(file: Handle) -> Self {
        Self { file, buffer: Vec::new(), is_mid_line: false }
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.buffer.extend_from_slice(bytes);
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |&last| last != b'\n');
        if self.buffer.len() >= Self::BUFFER_BYTES {
            self.file.append(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    /// Writes `line`, and a line break unless it ends in one.
    pub fn write_line(&mut self, line: &[u8]) -> Result<()> {
        self.end_line()?;
        self.write(line)?;
        self.end_line()
    }

    pub fn end_line(&mut self) -> Result<()> {
        if self.is_mid_line { self.write(b"\n") } else { Ok(()) }
    }

    pub fn finish(self) -> Result<Handle> {
        self.file.append(&self.buffer).map(|()| self.file)
    }
}
