//! The names of the engine's own files.

use xxhash_rust::xxh3::xxh3_128;

use super::root::{join, parent};
use crate::backend::address::TEMP_PREFIX;
pub use crate::backend::marker::MARKER;

pub const PRIVATE: &str = ".sheaf";
pub const JOURNAL: &str = ".sheaf/journal";
pub const STATE: &str = ".sheaf/state";
pub const STAGING: &str = ".sheaf/staging";
pub const LOST_AND_FOUND: &str = ".sheaf/lost+found";
pub const SNAPSHOTS: &str = ".sheaf/cache/headers";
pub const DERIVED: &str = ".sheaf/cache/derived";
const KEYS: &str = ".sheaf/cache/keys";

pub const JOURNAL_LOCK: &str = ".sheaf/locks/journal";
pub const FLUSH_LOCK: &str = ".sheaf/locks/flush";
/// Held shared by every open handle, which proves to a newcomer that the page cache is intact.
pub const PRESENCE_LOCK: &str = ".sheaf/locks/open";

pub fn stripe_lock(stripe: u32) -> String {
    format!(".sheaf/locks/{stripe}")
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

/// Where the holder of the flush lock writes what becomes `path`.
pub fn redone(path: &str) -> String {
    temp(path, "redo")
}

pub fn is_temp(name: &str) -> bool {
    name.starts_with(TEMP_PREFIX)
}

pub fn digest(text: &str) -> String {
    format!("{:032x}", xxh3_128(text.as_bytes()))
}

fn temp(path: &str, extension: &str) -> String {
    join(parent(path), &format!("{TEMP_PREFIX}{}.{extension}", digest(path)))
}
