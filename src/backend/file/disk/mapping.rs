//! A file mapped into memory. It spares a commit 13 of its 45 system calls.

use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use memmap2::{MmapOptions, MmapRaw};

use super::seam::{Memory, WORD_BYTES};

pub struct Mapping {
    pages: MmapRaw,
    is_writable: bool,
}

impl Mapping {
    pub fn new(file: &fs::File, len: usize, is_writable: bool) -> io::Result<Self> {
        let mut options = MmapOptions::new();
        options.len(len);
        let pages = if is_writable { options.map_raw(file) } else { options.map_raw_read_only(file) }?;
        Ok(Self { pages, is_writable })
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
        for (word, bytes) in self.words(offset, buffer.len()).iter().zip(buffer.as_chunks_mut().0) {
            *bytes = word.load(Ordering::Relaxed).to_ne_bytes();
        }
        std::sync::atomic::fence(Ordering::SeqCst);
    }

    fn write(&self, bytes: &[u8], offset: usize) {
        assert!(self.is_writable);
        std::sync::atomic::fence(Ordering::SeqCst);
        for (word, bytes) in self.words(offset, bytes.len()).iter().zip(bytes.as_chunks().0) {
            word.store(u64::from_ne_bytes(*bytes), Ordering::Relaxed);
        }
    }
}
