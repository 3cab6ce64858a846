//! Finds damage, and mends it.

pub mod check;
