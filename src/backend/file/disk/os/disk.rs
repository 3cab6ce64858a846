//! The store's directory on the real disk.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::file::OsFile;
use super::idle_locks::{IdleLocks, Tag};
use super::system;
use crate::backend::file::disk::seam::{
    Disk, File, FileKind, Flush, Identity, Mount, OpenMode, Stat, nanoseconds,
};

pub struct OsDisk {
    root: PathBuf,
    idle_locks: Arc<IdleLocks>,
    opened_at: Instant,
}

impl OsDisk {
    pub fn new(root: PathBuf) -> Self {
        Self { root, idle_locks: Arc::default(), opened_at: Instant::now() }
    }

    fn locate(&self, path: &str) -> io::Result<PathBuf> {
        system::locate(&self.root, path)
    }

    fn open_file(&self, path: &str, mode: OpenMode) -> io::Result<fs::File> {
        let mut options = system::open_options();
        options.read(true).write(mode != OpenMode::Read).append(mode == OpenMode::Append);
        options.create(mode == OpenMode::Ensure).create_new(mode == OpenMode::Create);
        system::open(&options, &self.locate(path)?)
    }
}

impl Disk for OsDisk {
    fn open(&self, path: &str, mode: OpenMode) -> io::Result<Box<dyn File>> {
        Ok(Box::new(OsFile::new(self.open_file(path, mode)?)))
    }

    fn open_lock(&self, path: &str, generation: u64) -> io::Result<Box<dyn File>> {
        let Some(tag) = Tag::now(path, generation) else { return self.open(path, OpenMode::Ensure) };
        let file = match self.idle_locks.take(tag).filter(system::has_a_name) {
            Some(file) => file,
            None => self.open_file(path, OpenMode::Ensure)?,
        };
        Ok(Box::new(OsFile::kept_when_idle(file, self.idle_locks.clone(), tag)))
    }

    fn stat(&self, path: &str) -> io::Result<Stat> {
        fs::metadata(self.locate(path)?).map(|metadata| system::stat_of(&metadata))
    }

    fn is_symlink(&self, path: &str) -> io::Result<bool> {
        Ok(fs::symlink_metadata(self.locate(path)?)?.is_symlink())
    }

    fn identity(&self, path: &str) -> io::Result<Identity> {
        system::identity(&self.locate(path)?)
    }

    fn list(&self, path: &str) -> io::Result<Vec<(String, FileKind)>> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into_owned(), entry.file_type()?.into()))
        };
        fs::read_dir(self.locate(path)?)?.map(describe).collect()
    }

    fn check_writable(&self, directory: &str) -> io::Result<()> {
        system::check_writable(&self.locate(directory)?)
    }

    fn check_replaceable(&self, path: &str) -> io::Result<()> {
        system::check_replaceable(&self.locate(path)?)
    }

    fn make_dir(&self, path: &str) -> io::Result<()> {
        system::dir_builder().recursive(path.is_empty()).create(self.locate(path)?)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        system::rename(&self.locate(from)?, &self.locate(to)?)
    }

    fn exchange(&self, a: &str, b: &str) -> io::Result<bool> {
        system::exchange(&self.locate(a)?, &self.locate(b)?)
    }

    fn link(&self, existing: &str, new: &str) -> io::Result<()> {
        fs::hard_link(self.locate(existing)?, self.locate(new)?)
    }

    fn remove_file(&self, path: &str) -> io::Result<()> {
        system::remove_file(&self.locate(path)?)
    }

    fn remove_when_closed(&self, path: &str) -> io::Result<()> {
        fs::remove_file(self.locate(path)?)
    }

    fn remove_empty_dir(&self, path: &str) -> io::Result<()> {
        fs::remove_dir(self.locate(path)?)
    }

    fn remove_tree(&self, path: &str) -> io::Result<()> {
        system::remove_tree(&self.locate(path)?)
    }

    fn open_to_flush(&self, path: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(OsFile::new(system::open_to_flush(&self.locate(path)?)?)))
    }

    fn flush_all(&self, paths: &mut dyn Iterator<Item = &str>, _: Flush) -> io::Result<bool> {
        system::flush_file_systems(&self.root, paths)
    }

    fn mount(&self) -> Mount {
        system::mount(&self.root)
    }

    fn now_ns(&self) -> i64 {
        nanoseconds(SystemTime::now())
    }

    fn elapsed(&self) -> Duration {
        self.opened_at.elapsed()
    }

    fn random(&self) -> u64 {
        getrandom::u64().expect("the operating system has no source of randomness")
    }

    fn pause(&self, duration: Duration) {
        if duration.is_zero() { std::thread::yield_now() } else { std::thread::sleep(duration) }
    }
}
