//! Help for tests: stores that write the same bytes on every run, throwaway copies of fixtures, comparison with
//! a golden folder, and the suite that every backend must pass. Failures here are panics.
//!
//! ```
//! use sheafdb::testing::{Throwaway, deterministic};
//! use sheafdb::NewSession;
//!
//! let store = Throwaway::on_disk(deterministic());
//! let chat = store.sessions().create(NewSession::new())?;
//! assert_eq!((chat.id.as_str(), chat.created_at.to_string().as_str()), ("id-000001", "2025-01-01T00:00:01Z"));
//! # Ok::<(), sheafdb::Error>(())
//! ```

pub mod conformance;
mod golden;
mod throwaway;

use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};

pub use golden::{assert_golden, contents, difference};
use jiff::{SignedDuration, Timestamp};
pub use throwaway::Throwaway;

use crate::{Options, Store, sync};

/// Options under which the same script writes the same bytes. The clock starts in 2025 and gains a second with
/// each commit, ids count from `id-000001`, and the randomness and the secret key are fixed, and so no secret.
pub fn deterministic() -> Options {
    let start: Timestamp = "2025-01-01T00:00:00Z".parse().expect("it is a time");
    let counter = || {
        let count = AtomicI64::new(0);
        move || count.fetch_add(1, Ordering::Relaxed) + 1
    };
    let (seconds, ids, stream) = (counter(), counter(), Mutex::new(blake3::Hasher::new().finalize_xof()));
    Store::options()
        .clock(move || start + SignedDuration::from_secs(seconds()))
        .ids(move || format!("id-{:06}", ids()))
        .randomness(move |bytes| sync::lock(&stream).fill(bytes))
        .keyring("0".repeat(64).parse().expect("it is a key"))
}
