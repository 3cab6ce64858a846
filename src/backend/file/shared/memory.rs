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

const COPY_BYTES: usize = 128;
/// The room that a value takes.
pub const VALUE_BYTES: usize = 2 * COPY_BYTES;

/// Without a file, which only a read-only handle can lack, it is all zeros.
#[derive(Clone)]
pub struct SharedMemory(Option<Arc<Mapped>>);

struct Mapped {
    file: Handle,
    memory: Box<dyn Memory>,
    len: u64,
}

impl SharedMemory {
    pub const NONE: Self = Self(None);

    pub fn open(root: &Root, len: usize, is_writable: bool) -> Result<Self> {
        let file = if is_writable {
            // With the room taken now and kept, a full disk cannot fail a write to the memory.
            let file = root.ensure(paths::STATE)?;
            if file.size()? == 0 {
                file.keep_in_place();
            }
            file.reserve(0, len as u64)?;
            if file.size()? < len as u64 {
                file.set_len(len as u64)?;
            }
            file
        } else {
            match root.open_if_present(paths::STATE, OpenMode::Read)? {
                Some(file) if file.size()? >= len as u64 => file,
                _ => return Ok(Self::NONE),
            }
        };
        Ok(Self(Some(Arc::new(Mapped { memory: file.map(len, is_writable)?, file, len: len as u64 }))))
    }

    /// Touching memory whose file a person has cut short would end the process, so this is asked first.
    pub fn is_whole(&self) -> Result<bool> {
        self.0.as_ref().map_or(Ok(false), |mapped| Ok(mapped.file.size()? >= mapped.len))
    }

    pub fn read(&self, buffer: &mut [u8], offset: usize) {
        match &self.0 {
            Some(mapped) => mapped.memory.read(buffer, offset),
            None => buffer.fill(0),
        }
    }

    pub fn write(&self, bytes: &[u8], offset: usize) {
        self.0.iter().for_each(|mapped| mapped.memory.write(bytes, offset));
    }

    /// The value that was last stored whole at `offset`. It needs no lock.
    pub fn load<T: BorshDeserialize>(&self, offset: usize) -> Option<T> {
        let mut copies = self.copies(offset);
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
    pub fn store(&self, value: &impl BorshSerialize, offset: usize) {
        let [a, b] = self.copies(offset).map(|copy| verified::<u64>(&copy).unwrap_or(0));
        self.write(
            &with_checksum::<COPY_BYTES>(&(a.max(b) + 1, value)),
            offset + if a <= b { 0 } else { COPY_BYTES },
        );
    }

    fn copies(&self, offset: usize) -> [[u8; COPY_BYTES]; 2] {
        let mut copies = [[0; COPY_BYTES]; 2];
        self.read(copies.as_flattened_mut(), offset);
        copies
    }
}
