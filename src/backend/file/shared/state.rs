//! How far the journal is written and flushed, and which commits are under way.
//!
//! It lies in shared memory, and means nothing once the page cache is lost. Each part has one writer at a time, as
//! its comment says. Readers take no lock.

use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};

use super::memory::SharedMemory;
use super::stripes::{self, MOST_STRIPES, Stripes};
use crate::backend::file::disk::{Mount, WORD_BYTES};
use crate::backend::file::journal::file::Position;
use crate::error::Result;

// Values are kept twice, so each takes twice these bytes.
const JOURNAL_BYTES: usize = 152;
const FLUSH_BYTES: usize = 40;
const COMMIT_BYTES: usize = 88;
const MARKS_BYTES: usize = MOST_STRIPES * WORD_BYTES;

const SUSPECT: usize = 0;
const JOURNAL: usize = SUSPECT + WORD_BYTES;
const FLUSH: usize = JOURNAL + 2 * JOURNAL_BYTES;
const COMMITS: usize = FLUSH + 2 * FLUSH_BYTES;
const MARKS: usize = COMMITS + MOST_STRIPES * 2 * COMMIT_BYTES;
pub const STATE_BYTES: usize = MARKS + 2 * MARKS_BYTES;

#[derive(Debug, Clone)]
pub struct State {
    pub journal: JournalState,
    /// The commits that have a record and are not finished.
    pub commits: Vec<Commit>,
}

/// Written under the journal lock.
#[derive(Debug, Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct JournalState {
    /// Changes with each recovery. Whatever was read or cached before it may be wrong.
    pub generation: u64,
    /// Whose page cache holds what is not flushed.
    pub mount: Mount,
    pub end: Position,
    pub capacity: u64,
    /// When the first record of this epoch was written.
    pub oldest_ns: i64,
    /// A record erases something, so the next checkpoint wipes the journal.
    pub erases: bool,
    /// The last checkpoint carried records over.
    pub has_carried: bool,
    pub checkpoint: CheckpointPhase,
    /// The stripes of records that are being written. Left behind, the journal may go on past `end`.
    pub uncounted: Stripes,
    /// The lowest stripe of each commit that may be unfinished.
    pub slots: Stripes,
    /// The ring's length, had it never wrapped. It moves before the ring is written...
    pub ring_claimed: u64,
    /// ...and this follows.
    pub ring_end: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum CheckpointPhase {
    Idle,
    /// Left behind, it means that nobody knows whether a flush of the plain files failed.
    FlushingFiles,
    /// Everything is durable outside the journal, and the next epoch is being started.
    StartingEpoch,
}

/// Written under the flush lock.
#[derive(Debug, Clone, Copy, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct FlushState {
    /// The journal is durable up to this epoch and offset.
    pub durable: (u64, u64),
    /// Left behind, it means that a flush failed, or that nobody knows.
    pub is_flushing: bool,
}

/// Written by the holder of the commit's stripes, in the slot of the lowest.
#[derive(Debug, Clone, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Commit {
    pub stripes: Stripes,
    pub start: Position,
    /// Where the ring names its folders.
    pub ring: Range<u64>,
    pub phase: CommitPhase,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum CommitPhase {
    /// Its record may not be durable. No file has changed, and readers do not see it.
    Written,
    /// Readers see all of it, and take from its record what the files may lack.
    Applying,
    Finished,
}

/// What the holder of a stripe leaves there for those who come after it.
#[derive(Clone, Copy)]
pub enum Mark {
    /// One of the stripe's folders may be held up by a file that cannot be written.
    Held,
    /// A new folder may be half built.
    Building,
}

impl JournalState {
    /// Whether no record is needed any more.
    pub fn is_empty(&self) -> bool {
        self.end.is_start() && !self.has_carried && self.uncounted == 0
    }
}

impl State {
    /// The stripes of every commit under way that has any of `stripes`.
    pub fn unfinished_on(&self, stripes: Stripes) -> Stripes {
        let commits = self.commits.iter().filter(|commit| commit.stripes & stripes != 0);
        commits.fold(0, |all, commit| all | commit.stripes)
    }
}

impl Commit {
    pub fn slot(&self) -> Stripes {
        1 << self.stripes.trailing_zeros()
    }
}

#[derive(Clone)]
pub struct StateFile(pub SharedMemory);

impl StateFile {
    /// `None` if the file is new or damaged, or the store is suspect.
    pub fn read(&self) -> Option<State> {
        let journal = self.journal()?;
        let mut commits = Vec::new();
        for slot in stripes::numbers(journal.slots) {
            let commit: Commit = self.0.load::<_, COMMIT_BYTES>(COMMITS + slot * 2 * COMMIT_BYTES)?;
            // The slot may have gone to a later commit since the line above.
            if commit.phase != CommitPhase::Finished && commit.ring.end <= journal.ring_end {
                commits.push(commit);
            }
        }
        (!self.is_suspect()).then_some(State { journal, commits })
    }

    pub fn journal(&self) -> Option<JournalState> {
        self.0.load::<_, JOURNAL_BYTES>(JOURNAL)
    }

    pub fn write_journal(&self, journal: &JournalState) -> Result<()> {
        self.0.store::<JOURNAL_BYTES>(journal, JOURNAL)
    }

    pub fn flush(&self) -> FlushState {
        self.0.load::<_, FLUSH_BYTES>(FLUSH).unwrap_or_default()
    }

    pub fn write_flush(&self, flush: &FlushState) -> Result<()> {
        self.0.store::<FLUSH_BYTES>(flush, FLUSH)
    }

    pub fn write_commit(&self, commit: &Commit) -> Result<()> {
        let slot = commit.stripes.trailing_zeros() as usize;
        self.0.store::<COMMIT_BYTES>(commit, COMMITS + slot * 2 * COMMIT_BYTES)
    }

    /// Whether a flush has failed, or recovery has not finished. Anyone may set it, and recovery clears it.
    pub fn is_suspect(&self) -> bool {
        self.word(SUSPECT)
    }

    pub fn set_suspect(&self, is_suspect: bool) -> Result<()> {
        self.set_word(SUSPECT, is_suspect)
    }

    /// Those of `among` that have the mark.
    pub fn marked(&self, mark: Mark, among: Stripes) -> Stripes {
        let marked = stripes::numbers(among).filter(|&stripe| self.word(mark_offset(mark, stripe)));
        marked.fold(0, |all, stripe| all | 1 << stripe)
    }

    pub fn set_mark(&self, mark: Mark, stripes: Stripes, is_set: bool) -> Result<()> {
        stripes::numbers(stripes).try_for_each(|stripe| self.set_word(mark_offset(mark, stripe), is_set))
    }

    /// For recovery: forgets every flush, commit and mark.
    pub fn clear(&self) -> Result<()> {
        self.0.write(&vec![0; STATE_BYTES - FLUSH], FLUSH)
    }

    fn word(&self, offset: usize) -> bool {
        let mut word = [0; WORD_BYTES];
        self.0.read(&mut word, offset);
        word != [0; WORD_BYTES]
    }

    fn set_word(&self, offset: usize, is_set: bool) -> Result<()> {
        self.0.write(&u64::from(is_set).to_le_bytes(), offset)
    }
}

fn mark_offset(mark: Mark, stripe: usize) -> usize {
    MARKS + mark as usize * MARKS_BYTES + stripe * WORD_BYTES
}
