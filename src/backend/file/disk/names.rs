//! Names that users choose, on disks that do not keep every name as it is given.
//!
//! A file has its real name wherever the disk allows. If the disk would take that name for another, by case or by
//! Unicode normalization, the file is stored as `sheaf%` and its name in percent-encoding. Every disk reads such
//! a name back as the real one.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;

use unicode_normalization::UnicodeNormalization;

use super::litter;
use super::root::{Root, join, parent};
use super::seam::OpenMode;
use crate::backend::address::is_windows_name;
use crate::error::{Error, Result};

const ESCAPED: &str = "sheaf%";
const NAME_BYTES: usize = 255;
/// eCryptfs, the strictest, allows 143.
const SAFE_NAME_BYTES: usize = 128;

/// Finds files by their real names. It remembers the directories that it had to list, so it should not live long.
pub struct Names<'a> {
    root: &'a Root,
    listings: RefCell<HashMap<String, HashSet<String>>>,
}

/// What happens to a name that the disk refuses.
#[derive(Clone, Copy, PartialEq)]
pub enum Refused {
    IsAnError,
    IsEscaped,
}

/// A new file or directory: the real path of the directory that it is in, and its real name.
type NewName<'a> = (&'a str, &'a str);

impl<'a> Names<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, listings: RefCell::default() }
    }

    /// The entry of `folder` under which the real path `entry` is stored, if it is.
    pub fn find(&self, folder: &str, entry: &str) -> Result<Option<String>> {
        let (stored, missing) = self.follow(folder, entry)?;
        if missing.is_empty() {
            return Ok(Some(stored));
        }
        // Litter is not listed, but whoever asks for it by name gets it.
        let is_litter = litter::may_be(missing) && self.has(folder, &join(folder, &stored), missing)?;
        Ok(is_litter.then(|| join(&stored, missing)))
    }

    /// The real path of the entry `stored`.
    pub fn real_path(&self, folder: &str, stored: &str) -> Result<String> {
        if !stored.contains(ESCAPED) {
            return Ok(stored.into());
        }
        let mut directory = folder.to_owned();
        let mut real = String::new();
        for name in stored.split('/') {
            let meant = self.meant_by(folder, &directory, name)?;
            real = join(&real, meant.as_deref().unwrap_or(name));
            directory = join(&directory, name);
        }
        Ok(real)
    }

    /// The entries under which the real paths `entries` are to be stored. New names that a disk might not keep
    /// are first tried in the directory `scratch`.
    pub fn choose<'e>(
        &self,
        folder: &str,
        entries: &[&'e str],
        scratch: &str,
        refused: Refused,
    ) -> Result<BTreeMap<&'e str, String>> {
        let mut escaped = BTreeSet::new();
        let mut untried = BTreeSet::new();
        let mut found = Vec::new();
        for &entry in entries {
            let (stored, missing) = self.follow(folder, entry)?;
            for (depth, new @ (_, name)) in new_names(entry, missing).enumerate() {
                let is_taken = depth == 0 && self.exists(&join(&join(folder, &stored), name))?;
                if is_taken || litter::may_be(name) || unescape(name).is_some() {
                    escaped.insert(new);
                } else {
                    untried.insert(new);
                }
            }
            found.push((entry, stored, missing));
        }
        if !untried.iter().all(|(_, name)| is_safe_everywhere(name)) {
            let outcome = self.try_out(&untried, scratch, refused);
            self.root.remove_tree(scratch)?;
            escaped.extend(outcome?);
        }
        let mut chosen = BTreeMap::new();
        for (entry, mut stored, missing) in found {
            for new @ (_, name) in new_names(entry, missing) {
                let name = if escaped.contains(&new) { escape(name).into() } else { Cow::from(name) };
                if name.len() > NAME_BYTES {
                    return Err(unstorable(new, "the name is too long to be escaped"));
                }
                stored = join(&stored, &name);
            }
            chosen.insert(entry, stored);
        }
        Ok(chosen)
    }

    /// The stored form of as much of `entry` as exists, and the rest. A link could lead out of the folder.
    fn follow<'e>(&self, folder: &str, entry: &'e str) -> Result<(String, &'e str)> {
        let mut stored = String::new();
        let mut missing = entry;
        while !missing.is_empty() {
            let (name, rest) = missing.split_once('/').unwrap_or((missing, ""));
            let directory = if stored.is_empty() { folder.into() } else { join(folder, &stored) };
            let is_real = self.has_real(folder, &directory, name)?
                && self.meant_by(folder, &directory, name)?.is_none();
            let name = if is_real { name.into() } else { escape(name) };
            let path = join(&directory, &name);
            match self.root.if_present(&path, self.root.disk().is_symlink(&path))? {
                None => break,
                Some(true) => return Err(leads_out(&path)),
                Some(false) => {}
            }
            stored = join(&stored, &name);
            missing = rest;
        }
        Ok((stored, missing))
    }

    /// The real name behind an escaped one. If a person has added a file under that, each keeps its own name.
    fn meant_by(&self, folder: &str, directory: &str, name: &str) -> Result<Option<String>> {
        match unescape(name) {
            Some(real) if !self.has_real(folder, directory, &real)? => Ok(Some(real)),
            _ => Ok(None),
        }
    }

    fn has_real(&self, folder: &str, directory: &str, name: &str) -> Result<bool> {
        Ok(self.has(folder, directory, name)?
            && !litter::is_among_users_files(self.root, &join(directory, name)))
    }

    /// Whether `directory` has exactly that name, and not one that the disk takes for it.
    fn has(&self, folder: &str, directory: &str, name: &str) -> Result<bool> {
        if !self.exists(&join(directory, name))? {
            return Ok(false);
        }
        // The names at the top of a folder are Sheaf's own.
        let Some(inside) = directory.strip_prefix(folder).and_then(|inside| inside.strip_prefix('/')) else {
            return Ok(true);
        };
        if self.listings.borrow().get(directory).is_some_and(|names| names.contains(name)) {
            return Ok(true);
        }
        // Listing is slow, so first see whether this disk answers to other spellings at all.
        let top = inside.split('/').next().unwrap_or(inside);
        let mut may_confuse = self.exists(&join(folder, &top.to_uppercase()))?;
        for form in [name.nfc().collect::<String>(), name.nfd().collect()] {
            may_confuse = may_confuse || (form != name && self.exists(&join(directory, &form))?);
        }
        if !may_confuse {
            return Ok(true);
        }
        let names: HashSet<_> = self.root.list(directory)?.into_iter().map(|(name, _)| name).collect();
        let has = names.contains(name);
        self.listings.borrow_mut().insert(directory.into(), names);
        Ok(has)
    }

    fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.root.if_present(path, self.root.disk().is_symlink(path))?.is_some())
    }

    /// Makes an empty file for each name, and returns those that must be escaped.
    fn try_out<'e>(
        &self,
        names: &BTreeSet<NewName<'e>>,
        scratch: &str,
        refused: Refused,
    ) -> Result<Vec<NewName<'e>>> {
        self.root.remove_tree(scratch)?;
        let names: Vec<_> = names.iter().copied().collect();
        let mut escaped = Vec::new();
        for (number, siblings) in names.chunk_by(|a, b| a.0 == b.0).enumerate() {
            let directory = format!("{scratch}/{number}");
            self.root.make_dirs(parent(scratch), &directory)?;
            let mut made = Vec::new();
            for &new @ (_, name) in siblings {
                match self.root.disk().open(&join(&directory, name), OpenMode::Create) {
                    Ok(_) => made.push(new),
                    Err(cause) if cause.kind() == ErrorKind::AlreadyExists => escaped.push(new),
                    Err(cause) => {
                        // Disks give all kinds of errors for a bad name. If a plain one works, that was the cause.
                        self.root.create(&join(scratch, "plain"))?;
                        if refused == Refused::IsAnError {
                            return Err(unstorable(new, &format!("it does not allow that name ({cause})")));
                        }
                        escaped.push(new);
                    }
                }
            }
            let listed: HashSet<_> = self.root.list(&directory)?.into_iter().map(|(name, _)| name).collect();
            escaped.extend(made.into_iter().filter(|(_, name)| !listed.contains(*name)));
        }
        Ok(escaped)
    }
}

