//! The library, as an application uses it.

mod faults;
mod operations;
mod perspectives;
mod ports;
