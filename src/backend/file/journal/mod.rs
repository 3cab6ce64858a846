//! The redo journal: its file, its records, and what they add up to.

pub mod dirty;
pub mod file;
pub mod plan;
pub mod record;
pub mod redirty;
pub mod saved;
