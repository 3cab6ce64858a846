//! A file mapped into memory, which spares a commit a dozen system calls.

use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::{fs, io};

use memmap2::{MmapOptions, MmapRaw};

use super::system;
use crate::backend::file::disk::seam::{Memory, WORD_BYTES};

pub struct Mapping {
    pages: MmapRaw,
    writes: Writes,
}

enum Writes {
    Refused,
    ToMemory,
    /// A full file system that copies on write would answer a write to the memory by ending the process.
    /// Through the file the same write is an error.
    ToFile(fs::File),
}

impl Mapping {
    pub fn new(file: &fs::File, len: usize, is_writable: bool) -> io::Result<Self> {
        let writes = match is_writable {
            false => Writes::Refused,
            true if system::overwrites_in_place(file) => Writes::ToMemory,
            true => Writes::ToFile(file.try_clone()?),
        };
        let mut options = MmapOptions::new();
        options.len(len);
        let pages = match writes {
            Writes::ToMemory => options.map_raw(file)?,
            _ => options.map_raw_read_only(file)?,
        };
        Ok(Self { pages, writes })
    }

    #[expect(unsafe_code)]
    fn words(&self, offset: usize, len: usize) -> &[AtomicU64] {
        assert!(offset.is_multiple_of(WORD_BYTES) && len.is_multiple_of(WORD_BYTES));
        // SAFETY: the pages are aligned and stay mapped while `self` lives. Other processes change them, which
        // atomics allow. On read-only pages there are only relaxed loads, which std documents as sound.
        let all =
            unsafe { std::slice::from_raw_parts(self.pages.as_ptr().cast(), self.pages.len() / WORD_BYTES) };
        &all[offset / WORD_BYTES..][..len / WORD_BYTES]
    }
}

impl Memory for Mapping {
    fn read(&self, buffer: &mut [u8], offset: usize) {
        fence(Ordering::Acquire);
        for (word, bytes) in self.words(offset, buffer.len()).iter().zip(buffer.as_chunks_mut().0) {
            *bytes = word.load(Ordering::Relaxed).to_ne_bytes();
        }
        fence(Ordering::SeqCst);
    }

    fn write(&self, bytes: &[u8], offset: usize) -> io::Result<()> {
        fence(Ordering::SeqCst);
        match &self.writes {
            Writes::Refused => return Err(io::ErrorKind::PermissionDenied.into()),
            Writes::ToFile(file) => system::write_at(file, bytes, offset as u64)?,
            Writes::ToMemory => {
                for (word, bytes) in self.words(offset, bytes.len()).iter().zip(bytes.as_chunks().0) {
                    word.store(u64::from_ne_bytes(*bytes), Ordering::Relaxed);
                }
            }
        }
        // Readers take no lock, so they must see this before any file that changes after it.
        fence(Ordering::SeqCst);
        Ok(())
    }
}