/// The real path that Sheaf had in mind when it chose `stored`.
pub fn unescaped_path(stored: &str) -> String {
    let names: Vec<_> = stored.split('/').map(|name| unescape(name).unwrap_or_else(|| name.into())).collect();
    names.join("/")
}

pub fn leads_out(link: &str) -> Error {
    Error::Invalid(format!("{link} is a symbolic link, which could lead out of its scope"))
}

/// The parts of `missing`, which is how `entry` ends.
fn new_names<'e>(entry: &'e str, missing: &'e str) -> impl Iterator<Item = NewName<'e>> {
    let mut start = entry.len() - missing.len();
    missing.split_terminator('/').map(move |name| {
        let directory = &entry[..start];
        start += name.len() + 1;
        (directory, name)
    })
}

fn unstorable((directory, name): NewName, why: &str) -> Error {
    Error::Invalid(format!("{:?} cannot be stored on this disk: {why}", [directory, name].concat()))
}

fn is_safe_byte(byte: u8) -> bool {
    matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.')
}

fn is_safe_everywhere(name: &str) -> bool {
    name.len() <= SAFE_NAME_BYTES && name.bytes().all(is_safe_byte) && is_windows_name(name)
}

fn escape(name: &str) -> String {
    let mut escaped = String::from(ESCAPED);
    for (at, byte) in name.bytes().enumerate() {
        // Windows drops a final dot.
        if is_safe_byte(byte) && !(byte == b'.' && at + 1 == name.len()) {
            escaped.push(byte.into());
        } else {
            escaped.push_str(&format!("%{byte:02x}"));
        }
    }
    escaped
}

/// `None` unless `name` is exactly what [`escape`] makes of some file name.
fn unescape(name: &str) -> Option<String> {
    let mut pieces = name.strip_prefix(ESCAPED)?.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, plain) = piece.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(plain.as_bytes());
    }
    let real = String::from_utf8(bytes).ok()?;
    let is_file_name = !real.contains('/') && crate::backend::check_entry(&real).is_ok();
    (is_file_name && escape(&real) == name).then_some(real)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_escaped_name_is_allowed_on_windows_and_reads_back() {
        for name in ["Makefile", "what?.txt", "con", "x.", "e\u{301}", "é", "100%", "sheaf%a", "日本語.md"]
        {
            let escaped = escape(name);
            assert!(is_windows_name(&escaped) && escaped.is_ascii() && escaped == escaped.to_lowercase());
            assert_eq!(unescape(&escaped).as_deref(), Some(name));
        }
    }

    #[test]
    fn no_escaped_name_leads_to_another_directory() {
        for name in
            ["sheaf%", "sheaf%.%2e", "sheaf%a%2fb", "sheaf%a%5cb", "sheaf%%61", "sheaf%%4", "sheaf%%ff"]
        {
            assert_eq!(unescape(name), None, "{name}");
        }
    }
}
