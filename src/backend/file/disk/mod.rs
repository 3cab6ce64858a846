//! The disk: the seam that all I/O goes through, the store's directory on top of it, and the names in it.

pub mod checksummed;
pub mod flushing;
pub mod litter;
pub mod lost_found;
pub mod marker;
pub mod names;
mod os;
pub mod paths;
pub mod replacing;
pub mod root;
mod seam;
pub mod stream;
pub mod tree;

pub use os::OsDisk;
pub use seam::*;
