//! What a perspective stores.
