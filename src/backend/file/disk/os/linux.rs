//! Linux.

use std::fs;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, FallocateFlags, RenameFlags, StatxAttributes, StatxFlags, major, minor};
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_64;

pub use super::unix::*;
use crate::backend::file::disk::seam::{Identity, Mount};

pub fn identity(path: &Path) -> io::Result<Identity> {
    match rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::INO | StatxFlags::SIZE) {
        Ok(found) => Ok(Identity { id: found.stx_ino, len: found.stx_size }),
        Err(Errno::NOSYS) => identity_by_stat(path),
        Err(errno) => Err(errno.into()),
    }
}

pub fn check_replaceable(path: &Path) -> io::Result<()> {
    let fixed = StatxAttributes::IMMUTABLE | StatxAttributes::APPEND;
    match rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty()) {
        Ok(found) if found.stx_attributes.intersects(fixed) => Err(Errno::PERM.into()),
        Ok(found) if found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT) => {
            Err(io::Error::other("something is mounted there"))
        }
        Ok(_) | Err(Errno::NOSYS) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

pub fn exchange(a: &Path, b: &Path) -> io::Result<bool> {
    match rustix::fs::renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE) {
        Ok(()) => Ok(true),
        Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => Ok(false),
        Err(errno) => Err(errno.into()),
    }
}

pub fn reserve(file: &fs::File, offset: u64, len: u64) -> io::Result<()> {
    match rustix::fs::fallocate(file, FallocateFlags::KEEP_SIZE, offset, len) {
        Err(Errno::OPNOTSUPP) => Ok(()),
        // A full XFS refuses even room that the file has already.
        Err(Errno::NOSPC) if offset == 0 && file.metadata()?.blocks() * 512 >= len => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// XFS is not among them, as it copies on write once `cp` has shared a file's blocks.
pub fn overwrites_in_place(file: &fs::File) -> bool {
    rustix::fs::fstatfs(file).is_ok_and(|found| {
        [libc::EXT4_SUPER_MAGIC, libc::TMPFS_MAGIC].iter().any(|&magic| found.f_type as u64 == magic as u64)
    })
}

#[expect(unsafe_code)]
pub fn begin_writing_out(file: &fs::File) {
    // SAFETY: it takes numbers alone, and the descriptor is open. With this flag it leaves any error of the
    // disk for the flush to report.
    unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
}

pub fn write_out(file: &fs::File) -> io::Result<Option<u64>> {
    file.sync_all().map(|()| None)
}

pub fn flush_file_systems(root: &Path, paths: &mut dyn Iterator<Item = &str>) -> io::Result<bool> {
    let mut flushed = Vec::new();
    for path in std::iter::once("").chain(paths) {
        let full = root.join(path);
        let device = match fs::metadata(&full) {
            Ok(found) => found.dev(),
            // What is gone or out of reach lies in a directory that is not.
            Err(_) if !path.is_empty() => continue,
            Err(error) => return Err(error),
        };
        if flushed.contains(&device) {
            continue;
        }
        let inside = open_to_flush(&full)?;
        // The kernel may not pass `syncfs` on to a FUSE file system, and then reports success.
        if rustix::fs::fstatfs(&inside)?.f_type as u64 == libc::FUSE_SUPER_MAGIC as u64 {
            return Ok(false);
        }
        rustix::fs::syncfs(&inside)?;
        // ext4 without a journal writes its last metadata after syncfs has emptied the drive's cache.
        inside.sync_all()?;
        flushed.push(device);
    }
    Ok(true)
}

pub fn mount(root: &Path) -> Mount {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok();
    let (device, inode) = fs::metadata(root).map_or((0, 0), |found| (found.dev(), found.ino()));
    let attachment = unique_mount_id(root).or_else(|| drive_id(root, device)).filter(|_| boot.is_some());
    Mount {
        boot: boot.map_or(0, |id| xxh3_64(&id)),
        device,
        attachment: attachment.map(|id| xxh3_64(format!("{id} {inode}").as_bytes())),
    }
}

/// Since Linux 6.8. The older mount id is reused, so it would miss a drive that was pulled and put back.
fn unique_mount_id(root: &Path) -> Option<String> {
    const MNT_ID_UNIQUE: u32 = 0x4000;
    let found = rustix::fs::statx(CWD, root, AtFlags::empty(), StatxFlags::from_bits_retain(MNT_ID_UNIQUE));
    found.ok().filter(|found| found.stx_mask & MNT_ID_UNIQUE != 0).map(|found| found.stx_mnt_id.to_string())
}

/// A drive that comes back gets a new node in sysfs, and new media or a new loop file a new `diskseq`.
fn drive_id(root: &Path, device: u64) -> Option<String> {
    // btrfs, for one, reports a device that is not the drive's.
    let drive = match major(device) {
        0 => match mount_source(root)? {
            Source::Drive(drive) => drive,
            Source::Fixed(mount_id) => return Some(mount_id),
        },
        _ => device,
    };
    let node = fs::canonicalize(format!("/sys/dev/block/{}:{}", major(drive), minor(drive))).ok()?;
    let sequence = |directory: &Path| fs::read_to_string(directory.join("diskseq")).ok();
    let sequence = sequence(&node).or_else(|| sequence(node.parent()?));
    Some(format!("{} {sequence:?}", fs::metadata(&node).ok()?.ino()))
}

enum Source {
    Drive(u64),
    /// Memory, or a container's own file system: nothing that can be pulled.
    Fixed(String),
}

fn mount_source(root: &Path) -> Option<Source> {
    let directory = fs::File::open(root).ok()?;
    let about = fs::read_to_string(format!("/proc/self/fdinfo/{}", directory.as_raw_fd())).ok()?;
    let mount_id = about.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim();
    let mounts = fs::read_to_string("/proc/self/mountinfo").ok()?;
    let line = mounts.lines().find(|line| line.split(' ').next() == Some(mount_id))?;
    let mut fields = line.split_once(" - ")?.1.split(' ');
    if let "tmpfs" | "overlay" = fields.next()? {
        return Some(Source::Fixed(mount_id.into()));
    }
    let source = fs::metadata(fields.next()?).ok()?;
    source.file_type().is_block_device().then(|| Source::Drive(source.rdev()))
}
