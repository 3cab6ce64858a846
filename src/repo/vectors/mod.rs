//! Vector stores: a registry, and the chunks in each store.

mod chunks;
pub mod copies;
mod elsewhere;
pub(crate) mod files;
mod filter;
mod matrix;
#[cfg(feature = "postgres")]
mod pgvector;
pub(crate) mod registry;

pub use chunks::Vectors;
pub use elsewhere::VectorBackend;
pub use registry::{VectorStores, VectorTemplates};
