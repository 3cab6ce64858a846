//! An open file on the real disk. All file locks are taken here, through fs2.

use std::fs;
use std::io::{self, Seek, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::idle_locks::{IdleLocks, Tag};
use super::mapping::Mapping;
use super::system;
use crate::backend::file::disk::seam::{File, Flush, LockMode, Memory, Stat};

pub struct OsFile {
    file: fs::File,
    /// Where a lock file is kept once it is unlocked.
    idle: Option<(Arc<IdleLocks>, Tag)>,
}

impl OsFile {
    pub fn new(file: fs::File) -> Self {
        Self { file, idle: None }
    }

    pub fn kept_when_idle(file: fs::File, idle_locks: Arc<IdleLocks>, tag: Tag) -> Self {
        Self { file, idle: Some((idle_locks, tag)) }
    }
}

impl File for OsFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        system::read_at(&self.file, buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        system::write_at(&self.file, bytes, offset)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.file).write_all(bytes)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    fn set_modified(&self, time_ns: i64) -> io::Result<()> {
        self.file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(time_ns.max(0).cast_unsigned()))
    }

    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        system::reserve(&self.file, offset, len)
    }

    fn stat(&self) -> io::Result<Stat> {
        self.file.metadata().map(|metadata| system::stat_of(&metadata))
    }

    fn size(&self) -> io::Result<u64> {
        (&self.file).seek(io::SeekFrom::End(0))
    }

    fn map(&self, len: usize, is_writable: bool) -> io::Result<Box<dyn Memory>> {
        Ok(Box::new(Mapping::new(&self.file, len, is_writable)?))
    }

    fn begin_writing_out(&self) {
        system::begin_writing_out(&self.file);
    }

    fn flush(&self, why: Flush) -> io::Result<()> {
        match why {
            Flush::Commit | Flush::Replay | Flush::Epoch | Flush::Wiped => self.file.sync_data(),
            _ => self.file.sync_all(),
        }
    }

    fn write_out(&self, _: Flush) -> io::Result<Option<u64>> {
        system::write_out(&self.file)
    }

    // fs2 is called by trait path, because `std::fs::File` has methods of the same names.
    fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        let outcome = match mode {
            LockMode::Shared => fs2::FileExt::try_lock_shared(&self.file),
            LockMode::Exclusive => fs2::FileExt::try_lock_exclusive(&self.file),
        };
        match outcome {
            Err(error) if error.raw_os_error() == fs2::lock_contended_error().raw_os_error() => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        fs2::FileExt::unlock(&self.file)
    }

    fn close_lock(self: Box<Self>) {
        if let Some((idle_locks, tag)) = self.idle {
            idle_locks.keep(tag, self.file);
        }
    }
}
