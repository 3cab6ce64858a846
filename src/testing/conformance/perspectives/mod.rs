//! Perspectives, vector stores and search.

mod answers;
mod audience;
mod capture;
mod foreign;
mod intake;
mod privacy;
mod runs;
#[cfg(feature = "search")]
mod search;
mod vectors;
mod versions;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use serde_json::json;

use super::{Case, reopened};
use crate::graph::{Observation, Place};
use crate::{Store, Timestamp};

pub const GROUPS: &[&[Case]] = &[
    capture::CASES,
    intake::CASES,
    runs::CASES,
    answers::CASES,
    privacy::CASES,
    audience::CASES,
    versions::CASES,
    foreign::CASES,
    vectors::CASES,
    #[cfg(feature = "search")]
    search::CASES,
];

fn said(place: impl Into<Place>, sender: &str, id: &str, text: &str) -> Observation {
    Observation::new("slack", place, sender, id, json!({ "text": text }))
}

fn second(second: i64) -> Timestamp {
    Timestamp::from_second(1_700_000_000 + second).expect("it is in range")
}

/// A handle whose clock stands still, and the function that moves it on by some seconds.
fn with_clock(store: &Store) -> (Store, impl Fn(i64) + use<>) {
    let now = Arc::new(AtomicI64::new(0));
    let read = now.clone();
    let options = Store::options().clock(move || second(read.load(Ordering::SeqCst)));
    (reopened(store, options), move |seconds| _ = now.fetch_add(seconds, Ordering::SeqCst))
}
