//! What keeps a store for years.
