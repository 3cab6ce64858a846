//! Keeps parts as files, for other processes and later ones. A failure here costs only time, so none is an error.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use tantivy::directory::OwnedBytes;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::blocks::{self, Content};
use super::part::Part;
use crate::backend::{Folder, derived};

/// Changes whenever words, parts or blocks do. Files of another version fail their checksums, and are made again.
const VERSION: u64 = 1;
const EXTENSION: &str = ".part";
/// Smaller parts are read whole. They are the ones that other processes keep replacing.
const IN_MEMORY_BYTES: usize = 256 << 10;
/// After this a process no longer waits for another to build the index, and builds its own.
const LOCK_WAIT: Duration = Duration::from_secs(120);

/// The files of one index. While it lives, no other process builds that index.
pub struct SegmentFiles {
    directory: PathBuf,
    prefix: String,
    lock: Option<File>,
}

/// The file that a part will become. It is made before any text is read: erasing a folder removes it, and so keeps
/// text that was read before the erasure from being saved after it.
pub struct Draft(NamedTempFile);

impl SegmentFiles {
    pub fn open(directory: PathBuf, corpus: &str) -> Self {
        let prefix = format!("{:032x}-", xxh3_128(corpus.as_bytes()));
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.read(true).write(true).create(true).open(directory.join(format!("{prefix}.lock")));
        let (lock, began) = (file.ok(), Instant::now());
        let is_taken = |file: &File| matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
        while lock.as_ref().is_some_and(is_taken) && began.elapsed() < LOCK_WAIT {
            std::thread::sleep(
                (began.elapsed() / 8).clamp(Duration::from_micros(100), Duration::from_millis(20)),
            );
        }
        Self { directory, prefix, lock }
    }

    /// The names of the parts. What a killed process has left is removed.
    pub fn names(&self) -> HashSet<String> {
        let all = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let own = all
            .filter_map(|file| file.file_name().into_string().ok())
            .filter(|name| name.starts_with(&self.prefix));
        let (parts, others): (HashSet<_>, _) = own.partition(|name| name.ends_with(EXTENSION));
        others.iter().filter(|name| !name.ends_with(".lock")).for_each(|name| self.remove(name));
        parts
    }

    /// A part that cannot be read is removed.
    pub fn load(&self, name: &str) -> Option<Part> {
        let open = || {
            let (mut file, mut prefix) = (File::open(self.directory.join(name))?, [0; derived::PREFIX_BYTES]);
            file.read_exact(&mut prefix)?;
            let mut content = Content::in_file(
                self.directory.join(name),
                derived::list_bytes(prefix),
                file.metadata()?.len(),
                seed(name),
            );
            if content.len() <= IN_MEMORY_BYTES {
                content = Content::Memory(content.read(0..content.len())?);
            }
            Part::open(name.into(), content)
        };
        open().inspect_err(|_| self.remove(name)).ok()
    }

    pub fn remove(&self, name: &str) {
        // If it stays, it is found to be out of date again.
        let _ = fs::remove_file(self.directory.join(name));
    }

    pub fn draft(&self) -> Option<Draft> {
        tempfile::Builder::new()
            .prefix(&self.prefix)
            .rand_bytes(16)
            .tempfile_in(&self.directory)
            .ok()
            .map(Draft)
    }

    pub fn save(&self, Draft(mut file): Draft, sources: &[Folder], content: &OwnedBytes) -> Option<Part> {
        let name = format!("{}{EXTENSION}", file.path().file_name()?.to_str()?);
        let mut write = || -> io::Result<()> {
            let mut out = BufWriter::with_capacity(IN_MEMORY_BYTES, &mut file);
            out.write_all(&derived::list_of(sources.iter()))?;
            blocks::sealed(content, seed(&name)).try_for_each(|block| out.write_all(&block))?;
            out.flush()
        };
        write().ok()?;
        file.persist(self.directory.join(&name)).ok()?;
        self.load(&name)
    }
}

impl Drop for SegmentFiles {
    fn drop(&mut self) {
        // Closing is not enough: a child forked meanwhile has the descriptor too.
        let _ = self.lock.as_ref().map(File::unlock);
    }
}

fn seed(name: &str) -> u64 {
    xxh3_64(name.as_bytes()) ^ (VERSION << 48)
}
