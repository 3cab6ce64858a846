//! Tells what a store's location names.
//!
//! Whatever looks meant for a database is refused, or a folder would be made of it, password and all. So no message
//! here repeats such a location.

use std::io;
use std::path::Path;

use crate::backend::marker::MARKER;
use crate::error::{Error, Result};

/// What other libraries put before a colon, even without a slash after it.
const PREFIXES: [&str; 14] = [
    "duckdb",
    "file",
    "jdbc",
    "localhost",
    "memory",
    "mysql",
    "odbc",
    "pg",
    "pgsql",
    "postgres",
    "postgresql",
    "sqlite",
    "sqlite3",
    "sqlserver",
];
/// The keys that give a connection string away, by their last word: `source` is `Data Source`. `user` is not one,
/// since `user=ada` is a likely name for a folder.
const CONNECTION_KEYS: [&str; 14] = [
    "database",
    "dbname",
    "driver",
    "dsn",
    "host",
    "hostaddr",
    "passfile",
    "password",
    "pwd",
    "server",
    "service",
    "source",
    "sslmode",
    "sslpassword",
];

pub enum Location<'a> {
    Memory,
    Folder(&'a Path),
    #[cfg(feature = "postgres")]
    Postgres(String),
}

impl<'a> Location<'a> {
    /// It makes nothing and connects to nothing.
    pub fn parse(path: &'a Path) -> Result<Self> {
        let whole = path.to_string_lossy();
        let text = whole.trim();
        if whole == "memory:" {
            return Ok(Self::Memory);
        }
        #[cfg(feature = "postgres")]
        if is_postgres_url(text) {
            return Ok(Self::Postgres(text.into()));
        }
        let is_store = !whole.is_empty() && path.join(MARKER).is_file();
        if !is_store && !is_explicit_path(&whole) {
            if matches!(text, "memory:" | ":memory:" | "file::memory:") {
                return Ok(Self::Memory);
            }
            if text.is_empty() {
                return Err(Error::Invalid("the store's location is empty".into()));
            }
            if let Some(problem) = mistake_in(text) {
                return Err(Error::Invalid(format!(
                    "{problem}; for a folder of that name, put ./ before it"
                )));
            }
        }
        if path.is_file() {
            let problem = "this is a file, but a store is a folder; name a folder";
            return Err(Error::io(path, io::Error::new(io::ErrorKind::NotADirectory, problem)));
        }
        Ok(Self::Folder(path))
    }
}

#[cfg(feature = "postgres")]
pub fn is_postgres_url(text: &str) -> bool {
    matches!(text.trim_start().split_once("://"), Some(("postgres" | "postgresql", _)))
}

/// Whether it starts at a root, a drive, `.` or `..`, as any system writes them.
fn is_explicit_path(text: &str) -> bool {
    let after_dots = text.strip_prefix("..").or(text.strip_prefix('.')).unwrap_or(text);
    let has_drive =
        matches!(text.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
    has_drive || after_dots.starts_with(['/', '\\'])
}

/// Why a relative path is unlikely to be meant as one.
fn mistake_in(text: &str) -> Option<String> {
    const FORMS: &str = "give a folder, `memory:` or a URL such as postgres://user@host/database";
    if text.starts_with(['~', '$', '%']) {
        let first = &text[..1];
        return Some(format!(
            "the store's location starts with {first}, which only a shell expands; write it out"
        ));
    }
    if let Some((scheme, _)) = text.split_once("://").filter(|(scheme, _)| is_scheme(scheme)) {
        return Some(format!("there is no backend for {scheme}:// in this build; {FORMS}"));
    }
    if has_connection_key(text) {
        return Some(format!(
            "the store's location is a connection string, which Sheaf does not read; {FORMS}"
        ));
    }
    is_like_url(text)
        .then(|| format!("the store's location is like a URL, but not one that Sheaf reads; {FORMS}"))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))
}

fn has_connection_key(text: &str) -> bool {
    text.match_indices('=').any(|(at, _)| {
        let key = text[..at].trim_end().rsplit([' ', '\t', '\n', ';', '?', '&', '"', '\'']).next();
        key.is_some_and(|key| is_among(key, &CONNECTION_KEYS))
    })
}

/// A colon alone is not enough: `run:1` and `backup-09:30` are folders.
fn is_like_url(text: &str) -> bool {
    let Some((before, after)) = text.split_once(':') else { return false };
    let has_password = !before.contains(['/', '\\']) && after.contains('@');
    // Path libraries turn `//` into one `/` or `\`.
    let has_scheme = is_scheme(before) && after.starts_with(['/', '\\']);
    let has_prefix = before.is_empty() || is_among(before, &PREFIXES);
    has_password || has_scheme || has_prefix || text.contains("://")
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|known| known.eq_ignore_ascii_case(word))
}
