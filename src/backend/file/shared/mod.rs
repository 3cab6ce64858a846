//! What the processes that use a store share: locks, and a little memory.

pub mod files;
pub mod lock;
pub mod memory;
pub mod ring;
pub mod state;
pub mod stripes;
pub mod writers;
