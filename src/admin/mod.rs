//! Work on a whole store: checking, importing and exporting.

pub mod check;
pub mod export;
pub mod import;
