//! The real engine on a simulated disk, which loses power, kills or stops a process, or fails a call wherever a
//! test says.
//!
//! `cargo test` runs a quick set. `SHEAF_SIMULATE=<number of workloads>` makes it long.

mod actor;
mod costs;
mod disk;
mod erasure;
mod failures;
mod files;
mod fuzz;
mod leftovers;
mod machine;
mod model;
mod mounts;
mod obstacles;
mod referee;
mod run;
mod scenarios;
mod scene;
mod setup;
mod stopped;
mod system;
mod tests;
mod watching;
mod workload;
