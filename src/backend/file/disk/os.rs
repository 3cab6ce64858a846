//! The real disk. Everything that differs between operating systems is here.

use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::io::{self, Seek, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
#[cfg(windows)]
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::PathBuf;
#[cfg(target_os = "linux")]
use std::sync::Arc;
use std::time::{Duration, SystemTime};

#[cfg(target_os = "linux")]
use rustix::fs::{AtFlags, CWD, FallocateFlags, RenameFlags, StatxFlags};
#[cfg(target_os = "linux")]
use rustix::io::Errno;

#[cfg(target_os = "linux")]
use super::idle_locks::{IdleLocks, Tag};
use super::mapping::Mapping;
use super::seam::{Disk, File, FileKind, Flush, LockMode, Memory, OpenMode, Stamp, Stat};

/// On Windows a virus scanner or an indexer may hold a file for a moment, which fails a rename.
const RENAME_RETRIES: u32 = if cfg!(windows) { 10 } else { 0 };

pub struct OsDisk {
    root: PathBuf,
    #[cfg(target_os = "linux")]
    idle_locks: Arc<IdleLocks>,
}

impl OsDisk {
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            #[cfg(target_os = "linux")]
            idle_locks: Arc::default(),
        }
    }

    fn locate(&self, path: &str) -> PathBuf {
        let mut full = PathBuf::with_capacity(self.root.as_os_str().len() + 1 + path.len());
        full.push(&self.root);
        full.push(path);
        full
    }

    fn open_file(&self, path: &str, mode: OpenMode) -> io::Result<fs::File> {
        let mut options = OpenOptions::new();
        options.read(true).write(mode != OpenMode::Read).append(mode == OpenMode::Append);
        options.create(mode == OpenMode::Ensure).create_new(mode == OpenMode::Create);
        // Without NONBLOCK, a named pipe in a document's place would hang the open.
        #[cfg(unix)]
        options.mode(0o600).custom_flags(rustix::fs::OFlags::NONBLOCK.bits().cast_signed());
        options.open(self.locate(path))
    }
}

impl Disk for OsDisk {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn File>> {
        Ok(Box::new(OsFile::new(self.open_file(path, mode)?)))
    }

    #[cfg(target_os = "linux")]
    fn open_lock(&self, path: &str, open_id: u64) -> io::Result<Box<dyn File>> {
        let tag = Tag::now(path, open_id);
        let is_linked = |file: &fs::File| rustix::fs::fstat(file).is_ok_and(|found| found.st_nlink > 0);
        let idle = tag.and_then(|tag| self.idle_locks.take(tag)).filter(is_linked);
        let file = idle.map_or_else(|| self.open_file(path, OpenMode::Ensure), Ok)?;
        Ok(Box::new(OsFile(file, tag.map(|tag| (self.idle_locks.clone(), tag)))))
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        fs::metadata(self.locate(path)).map(stat_of)
    }

    fn is_symlink(&self, path: &str) -> io::Result<bool> {
        Ok(fs::symlink_metadata(self.locate(path))?.is_symlink())
    }

