//! The names of the engine's own files.

use xxhash_rust::xxh3::xxh3_128;

use super::root::{join, parent};
use crate::backend::address::TEMP_PREFIX;
pub use crate::backend::marker::MARKER;

pub const PRIVATE: &str = ".sheaf";
pub const JOURNAL: &str = ".sheaf/journal";
pub const STATE: &str = ".sheaf/state";
pub const SAVED: &str = ".sheaf/saved";
pub const HELD: &str = ".sheaf/held";
pub const TRASH: &str = ".sheaf/trash";
pub const STAGING: &str = ".sheaf/staging";
pub const LOST_AND_FOUND: &str = ".sheaf/lost+found";
pub const SNAPSHOTS: &str = ".sheaf/cache/headers";
pub const DERIVED: &str = ".sheaf/cache/derived";
const KEYS: &str = ".sheaf/cache/keys";

pub const LOCKS: &str = ".sheaf/locks";
pub const JOURNAL_LOCK: &str = ".sheaf/locks/journal";
pub const FLUSH_LOCK: &str = ".sheaf/locks/flush";

pub fn stripe_lock(stripe: usize) -> String {
    format!("{LOCKS}/{stripe}")
}

/// Where the key indexes of the logs in `folder` are.
pub fn keys(folder: &str) -> String {
    join(KEYS, &digest(folder))
}

/// Where a commit's owner prepares what becomes `path`. It is beside its target, so that making it proves
/// that the rename can work, and its name is fixed, so that a dead writer's is found and reused.
pub fn prepared(path: &str) -> String {
    temp(path, "tmp")
}

/// Where anyone else writes what becomes `path`.
pub fn redone(path: &str) -> String {
    temp(path, "redo")
}

/// The hash of the path that the temp file `name` is for.
pub fn hash_in_temp(name: &str) -> Option<u128> {
    u128::from_str_radix(name.strip_prefix(TEMP_PREFIX)?.split('.').next()?, 16).ok()
}

pub fn is_temp(name: &str) -> bool {
    name.starts_with(TEMP_PREFIX)
}

pub fn hash(text: &str) -> u128 {
    xxh3_128(text.as_bytes())
}

pub fn digest(text: &str) -> String {
    format!("{:032x}", hash(text))
}

fn temp(path: &str, extension: &str) -> String {
    join(parent(path), &format!("{TEMP_PREFIX}{}.{extension}", digest(path)))
}
