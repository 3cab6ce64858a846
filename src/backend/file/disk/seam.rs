//! The seam through which all file I/O goes, so that a simulated disk can crash or fail at every call.

use std::io;
use std::time::{Duration, SystemTime};

use borsh::{BorshDeserialize, BorshSerialize};

/// Paths are relative to the store's root, with `/` between the parts. The root itself is `""`.
pub trait Disk: Send + Sync {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn File>>;
    /// As `open` with [`OpenMode::Ensure`], for a file that is only locked and unlocked. It may return the file that
    /// had this path earlier in `generation`, unless that has been removed.
    fn open_lock(&self, path: &str, _generation: u64) -> io::Result<Box<dyn File>> {
        self.open(path, OpenMode::Ensure)
    }
    /// Follows symbolic links.
    fn stat(&self, path: &str) -> io::Result<Stat>;
    fn is_symlink(&self, path: &str) -> io::Result<bool>;
    /// Unlike `stat` it does not ask for the file's times, which on Linux would make the next write update them,
    /// and the next flush write the inode.
    fn identity(&self, path: &str) -> io::Result<Identity>;
    fn list(&self, path: &str) -> io::Result<Vec<(String, FileKind)>>;
    /// Fails if this process may not remove entries from the directory.
    fn check_writable(&self, _directory: &str) -> io::Result<()> {
        Ok(())
    }
    /// Fails if the system is known to refuse that this be renamed over or removed.
    fn check_replaceable(&self, path: &str) -> io::Result<()>;
    fn make_dir(&self, path: &str) -> io::Result<()>;
    /// On Windows it may fail with `ResourceBusy` while `to` is open.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    /// Swaps two names. Returns false, with nothing done, where the system cannot.
    fn exchange(&self, a: &str, b: &str) -> io::Result<bool>;
    fn link(&self, existing: &str, new: &str) -> io::Result<()>;
    /// On Windows it fails with `ResourceBusy` while the file is open, since the name would stay taken.
    fn remove_file(&self, path: &str) -> io::Result<()>;
    /// Removes a file that may be open. Its name may stay taken until it is closed.
    fn remove_when_closed(&self, path: &str) -> io::Result<()>;
    fn remove_empty_dir(&self, path: &str) -> io::Result<()>;
    fn remove_tree(&self, path: &str) -> io::Result<()>;
    /// Opens a file or a directory so that it can be flushed.
    fn open_to_flush(&self, path: &str) -> io::Result<Box<dyn File>>;
    /// Flushes the whole of the root's file system, and of any other that a link or a mount puts one of `paths`
    /// on. Returns false, with nothing done, where the system cannot.
    fn flush_all(&self, paths: &mut dyn Iterator<Item = &str>, why: Flush) -> io::Result<bool>;
    fn mount(&self) -> Mount;
    /// The clock that stamps files.
    fn now_ns(&self) -> i64;
    /// A clock that never steps, for timeouts.
    fn elapsed(&self) -> Duration;
    fn random(&self) -> u64;
    /// Lets others run; for at least `duration`.
    fn pause(&self, duration: Duration);
    /// Lets others run until this thread is unparked, or for less.
    fn park(&self) {
        std::thread::park();
    }
}

pub trait File: Send + Sync {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// For a file that was opened with [`OpenMode::Append`], or was empty.
    fn append(&self, bytes: &[u8]) -> io::Result<()>;
    fn set_len(&self, len: u64) -> io::Result<()>;
    fn set_modified(&self, time_ns: i64) -> io::Result<()>;
    /// Makes sure, where the system can, that a later write to that range finds room.
    fn reserve(&self, offset: u64, len: u64) -> io::Result<()>;
    fn stat(&self) -> io::Result<Stat>;
    /// The length alone, without asking for the times.
    fn size(&self) -> io::Result<u64>;
    /// The first `len` bytes, which the file has, as memory.
    fn map(&self, len: usize, is_writable: bool) -> io::Result<Box<dyn Memory>>;
    /// A hint that a flush will follow, so the disk may as well begin. It promises nothing.
    fn begin_writing_out(&self) {}
    fn flush(&self, why: Flush) -> io::Result<()>;
    /// The first half of a flush: hands the file to its drive. Returns the drive if that may still hold it in a
    /// cache, so that [`flush_drive`](Self::flush_drive) must follow. On macOS that second half is the slow one.
    fn write_out(&self, why: Flush) -> io::Result<Option<u64>> {
        self.flush(why).map(|()| None)
    }
    fn flush_drive(&self) -> io::Result<()> {
        self.flush(Flush::Drive)
    }
    fn try_lock(&self, mode: LockMode) -> io::Result<bool>;
    fn unlock(&self) -> io::Result<()>;
    /// Closes a file that is unlocked, or keeps it for the next [`Disk::open_lock`].
    fn close_lock(self: Box<Self>) {}
}

