//! Perspectives.
