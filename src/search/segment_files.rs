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
use crate::backend::file::disk::{self, Disk, LockMode, OpenMode, OsDisk};
use crate::backend::{Folder, derived};

/// Changes whenever words, parts or blocks do. Files of another version fail their checksums, and are made again.
const VERSION: u64 = 2;
const EXTENSION: &str = ".part";
/// Smaller parts are read whole. They are the ones that other processes keep replacing.
const IN_MEMORY_BYTES: usize = 256 << 10;
/// How long a process waits for another to build the index, before it builds its own. The other may be stopped.
const LOCK_WAIT: Duration = Duration::from_millis(100);

/// The files of one index.
pub struct SegmentFiles {
    directory: PathBuf,
    prefix: String,
    /// With it, other processes wait a little for this one's parts.
    lock: Option<Box<dyn disk::File>>,
}

/// The file that a part will become. It is made before any text is read: erasing a folder removes it, and so keeps
/// text that was read before the erasure from being saved after it.
pub struct Draft(NamedTempFile);

impl SegmentFiles {
    pub fn open(directory: PathBuf, corpus: &str) -> Self {
        let prefix = format!("{:032x}-", xxh3_128(corpus.as_bytes()));
        let file = OsDisk::new(directory.clone()).open(&format!("{prefix}.lock"), OpenMode::Ensure);
        Self { directory, prefix, lock: file.ok().filter(|file| lock_soon(&**file)) }
    }

    /// The names of the parts. What a killed process has left is removed.
    pub fn names(&self) -> HashSet<String> {
        let all = fs::read_dir(&self.directory).into_iter().flatten().flatten();
        let own = all
            .filter_map(|file| file.file_name().into_string().ok())
            .filter(|name| name.starts_with(&self.prefix));
        let (parts, others): (HashSet<_>, _) = own.partition(|name| name.ends_with(EXTENSION));
        if self.lock.is_some() {
            others.iter().filter(|name| !name.ends_with(".lock")).for_each(|name| self.remove(name));
        }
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
        // In lower case, since some disks list every name so.
        let name = format!("{}{:016x}", self.prefix, getrandom::u64().ok()?);
        tempfile::Builder::new().prefix(&name).rand_bytes(0).tempfile_in(&self.directory).ok().map(Draft)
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
        let _ = self.lock.as_ref().map(|lock| lock.unlock());
    }
}

fn lock_soon(file: &dyn disk::File) -> bool {
    let began = Instant::now();
    loop {
        match file.try_lock(LockMode::Exclusive) {
            Ok(false) if began.elapsed() < LOCK_WAIT => std::thread::sleep(Duration::from_millis(1)),
            outcome => return outcome.unwrap_or(false),
        }
    }
}

fn seed(name: &str) -> u64 {
    xxh3_64(name.as_bytes()) ^ (VERSION << 48)
}
