//! Reads an archive, and trusts nothing in it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

use super::{Archived, CHECKSUMS, Hashing};
use crate::backend::marker::{self, ATTRIBUTES, MARKER};
use crate::backend::{Folder, Schema, check_entry, folder_of};
use crate::error::{Damage, Error, Result};

const SMALL_BYTES: u64 = 4096;

/// A backup that has been verified from its first byte to its last.
#[derive(Debug)]
pub struct Archive {
    path: PathBuf,
    file: File,
    contents: Archived,
    pub(super) checksum: blake3::Hash,
}

/// Is given a folder, an entry of it, and that entry's size and content.
pub type Visit<'a> = dyn FnMut(&Folder, &str, u64, &mut dyn Read) -> Result<()> + 'a;

impl Archive {
    pub(crate) fn verify(path: &Path, schema: &dyn Schema) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::io(path, cause))?;
        let mut archive =
            Self { path: path.into(), file, contents: Archived::default(), checksum: [0; 32].into() };
        let mut contents = Archived::default();
        archive.checksum = archive.read(schema, &mut |_, _, size, _| {
            (contents.files, contents.bytes) = (contents.files + 1, contents.bytes + size);
            Ok(())
        })?;
        Ok(Self { contents, ..archive })
    }

    /// What it holds.
    pub fn contents(&self) -> &Archived {
        &self.contents
    }

    /// Returns the hash of its checksums, once all of them have matched.
    pub(super) fn read(&self, schema: &dyn Schema, visit: &mut Visit) -> Result<blake3::Hash> {
        let broken = |cause: io::Error| self.damage(format!("is not a whole Sheaf backup: {cause}"));
        let in_temp = |cause| Error::io(std::env::temp_dir(), cause);
        let decoder = (&self.file).rewind().and_then(|()| zstd::Decoder::new(&self.file)).map_err(broken)?;
        let (mut tar, mut computed) =
            (tar::Archive::new(decoder), BufWriter::new(tempfile::tempfile().map_err(in_temp)?));
        let mut checksum = None;
        for (index, entry) in tar.entries().map_err(broken)?.enumerate() {
            let entry = entry.map_err(broken)?;
            let (path, size) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.size());
            if !entry.header().entry_type().is_file()
                || checksum.is_some()
                || (index == 0) != (path == MARKER)
            {
                return Err(
                    self.damage(format!("is not as Sheaf writes a backup: it has {path:?} out of place"))
                );
            }
            let mut content = Hashing::new(entry);
            match &*path {
                CHECKSUMS => {
                    computed.rewind().map_err(in_temp)?;
                    self.compare(BufReader::new(&mut content), BufReader::new(computed.get_ref()))?;
                    checksum = Some(content.1.finalize());
                    continue;
                }
                MARKER => self.check_format(&mut content)?,
                path if path == ATTRIBUTES.0 => {}
                _ => {
                    let folder = folder_of(schema, &path).filter(|folder| check_entry(folder.path()).is_ok());
                    let place = folder
                        .as_ref()
                        .and_then(|folder| Some((folder, path.get(folder.path().len() + 1..)?)));
                    let place = place.filter(|(_, entry)| check_entry(entry).is_ok());
                    let (folder, entry) =
                        place.filter(|(folder, _)| !folder.path().starts_with('.')).ok_or_else(|| {
                            self.damage(format!("holds {path:?}, which is no path inside a store"))
                        })?;
                    visit(folder, entry, size, &mut content)?;
                }
            }
            io::copy(&mut content, &mut io::sink()).map_err(broken)?;
            computed.write_all(content.checksum_line(&path).as_bytes()).map_err(in_temp)?;
        }
        // The frame's own checksum comes after the end of the tar archive.
        io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(broken)?;
        checksum.ok_or_else(|| self.damage(format!("is not a whole Sheaf backup: it has no {CHECKSUMS}")))
    }

    fn check_format(&self, content: impl Read) -> Result<()> {
        let content = io::read_to_string(content.take(SMALL_BYTES)).map_err(|cause| self.damage(cause))?;
        marker::check(|| format!("{}: {MARKER}", self.path.display()), content.as_bytes())
    }

    fn compare(&self, mut stated: impl BufRead, computed: impl BufRead) -> Result<()> {
        for line in computed.lines().chain([Ok(String::new())]) {
            let (line, mut found) =
                (line.map_err(|cause| Error::io(std::env::temp_dir(), cause))?, String::new());
            (&mut stated).take(SMALL_BYTES).read_line(&mut found).map_err(|cause| self.damage(cause))?;
            if found.trim_end_matches('\n') != line {
                let name = line.split_once("  ").or(found.split_once("  ")).unwrap_or_default().1.trim_end();
                return Err(self.damage(format!("is damaged: {name} does not match its checksum")));
            }
        }
        Ok(())
    }

    fn damage(&self, problem: impl std::fmt::Display) -> Error {
        Damage::new(self.path.display().to_string(), None, problem).into()
    }
}
