//! The steps of a commit, and what finishes or follows one.

pub mod abandoned;
pub mod apply;
pub mod derived;
pub mod flusher;
pub mod group;
pub mod prepare;
pub mod recovery;
pub mod staging;
pub mod timer;
