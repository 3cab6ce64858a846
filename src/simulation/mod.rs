//! The real engine on a simulated disk, which loses power, kills a process or fails a call wherever a test says.
//!
//! `cargo test` runs a quick set. `SHEAF_SIMULATE=<number of workloads>` makes it long.

mod costs;
mod disk;
mod erasure;
mod failures;
mod files;
mod fuzz;
mod leftovers;
mod machine;
mod model;
mod run;
mod scenarios;
mod scene;
mod tests;
mod watching;
mod workload;
