//! What a scan of a log finds, remembered for as long as only Sheaf appends to it.
//!
//! A summary is filed under the log's stamp. An append moves it on to the new stamp; anyone else's change
//! leaves it behind, and the log is scanned again. So counts are exact, and cost no read.

use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64;

use super::scan::Scanner;
use crate::backend::file::disk::Stamp;
use crate::backend::file::disk::checksummed::{verified, with_checksum};
use crate::backend::file::disk::root::Handle;
use crate::backend::file::shared::memory::SharedMemory;
use crate::backend::log::leading_seq;
use crate::backend::{Lines, LogState};
use crate::error::Result;
use crate::text;

const WAYS: usize = 4;
const SLOT: usize = 112;
const COSTLY_SCAN_BYTES: u64 = 1 << 20;
/// By then the system has written a file out, whoever changed it.
const WRITTEN_OUT_NS: u64 = 60_000_000_000;

#[derive(Debug, Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct LogSummary {
    pub stamp: Stamp,
    /// Stays the same across appends, so whatever was derived from the log's beginning still holds.
    pub lineage: u64,
    pub state: LogState,
    pub is_plain: bool,
    /// Set if the log must be rewritten before a line can follow. Damage from this offset on is a torn tail.
    pub mend_from: Option<u64>,
    /// The log can grow to this length even on a full disk.
    pub reserved: u64,
    /// A power cut may keep the stamp and lose the bytes, so the summary holds in this generation alone.
    pub unflushed_in: Option<u64>,
}

impl LogSummary {
    /// The summary of a new log that holds `lines`.
    pub fn of_new(lines: &Lines, stamp: Stamp) -> Self {
        Self { state: LogState { is_pristine: true, ..LogState::default() }, ..Self::empty(stamp) }
            .after(lines, stamp)
    }

    pub fn after(self, lines: &Lines, stamp: Stamp) -> Self {
        Self { stamp, state: lines.added_to(self.state), ..self }
    }

    fn empty(stamp: Stamp) -> Self {
        let lineage = xxh3_64(&with_checksum::<40>(&stamp));
        Self {
            stamp,
            lineage,
            state: LogState::default(),
            is_plain: true,
            mend_from: None,
            reserved: 0,
            unflushed_in: None,
        }
    }

    fn scan(file: &Handle, stamp: Stamp) -> Result<Self> {
        let mut summary = Self::empty(stamp);
        let mut scanner = Scanner::new(file, stamp.len);
        let (mut last_line, mut damaged_seq, mut torn_from) = (0, 0, None);
        let mut last_end = 0;
        while let Some(piece) = scanner.next()? {
            summary.is_plain &= piece.offset - last_end <= super::lines::LONGEST_SPACE_BYTES;
            last_end = piece.end();
            let starts_line = piece.line > last_line;
            last_line = piece.line;
            summary.state.damaged += u64::from(piece.has_problem);
            summary.is_plain &= match piece.is_object {
                true => starts_line && memchr::memchr2(b'\n', b'\r', piece.bytes).is_none(),
                false => starts_line == piece.has_problem,
            };
            if let Some(seq) = piece.seq {
                summary.is_plain &= !piece.has_problem;
                summary.state.count += 1;
                summary.state.last_seq = summary.state.last_seq.max(seq);
            } else {
                // In the middle of a line too, since a rewrite may give the piece a line of its own.
                let next = damaged_seq.max(summary.state.last_seq) + 1;
                damaged_seq = leading_seq(piece.bytes).filter(|&seq| seq == next).unwrap_or(damaged_seq);
            }
            let ends_line = piece.is_object || piece.bytes.ends_with(b"\n");
            torn_from = if ends_line { None } else { torn_from.or(Some(piece.offset)) };
            // A line with a typo keeps its seq, for when it is mended. A torn one was never acknowledged.
            if ends_line {
                summary.state.last_seq = summary.state.last_seq.max(damaged_seq);
            }
        }
        if let Some(last) = stamp.len.checked_sub(1) {
            let is_reshaped = scanner.saw_punctuation() || text::has_byte_order_mark(&file.read_range(0, 3)?);
            summary.is_plain &= !is_reshaped && stamp.len - last_end <= super::lines::LONGEST_SPACE_BYTES;
            if is_reshaped || file.read_range(last, 1)? != b"\n" {
                summary.mend_from = Some(torn_from.unwrap_or(u64::MAX));
            }
        }
        Ok(summary)
    }
}

