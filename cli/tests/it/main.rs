//! The command, in real processes.

mod contract;
mod faults;
mod operations;
mod perspectives;
mod support;
mod viewer;
