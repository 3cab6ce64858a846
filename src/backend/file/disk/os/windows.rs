//! Windows.

use std::fs::{self, DirBuilder, Metadata, OpenOptions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, FileTypeExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::{Component, Path, PathBuf, Prefix};
use std::time::SystemTime;

use file_id::FileId;
use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::{
    DELETE, FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_DELETE_ON_CLOSE, FILE_FLAG_OPEN_REPARSE_POINT,
};
use windows_sys::Win32::System::IO::DeviceIoControl;
use windows_sys::Win32::System::Ioctl::{IOCTL_STORAGE_GET_HOTPLUG_INFO, STORAGE_HOTPLUG_INFO};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;

use crate::backend::address::is_windows_name;
use crate::backend::file::disk::seam::{Identity, Mount, Stamp, Stat, nanoseconds};

/// Refuses a name that Windows would take for a device, a stream or another file.
pub fn locate(root: &Path, path: &str) -> io::Result<PathBuf> {
    if path == ".." {
        return Ok(root.parent().unwrap_or(root).into());
    }
    let mut full = root.to_owned();
    for name in path.split('/').filter(|name| !name.is_empty()) {
        if !is_windows_name(name) {
            return Err(io::Error::new(ErrorKind::InvalidFilename, "Windows does not allow that name"));
        }
        full.push(name);
    }
    Ok(full)
}

pub fn open_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    // It lets a directory be opened.
    options.custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    options
}

pub fn open(options: &OpenOptions, path: &Path) -> io::Result<fs::File> {
    options.open(path).map_err(as_busy)
}

pub fn open_to_flush(path: &Path) -> io::Result<fs::File> {
    open_options().write(true).open(path)
}

pub fn dir_builder() -> DirBuilder {
    DirBuilder::new()
}

pub fn check_writable(_: &Path) -> io::Result<()> {
    Ok(())
}

/// A program that has the file open and does not allow its deletion, as Excel does, makes this open fail.
pub fn check_replaceable(path: &Path) -> io::Result<()> {
    let flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT;
    OpenOptions::new().access_mode(DELETE).custom_flags(flags).open(path).map(drop).map_err(as_busy)
}

/// A rename over an open file fails with "access denied", and not with a sharing violation.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to).map_err(|error| match error.kind() {
        ErrorKind::PermissionDenied if to.is_dir() => io::Error::new(ErrorKind::IsADirectory, error),
        ErrorKind::PermissionDenied => io::Error::new(ErrorKind::ResourceBusy, error),
        _ => as_busy(error),
    })
}

pub fn exchange(_: &Path, _: &Path) -> io::Result<bool> {
    Ok(false)
}

/// The file is opened without sharing, so that it is either gone at once or left as it is.
pub fn remove_file(path: &Path) -> io::Result<()> {
    let flags = FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT;
    match OpenOptions::new().access_mode(DELETE).share_mode(0).custom_flags(flags).open(path) {
        Ok(_) => Ok(()),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => remove_read_only(path, error),
        Err(error) => Err(as_busy(error)),
    }
}

/// Git makes its objects read-only, which on Unix does not keep a file from being removed.
#[expect(clippy::permissions_set_readonly_false, reason = "on Windows it clears one attribute")]
fn remove_read_only(path: &Path, refusal: io::Error) -> io::Result<()> {
    let found = fs::symlink_metadata(path)?;
    let mut permissions = found.permissions();
    if found.is_dir() {
        return Err(io::Error::new(ErrorKind::IsADirectory, refusal));
    }
    if !permissions.readonly() {
        return Err(refusal);
    }
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)?;
    fs::remove_file(path)
}

pub fn remove_tree(path: &Path) -> io::Result<()> {
    if fs::symlink_metadata(path)?.is_symlink() {
        return fs::remove_dir(path);
    }
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let kind = entry.file_type()?;
        let remove = if kind.is_dir() || kind.is_symlink_dir() { remove_tree } else { remove_file };
        match remove(&entry.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            outcome => outcome?,
        }
    }
    fs::remove_dir(path).map_err(as_busy)
}

