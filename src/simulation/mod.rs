//! The real engine on a simulated disk, which loses power, kills a process or fails a call wherever a test says.
//!
//! `cargo test` runs a quick set. `SHEAF_SIMULATE=<number of workloads>` makes it long.

mod disk;
mod files;
mod fuzz;
mod machine;
mod model;
mod run;
mod scenarios;
mod tests;
mod workload;
