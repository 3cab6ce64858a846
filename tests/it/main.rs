//! The library, as an application uses it.

mod faults;
mod formats;
mod operations;
mod perspectives;
mod ports;
mod processes;
#[path = "../../examples/support/supervisor.rs"]
mod supervisor;
