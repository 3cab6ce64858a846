//! Finds a line by its id or external id, at a cost that does not grow with the log.
//!
//! A hash table on disk covers the log up to some offset, and the short rest is scanned. Lookups extend it;
//! appends never touch it. It only proposes offsets: each is checked against the log.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::lines::Splitter;
use super::open::Log;
use crate::backend::file::disk::LockMode;
use crate::backend::file::disk::checksummed::{verified, with_checksum};
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Handle, join};
use crate::backend::{Key, Order, key_of};
use crate::error::Result;

/// Shorter logs have no table.
const INDEXED_FROM_BYTES: u64 = 32 << 10;
const LONGEST_REST_BYTES: u64 = 4 << 10;
const HEADER_BYTES: usize = 64;
const BLOCK_BYTES: usize = 256;
/// A slot holds the top of the hash, and below it the line's offset.
const OFFSET_MASK: u64 = (1 << 40) - 1;
/// What fits in a block beside its checksum, number and length.
const SLOTS: usize = 29;

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
struct Coverage {
    /// The table is never flushed, so it is void once the page cache may have been lost.
    generation: u64,
    lineage: u64,
    end: u64,
    blocks: u64,
}

pub fn find(log: &Log, key: Key, value: &str, directory: &str, generation: u64) -> Result<Option<Vec<u8>>> {
    let (len, mut scan_from) = (log.summary.stamp.len, 0);
    if len > INDEXED_FROM_BYTES && log.summary.mend_from.is_none() {
        let path = join(directory, &format!("{}.{}", paths::digest(log.file.path()), key as u8));
        // Without the table, on a full disk for one, the scan below gives the same answer.
        if let Ok(Some((offsets, end))) = propose(log, key, value, &path, generation) {
            for offset in offsets.into_iter().filter(|&offset| offset < len) {
                if let Some(line) = first_match(log, offset..len, 1, key, value)? {
                    return Ok(Some(line));
                }
            }
            // Another reader, which saw a longer log, may have extended the table.
            scan_from = end.min(len);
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
    // Readers do not lock the folder, so the table needs a lock of its own.
    if !file.try_lock(LockMode::Exclusive)? {
        return Ok(None);
    }
    let proposal = Table::covering(&file, log, key, generation).and_then(|table| {
        let (mut offsets, ..) = table.probe(table.hash(value))?;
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
        let (len, lineage, count) = (log.summary.stamp.len, log.summary.lineage, log.summary.state.count);
        let size = file.stat()?.stamp.len;
        let usable = verified::<Coverage>(&file.read_range(0, HEADER_BYTES)?).filter(|old| {
            (old.generation, old.lineage, block_offset(old.blocks)) == (generation, lineage, size)
                && count * 4 <= old.blocks * SLOTS as u64 * 3
        });
        let fresh = Coverage { generation, lineage, end: 0, blocks: count * 3 / SLOTS as u64 + 1 };
        let mut table = Self { file, coverage: usable.unwrap_or(fresh) };
        match usable {
            Some(old) if len.saturating_sub(old.end) <= LONGEST_REST_BYTES => return Ok(table),
            Some(_) => table.extend(log, key)?,
            None => table.build(log, key)?,
        }
        // The header goes last, so that a killed process leaves a table that claims too little.
        table.coverage.end = len;
        file.write_at(&with_checksum::<HEADER_BYTES>(&table.coverage), 0).map(|()| table)
    }

    fn build(&self, log: &Log, key: Key) -> Result<()> {
        let mut blocks = vec![Vec::new(); self.coverage.blocks as usize];
        self.each_uncovered(log, key, |hash, slot| {
            if let Some(roomy) = self.blocks_for(hash).find(|&block| blocks[block as usize].len() < SLOTS) {
                blocks[roomy as usize].push(slot);
            }
            Ok(())
        })?;
        let sealed: Vec<[u8; BLOCK_BYTES]> =
            (0u64..).zip(blocks).map(|block| with_checksum(&block)).collect();
        self.file.set_len(0)?;
        self.file.write_at(sealed.as_flattened(), block_offset(0))
    }

    fn extend(&self, log: &Log, key: Key) -> Result<()> {
        self.each_uncovered(log, key, |hash, slot| {
            let (offsets, block, mut slots) = self.probe(hash)?;
            slots.extend((!offsets.contains(&(slot & OFFSET_MASK))).then_some(slot));
            self.file.write_at(&with_checksum::<BLOCK_BYTES>(&(block, slots)), block_offset(block))
        })
    }

    /// Passes the hash and the slot content of each line that the table does not cover yet.
    fn each_uncovered(
        &self,
        log: &Log,
        key: Key,
        mut visit: impl FnMut(u64, u64) -> Result<()>,
    ) -> Result<()> {
        let mut lines = Splitter::new(self.coverage.end..log.summary.stamp.len, Order::Ascending);
        while let Some(line) = lines.next(&log.file)? {
            let json = lines.text(&line);
            if let Some(value) = key_of(json, key).filter(|_| log.seq_in(json).is_ok()) {
                let hash = self.hash(&value);
                visit(hash, hash & !OFFSET_MASK | line.start)?;
            }
        }
        Ok(())
    }

    /// The offsets filed under `hash`, and the number and slots of the first block with room for another.
    fn probe(&self, hash: u64) -> Result<(Vec<u64>, u64, Vec<u64>)> {
        let mut offsets = Vec::new();
        for block in self.blocks_for(hash) {
            let sealed =
                verified::<(u64, Vec<u64>)>(&self.file.read_range(block_offset(block), BLOCK_BYTES)?);
            let Some((_, slots)) = sealed.filter(|(number, _)| *number == block) else { break };
            offsets.extend(
                slots.iter().filter(|&slot| slot ^ hash <= OFFSET_MASK).map(|slot| slot & OFFSET_MASK),
            );
            if slots.len() < SLOTS {
                return Ok((offsets, block, slots));
            }
        }
        // The next lookup builds it again.
        self.file.set_len(0)?;
        Err(crate::Damage::new(self.file.path(), None, "the table is damaged").into())
    }

    fn blocks_for(&self, hash: u64) -> impl Iterator<Item = u64> + use<> {
        let first = hash % self.coverage.blocks;
        (first..self.coverage.blocks).chain(0..first)
    }

    fn hash(&self, value: &str) -> u64 {
        xxh3_64_with_seed(value.as_bytes(), self.coverage.generation)
    }
}

fn block_offset(block: u64) -> u64 {
    block.saturating_mul(BLOCK_BYTES as u64).saturating_add(HEADER_BYTES as u64)
}
