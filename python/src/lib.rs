//! `sheafdb._native`: the library for Python, and the logic of the framework adapters.
//!
//! Arguments and results cross the boundary as JSON. The GIL is released around all work on a store.

#[macro_use]
mod call;

mod adapters;
mod courier;
mod errors;
mod handles;
mod ports;
mod streams;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::adapters::messages::{is_same, join_list, split_messages};
    #[pymodule_export]
    use crate::adapters::{Checkpoints, append_transcript};
    #[pymodule_export]
    use crate::handles::{Batch, Store, Subscription};
    #[pymodule_export]
    use crate::streams::Reader;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python, args: Vec<OsString>) -> u8 {
        py.detach(|| sheafdb_cli::run(args))
    }
}
