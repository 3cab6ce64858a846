//! Perspectives and vector stores.

use super::Case;

pub const GROUPS: &[&[Case]] = &[];