pub const WORD_BYTES: usize = 8;

/// Offsets and lengths are multiples of [`WORD_BYTES`].
pub trait Memory: Send + Sync {
    fn read(&self, buffer: &mut [u8], offset: usize);
    /// It can fail on a full file system that copies on write.
    fn write(&self, bytes: &[u8], offset: usize) -> io::Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OpenMode {
    Read,
    /// Read and write a file that exists.
    Write,
    /// Read and append to a file that exists.
    Append,
    /// Read and write a file, creating it if need be.
    Ensure,
    /// Read and write a file that must not exist yet.
    Create,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LockMode {
    Shared,
    Exclusive,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    File,
    Dir,
    /// A symbolic link in a listing, a device, a pipe.
    Other,
}

impl From<std::fs::FileType> for FileKind {
    fn from(file_type: std::fs::FileType) -> Self {
        match (file_type.is_file(), file_type.is_dir()) {
            (true, _) => Self::File,
            (_, true) => Self::Dir,
            _ => Self::Other,
        }
    }
}

/// A time as the seam counts it.
pub fn nanoseconds(time: SystemTime) -> i64 {
    jiff::Timestamp::try_from(time).map_or(0, |time| time.as_nanosecond() as i64)
}

/// Every reason for which the engine flushes. The crash simulation leaves out each in turn, and must fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flush {
    /// The journal: the commit point.
    Commit,
    /// The journal, before recovery replays records that nobody may have flushed.
    Replay,
    /// The journal's header, before records of the new epoch overwrite those of the old.
    Epoch,
    /// The journal, after erased text has been wiped from it.
    Wiped,
    /// Records that are kept in a file of their own, and the names that lead to it.
    Saved,
    /// A file that the journal names, at a checkpoint.
    File,
    /// A directory above such a file.
    Directory,
    /// A drive's cache, after several files have been handed to it.
    Drive,
    /// The file system, at a checkpoint of many files.
    Many,
    /// The file system, in place of a file that cannot be opened.
    Unopenable,
    /// The file system, when the journal has vanished and no longer says what is unflushed.
    Orphans,
    /// The names that lead to the journal.
    JournalName,
    /// The name of the store itself.
    RootName,
    /// `sheaf.json`, before it gets its name.
    Marker,
    /// Staged content, which the journal refers to and does not hold.
    Staged,
    /// The name of staged content.
    StagedName,
    /// A copy of staged content, on a disk without hard links.
    Copied,
    /// A rewritten log, before it replaces the old one.
    Rewritten,
    /// Bytes set aside, before their original is destroyed.
    Aside,
    /// The names that lead to bytes set aside.
    AsideName,
}

/// Through which kernel and which mount a process sees the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Mount {
    /// Tells one start of a machine from another. On Windows it is the time of the start, give or take.
    pub boot: u64,
    pub device: u64,
    /// Changes when the drive is pulled and put back, or the store is copied. `None` where that cannot be seen.
    pub attachment: Option<u64>,
}

impl Mount {
    const BOOT_TOLERANCE_SECONDS: u64 = 5;

    /// Whether processes on the two mounts see each other's locks and shared memory.
    pub fn shares_locks_with(&self, other: &Self) -> bool {
        self.device == other.device && self.boot.abs_diff(other.boot) <= Self::BOOT_TOLERANCE_SECONDS
    }

    /// Whether what was written through `earlier`, and not flushed, is sure to be still there.
    pub fn has_cache_of(&self, earlier: &Self) -> bool {
        self.shares_locks_with(earlier) && self.attachment.is_some() && self.attachment == earlier.attachment
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Identity {
    /// Tells one file from another.
    pub id: u64,
    pub len: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Stat {
    pub kind: FileKind,
    pub stamp: Stamp,
}

/// Changes whenever a file does, unless it changes twice within one tick of the file system's clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Stamp {
    /// 0 where the system has none.
    pub inode: u64,
    pub len: u64,
    pub modified_ns: i64,
    pub changed_ns: i64,
}
