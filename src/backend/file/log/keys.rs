//! Finds a line by its id or external id, at a cost that does not grow with the log.
//!
//! A hash table on disk covers the log up to some offset, and the short rest is scanned. Lookups extend it;
//! appends never touch it. It only proposes offsets: each is checked against the log.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Log;
use super::lines::Splitter;
use crate::backend::file::disk::Sharing;
use crate::backend::file::paths;
use crate::backend::file::root::{Handle, join};
use crate::backend::file::sealed::{seal, unseal};
use crate::backend::{Key, Order, key_of};
use crate::error::Result;

/// Shorter logs have no table.
const INDEXED_FROM_BYTES: u64 = 32 << 10;
const LONGEST_REST_BYTES: u64 = 4 << 10;
const HEADER_BYTES: usize = 64;
/// A slot holds the top of the hash, and below it the line's offset plus one. Zero is empty.
const OFFSET_BITS: u32 = 40;
const OFFSET_MASK: u64 = (1 << OFFSET_BITS) - 1;

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
struct Coverage {
    /// The table is never flushed, so it is void once the page cache may have been lost.
    generation: u64,
    lineage: u64,
    end: u64,
    slots: u64,
}

pub fn find(log: &Log, key: Key, value: &str, directory: &str, generation: u64) -> Result<Option<Vec<u8>>> {
    let (len, mut scan_from) = (log.facts.stamp.len, 0);
    if len > INDEXED_FROM_BYTES && log.facts.mend_from.is_none() {
        let path = join(directory, &format!("{}.{key:?}", paths::digest(log.file.path())));
        // Without the table, on a full disk for one, the scan below gives the same answer.
        if let Ok(Some((offsets, end))) = propose(log, key, value, &path, generation) {
            for offset in offsets {
                if let Some(line) = first_match(log, offset..len, 1, key, value)? {
                    return Ok(Some(line));
                }
            }
            scan_from = end;
        }
    }
    first_match(log, scan_from..len, usize::MAX, key, value)
}

fn first_match(
    log: &Log,
    range: Range<u64>,
    most_lines: usize,
    key: Key,
    value: &str,
) -> Result<Option<Vec<u8>>> {
    let mut lines = Splitter::new(range, Order::Ascending);
    for _ in 0..most_lines {
        let Some(line) = lines.next(&log.file)? else { break };
        let json = lines.text(&line);
        if key_of(json, key).is_some_and(|found| found == value) && log.seq_in(json).is_ok() {
            return Ok(Some(json.to_vec()));
        }
    }
    Ok(None)
}

/// The offsets at which `value` may be, in order, and the offset up to which that is all of them.
fn propose(log: &Log, key: Key, value: &str, path: &str, generation: u64) -> Result<Option<(Vec<u64>, u64)>> {
    let file = log.file.root().ensure(path)?;
    // Readers share the folder's lock, so the table needs its own.
    if !file.try_lock(Sharing::Exclusive)? {
        return Ok(None);
    }
    let proposal = Table::covering(&file, log, key, generation).and_then(|table| {
        let (mut offsets, _) = table.probe(table.hash(value))?;
        offsets.sort_unstable();
        Ok(Some((offsets, table.coverage.end)))
    });
    file.unlock().and(proposal)
}

struct Table<'a> {
    file: &'a Handle,
    coverage: Coverage,
}

impl<'a> Table<'a> {
    fn covering(file: &'a Handle, log: &Log, key: Key, generation: u64) -> Result<Self> {
        let (len, lineage, count) = (log.facts.stamp.len, log.facts.lineage, log.facts.state.count);
        let size = file.stat()?.stamp.len;
        let usable = unseal::<Coverage>(&file.read_range(0, HEADER_BYTES)?).filter(|old| {
            (old.generation, old.lineage, slot_offset(old.slots)) == (generation, lineage, size)
                && old.end <= len
                && count * 4 <= old.slots * 3
        });
        let fresh = Coverage { generation, lineage, end: 0, slots: (count * 2).next_power_of_two() };
        let mut table = Self { file, coverage: usable.unwrap_or(fresh) };
        match usable {
            Some(old) if len - old.end <= LONGEST_REST_BYTES => return Ok(table),
            Some(_) => table.extend(log, key)?,
            None => table.build(log, key)?,
        }
        // The header goes last, so that a killed process leaves a table that claims too little.
        table.coverage.end = len;
        file.write_at(&seal::<HEADER_BYTES>(&table.coverage), 0).map(|()| table)
    }

    fn build(&self, log: &Log, key: Key) -> Result<()> {
        let mut slots = vec![[0u8; 8]; self.coverage.slots as usize];
        self.each_uncovered(log, key, |hash, content| {
            let start = (hash % self.coverage.slots) as usize;
            if let Some(free) = (start..slots.len()).chain(0..start).find(|&slot| slots[slot] == [0; 8]) {
                slots[free] = content.to_le_bytes();
            }
            Ok(())
        })?;
        self.file.set_len(0)?;
        self.file.write_at(slots.as_flattened(), slot_offset(0))
    }

    fn extend(&self, log: &Log, key: Key) -> Result<()> {
        self.each_uncovered(log, key, |hash, content| {
            let (offsets, free) = self.probe(hash)?;
            let is_present = offsets.contains(&((content & OFFSET_MASK) - 1));
            if is_present { Ok(()) } else { self.file.write_at(&content.to_le_bytes(), slot_offset(free)) }
        })
    }

    /// Passes the hash and the slot content of each line that the table does not cover yet.
    fn each_uncovered(
        &self,
        log: &Log,
        key: Key,
        mut visit: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<()> {
        let mut lines = Splitter::new(self.coverage.end..log.facts.stamp.len, Order::Ascending);
        while let Some(line) = lines.next(&log.file)? {
            let json = lines.text(&line);
            if let Some(value) = key_of(json, key).filter(|_| log.seq_in(json).is_ok()) {
                let hash = self.hash(&value);
                visit(hash, hash & !OFFSET_MASK | (line.start + 1))?;
            }
        }
        Ok(())
    }

    /// The offsets filed under `hash`, and the first free slot after them.
    fn probe(&self, hash: u64) -> Result<(Vec<u64>, u64)> {
        let (mut offsets, mut slot) = (Vec::new(), hash % self.coverage.slots);
        for _ in 0..=self.coverage.slots / 32 + 1 {
            for content in self.file.read_range(slot_offset(slot), 32 * 8)?.as_chunks().0 {
                match u64::from_le_bytes(*content) {
                    0 => return Ok((offsets, slot)),
                    content if (content ^ hash) <= OFFSET_MASK => {
                        offsets.push(content.wrapping_sub(1) & OFFSET_MASK)
                    }
                    _ => {}
                }
                slot = (slot + 1) % self.coverage.slots;
            }
        }
        self.file.set_len(0)?;
        Err(crate::Damage::new(self.file.path(), None, "the table has no free slot").into())
    }

    fn hash(&self, value: &str) -> u64 {
        xxh3_64_with_seed(value.as_bytes(), self.coverage.generation)
    }
}

fn slot_offset(slot: u64) -> u64 {
    slot.saturating_mul(8).saturating_add(HEADER_BYTES as u64)
}
