//! Messages that name their parents, where an edit or a regeneration makes a branch.

use std::collections::HashMap;

pub struct Tree {
    parents: Vec<Option<usize>>,
}

impl Tree {
    /// Each node's id and its parent's. A parent that is not among them is none.
    pub fn new<'a>(nodes: impl Iterator<Item = (&'a str, &'a str)> + Clone) -> Self {
        let places: HashMap<_, _> = nodes.clone().enumerate().map(|(place, (id, _))| (id, place)).collect();
        let place_of = |parent: &str| places.get(parent).copied().filter(|_| !parent.is_empty());
        Self { parents: nodes.map(|(_, parent)| place_of(parent)).collect() }
    }

    pub fn parent(&self, node: usize) -> Option<usize> {
        self.parents[node]
    }

    /// For each node, whether it is `leaf` or above it.
    pub fn path_to(&self, leaf: Option<usize>) -> Vec<bool> {
        let mut is_on_path = vec![false; self.parents.len()];
        let mut next = leaf;
        // A damaged file may have a cycle.
        while let Some(node) = next.filter(|&node| !is_on_path[node]) {
            is_on_path[node] = true;
            next = self.parents[node];
        }
        is_on_path
    }

    /// The nodes in `order`, with each one's ancestors moved before it.
    pub fn parents_first(&self, order: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut is_placed = vec![false; self.parents.len()];
        let mut sorted = Vec::with_capacity(self.parents.len());
        for node in order {
            let start = sorted.len();
            let mut next = Some(node);
            while let Some(node) = next.filter(|&node| !is_placed[node]) {
                is_placed[node] = true;
                sorted.push(node);
                next = self.parents[node];
            }
            sorted[start..].reverse();
        }
        sorted
    }
}
