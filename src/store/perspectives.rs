//! Perspectives and search.

use super::Store;
use crate::error::Result;
use crate::graph::Perspective;

impl Store {
    /// What one agent has seen, done and remembered. It is the only way in, and need not be created.
    pub fn perspective(&self, agent: &str) -> Result<Perspective> {
        Perspective::new(self.scope().clone(), agent)
    }

    /// Every perspective that holds anything, by agent. One whose agent's name is not a plain id goes by the name
    /// of its folder.
    pub fn perspectives(&self) -> Result<Vec<Perspective>> {
        Perspective::all(self.scope())
    }
}
