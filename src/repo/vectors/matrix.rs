//! A local store's embeddings in memory, side by side for the scan, and caught up from its logs when asked.

use std::collections::HashMap;
use std::sync::Arc;

use super::files::{self, CHANGES, Change};
use super::filter::Filter;
use crate::backend::{Folder, Order, View};
use crate::error::{Damage, Error, Result};
use crate::model::VectorHit;
use crate::repo::Page;
use crate::repo::logs::{ALL, objects};
use crate::text::Object;

/// Independent sums, which the compiler turns into vector instructions.
const LANES: usize = 32;

#[derive(Default)]
pub struct Matrix {
    /// The seq and id of the last change that is accounted for.
    last_change: Option<(u64, String)>,
    rows: Vec<Row>,
    /// The row of each chunk that the store holds.
    by_id: HashMap<Arc<str>, usize>,
    by_file: HashMap<Arc<str>, Vec<usize>>,
    /// Embeddings of length 1, for as many of the rows as have been loaded.
    values: Vec<f32>,
    loaded: usize,
    dimensions: usize,
    damage: Vec<Damage>,
}

struct Row {
    id: Arc<str>,
    file: Arc<str>,
    seq: u64,
    /// It has been neither replaced nor deleted, and could be read.
    is_live: bool,
    metadata: Option<Box<Object>>,
}

impl Matrix {
    pub fn count(&self) -> Result<u64> {
        self.damage.first().map_or(Ok(self.by_id.len() as u64), |damage| Err(damage.clone().into()))
    }

    pub fn count_in(&self, file: &str) -> u64 {
        self.by_file.get(file).into_iter().flatten().filter(|&&row| self.rows[row].is_live).count() as u64
    }

    /// Whether it can be searched as it is.
    pub fn is_current(&self, view: &dyn View, folder: &Folder, dimensions: usize) -> Result<bool> {
        let last =
            objects::<Change>(view, folder, CHANGES, ALL, Order::Descending)?.next().and_then(Result::ok);
        let is_loaded = self.loaded == self.rows.len() && self.dimensions == dimensions;
        Ok(is_loaded
            && self.damage.is_empty()
            && last.is_some()
            && last.map(|last| (last.seq, last.id)) == self.last_change)
    }

    /// Learns which chunks there are, without reading them.
    pub fn catch_up(&mut self, view: &dyn View, folder: &Folder) -> Result<()> {
        let from = self.last_change.as_ref().map_or(1, |(seq, _)| *seq);
        let mut changes = objects::<Change>(view, folder, CHANGES, from..=u64::MAX, Order::Ascending)?;
        let goes_on = self
            .last_change
            .as_ref()
            .is_none_or(|(_, id)| matches!(changes.next(), Some(Ok(last)) if last.id == *id));
        // Damage may have been mended since.
        if !goes_on || !self.damage.is_empty() {
            *self = Self::default();
            return self.catch_up(view, folder);
        }
        for change in changes {
            match change {
                Err(Error::Damaged(damage)) => self.damage.push(damage),
                change => self.apply(change?),
            }
        }
        Ok(())
    }

    /// Reads the embeddings of the rows that are new.
    pub fn load(&mut self, view: &dyn View, folder: &Folder, dimensions: usize) -> Result<()> {
        if std::mem::replace(&mut self.dimensions, dimensions) != dimensions {
            self.loaded = 0;
        }
        if self.rows.len() > 2 * self.by_id.len() {
            self.drop_dead_rows(dimensions);
        }
        self.values.resize(self.rows.len() * dimensions, 0.0);
        let mut wanted = HashMap::<Arc<str>, HashMap<u64, usize>>::new();
        for (index, row) in self.rows.iter().enumerate().skip(self.loaded).filter(|(_, row)| row.is_live) {
            wanted.entry(row.file.clone()).or_default().insert(row.seq, index);
        }
        for (file, mut rows) in wanted {
            let (first, known_damage) = (rows.keys().copied().min().unwrap_or(1), self.damage.len());
            for line in files::read(view, folder, &file, first, dimensions)? {
                let (seq, chunk) = match line {
                    Err(Error::Damaged(damage)) => {
                        self.damage.push(damage);
                        continue;
                    }
                    line => line?,
                };
                if let Some(&index) = rows.get(&seq).filter(|&&index| *self.rows[index].id == chunk.id) {
                    rows.remove(&seq);
                    self.values[index * dimensions..][..dimensions].copy_from_slice(&unit(&chunk.embedding));
                    self.rows[index].metadata = (!chunk.metadata.is_empty()).then(|| chunk.metadata.into());
                }
            }
            if !rows.is_empty() && self.damage.len() == known_damage {
                self.damage.push(Damage::new(
                    folder.join(&files::log_of(&file)?),
                    None,
                    "some chunks are missing",
                ));
            }
            rows.into_values().for_each(|index| self.rows[index].is_live = false);
        }
        self.loaded = self.rows.len();
        Ok(())
    }

