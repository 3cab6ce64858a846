//! How far the journal is written and applied, and a ring of the folders changed lately.
//!
//! It lies in shared memory, and means nothing once the page cache is lost.

use borsh::{BorshDeserialize, BorshSerialize};

use super::lock::Stripes;
use super::memory::{SharedMemory, VALUE_BYTES};
use crate::backend::Folder;
use crate::backend::file::disk::WORD_BYTES;
use crate::backend::file::journal::file::Position;
use crate::backend::file::journal::record::Record;

const HEAD: usize = 0;
const TAIL: usize = VALUE_BYTES;
pub const RING_START: usize = 2 * VALUE_BYTES;

#[derive(Debug, Clone, Copy)]
pub struct State {
    pub head: Head,
    pub tail: Tail,
}

/// Written under the flush lock.
#[derive(Debug, Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Head {
    /// Changes with each recovery. Whatever was read or cached before it may be wrong.
    pub generation: u64,
    pub cache_token: u128,
    pub phase: Phase,
    /// A checkpoint has begun to flush the plain files. Left behind, nobody knows whether that failed.
    pub is_flushing_files: bool,
    /// Records before this are in the plain files.
    pub applied: Position,
    /// The journal is durable up to this offset.
    pub flushed: u64,
    /// Each applied record toggles its stripes here.
    pub stripes: Stripes,
    /// The ring's length, had it never wrapped. It moves before files change...
    pub ring_claimed: u64,
    /// ...and this follows when they have changed.
    pub ring_published: u64,
}

/// Written under the journal lock.
#[derive(Debug, Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Tail {
    pub end: Position,
    /// The end of the last record that must be flushed before it is applied.
    pub durable_end: u64,
    /// Each written record toggles its stripes here.
    pub stripes: Stripes,
    pub capacity: u64,
    /// When the first record of this epoch was written.
    pub oldest_ns: i64,
    /// A record erases something, so the next checkpoint wipes the journal.
    pub erases: bool,
    /// The stripes of records that are being written. Left behind, the journal may go on past `end`.
    pub uncounted: Stripes,
}

impl Tail {
    /// Moves on to `end`, past a record.
    pub fn count(&mut self, record: &Record, end: Position, is_durable: bool) {
        if self.end.is_start() {
            self.oldest_ns = record.time_ns;
        }
        if is_durable {
            self.durable_end = end.offset;
        }
        self.end = end;
        self.stripes ^= record.stripes;
        self.erases |= record.erases();
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum Phase {
    Idle,
    /// The journal is being flushed. Left behind, it means that nobody knows whether the flush failed.
    Flushing,
    /// A checkpoint has flushed every file, and is starting a new epoch.
    Resetting,
    /// A flush has failed, or recovery has not finished.
    Suspect,
}

/// A place in the ring.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct RingPosition {
    pub generation: u64,
    pub offset: u64,
}

impl State {
    /// The stripes of the records not yet applied. A stripe has at most one, as its writer holds the lock.
    pub fn pending(&self) -> Stripes {
        if self.head.phase == Phase::Resetting { 0 } else { self.head.stripes ^ self.tail.stripes }
    }

    pub fn is_applying(&self) -> bool {
        self.head.ring_claimed != self.head.ring_published
    }

    pub fn ring_position(&self) -> RingPosition {
        RingPosition { generation: self.head.generation, offset: self.head.ring_published }
    }
}

#[derive(Clone)]
pub struct StateFile {
    pub memory: SharedMemory,
    pub ring_bytes: u64,
}

impl StateFile {
    /// `None` if the file is new or damaged.
    pub fn read(&self) -> Option<State> {
        let mut head: Head = self.memory.load(HEAD)?;
        loop {
            let tail: Tail = self.memory.load(TAIL)?;
            if head.applied.epoch == tail.end.epoch || matches!(head.phase, Phase::Resetting | Phase::Suspect)
            {
                return Some(State { head, tail });
            }
            // A whole checkpoint may have come between the two reads.
            head = self.memory.load(HEAD).filter(|again: &Head| {
                (again.applied.epoch, again.phase) != (head.applied.epoch, head.phase)
            })?;
        }
    }

    pub fn generation(&self) -> Option<u64> {
        self.memory.load(HEAD).map(|head: Head| head.generation)
    }

    pub fn write_head(&self, head: &Head) {
        self.memory.store(head, HEAD);
    }

    pub fn write_tail(&self, tail: &Tail) {
        self.memory.store(tail, TAIL);
    }

    /// Tells readers that `folders` are about to change. Writing the head with `ring_published` moved up
    /// tells them that it is over.
    pub fn announce<'a>(&self, head: &mut Head, folders: impl Iterator<Item = &'a Folder>) {
        let mut entries = folders.flat_map(|folder| [folder.path(), "\0"]).collect::<String>().into_bytes();
        let end = head.ring_published + entries.len().next_multiple_of(WORD_BYTES) as u64;
        // An attempt that died may have claimed more. Padding fills that up.
        head.ring_claimed = head.ring_claimed.max(end);
        entries.resize((head.ring_claimed - head.ring_published) as usize, 0);
        self.write_head(head);
        // With more than the ring holds, every reader rescans.
        if entries.len() as u64 <= self.ring_bytes {
            let (start, room) = self.ring_at(head.ring_published, entries.len());
            self.memory.write(&entries[..room], start);
            self.memory.write(&entries[room..], RING_START);
        }
    }

    /// The folders that changed between `from` and `to`, or `None` if the ring no longer knows.
    pub fn changed(&self, from: RingPosition, to: RingPosition) -> Option<Vec<Folder>> {
        let len = to.offset.wrapping_sub(from.offset);
        if from.generation != to.generation || len > self.ring_bytes || !len.is_multiple_of(WORD_BYTES as u64)
        {
            return None;
        }
        let mut entries = vec![0; len as usize];
        let (start, room) = self.ring_at(from.offset, entries.len());
        self.memory.read(&mut entries[..room], start);
        self.memory.read(&mut entries[room..], RING_START);
        let now = self.read()?.head;
        let is_intact =
            now.generation == from.generation && now.ring_claimed - from.offset <= self.ring_bytes;
        let entries = is_intact.then(|| String::from_utf8_lossy(&entries))?;
        Some(entries.split('\0').filter(|path| !path.is_empty()).map(Folder::at).collect())
    }

    /// Where `offset` lies in the memory, and how many of `len` bytes fit before the ring wraps.
    fn ring_at(&self, offset: u64, len: usize) -> (usize, usize) {
        let start = offset % self.ring_bytes;
        (RING_START + start as usize, len.min((self.ring_bytes - start) as usize))
    }
}
