//! `.sheaf/state`: how far the journal is written and applied, and a ring of the folders changed lately.
//!
//! It is shared memory by other means. It is never flushed, and means nothing once the page cache is lost.

use borsh::{BorshDeserialize, BorshSerialize};

use super::journal::Place;
use super::lock::Stripes;
use super::root::Handle;
use super::sealed::{seal, unseal};
use crate::backend::Folder;
use crate::error::Result;

const SLOT: usize = 128;
const RING_START: u64 = 2 * SLOT as u64;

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
    /// Records before this are in the plain files.
    pub applied: Place,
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
    pub end: Place,
    /// The end of the last record that must be flushed before it is applied.
    pub durable_end: u64,
    /// Each written record toggles its stripes here.
    pub stripes: Stripes,
    pub capacity: u64,
    /// When the first record of this epoch was written.
    pub oldest_ns: i64,
    /// A record erases something, so the next checkpoint wipes the journal.
    pub erases: bool,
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
pub struct RingPlace {
    pub generation: u64,
    pub offset: u64,
}

impl State {
    /// The stripes of the records not yet applied. A stripe has at most one, as its writer holds the lock.
    pub fn pending(&self) -> Stripes {
        self.head.stripes ^ self.tail.stripes
    }

    pub fn is_applying(&self) -> bool {
        self.head.ring_claimed != self.head.ring_published
    }

    pub fn ring_place(&self) -> RingPlace {
        RingPlace { generation: self.head.generation, offset: self.head.ring_published }
    }
}

pub struct StateFile {
    pub file: Handle,
    pub ring_bytes: u64,
}

impl StateFile {
    /// `None` if the file is new or damaged, or is being written at this very moment.
    pub fn read(&self) -> Result<Option<State>> {
        let mut slots = [0; 2 * SLOT];
        self.file.read_at(&mut slots, 0)?;
        let state =
            unseal(&slots[..SLOT]).zip(unseal(&slots[SLOT..])).map(|(head, tail)| State { head, tail });
        Ok(state.filter(|state| state.head.applied.epoch == state.tail.end.epoch))
    }

    pub fn write_head(&self, head: &Head) -> Result<()> {
        self.file.write_at(&seal::<SLOT>(head), 0)
    }

    pub fn write_tail(&self, tail: &Tail) -> Result<()> {
        self.file.write_at(&seal::<SLOT>(tail), SLOT as u64)
    }

    pub fn write(&self, state: &State) -> Result<()> {
        self.file.write_at(&[seal::<SLOT>(&state.head), seal(&state.tail)].concat(), 0)
    }

    /// Takes the ring's room now, so that a full disk cannot fail a commit that is already durable.
    pub fn reserve(&self) -> Result<()> {
        self.file.reserve(0, RING_START + self.ring_bytes)
    }

    /// Tells readers that `folders` are about to change. Writing the head with `ring_published` moved up
    /// tells them that it is over.
    pub fn announce<'a>(&self, head: &mut Head, folders: impl Iterator<Item = &'a Folder>) -> Result<()> {
        let entries = folders.flat_map(|folder| [folder.path(), "\0"]).collect::<String>().into_bytes();
        let end = head.ring_published + entries.len() as u64;
        head.ring_claimed = head.ring_claimed.max(end);
        // An attempt that died may have claimed more. Padding fills that up.
        let entries = [entries, vec![0; (head.ring_claimed - end) as usize]].concat();
        self.write_head(head)?;
        if entries.len() as u64 > self.ring_bytes {
            return Ok(()); // Every reader is behind by more than the ring holds, and rescans.
        }
        let start = head.ring_published % self.ring_bytes;
        let (first, wrapped) = entries.split_at(entries.len().min((self.ring_bytes - start) as usize));
        self.file.write_at(first, RING_START + start)?;
        if wrapped.is_empty() { Ok(()) } else { self.file.write_at(wrapped, RING_START) }
    }

    /// The folders that changed between `from` and `to`, or `None` if the ring no longer knows.
    pub fn changed(&self, from: RingPlace, to: RingPlace) -> Result<Option<Vec<Folder>>> {
        let len = to.offset.wrapping_sub(from.offset);
        if from.generation != to.generation || len > self.ring_bytes {
            return Ok(None);
        }
        let start = from.offset % self.ring_bytes;
        let mut entries = vec![0; len as usize];
        let (first, wrapped) = entries.split_at_mut(len.min(self.ring_bytes - start) as usize);
        self.file.read_at(first, RING_START + start)?;
        self.file.read_at(wrapped, RING_START)?;
        let is_intact = |now: State| {
            now.head.generation == from.generation && now.head.ring_claimed - from.offset <= self.ring_bytes
        };
        if !self.read_patiently()?.is_some_and(is_intact) {
            return Ok(None);
        }
        let entries = String::from_utf8_lossy(&entries);
        Ok(Some(entries.split('\0').filter(|path| !path.is_empty()).map(Folder::at).collect()))
    }

    /// As `read`, but looks again if it may have met a write.
    pub fn read_patiently(&self) -> Result<Option<State>> {
        for _ in 0..3 {
            if let Some(state) = self.read()? {
                return Ok(Some(state));
            }
            self.file.root().disk().pause(std::time::Duration::ZERO);
        }
        Ok(None)
    }
}
