//! `.sheaf/state` as memory that every process with the store open shares.
//!
//! It is never flushed. A process may be killed in the middle of any write, and the others go on.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::backend::file::disk::checksummed::{verified, with_checksum};
use crate::backend::file::disk::paths;
use crate::backend::file::disk::root::{Handle, Root};
use crate::backend::file::disk::{Memory, OpenMode};
use crate::error::Result;

/// Without a file it is all zeros.
#[derive(Clone)]
pub struct SharedMemory(Option<Arc<Mapped>>);

struct Mapped {
    file: Handle,
    memory: Box<dyn Memory>,
}

impl SharedMemory {
    pub const NONE: Self = Self(None);

    /// Without a file of at least `len` bytes, it is [`NONE`](Self::NONE).
    pub fn open(root: &Root, len: usize, is_writable: bool) -> Result<Self> {
        let mode = if is_writable { OpenMode::Write } else { OpenMode::Read };
        match root.open_if_present(paths::STATE, mode)? {
            Some(file) if file.size()? >= len as u64 => {
                Ok(Self(Some(Arc::new(Mapped { memory: file.map(len, is_writable)?, file }))))
            }
            _ => Ok(Self::NONE),
        }
    }

    /// Makes the file, and takes its room now: a full disk must not fail a write to the memory.
    pub fn create(root: &Root, len: usize) -> Result<()> {
        let file = root.ensure(paths::STATE)?;
        file.reserve(0, len as u64)?;
        if file.size()? < len as u64 { file.set_len(len as u64) } else { Ok(()) }
    }

    pub fn exists(&self) -> bool {
        self.0.is_some()
    }

    pub fn read(&self, buffer: &mut [u8], offset: usize) {
        match &self.0 {
            Some(mapped) => mapped.memory.read(buffer, offset),
            None => buffer.fill(0),
        }
    }

    pub fn write(&self, bytes: &[u8], offset: usize) -> Result<()> {
        self.0.as_ref().map_or(Ok(()), |mapped| mapped.file.at(mapped.memory.write(bytes, offset)))
    }

    /// The value that was last stored whole at `offset`, in two copies of `N` bytes. It needs no lock.
    pub fn load<T: BorshDeserialize, const N: usize>(&self, offset: usize) -> Option<T> {
        let mut copies = self.copies::<N>(offset);
        loop {
            let [a, b] = copies.map(|copy| verified::<(u64, T)>(&copy));
            // Beside a torn copy, the other may have been replaced since it was read.
            let again = if a.is_some() && b.is_some() { copies } else { self.copies(offset) };
            if std::mem::replace(&mut copies, again) == again {
                return a.into_iter().chain(b).max_by_key(|(count, _)| *count).map(|(_, value)| value);
            }
        }
    }

    /// Overwrites the older of two copies, so that the newer survives a kill. The caller excludes other writers.
    pub fn store<const N: usize>(&self, value: &impl BorshSerialize, offset: usize) -> Result<()> {
        let [a, b] = self.copies::<N>(offset).map(|copy| verified::<u64>(&copy).unwrap_or(0));
        let older = if a <= b { offset } else { offset + N };
        self.write(&with_checksum::<N>(&(a.max(b) + 1, value)), older)
    }

    fn copies<const N: usize>(&self, offset: usize) -> [[u8; N]; 2] {
        let mut copies = [[0; N]; 2];
        self.read(copies.as_flattened_mut(), offset);
        copies
    }
}
