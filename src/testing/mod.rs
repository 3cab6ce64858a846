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
mod deterministic;
mod golden;
mod throwaway;

pub use deterministic::deterministic;
pub use golden::{assert_golden, contents, difference};
pub use throwaway::Throwaway;
