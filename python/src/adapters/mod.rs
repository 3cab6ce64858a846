//! How each framework's data lies in a store. The Python adapters only translate to and from these.

mod checkpoints;
mod claude;
mod memories;
mod openai;

pub use checkpoints::{Checkpoints, messages, refuse_purge_of_thread};
pub use claude::append_transcript;
use sheafdb::{Error, Page, Result, Store};

use crate::call::{Answer, Call};

pub fn call(store: &Store, call: &mut Call) -> Result<Answer> {
    match call.port {
        "claude" => claude::call(store, call),
        "memories" => memories::call(store, call),
        "openai" => openai::call(store, call),
        _ => Err(call.unknown()),
    }
}

/// To a framework, a chat that was never written to is empty.
fn or_empty<T>(page: Result<Page<T>>) -> Result<Page<T>> {
    match page {
        Err(Error::NotFound { .. }) => Ok(Page::default()),
        page => page,
    }
}
