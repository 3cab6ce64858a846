//! The headers that listings are served from.

pub mod index;
pub mod listing;
pub mod snapshot;
pub mod stamps;
