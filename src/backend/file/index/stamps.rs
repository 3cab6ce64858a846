//! Tells from sizes, times and inodes whether a header still matches its files.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::backend::file::disk::Stamp;
use crate::backend::file::root::Root;
use crate::backend::file::sealed::seal;

/// A digest that matches no files.
pub const DOUBTFUL: u64 = 0;
const FINE_TICK_NS: u64 = 20_000_000;
const COARSE_TICK_NS: u64 = 2_000_000_000;

/// A digest of the stamps of `paths`. It is [`DOUBTFUL`] if one of them changed within the present tick of
/// the file system's clock, since a second change in that tick would leave the same stamp (git's rule).
pub fn digest(root: &Root, paths: impl IntoIterator<Item = impl AsRef<str>>) -> u64 {
    let (now_ns, mut digest) = (root.disk().now_ns(), 1);
    for path in paths {
        let Ok(stat) = root.stat(path.as_ref()) else { return DOUBTFUL };
        let stamp = stat.map_or(Stamp::default(), |stat| stat.stamp);
        let tick_ns = if stamp.changed_ns % 1_000_000 == 0 { COARSE_TICK_NS } else { FINE_TICK_NS };
        if stat.is_some() && now_ns.abs_diff(stamp.changed_ns) < tick_ns {
            return DOUBTFUL;
        }
        digest = xxh3_64_with_seed(&seal::<40>(&stamp), digest);
    }
    digest
}

pub fn differ(kept: u64, now: u64) -> bool {
    kept == DOUBTFUL || kept != now
}