    #[cfg(target_os = "linux")]
    fn identity(&self, path: &str) -> io::Result<u64> {
        match rustix::fs::statx(CWD, self.locate(path), AtFlags::empty(), StatxFlags::INO) {
            Err(Errno::NOSYS) => Ok(self.stat(path)?.stamp.inode),
            found => Ok(found?.stx_ino),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn identity(&self, path: &str) -> io::Result<u64> {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        Ok(BuildHasherDefault::<DefaultHasher>::new().hash_one(file_id::get_file_id(self.locate(path))?))
    }

    fn list(&self, path: &str) -> io::Result<Vec<(String, FileKind)>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), kind_of(entry.file_type()?)))
        };
        fs::read_dir(self.locate(path))?.map(describe).collect()
    }

    #[cfg(unix)]
    fn check_writable(&self, directory: &str) -> io::Result<()> {
        use rustix::fs::Access;
        Ok(rustix::fs::access(self.locate(directory), Access::WRITE_OK | Access::EXEC_OK)?)
    }

    fn make_dir(&self, path: &str) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        builder.mode(0o700);
        builder.recursive(path.is_empty()).create(self.locate(path))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        with_retries(RENAME_RETRIES, || fs::rename(self.locate(from), self.locate(to)))
    }

    #[cfg(target_os = "linux")]
    fn exchange(&self, a: &str, b: &str) -> io::Result<bool> {
        match rustix::fs::renameat_with(CWD, self.locate(a), CWD, self.locate(b), RenameFlags::EXCHANGE) {
            Ok(()) => Ok(true),
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => Ok(false),
            Err(errno) => Err(errno.into()),
        }
    }

    #[cfg(not(target_os = "linux"))]
    fn exchange(&self, _: &str, _: &str) -> io::Result<bool> {
        Ok(false)
    }

    fn link(&self, existing: &str, new: &str) -> io::Result<()> {
        fs::hard_link(self.locate(existing), self.locate(new))
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.locate(path))
    }

    fn remove_empty_dir(&self, path: &str) -> io::Result<()> {
        fs::remove_dir(self.locate(path))
    }

    fn remove_tree(&self, path: &str) -> io::Result<()> {
        fs::remove_dir_all(self.locate(path))
    }

    #[cfg(unix)]
    fn open_to_flush(&self, path: &str) -> io::Result<Box<dyn File>> {
        self.open(path, OpenMode::Read)
    }

    #[cfg(windows)]
    fn open_to_flush(&self, path: &str) -> io::Result<Box<dyn File>> {
        const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000; // Lets a directory be opened.
        let file = OpenOptions::new()
            .write(true)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
            .open(self.locate(path))?;
        Ok(Box::new(OsFile::new(file)))
    }

    #[cfg(target_os = "linux")]
    fn flush_all(&self, paths: &mut dyn Iterator<Item = &str>, _: Flush) -> io::Result<bool> {
        let mut flushed = Vec::new();
        for path in std::iter::once("").chain(paths) {
            let found = match fs::metadata(self.locate(path)) {
                Ok(found) => found.dev(),
                // What is gone or out of reach lies in a directory that is not.
                Err(_) if !path.is_empty() => continue,
                Err(error) => return Err(error),
            };
            if !flushed.contains(&found) {
                let inside = self.open_file(path, OpenMode::Read)?;
                rustix::fs::syncfs(&inside)?;
                // ext4 without a journal writes its last metadata after syncfs has emptied the drive's cache.
                inside.sync_all()?;
                flushed.push(found);
            }
        }
        Ok(true)
    }

    #[cfg(not(target_os = "linux"))]
    fn flush_all(&self, _: &mut dyn Iterator<Item = &str>, _: Flush) -> io::Result<bool> {
        Ok(false)
    }

    #[cfg(target_os = "linux")]
    fn cache_token(&self) -> Option<u128> {
        // Since Linux 6.8. The older mount id is reused, so it would miss a disk pulled and put back.
        const MNT_ID_UNIQUE: u32 = 0x4000;
        let flags = StatxFlags::from_bits_retain(MNT_ID_UNIQUE);
        let mount = rustix::fs::statx(CWD, &self.root, AtFlags::empty(), flags).ok()?;
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let both = format!("{boot} {} {}", mount.stx_mnt_id, mount.stx_ino);
        (mount.stx_mask & MNT_ID_UNIQUE != 0).then(|| xxhash_rust::xxh3::xxh3_128(both.as_bytes()))
    }

    #[cfg(not(target_os = "linux"))]
    fn cache_token(&self) -> Option<u128> {
        None
    }

    fn now_ns(&self) -> i64 {
        nanoseconds(SystemTime::now())
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("the operating system has no source of randomness")
    }

    fn pause(&self, duration: Duration) {
        if duration.is_zero() { std::thread::yield_now() } else { std::thread::sleep(duration) }
    }
}