/// A small table shared by all processes. It needs no lock: a slot that was torn or overwritten is a miss.
pub struct SummaryCache {
    pub memory: SharedMemory,
    /// Where in that memory the table begins.
    pub offset: usize,
    pub buckets: u64,
    pub is_writable: bool,
    pub generation: u64,
}

impl SummaryCache {
    pub const NONE: &Self =
        &Self { memory: SharedMemory::NONE, offset: 0, buckets: 1, is_writable: false, generation: 0 };

    pub fn bytes(buckets: u64) -> usize {
        buckets as usize * WAYS * SLOT
    }

    pub fn get(&self, path: &str, stamp: Stamp) -> Option<LogSummary> {
        self.latest(path).filter(|summary| summary.stamp == stamp)
    }

    /// The summary of whatever the log was when one was last made.
    pub fn latest(&self, path: &str) -> Option<LogSummary> {
        let key = xxh3_64(path.as_bytes());
        let (_, summary) = self.bucket(key).flatten().find(|(owner, _)| *owner == key)?;
        summary.unflushed_in.is_none_or(|generation| generation == self.generation).then_some(summary)
    }

    pub fn put(&self, path: &str, summary: &LogSummary) {
        if !self.is_writable {
            return;
        }
        let key = xxh3_64(path.as_bytes());
        // A kibibyte that would have to be scanned again weighs as much as being a second more recent.
        let worth = |(_, slot): &(usize, Option<(u64, LogSummary)>)| match slot {
            Some((owner, _)) if *owner == key => i64::MIN,
            None => i64::MIN + 1,
            Some((_, other)) => other.stamp.changed_ns / 1_000_000_000 + (other.stamp.len >> 10) as i64,
        };
        let way = self.bucket(key).enumerate().min_by_key(worth).map_or(0, |(way, _)| way);
        // Without it the log is scanned again.
        let _ = self.memory.write(&with_checksum::<SLOT>(&(key, summary)), self.offset(key, way));
    }

    /// The summary of an open log, by a scan if need be.
    pub fn learn(&self, file: &Handle) -> Result<LogSummary> {
        let disk = file.root().disk();
        let mut patience = if self.memory.exists() { 4 } else { 0 };
        loop {
            let stat = file.stat_regular()?;
            if let Some(summary) = self.get(file.path(), stat.stamp) {
                return Ok(summary);
            }
            // Readers take no lock, and may look between a writer's append and its note of the new stamp.
            let age_ns = disk.now_ns().abs_diff(stat.stamp.changed_ns);
            if patience > 0 && stat.stamp.len > COSTLY_SCAN_BYTES && age_ns < 50_000_000 {
                patience -= 1;
                disk.pause(Duration::from_millis(1));
                continue;
            }
            let unflushed_in = (age_ns < WRITTEN_OUT_NS).then_some(self.generation);
            let summary = LogSummary { unflushed_in, ..LogSummary::scan(file, stat.stamp)? };
            if file.stat()?.stamp == stat.stamp {
                self.put(file.path(), &summary);
            }
            return Ok(summary);
        }
    }

    fn bucket(&self, key: u64) -> impl Iterator<Item = Option<(u64, LogSummary)>> {
        (0..WAYS).map(move |way| {
            let mut slot = [0; SLOT];
            self.memory.read(&mut slot, self.offset(key, way));
            verified(&slot)
        })
    }

    fn offset(&self, key: u64, way: usize) -> usize {
        self.offset + Self::bytes(key % self.buckets) + way * SLOT
    }
}
