//! Work on a whole store.

#[cfg(feature = "backup")]
pub mod backup;
pub mod check;
pub mod copy;
pub mod export;
pub mod import;
pub mod kinds;
pub mod ledger;
pub mod loader;
#[cfg(feature = "migrate")]
pub mod migrate;
pub mod prune;
pub mod routes;
pub mod sections;
pub mod stats;
