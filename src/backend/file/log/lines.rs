//! Reads a plain log from any place, in either direction.

use std::ops::Range;

use super::open::Log;
use super::scan::{LONGEST_OBJECT_BYTES, Reports};
use crate::backend::file::disk::root::Handle;
use crate::backend::log::{leading_seq, seq_of};
use crate::backend::{Line, LogReader, Order, Seqs};
use crate::error::{Damage, Result};

const FIRST_READ_BYTES: usize = 4 << 10;
const STEADY_READ_BYTES: usize = 128 << 10;
/// Once this much of a line is read without its end, the line is measured before any more of it is kept.
const LONG_LINE_BYTES: usize = 1 << 20;
/// A log with more space than this in one place is not plain.
pub const LONGEST_SPACE_BYTES: u64 = 1 << 20;
/// So in a plain log, a line that is longer than this is damage.
const LONGEST_LINE_BYTES: u64 = LONGEST_OBJECT_BYTES as u64 + 2 * LONGEST_SPACE_BYTES;

/// Splits a range of a file into lines.
pub struct Splitter {
    /// The part of the range that is not read yet.
    unread: Range<u64>,
    order: Order,
    buffer: Vec<u8>,
    /// Where in the file `buffer` starts.
    buffer_offset: u64,
    /// The part of `buffer` that is not handed out yet.
    left: Range<usize>,
    read_bytes: usize,
}

impl Splitter {
    pub fn new(range: Range<u64>, order: Order) -> Self {
        let buffer_offset = if order == Order::Ascending { range.start } else { range.end };
        Self {
            unread: range,
            order,
            buffer: Vec::new(),
            buffer_offset,
            left: 0..0,
            read_bytes: FIRST_READ_BYTES,
        }
    }

    /// Where the next line is in the file, without its line break.
    pub fn next(&mut self, file: &Handle) -> Result<Option<Range<u64>>> {
        loop {
            let Range { start, end } = self.left;
            let (line, left) = match self.order {
                Order::Ascending => memchr::memchr(b'\n', &self.buffer[start..end])
                    .map(|at| (start..start + at, start + at + 1..end)),
                Order::Descending => memchr::memrchr(b'\n', &self.buffer[start..end])
                    .map(|at| (start + at + 1..end, start..start + at)),
            }
            .unwrap_or((start..end, end..end));
            if line == self.left && !self.unread.is_empty() {
                if self.left.len() >= LONG_LINE_BYTES {
                    return self.long_line(file).map(Some);
                }
                self.fill(file)?;
            } else if self.left.is_empty() {
                return Ok(None);
            } else {
                self.left = left;
                return Ok(Some(
                    self.buffer_offset + line.start as u64..self.buffer_offset + line.end as u64,
                ));
            }
        }
    }

    /// The line that `next` returned last, without the space around it. One that is too long has no text.
    pub fn text(&self, line: &Range<u64>) -> &[u8] {
        if is_too_long(line) {
            return &[];
        }
        self.buffer[(line.start - self.buffer_offset) as usize..(line.end - self.buffer_offset) as usize]
            .trim_ascii()
    }

    /// Finds the rest of the line of which `left` is a part, and reads the line unless it is too long.
    fn long_line(&mut self, file: &Handle) -> Result<Range<u64>> {
        let Range { start, end } = self.unread;
        let kept = self.left.len() as u64;
        let line_break = find_line_break(file, start..end, self.order)?;
        let line = if self.order == Order::Ascending {
            self.unread.start = line_break.map_or(end, |at| at + 1);
            start - kept..line_break.unwrap_or(end)
        } else {
            self.unread.end = line_break.unwrap_or(start);
            line_break.map_or(start, |at| at + 1)..end + kept
        };
        self.left = 0..0;
        if !is_too_long(&line) {
            self.buffer.resize((line.end - line.start) as usize, 0);
            self.buffer_offset = line.start;
            let read = file.read_at(&mut self.buffer, line.start)?;
            self.buffer[read..].fill(b' ');
        }
        Ok(line)
    }

    fn fill(&mut self, file: &Handle) -> Result<()> {
        let kept = self.left.len();
        let wanted = (self.read_bytes.max(kept) as u64).min(self.unread.end - self.unread.start) as usize;
        // Slowly, since what is read past the last line wanted is wasted.
        self.read_bytes = (self.read_bytes * 5 / 4).clamp(3 * FIRST_READ_BYTES, STEADY_READ_BYTES);
        if self.buffer.len() < kept + wanted {
            self.buffer.resize(kept + wanted, 0);
        }
        let (room, offset) = if self.order == Order::Ascending {
            self.buffer.copy_within(self.left.clone(), 0);
            self.buffer_offset = self.unread.start - kept as u64;
            self.unread.start += wanted as u64;
            (kept..kept + wanted, self.buffer_offset + kept as u64)
        } else {
            self.buffer.copy_within(self.left.clone(), wanted);
            self.unread.end -= wanted as u64;
            self.buffer_offset = self.unread.end;
            (0..wanted, self.buffer_offset)
        };
        // If a person has cut the file meanwhile, what is gone reads as blank.
        let read = file.read_at(&mut self.buffer[room.clone()], offset)?;
        self.buffer[room.start + read..room.end].fill(b' ');
        self.left = 0..kept + wanted;
        Ok(())
    }
}

