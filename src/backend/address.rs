//! Where things are: collections, folders, entries, and the safe names that ids get.

use std::fmt;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::error::{Error, Result};
use crate::limits;

const PLAIN_BYTES: usize = 64;
const SLUG_BYTES: usize = 31;
/// 128 bits, so that nobody can choose an id that shares a name with another.
const DIGEST_DIGITS: usize = 32;
const SEGMENT_BYTES: usize = 255;
const ENTRY_BYTES: usize = 1024;
/// How the names of Sheaf's temporary files start.
pub(super) const TEMP_PREFIX: &str = ".sheaf-";

/// A set of folders, such as `default/conversations`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Collection(Arc<str>);

impl Collection {
    /// The collection at `path`, whose parts are names from [`name_for`] joined by `/`.
    pub fn new(path: &str) -> Self {
        Self(path.into())
    }

    /// Its path.
    pub fn path(&self) -> &str {
        &self.0
    }

    /// The folder of this name.
    pub fn folder(&self, name: &str) -> Folder {
        Folder([self.path(), "/", name].concat().into())
    }
}

/// The unit of locking, listing and deletion, such as `default/conversations/trip`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize)]
pub struct Folder(Arc<str>);

impl Folder {
    pub(super) fn at(path: &str) -> Self {
        Self(path.into())
    }

    /// The collection's path, a slash, and the name.
    pub fn path(&self) -> &str {
        &self.0
    }

    /// The collection that it is in.
    pub fn collection(&self) -> Collection {
        Collection::new(self.split().0)
    }

    /// Whether it is in `collection`.
    pub fn is_in(&self, collection: &Collection) -> bool {
        self.split().0 == collection.path()
    }

    /// Its name within the collection.
    pub fn name(&self) -> &str {
        self.split().1
    }

    /// The path of one of its entries.
    pub fn join(&self, entry: &str) -> String {
        [self.path(), "/", entry].concat()
    }

    fn split(&self) -> (&str, &str) {
        self.0.rsplit_once('/').unwrap_or(("", &self.0))
    }
}

impl fmt::Debug for Collection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The file name for an id: the id itself if it is plain, and `<slug>~<digest>` if not. Distinct ids get
/// distinct names on every file system.
pub fn name_for(id: &str) -> Result<String> {
    if id.is_empty() {
        return Err(Error::Invalid("an id or name must not be empty".into()));
    }
    limits::check_bytes("an id", id.len(), limits::ID_BYTES)?;
    if is_plain(id) {
        return Ok(id.into());
    }
    Ok(format!("{}~{}", slug(id), &blake3::hash(id.as_bytes()).to_hex()[..DIGEST_DIGITS]))
}

pub(super) fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    slug.truncate(SLUG_BYTES);
    if slug.is_empty() { "id".into() } else { slug }
}

/// Whether `id` is its own file name.
pub fn is_plain(id: &str) -> bool {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    (1..=PLAIN_BYTES).contains(&id.len()) && id.bytes().all(allowed) && !is_windows_device(id)
}

/// Whether some id could have the name `name`.
pub fn is_folder_name(name: &str) -> bool {
    is_plain(name)
        || name.split_once('~').is_some_and(|(_, digest)| digest.len() == DIGEST_DIGITS && is_plain(digest))
}

fn is_windows_device(name: &str) -> bool {
    match name.as_bytes() {
        b"con" | b"prn" | b"aux" | b"nul" => true,
        [device @ .., digit] => digit.is_ascii_digit() && matches!(device, b"com" | b"lpt"),
        [] => false,
    }
}

/// Whether Windows allows `name`, and takes it for nothing but a file of that name.
pub fn is_windows_name(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_lowercase();
    let is_device = is_windows_device(&stem)
        || ["conin$", "conout$"].contains(&&*stem)
        || stem.strip_suffix(['¹', '²', '³']).is_some_and(|port| ["com", "lpt"].contains(&port));
    !(is_device || name.ends_with(['.', ' ']) || name.contains(|c| c < ' ' || r#"<>:"\|?*"#.contains(c)))
}

/// Refuses an entry name that could leave its folder.
pub fn check_entry(path: &str) -> Result<()> {
    limits::check_bytes("a path", path.len(), ENTRY_BYTES)?;
    for part in path.split('/') {
        limits::check_bytes("a file name", part.len(), SEGMENT_BYTES)?;
        let problem = match part {
            "" => "it is empty or absolute, or has an empty part",
            "." | ".." => "`.` and `..` could leave its scope",
            _ if part.contains(['\\', '\0']) => "it has a backslash or a NUL",
            _ if part.starts_with(TEMP_PREFIX) => "names that start with `.sheaf-` are reserved",
            _ => continue,
        };
        return Err(Error::Invalid(format!("the path {path:?} is not allowed: {problem}")));
    }
    Ok(())
}

/// The folder that `path` is or lies in.
pub fn folder_of(schema: &dyn super::Schema, path: &str) -> Option<Folder> {
    let (end, _) = path.match_indices('/').find(|(end, _)| schema.is_collection(&path[..*end]))?;
    path[end + 1..].split('/').next().map(|name| Collection::new(&path[..end]).folder(name))
}
