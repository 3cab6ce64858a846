//! The disk: the seam that all I/O goes through, the store's directory on top of it, and the names in it.

pub mod checksummed;
#[cfg(target_os = "linux")]
pub mod idle_locks;
pub mod lost_found;
pub mod mapping;
pub mod marker;
pub mod os;
pub mod paths;
pub mod root;
pub mod seam;
pub mod tree;

pub use os::OsDisk;
pub use seam::*;
