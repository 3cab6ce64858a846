//! The steps of a commit, and what finishes or follows one.

pub mod apply;
pub mod checkpoint;
pub mod derived;
pub mod finish;
pub mod flush;
pub mod group;
pub mod held;
pub mod job;
pub mod journal_lock;
pub mod leftovers;
pub mod prepare;
pub mod recovery;
pub mod run;
pub mod staging;
