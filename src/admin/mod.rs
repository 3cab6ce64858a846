//! Work on a whole store: checking, importing and exporting.

pub mod check;
#[cfg(feature = "testing")]
pub mod copy;
pub mod export;
pub mod import;
pub mod kinds;
pub mod stats;

/// The collections in which this module keeps records of its own.
pub const KINDS: &[crate::repo::layout::Kind] = &[];
