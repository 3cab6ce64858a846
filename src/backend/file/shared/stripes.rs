//! Each folder belongs to one of at most 128 stripes, and each stripe has a lock.

use crate::backend::Folder;
use crate::backend::config::Config;
use crate::backend::file::disk::paths;

/// A set of stripes, a bit for each.
pub type Stripes = u128;

pub const MOST_STRIPES: usize = Stripes::BITS as usize;

pub fn all(config: &Config) -> Stripes {
    Stripes::MAX >> (Stripes::BITS - config.tuning.stripes)
}

pub fn of<'a>(folders: impl IntoIterator<Item = &'a Folder>, config: &Config) -> Stripes {
    folders.into_iter().fold(0, |stripes, folder| stripes | of_hash(paths::hash(folder.path()), config))
}

/// The stripe of the folder whose path has this hash.
pub fn of_hash(hash: u128, config: &Config) -> Stripes {
    1 << (hash as u64 % u64::from(config.tuning.stripes))
}

/// The number of each stripe, in ascending order.
pub fn numbers(stripes: Stripes) -> impl Iterator<Item = usize> {
    let without_lowest = |left: &Stripes| Some(left & left.wrapping_sub(1));
    let remainders = std::iter::successors(Some(stripes), without_lowest).take_while(|left| *left != 0);
    remainders.map(|left| left.trailing_zeros() as usize)
}
