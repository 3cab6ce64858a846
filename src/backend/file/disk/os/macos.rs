//! macOS. Any other Unix takes the same code, without what only macOS has.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use super::unix::{identity_by_stat as identity, *};
use crate::backend::file::disk::seam::Mount;

pub fn check_replaceable(path: &Path) -> io::Result<()> {
    match is_locked(&fs::symlink_metadata(path)?) {
        true => Err(rustix::io::Errno::PERM.into()),
        false => Ok(()),
    }
}

pub fn exchange(_: &Path, _: &Path) -> io::Result<bool> {
    Ok(false)
}

pub fn reserve(_: &fs::File, _: u64, _: u64) -> io::Result<()> {
    Ok(())
}

/// APFS and ZFS copy on write.
pub fn overwrites_in_place(_: &fs::File) -> bool {
    false
}

pub fn begin_writing_out(_: &fs::File) {}

/// A plain `fsync` reaches the drive's cache. Rust's `sync_all` is `F_FULLFSYNC`, which empties all of that cache.
pub fn write_out(file: &fs::File) -> io::Result<Option<u64>> {
    rustix::fs::fsync(file)?;
    Ok(Some(file.metadata()?.dev()))
}

pub fn flush_file_systems(_: &Path, _: &mut dyn Iterator<Item = &str>) -> io::Result<bool> {
    Ok(false)
}

pub fn mount(root: &Path) -> Mount {
    let (device, inode) = fs::metadata(root).map_or((0, 0), |found| (found.dev(), found.ino()));
    let boot = boot_id();
    let attachment = boot.and(drive_id(root)).map(|drive| drive.rotate_left(32) ^ inode);
    Mount { boot: boot.unwrap_or(0), device, attachment }
}

#[cfg(target_os = "macos")]
use darwin::{boot_id, drive_id, is_locked};

#[cfg(target_os = "macos")]
mod darwin {
    use std::fs::{self, Metadata};
    use std::os::macos::fs::MetadataExt;
    use std::path::Path;

    /// As Finder's "Locked" and `chflags` make it.
    pub fn is_locked(found: &Metadata) -> bool {
        found.st_flags() & (libc::UF_IMMUTABLE | libc::SF_IMMUTABLE | libc::UF_APPEND | libc::SF_APPEND) != 0
    }

    #[expect(unsafe_code)]
    pub fn boot_id() -> Option<u64> {
        let mut uuid = [0u8; 64];
        let mut len = uuid.len();
        let name = c"kern.bootsessionuuid";
        // SAFETY: the name ends in a NUL, and the kernel writes at most `len` bytes to `uuid`.
        let status = unsafe {
            libc::sysctlbyname(name.as_ptr(), uuid.as_mut_ptr().cast(), &mut len, std::ptr::null_mut(), 0)
        };
        (status == 0).then(|| xxhash_rust::xxh3::xxh3_64(&uuid))
    }

    /// The inode of the drive's node in `/dev`. A drive that comes back gets a new node, and devfs counts on.
    pub fn drive_id(root: &Path) -> Option<u64> {
        let source = rustix::fs::statfs(root).ok()?.f_mntfromname.map(i8::cast_unsigned);
        let source = std::ffi::CStr::from_bytes_until_nul(&source).ok()?.to_str().ok()?;
        source.starts_with("/dev/").then(|| fs::metadata(source).ok())?.map(|node| node.st_ino())
    }
}

#[cfg(not(target_os = "macos"))]
fn is_locked(_: &fs::Metadata) -> bool {
    false
}

#[cfg(not(target_os = "macos"))]
fn boot_id() -> Option<u64> {
    None
}

#[cfg(not(target_os = "macos"))]
fn drive_id(_: &Path) -> Option<u64> {
    None
}
