//! The suite that every backend must pass, whole.
//!
//! ```no_run
//! use sheafdb::testing::{Throwaway, conformance};
//!
//! conformance::run(Throwaway::in_memory);
//! ```

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use super::deterministic;
use crate::{Options, Store};

/// A statement of behaviour, and the function that checks it on an empty store.
type Case = (&'static str, fn(&Store));

/// Declares functions that take a store and may use `?`, and lists them as the module's `CASES`.
macro_rules! cases {
    ($($(#[$doc:meta])* fn $name:ident($store:ident) $body:block)*) => {
        $($(#[$doc])* fn $name($store: &$crate::Store) {
            let case = || -> $crate::Result<()> {
                $body;
                Ok(())
            };
            case().expect(stringify!($name));
        })*
        pub const CASES: &[$crate::testing::conformance::Case] = &[$((stringify!($name), $name)),*];
    };
}

/// Asserts that a result is this variant of `Error`, and that its message has the text given.
macro_rules! refused {
    ($result:expr, $variant:ident $(, $text:expr)?) => {
        match $result {
            Err(_error @ $crate::Error::$variant { .. }) => {
                $(assert!(_error.to_string().contains($text), "{_error} does not mention {:?}", $text);)?
            }
            other => panic!("expected {}, found {:?}", stringify!($variant), other.map(drop)),
        }
    };
}

mod backend;
mod batches;
mod catalog;
mod collections;
mod context;
mod credentials;
mod documents;
mod files;
mod locks;
mod messages;
mod perspectives;
mod sessions;
mod support;
mod threads;
mod traces;
mod whole_store;

const GROUPS: &[&[&[Case]]] = &[
    &[backend::CASES, documents::CASES, batches::CASES, threads::CASES, whole_store::CASES],
    &[sessions::CASES, messages::CASES, context::CASES, traces::CASES],
    &[catalog::CASES, credentials::CASES, files::CASES, collections::CASES],
    perspectives::GROUPS,
];

/// Runs every case on an empty store of its own, which `open` makes with the options that it is given. Panics
/// with the names of those that fail.
#[track_caller]
pub fn run<S: Deref<Target = Store>>(open: impl Fn(Options) -> S) {
    let patient = GROUPS.concat().concat().into_iter().map(|case| (case, deterministic()));
    let impatient =
        locks::CASES.iter().map(|&case| (case, deterministic().lock_timeout(Duration::from_millis(200))));
    let failure = |((name, case), options): (Case, Options)| {
        catch_unwind(AssertUnwindSafe(|| case(&open(options)))).is_err().then_some(name)
    };
    let failed: Vec<_> = patient.chain(impatient).filter_map(failure).collect();
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}

/// Another handle on the same backend, in the default namespace.
fn reopened(store: &Store, options: Options) -> Store {
    options.open_backend(store.scope().backend().clone()).expect("cannot open another handle")
}
