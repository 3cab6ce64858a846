//! What Linux and macOS have in common.

use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags};

use crate::backend::file::disk::seam::{Identity, Stamp, Stat};

pub fn locate(root: &Path, path: &str) -> io::Result<PathBuf> {
    let mut full = PathBuf::with_capacity(root.as_os_str().len() + 1 + path.len());
    full.push(root);
    full.push(path);
    Ok(full)
}

pub fn open_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    // Without NONBLOCK, a named pipe in a document's place would hang the open.
    options.mode(0o600).custom_flags(OFlags::NONBLOCK.bits().cast_signed());
    options
}

pub fn open(options: &OpenOptions, path: &Path) -> io::Result<fs::File> {
    options.open(path)
}

pub fn open_to_flush(path: &Path) -> io::Result<fs::File> {
    open_options().read(true).open(path)
}

pub fn dir_builder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

pub fn check_writable(directory: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(directory, Access::WRITE_OK | Access::EXEC_OK)?)
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path)
}

pub fn has_a_name(file: &fs::File) -> bool {
    rustix::fs::fstat(file).is_ok_and(|found| found.st_nlink > 0)
}

pub fn read_at(file: &fs::File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub fn write_at(file: &fs::File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub fn identity_by_stat(path: &Path) -> io::Result<Identity> {
    fs::metadata(path).map(|found| Identity { id: found.ino(), len: found.len() })
}

pub fn stat_of(metadata: &Metadata) -> Stat {
    let join =
        |seconds: i64, nanoseconds: i64| seconds.saturating_mul(1_000_000_000).saturating_add(nanoseconds);
    let stamp = Stamp {
        inode: metadata.ino(),
        len: metadata.len(),
        modified_ns: join(metadata.mtime(), metadata.mtime_nsec()),
        changed_ns: join(metadata.ctime(), metadata.ctime_nsec()),
    };
    Stat { kind: metadata.file_type().into(), stamp }
}