fn as_busy(error: io::Error) -> io::Error {
    match error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed()) {
        true => io::Error::new(ErrorKind::ResourceBusy, error),
        false => error,
    }
}

pub fn has_a_name(_: &fs::File) -> bool {
    true
}

pub fn read_at(file: &fs::File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    file.seek_read(buffer, offset)
}

pub fn write_at(file: &fs::File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let mut done = 0;
    while done < bytes.len() {
        match file.seek_write(&bytes[done..], offset + done as u64)? {
            0 => return Err(ErrorKind::WriteZero.into()),
            written => done += written,
        }
    }
    Ok(())
}

pub fn reserve(_: &fs::File, _: u64, _: u64) -> io::Result<()> {
    Ok(())
}

/// Windows does not promise that a mapping shows what is written through the file.
pub fn overwrites_in_place(_: &fs::File) -> bool {
    true
}

pub fn begin_writing_out(_: &fs::File) {}

pub fn write_out(file: &fs::File) -> io::Result<Option<u64>> {
    file.sync_all().map(|()| None)
}

pub fn flush_file_systems(_: &Path, _: &mut dyn Iterator<Item = &str>) -> io::Result<bool> {
    Ok(false)
}

pub fn identity(path: &Path) -> io::Result<Identity> {
    Ok(Identity { id: hash(file_id::get_low_res_file_id(path)?), len: fs::metadata(path)?.len() })
}

pub fn stat_of(metadata: &Metadata) -> Stat {
    let modified_ns = metadata.modified().map_or(0, nanoseconds);
    let stamp = Stamp { inode: 0, len: metadata.len(), modified_ns, changed_ns: modified_ns };
    Stat { kind: metadata.file_type().into(), stamp }
}

/// Nothing tells that a drive was pulled and put back, so only one that cannot be pulled has an attachment.
#[expect(unsafe_code)]
pub fn mount(root: &Path) -> Mount {
    // SAFETY: it takes nothing, and returns a number.
    let uptime_ms = unsafe { GetTickCount64() };
    let now_ms = nanoseconds(SystemTime::now()).cast_unsigned() / 1_000_000;
    let volume = volume_of(root);
    let holds_windows = std::env::var_os("SystemRoot").is_some_and(|path| volume_of(path.as_ref()) == volume);
    let is_fixed = volume.is_some() && (holds_windows || is_built_in(root) == Some(true));
    Mount {
        boot: now_ms.saturating_sub(uptime_ms) / 1000,
        device: volume.unwrap_or(0),
        attachment: file_id::get_low_res_file_id(root).ok().filter(|_| is_fixed).map(hash),
    }
}

fn volume_of(path: &Path) -> Option<u64> {
    match file_id::get_low_res_file_id(path).ok()? {
        FileId::LowRes { volume_serial_number, .. } => Some(volume_serial_number.into()),
        _ => None,
    }
}

#[expect(unsafe_code)]
fn is_built_in(root: &Path) -> Option<bool> {
    let root = fs::canonicalize(root).ok()?;
    let Component::Prefix(prefix) = root.components().next()? else { return None };
    let Prefix::VerbatimDisk(letter) = prefix.kind() else { return None };
    let drive = PathBuf::from(format!(r"{}:\", letter as char));
    // Another volume may be mounted in a folder of this drive.
    if volume_of(&drive) != volume_of(&root) {
        return None;
    }
    let volume = OpenOptions::new().access_mode(0).open(format!(r"\\.\{}:", letter as char)).ok()?;
    let mut about = STORAGE_HOTPLUG_INFO::default();
    let mut len = 0;
    // SAFETY: the handle is open, and the system writes at most the size given to `about`.
    let status = unsafe {
        DeviceIoControl(
            volume.as_raw_handle(),
            IOCTL_STORAGE_GET_HOTPLUG_INFO,
            std::ptr::null(),
            0,
            (&raw mut about).cast(),
            size_of_val(&about) as u32,
            &mut len,
            std::ptr::null_mut(),
        )
    };
    (status != 0).then_some([about.MediaRemovable, about.MediaHotplug, about.DeviceHotplug] == [0; 3])
}

fn hash(id: FileId) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(id)
}
