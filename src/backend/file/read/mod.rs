//! Reading, without a lock and without waiting for any writer.

pub mod overlay;
pub mod reader;
pub mod snapshot;
mod spliced;
