//! Vector stores and their chunks.
