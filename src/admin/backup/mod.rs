//! Backups: a tar archive of a store's files, compressed with zstd, whose last file lists their blake3 hashes as
//! `b3sum` does.

mod archive;
mod restore;
mod spool;

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::Path;

pub use archive::Archive;
pub use restore::restore;
use serde::Serialize;

use self::spool::Spool;
use crate::backend::marker::{self, ATTRIBUTES, MARKER};
use crate::error::{Damage, Error, Result};
use crate::repo::Repo;

const CHECKSUMS: &str = "BLAKE3SUMS";

/// What an archive holds.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Archived {
    /// How many files, without the archive's own.
    pub files: u64,
    /// Their bytes, uncompressed.
    pub bytes: u64,
    /// What a backup could not read.
    pub left_out: Vec<Damage>,
}

pub fn backup(repo: &Repo, path: &Path, progress: &mut dyn FnMut(u64)) -> Result<Archived> {
    let failure = |cause| Error::io(path, cause);
    if path.symlink_metadata().is_ok() {
        return Err(Error::exists("file", path.display()));
    }
    let directory = path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
    let mut temp =
        tempfile::Builder::new().prefix(".sheaf-backup-").tempfile_in(directory).map_err(failure)?;
    let mut spool = Spool::new(directory, progress)?;
    spool.take(&**repo.backend())?;
    spool.take_outside_chunks(repo)?;
    let archived = write(spool, temp.as_file_mut(), directory).map_err(failure)?;
    temp.as_file().sync_all().map_err(failure)?;
    // The name is claimed first, since a rename that refuses to replace needs hard links on some disks.
    File::create_new(path).map_err(failure)?;
    temp.persist(path).map_err(|error| failure(error.error))?;
    if cfg!(unix) {
        File::open(directory).and_then(|directory| directory.sync_all()).map_err(failure)?;
    }
    Ok(archived)
}

fn write(spool: Spool, out: &mut File, scratch: &Path) -> io::Result<Archived> {
    let mut encoder = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    let (mut tar, mut checksums) =
        (tar::Builder::new(encoder), BufWriter::new(tempfile::tempfile_in(scratch)?));
    let mut add = |path: &str, size: u64, content: &mut dyn Read| {
        let mut content = Hashing::new(content);
        append(&mut tar, path, size, &mut content)?;
        checksums.write_all(content.checksum_line(path).as_bytes())
    };
    for (path, text) in [(MARKER, &*marker::content()), ATTRIBUTES] {
        add(path, text.len() as u64, &mut text.as_bytes())?;
    }
    let archived = spool.drain(&mut add)?;
    let mut checksums = checksums.into_inner()?;
    let size = checksums.stream_position()?;
    checksums.rewind().and_then(|()| append(&mut tar, CHECKSUMS, size, &mut checksums))?;
    tar.into_inner()?.finish().map(|_| archived)
}

fn append(tar: &mut tar::Builder<impl Write>, path: &str, size: u64, content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(size);
    header.set_mode(0o600);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(jiff::Timestamp::now().as_second().unsigned_abs());
    tar.append_data(&mut header, path, content)
}

struct Hashing<R>(R, blake3::Hasher);

impl<R: Read> Hashing<R> {
    fn new(content: R) -> Self {
        Self(content, blake3::Hasher::new())
    }

    fn checksum_line(&self, path: &str) -> String {
        let escaped = path.replace('\n', "\\n").replace('\r', "\\r");
        format!("{}{}  {escaped}\n", if escaped == path { "" } else { "\\" }, self.1.finalize())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&read| _ = self.1.update(&buffer[..read]))
    }
}
