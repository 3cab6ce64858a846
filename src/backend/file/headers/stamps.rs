//! Tells from sizes, times and inodes whether a header still matches its files.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::backend::file::disk::Stamp;
use crate::backend::file::disk::checksummed::with_checksum;
use crate::backend::file::disk::root::Root;

/// A digest that matches no files.
pub const DOUBTFUL: u64 = 0;
const FINE_TICK_NS: u64 = 20_000_000;
const COARSE_TICK_NS: u64 = 2_000_000_000;

/// Which of an indexer's inputs a header was computed from, a bit for each.
pub type Inputs = u8;

/// A digest of the stamp of `path`. It is [`DOUBTFUL`] if that changed within the present tick of the file
/// system's clock, since a second change in that tick would leave the same stamp (git's rule).
pub fn digest(root: &Root, path: &str) -> u64 {
    let now_ns = root.disk().now_ns();
    let Ok(stat) = root.stat(path) else { return DOUBTFUL };
    let stamp = stat.map_or(Stamp::default(), |stat| stat.stamp);
    let tick_ns = if stamp.changed_ns % 1_000_000 == 0 { COARSE_TICK_NS } else { FINE_TICK_NS };
    let is_recent = stat.is_some() && now_ns.abs_diff(stamp.changed_ns) < tick_ns;
    if is_recent { DOUBTFUL } else { xxh3_64_with_seed(&with_checksum::<40>(&stamp), 1) }
}

/// One digest of the inputs in `used`, with `used` as its lowest bits. While those inputs stay as they are, the
/// others would not be read either.
pub fn combine(used: Inputs, digest_of: impl Fn(usize) -> u64) -> u64 {
    let mut digests = (0..Inputs::BITS as usize).filter(|input| used >> input & 1 == 1).map(digest_of);
    let add = |all, one: u64| (one != DOUBTFUL).then(|| xxh3_64_with_seed(&one.to_le_bytes(), all));
    digests.try_fold(1, add).map_or(DOUBTFUL, |all| all << Inputs::BITS | u64::from(used))
}

pub fn differ(kept: u64, now: u64) -> bool {
    kept == DOUBTFUL || kept != now
}