/// A lock file knows where it is kept when idle.
struct OsFile(fs::File, #[cfg(target_os = "linux")] Option<(Arc<IdleLocks>, Tag)>);

impl OsFile {
    fn new(file: fs::File) -> Self {
        Self(
            file,
            #[cfg(target_os = "linux")]
            None,
        )
    }
}

impl File for OsFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        #[cfg(unix)]
        return self.0.read_at(buffer, offset);
        #[cfg(windows)]
        return self.0.seek_read(buffer, offset);
    }

    #[cfg(unix)]
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    #[cfg(windows)]
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.0.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => done += written,
            }
        }
        Ok(())
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        (&self.0).write_all(bytes)
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }

    fn set_modified(&self, time_ns: i64) -> io::Result<()> {
        self.0.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(time_ns.max(0).cast_unsigned()))
    }

    #[cfg(target_os = "linux")]
    fn reserve(&self, offset: u64, len: u64) -> io::Result<()> {
        match rustix::fs::fallocate(&self.0, FallocateFlags::KEEP_SIZE, offset, len) {
            Err(Errno::OPNOTSUPP) => Ok(()),
            // A full XFS refuses even room that the file has already.
            Err(Errno::NOSPC) if offset == 0 && self.0.metadata()?.blocks() * 512 >= len => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    #[cfg(target_os = "linux")]
    fn keep_in_place(&self) {
        use rustix::fs::{IFlags, ioctl_getflags, ioctl_setflags};
        let _ = ioctl_getflags(&self.0).and_then(|flags| ioctl_setflags(&self.0, flags | IFlags::NOCOW));
    }

    #[cfg(not(target_os = "linux"))]
    fn reserve(&self, _: u64, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn stat(&self) -> io::Result<Stat> {
        self.0.metadata().map(stat_of)
    }

    fn size(&self) -> io::Result<u64> {
        (&self.0).seek(io::SeekFrom::End(0))
    }

    fn map(&self, len: usize, is_writable: bool) -> io::Result<Box<dyn Memory>> {
        Ok(Box::new(Mapping::new(&self.0, len, is_writable)?))
    }

    #[cfg(target_os = "linux")]
    #[expect(unsafe_code)]
    fn begin_writing_out(&self) {
        use std::os::fd::AsRawFd;
        // SAFETY: it takes numbers alone, and the descriptor is open. With this flag it leaves any error of the
        // disk for the flush to report.
        unsafe { libc::sync_file_range(self.0.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }

    fn flush(&self, why: Flush) -> io::Result<()> {
        match why {
            Flush::Commit | Flush::Replay | Flush::Epoch => self.0.sync_data(),
            _ => self.0.sync_all(),
        }
    }

    // fs2 is called by trait path, because `std::fs::File` has methods of the same names.
    fn try_lock(&self, mode: LockMode) -> io::Result<bool> {
        let outcome = match mode {
            LockMode::Shared => fs2::FileExt::try_lock_shared(&self.0),
            LockMode::Exclusive => fs2::FileExt::try_lock_exclusive(&self.0),
        };
        match outcome {
            Err(error) if error.raw_os_error() == fs2::lock_contended_error().raw_os_error() => Ok(false),
            outcome => outcome.map(|()| true),
        }
    }

    fn unlock(&self) -> io::Result<()> {
        fs2::FileExt::unlock(&self.0)
    }

    #[cfg(target_os = "linux")]
    fn close_lock(self: Box<Self>) {
        if let Self(file, Some((idle_locks, tag))) = *self {
            idle_locks.keep(tag, file);
        }
    }
}

fn with_retries(retries: u32, mut attempt: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const SHARING_VIOLATION: i32 = 32;
    let is_held = |error: &io::Error| {
        error.kind() == io::ErrorKind::PermissionDenied || error.raw_os_error() == Some(SHARING_VIOLATION)
    };
    for retry in 0..retries {
        match attempt() {
            Err(error) if is_held(&error) => std::thread::sleep(Duration::from_millis(1 << retry)),
            outcome => return outcome,
        }
    }
    attempt()
}

fn kind_of(file_type: fs::FileType) -> FileKind {
    match (file_type.is_file(), file_type.is_dir()) {
        (true, _) => FileKind::File,
        (_, true) => FileKind::Dir,
        _ => FileKind::Other,
    }
}

fn nanoseconds(time: SystemTime) -> i64 {
    jiff::Timestamp::try_from(time).map_or(0, |time| time.as_nanosecond() as i64)
}

#[cfg(unix)]
fn stat_of(metadata: Metadata) -> Stat {
    let join =
        |seconds: i64, nanoseconds: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds);
    let stamp = Stamp {
        inode: metadata.ino(),
        len: metadata.len(),
        modified_ns: join(metadata.mtime(), metadata.mtime_nsec()),
        changed_ns: join(metadata.ctime(), metadata.ctime_nsec()),
    };
    Stat { kind: kind_of(metadata.file_type()), stamp }
}

#[cfg(windows)]
fn stat_of(metadata: Metadata) -> Stat {
    let modified_ns = metadata.modified().map_or(0, nanoseconds);
    let stamp = Stamp { inode: 0, len: metadata.len(), modified_ns, changed_ns: modified_ns };
    Stat { kind: kind_of(metadata.file_type()), stamp }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rename_of_a_held_file_is_retried_a_bounded_number_of_times() {
        let attempts_with = |failures: u32, kind: io::ErrorKind| {
            let mut attempts = 0;
            let outcome = with_retries(3, || {
                attempts += 1;
                if attempts <= failures { Err(kind.into()) } else { Ok(()) }
            });
            (attempts, outcome.is_ok())
        };
        assert_eq!(attempts_with(2, io::ErrorKind::PermissionDenied), (3, true));
        assert_eq!(attempts_with(99, io::ErrorKind::PermissionDenied), (4, false));
        assert_eq!(attempts_with(99, io::ErrorKind::NotFound), (1, false));
    }
}
