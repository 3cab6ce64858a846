//! Full-text search, on an index that is derived from the store and catches up with it when asked.
//!
//! The index only proposes. Each hit is read again from the store and checked, so an index that is stale or damaged
//! can neither supply text nor grant access. Start at [`Store::search`](crate::Store::search).

mod blocks;
mod catch_up;
mod corpus;
mod part;
mod perspectives;
mod phrases;
mod rank;
mod readable;
mod request;
mod segment_files;
mod sessions;
mod titles;
mod words;

pub use perspectives::Recollection;
pub use phrases::Snippet;
pub use request::Search;
pub use sessions::Hit;
pub(crate) use sessions::search;
