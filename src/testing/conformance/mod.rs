//! The suite that every backend must pass, whole.
//!
//! ```no_run
//! use sheafdb::testing::{Throwaway, conformance};
//!
//! conformance::run(Throwaway::in_memory);
//! ```

use std::ops::Deref;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::deterministic;
use crate::{Options, Store};

/// A statement of behaviour, and the function that checks it on an empty store.
type Case = (&'static str, fn(&Store));

/// Declares functions that take a store, and lists them as the module's `CASES`.
macro_rules! cases {
    ($($(#[$doc:meta])* fn $name:ident($store:ident) $body:block)*) => {
        $($(#[$doc])* fn $name($store: &$crate::Store) $body)*
        pub const CASES: &[$crate::testing::conformance::Case] = &[$((stringify!($name), $name)),*];
    };
}

mod perspectives;

const GROUPS: &[&[&[Case]]] = &[perspectives::GROUPS];

/// Runs every case on an empty store of its own, which `open` makes with the options that it is given. Panics
/// with the names of those that fail.
#[track_caller]
pub fn run<S: Deref<Target = Store>>(open: impl Fn(Options) -> S) {
    let fails = |(_, case): &&Case| catch_unwind(AssertUnwindSafe(|| case(&open(deterministic())))).is_err();
    let failed: Vec<_> = GROUPS.concat().concat().iter().filter(fails).map(|(name, _)| *name).collect();
    assert!(failed.is_empty(), "these cases failed: {failed:#?}");
}

/// Another handle on the same backend, in the default namespace.
fn reopened(store: &Store, options: Options) -> Store {
    options.open_backend(store.scope().backend().clone()).expect("cannot open another handle")
}
