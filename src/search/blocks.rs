//! The bytes of a part, in blocks with checksums, and tantivy's view of them as a directory. Tantivy trusts what it
//! reads, so damage must be found before.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tantivy::HasLen;
use tantivy::directory::error::{DeleteError, LockError, OpenReadError, OpenWriteError};
use tantivy::directory::{
    Directory, DirectoryLock, FileHandle, Lock, OwnedBytes, WatchCallback, WatchHandle, WritePtr,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

const BLOCK_BYTES: usize = 4096;
const CHECKSUM_BYTES: usize = 8;
const CONTENT_BYTES: usize = BLOCK_BYTES - CHECKSUM_BYTES;

#[derive(Debug, Clone)]
pub enum Content {
    Memory(OwnedBytes),
    /// It is opened for each read, so that no number of parts runs out of descriptors.
    File {
        path: Arc<Path>,
        offset: u64,
        len: usize,
        seed: u64,
    },
}

/// `seed` ties the blocks to their file.
pub fn sealed(content: &[u8], seed: u64) -> impl Iterator<Item = Vec<u8>> {
    let seal = move |(block, number): (&[u8], u64)| [block, &checksum(block, seed, number)].concat();
    content.chunks(CONTENT_BYTES).zip(0..).map(seal)
}

fn checksum(block: &[u8], seed: u64, number: u64) -> [u8; CHECKSUM_BYTES] {
    xxh3_64_with_seed(block, seed.wrapping_add(number)).to_le_bytes()
}

impl Content {
    /// What lies in the blocks from `offset` to the end of a file of `size` bytes.
    pub fn in_file(path: PathBuf, offset: u64, size: u64, seed: u64) -> Self {
        let stored = size.saturating_sub(offset) as usize;
        Self::File {
            path: path.into(),
            offset,
            len: stored.saturating_sub(stored.div_ceil(BLOCK_BYTES) * CHECKSUM_BYTES),
            seed,
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File { len, .. } => *len,
        }
    }

    pub fn read(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        let (path, offset, seed) = match self {
            _ if range.start > range.end || range.end > self.len() => {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            _ if range.is_empty() => return Ok(OwnedBytes::empty()),
            Self::Memory(bytes) => return Ok(bytes.slice(range)),
            Self::File { path, offset, seed, .. } => (path, offset, seed),
        };
        let (first, end) = (range.start / CONTENT_BYTES, range.end.div_ceil(CONTENT_BYTES));
        let content_bytes = (end * CONTENT_BYTES).min(self.len()) - first * CONTENT_BYTES;
        let (mut file, mut bytes) =
            (File::open(path)?, vec![0; content_bytes + (end - first) * CHECKSUM_BYTES]);
        file.seek(SeekFrom::Start(offset + (first * BLOCK_BYTES) as u64))?;
        file.read_exact(&mut bytes)?;
        for index in 0..end - first {
            let block = index * BLOCK_BYTES..((index + 1) * BLOCK_BYTES).min(bytes.len()) - CHECKSUM_BYTES;
            if bytes[block.end..][..CHECKSUM_BYTES]
                != checksum(&bytes[block.clone()], *seed, (first + index) as u64)
            {
                return Err(io::ErrorKind::InvalidData.into());
            }
            bytes.copy_within(block, index * CONTENT_BYTES);
        }
        Ok(OwnedBytes::new(bytes)
            .slice(range.start - first * CONTENT_BYTES..range.end - first * CONTENT_BYTES))
    }
}

/// Tantivy's files, each a range of the content. Nothing can be written.
#[derive(Debug, Clone)]
pub struct Packed {
    pub content: Content,
    pub files: BTreeMap<String, Range<usize>>,
}

#[derive(Debug)]
struct Window(Content, Range<usize>);

impl HasLen for Window {
    fn len(&self) -> usize {
        self.1.len()
    }
}

impl FileHandle for Window {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        self.0.read(self.1.start + range.start..self.1.start + range.end)
    }
}

impl Directory for Packed {
    fn get_file_handle(&self, path: &Path) -> Result<Arc<dyn FileHandle>, OpenReadError> {
        let range = self
            .files
            .get(&*path.to_string_lossy())
            .ok_or_else(|| OpenReadError::FileDoesNotExist(path.into()))?;
        Ok(Arc::new(Window(self.content.clone(), range.clone())))
    }

    fn exists(&self, path: &Path) -> Result<bool, OpenReadError> {
        Ok(self.get_file_handle(path).is_ok())
    }

    fn atomic_read(&self, path: &Path) -> Result<Vec<u8>, OpenReadError> {
        let bytes = self.open_read(path)?.read_bytes();
        bytes.map(|bytes| bytes.to_vec()).map_err(|cause| OpenReadError::wrap_io_error(cause, path.into()))
    }

    fn acquire_lock(&self, _: &Lock) -> Result<DirectoryLock, LockError> {
        Ok(Box::new(()).into())
    }

    fn watch(&self, _: WatchCallback) -> tantivy::Result<WatchHandle> {
        Ok(WatchHandle::empty())
    }

    fn delete(&self, path: &Path) -> Result<(), DeleteError> {
        Err(DeleteError::IoError { io_error: read_only().into(), filepath: path.into() })
    }

    fn open_write(&self, path: &Path) -> Result<WritePtr, OpenWriteError> {
        Err(OpenWriteError::wrap_io_error(read_only(), path.into()))
    }

    fn atomic_write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(read_only())
    }

    fn sync_directory(&self) -> io::Result<()> {
        Ok(())
    }
}

fn read_only() -> io::Error {
    io::ErrorKind::ReadOnlyFilesystem.into()
}
