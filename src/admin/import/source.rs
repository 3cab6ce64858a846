//! The files of what is imported: one file, a folder or a zip. They are only read.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::error::{Damage, Error, Result};

#[derive(Default)]
pub struct Source {
    root: PathBuf,
    /// By their paths within it, parted by `/`.
    files: Rc<BTreeMap<String, Entry>>,
    /// Whether the user has named its one file, and so means it.
    pub is_one_file: bool,
    /// What could not be listed.
    pub damage: Vec<Damage>,
    #[cfg(feature = "zip")]
    archive: Option<zip::ZipArchive<io::BufReader<File>>>,
}

struct Entry {
    size: u64,
    place: Place,
}

enum Place {
    Disk(PathBuf),
    #[cfg(feature = "zip")]
    Zip(usize),
}

impl Source {
    pub fn at(path: &Path) -> Result<Self> {
        let failure = |cause| Error::io(path, cause);
        let metadata = fs::metadata(path).map_err(failure)?;
        if metadata.is_dir() {
            return Ok(Self::folder(path));
        }
        let mut start = Vec::new();
        if metadata.is_file() {
            File::open(path).and_then(|file| file.take(4).read_to_end(&mut start)).map_err(failure)?;
        }
        if start == b"PK\x03\x04" {
            return Self::zip(path);
        }
        let entry = Entry { size: metadata.len(), place: Place::Disk(path.into()) };
        let files = Rc::new([(path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"), entry)].into());
        Ok(Self { files, is_one_file: true, ..Self::default() })
    }

    pub fn reopened(&self) -> Result<Self> {
        Ok(Self {
            root: self.root.clone(),
            files: self.files.clone(),
            is_one_file: self.is_one_file,
            damage: Vec::new(),
            #[cfg(feature = "zip")]
            archive: self.archive.as_ref().map(|_| open_zip(&self.root)).transpose()?,
        })
    }

    /// In this order `a.jsonl` comes before `a/b.jsonl`, and so a transcript before those of its sub-agents.
    pub fn paths(&self) -> Rc<[String]> {
        self.files.keys().cloned().collect()
    }

    pub fn total_bytes(&self) -> u64 {
        self.files.values().fold(0, |sum, entry| sum.saturating_add(entry.size))
    }

    /// What messages call a file.
    pub fn name_of(&self, path: &str) -> String {
        self.root.join(path).display().to_string()
    }

    pub fn open(&mut self, path: &str) -> Option<io::Result<Box<dyn Read + '_>>> {
        let entry = self.files.get(path)?;
        Some(match &entry.place {
            Place::Disk(path) => File::open(path).map(|file| Box::new(file) as _),
            #[cfg(feature = "zip")]
            Place::Zip(index) => match self.archive.as_mut()?.by_index(*index) {
                Ok(file) => Ok(Box::new(AsStated { file, left: entry.size })),
                Err(error) => Err(error.into()),
            },
        })
    }

    /// Links are not followed, so that nothing outside the folder is read.
    fn folder(root: &Path) -> Self {
        let (mut files, mut damage) = (BTreeMap::new(), Vec::new());
        let is_wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy())
        };
        for entry in walkdir::WalkDir::new(root).into_iter().filter_entry(is_wanted) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path()))) {
                Ok((metadata, path)) if metadata.is_file() => {
                    let parts =
                        path.strip_prefix(root).unwrap_or(&path).iter().map(|part| part.to_string_lossy());
                    let name = Vec::from_iter(parts).join("/");
                    files.insert(name, Entry { size: metadata.len(), place: Place::Disk(path) });
                }
                Ok((metadata, path)) if metadata.is_dir() || path == root => {}
                Ok((_, path)) => {
                    damage.push(Damage::new(path.display().to_string(), None, "it is a link or a device"))
                }
                Err(error) => damage.push(Damage::new(root.display().to_string(), None, error)),
            }
        }
        Self { root: root.into(), files: files.into(), damage, ..Self::default() }
    }

    #[cfg(not(feature = "zip"))]
    fn zip(path: &Path) -> Result<Self> {
        Err(Error::Invalid(format!("{} is a zip, which needs the feature `zip`", path.display())))
    }

    #[cfg(feature = "zip")]
    fn zip(path: &Path) -> Result<Self> {
        /// Chats shrink to a tenth or so. What is made to expand does so a thousandfold.
        const MOST_EXPANSION: u64 = 100;
        const ALLOWANCE_BYTES: u64 = 256 << 20;
        let mut archive = open_zip(path)?;
        let (mut files, mut expanded) = (BTreeMap::new(), 0u64);
        for index in 0..archive.len() {
            let file = archive.by_index_raw(index).map_err(|error| Error::io(path, error.into()))?;
            let name = file.name().map_err(|error| Error::io(path, error.into()))?.replace('\\', "/");
            expanded = expanded.saturating_add(file.size());
            if file.is_file() && !name.split('/').any(is_hidden) {
                files.insert(
                    name.trim_start_matches('/').to_owned(),
                    Entry { size: file.size(), place: Place::Zip(index) },
                );
            }
        }
        let packed = fs::metadata(path).map_err(|cause| Error::io(path, cause))?.len();
        if expanded > packed.saturating_mul(MOST_EXPANSION).saturating_add(ALLOWANCE_BYTES) {
            return Err(Error::TooLarge {
                what: format!("{}, which expands to {} MiB,", path.display(), expanded >> 20),
                limit: format!("{MOST_EXPANSION} times its own size and {} MiB", ALLOWANCE_BYTES >> 20),
            });
        }
        Ok(Self { root: path.into(), files: files.into(), archive: Some(archive), ..Self::default() })
    }
}

/// Such as `.git`, and what Finder and Explorer leave behind. A zip of a home folder has `.claude` and the like.
fn is_hidden(name: &str) -> bool {
    let is_wanted = [".", ".claude", ".codex", ".gemini"].contains(&name);
    (name.starts_with('.') && !is_wanted) || ["__MACOSX", "Thumbs.db", "desktop.ini"].contains(&name)
}

#[cfg(feature = "zip")]
fn open_zip(path: &Path) -> Result<zip::ZipArchive<io::BufReader<File>>> {
    let file = io::BufReader::new(File::open(path).map_err(|cause| Error::io(path, cause))?);
    zip::ZipArchive::new(file)
        .map_err(|error| Error::Invalid(format!("{} is not a whole zip: {error}", path.display())))
}

/// A file of a zip, which may lie about its size.
#[cfg(feature = "zip")]
struct AsStated<R> {
    file: R,
    left: u64,
}

#[cfg(feature = "zip")]
impl<R: Read> Read for AsStated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        let past = || io::Error::other("it expands past the size that the zip states");
        self.left = self.left.checked_sub(length as u64).ok_or_else(past)?;
        Ok(length)
    }
}