    /// Each hit is read again from its log.
    pub fn search(
        &self,
        view: &dyn View,
        folder: &Folder,
        query: &[f32],
        limit: usize,
        filter: &Filter,
    ) -> Result<Page<VectorHit>> {
        let query = unit(query);
        let rows = self.rows.iter().zip(self.values.chunks_exact(query.len()));
        let wanted = rows.filter(|(row, _)| row.is_live && filter.admits(row.metadata.as_deref()));
        let mut scored: Vec<_> =
            wanted.map(|(row, values)| (dot(values, &query).clamp(-1.0, 1.0), row)).collect();
        let best_first =
            |a: &(f32, &Row), b: &(f32, &Row)| b.0.total_cmp(&a.0).then_with(|| a.1.id.cmp(&b.1.id));
        if limit < scored.len() {
            scored.select_nth_unstable_by(limit, best_first);
            scored.truncate(limit);
        }
        scored.sort_unstable_by(best_first);
        let mut page = Page { damage: self.damage.clone(), ..Page::default() };
        for (score, row) in scored {
            let mut lines = files::read(view, folder, &row.file, row.seq, query.len())?;
            match lines.find(|line| !matches!(line, Err(Error::Damaged(_)))).transpose()? {
                Some((seq, chunk)) if seq == row.seq && chunk.id == *row.id => {
                    page.items.push(VectorHit { score, chunk })
                }
                _ => page.damage.push(Damage::new(
                    folder.join(&files::log_of(&row.file)?),
                    None,
                    "some chunks are missing",
                )),
            }
        }
        Ok(page)
    }

    fn apply(&mut self, Change { seq, id, file, chunks, first }: Change) {
        self.last_change = Some((seq, id));
        if chunks.is_empty() {
            for index in self.by_file.remove(&*file).unwrap_or_default() {
                if std::mem::take(&mut self.rows[index].is_live) {
                    self.by_id.remove(&self.rows[index].id);
                }
            }
        }
        let file = Arc::<str>::from(file);
        for (offset, id) in chunks.into_iter().enumerate() {
            let seq = first.saturating_add(offset as u64);
            self.push(Row { id: id.into(), file: file.clone(), seq, is_live: true, metadata: None });
        }
    }

    fn push(&mut self, row: Row) {
        if let Some(replaced) = self.by_id.insert(row.id.clone(), self.rows.len()) {
            self.rows[replaced].is_live = false;
        }
        self.by_file.entry(row.file.clone()).or_default().push(self.rows.len());
        self.rows.push(row);
    }

    fn drop_dead_rows(&mut self, dimensions: usize) {
        let (rows, loaded) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.loaded));
        (self.by_id, self.by_file) = Default::default();
        for (index, row) in rows.into_iter().enumerate().filter(|(_, row)| row.is_live) {
            if index < loaded {
                self.values
                    .copy_within(index * dimensions..(index + 1) * dimensions, self.loaded * dimensions);
                self.loaded += 1;
            }
            self.push(row);
        }
    }
}

/// Why an embedding has no cosine with those of a store, if so.
pub fn problem_with(embedding: &[f32], dimensions: usize) -> Option<String> {
    if embedding.len() != dimensions {
        Some(format!("has {} dimensions, and its store {dimensions}", embedding.len()))
    } else if !embedding.iter().all(|value| value.is_finite()) {
        Some("holds a NaN or an infinity".into())
    } else {
        embedding.iter().all(|&value| value == 0.0).then(|| "is all zeros, and so has no direction".into())
    }
}

/// In 64 bits, in which no square of a 32-bit float overflows.
pub fn unit(embedding: &[f32]) -> Vec<f32> {
    let scale = embedding.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt().recip();
    embedding.iter().map(|&value| (f64::from(value) * scale) as f32).collect()
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest), mut sums) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>(), [0.0; LANES]);
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            sums[lane] += a[lane] * b[lane];
        }
    }
    // Starting from +0 keeps a -0 from ranking below it.
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).fold(0.0, |sum, term| sum + term)
}
