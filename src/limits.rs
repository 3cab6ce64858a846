//! The sizes past which input is refused. The commit that holds it writes nothing.

use crate::error::{Error, Result};

const MIB: usize = 1 << 20;

/// The most bytes in one message or document.
pub const VALUE_BYTES: usize = 64 * MIB;
/// The most bytes of JSON in one commit, with the envelope of each message, which is about 120 bytes.
/// Blobs stream and do not count.
pub const COMMIT_BYTES: usize = 256 * MIB;

/// The deepest nesting of arrays and objects in a caller's JSON.
pub const JSON_DEPTH: usize = 100;
/// The most bytes in an id, a name or a namespace.
pub const ID_BYTES: usize = 512;

pub(crate) fn check_bytes(what: &str, bytes: usize, limit: usize) -> Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let limit = if limit >= MIB { format!("{} MiB", limit / MIB) } else { format!("{limit} bytes") };
    Err(Error::TooLarge { what: format!("{what} of {bytes} bytes"), limit })
}
