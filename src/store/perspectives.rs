//! Perspectives and search.
