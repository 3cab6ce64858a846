//! The folders that commits have changed lately, in shared memory.
//!
//! A commit names its folders when its record is written. Readers see it only later, and commits get there in any
//! order, so a position in the ring also says which of the earlier ones were still hidden.

use std::ops::Range;

use super::state::{CommitPhase, STATE_BYTES, State, StateFile};
use crate::backend::Folder;
use crate::backend::file::disk::WORD_BYTES;
use crate::error::Result;

/// Which commits a reader has seen.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RingPosition {
    pub generation: u64,
    pub end: u64,
    pub hidden: Vec<Range<u64>>,
}

impl RingPosition {
    pub fn of(state: &State) -> Self {
        let hidden = state.commits.iter().filter(|commit| commit.phase == CommitPhase::Written);
        Self {
            generation: state.journal.generation,
            end: state.journal.ring_end,
            hidden: hidden.map(|commit| commit.ring.clone()).collect(),
        }
    }

    /// The offset before which every commit has been seen.
    pub fn first_unseen(&self) -> u64 {
        self.hidden.iter().map(|range| range.start).min().unwrap_or(self.end)
    }
}

pub struct Ring {
    pub state: StateFile,
    pub bytes: u64,
}

/// What the ring is to say of `folders`.
pub fn entries<'a>(folders: impl Iterator<Item = &'a Folder>) -> Vec<u8> {
    let mut entries = folders.flat_map(|folder| [folder.path(), "\0"]).collect::<String>().into_bytes();
    entries.resize(entries.len().next_multiple_of(WORD_BYTES), 0);
    entries
}

impl Ring {
    /// The caller holds the journal lock, and has claimed the room.
    pub fn write(&self, entries: &[u8], offset: u64) -> Result<()> {
        // With more than the ring holds, every reader looks at everything.
        if entries.len() as u64 > self.bytes {
            return Ok(());
        }
        let (start, room) = self.locate(offset, entries.len());
        self.state.0.write(&entries[..room], start)?;
        if room < entries.len() { self.state.0.write(&entries[room..], STATE_BYTES) } else { Ok(()) }
    }

    /// The folders of the commits that are seen at `to` and were not at `from`, if the ring still knows them.
    pub fn changed(&self, from: &RingPosition, to: &RingPosition) -> Option<Vec<Folder>> {
        if from.generation != to.generation {
            return None;
        }
        let revealed = from.hidden.iter().filter(|range| !to.hidden.contains(range)).cloned();
        let mut folders = Vec::new();
        for range in revealed.chain(Some(from.end..to.end).filter(|new| new.start != new.end)) {
            let mut entries = self.read(&range, to.generation)?;
            for hidden in
                to.hidden.iter().filter(|hidden| range.start <= hidden.start && hidden.end <= range.end)
            {
                entries[(hidden.start - range.start) as usize..(hidden.end - range.start) as usize].fill(0);
            }
            let paths = String::from_utf8_lossy(&entries);
            folders.extend(paths.split('\0').filter(|path| !path.is_empty()).map(Folder::at));
        }
        Some(folders)
    }

    fn read(&self, range: &Range<u64>, generation: u64) -> Option<Vec<u8>> {
        let len = range.end.checked_sub(range.start).filter(|&len| len <= self.bytes)?;
        if !range.start.is_multiple_of(WORD_BYTES as u64) {
            return None;
        }
        let mut entries = vec![0; len as usize];
        let (start, room) = self.locate(range.start, entries.len());
        self.state.0.read(&mut entries[..room], start);
        self.state.0.read(&mut entries[room..], STATE_BYTES);
        let now = self.state.journal().filter(|now| now.generation == generation)?;
        (now.ring_claimed - range.start <= self.bytes).then_some(entries)
    }

    /// Where `offset` lies in the memory, and how many of `len` bytes fit before the ring wraps.
    fn locate(&self, offset: u64, len: usize) -> (usize, usize) {
        let start = offset % self.bytes;
        (STATE_BYTES + start as usize, len.min((self.bytes - start) as usize))
    }
}
