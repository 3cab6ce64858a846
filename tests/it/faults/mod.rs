//! The ways in which stores of agent data fail their users, each tried on real files.
//!
//! What needs a power cut, or a call that fails on cue, is in `src/simulation`.

mod content;
mod freshness;
mod killed;
mod limits;
mod listing;
pub mod litter;
mod locations;
mod logs;
mod memory;
mod names;
mod opening;
mod outside_edits;
#[cfg(unix)]
pub mod processes;
mod readers;
mod repair;
mod saved_files;
pub mod site;
mod steps;
mod writers;