fn is_too_long(line: &Range<u64>) -> bool {
    line.end - line.start > LONGEST_LINE_BYTES
}

/// The offset of the first line break that reading `range` in `order` meets.
fn find_line_break(file: &Handle, mut range: Range<u64>, order: Order) -> Result<Option<u64>> {
    let mut buffer = Vec::new();
    while !range.is_empty() {
        let wanted = (2 * buffer.len()).clamp(FIRST_READ_BYTES, STEADY_READ_BYTES) as u64;
        let wanted = wanted.min(range.end - range.start);
        buffer.resize(wanted as usize, 0);
        let offset = if order == Order::Ascending { range.start } else { range.end - wanted };
        let read = file.read_at(&mut buffer, offset)?;
        let found = if order == Order::Ascending {
            range.start += wanted;
            memchr::memchr(b'\n', &buffer[..read])
        } else {
            range.end -= wanted;
            memchr::memrchr(b'\n', &buffer[..read])
        };
        if let Some(at) = found {
            return Ok(Some(offset + at as u64));
        }
    }
    Ok(None)
}

impl Log {
    /// The seq of one of this log's lines. A log known to be undamaged is not validated again.
    pub(super) fn seq_in(&self, json: &[u8]) -> Result<u64, String> {
        match leading_seq(json) {
            Some(seq) if self.summary.state.damaged == 0 => Ok(seq),
            _ => seq_of(json),
        }
    }

    /// The offset of the first line whose seq is at least `seq`, or of the damage just before it.
    fn seek(&self, seq: u64) -> Result<u64> {
        let len = self.summary.stamp.len;
        if seq <= 1 || seq > self.summary.state.last_seq {
            return Ok(if seq <= 1 { 0 } else { len });
        }
        // Every line before `low` is too early, and none that starts after `high` is.
        let (mut low, mut high) = (0, len);
        while low < high {
            let probe = if high - low > FIRST_READ_BYTES as u64 { low.midpoint(high) } else { low };
            // What starts after `high` is left alone, or each probe would pass over the same long damage.
            let mut lines = Splitter::new(probe..len, Order::Ascending);
            if probe > low {
                let Some(at) = find_line_break(&self.file, probe..high, Order::Ascending)? else {
                    high = probe;
                    continue;
                };
                lines = Splitter::new(at + 1..len, Order::Ascending);
            }
            high = loop {
                let Some(line) = lines.next(&self.file)?.filter(|line| line.start <= high) else {
                    break probe;
                };
                match self.seq_in(lines.text(&line)) {
                    Ok(found) if found >= seq => break probe,
                    Ok(_) => low = len.min(line.end + 1),
                    Err(_) => continue,
                }
                if high.saturating_sub(low) > FIRST_READ_BYTES as u64 {
                    break high;
                }
            };
        }
        Ok(low)
    }
}

pub struct PlainReader {
    log: Log,
    lines: Splitter,
    seqs: Seqs,
    /// An offset and its line number, from which the next damage is counted.
    counted: (u64, u64),
    reports: Reports,
}

impl PlainReader {
    pub fn new(log: Log, seqs: Seqs, order: Order) -> Result<Self> {
        // Only the end that reading starts from is searched for; the other is met on the way.
        let range = match order {
            Order::Ascending => log.seek(*seqs.start())?..log.summary.stamp.len,
            Order::Descending => 0..log.seek(seqs.end().saturating_add(1))?,
        };
        Ok(Self {
            log,
            lines: Splitter::new(range, order),
            seqs,
            counted: (0, 1),
            reports: Reports::default(),
        })
    }

    fn line_number(&mut self, offset: u64) -> Result<u64> {
        let (known, number) = self.counted;
        let (from, to, mut between) = (known.min(offset), known.max(offset), 0);
        for start in (from..to).step_by(STEADY_READ_BYTES) {
            let bytes = self.log.file.read_range(start, STEADY_READ_BYTES.min((to - start) as usize))?;
            between += memchr::memchr_iter(b'\n', &bytes).count() as u64;
        }
        self.counted =
            (offset, if offset >= known { number + between } else { number.saturating_sub(between) });
        Ok(self.counted.1)
    }
}

impl LogReader for PlainReader {
    fn is_pristine(&self) -> bool {
        self.log.summary.state.is_pristine
    }

    fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        while let Some(line) = self.lines.next(&self.log.file)? {
            let json = self.lines.text(&line);
            let seq = match json {
                [] if is_too_long(&line) => {
                    Err(format!("{} bytes without a line break, which no line has", line.end - line.start))
                }
                [] => continue,
                _ => self.log.seq_in(json),
            };
            match seq {
                Ok(seq) if self.seqs.contains(&seq) => {
                    return Ok(Some(Line { seq, json: self.lines.text(&line) }));
                }
                Ok(_) => self.lines = Splitter::new(0..0, Order::Ascending),
                Err(problem) => {
                    let Some(problem) = self.reports.admit(problem) else { continue };
                    let number = self.line_number(line.start)?;
                    return Err(Damage::new(self.log.file.path(), Some(number), problem).into());
                }
            }
        }
        Ok(None)
    }
}
