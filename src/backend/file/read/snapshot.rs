//! The store at one moment: which commits are seen, and which of them the plain files may still lack.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::overlay::Overlay;
use crate::backend::Folder;
use crate::backend::file::attachment::Detached;
use crate::backend::file::commit::held::Held;
use crate::backend::file::journal::saved;
use crate::backend::file::log::SummaryCache;
use crate::backend::file::shared::files::{EngineFiles, Setup};
use crate::backend::file::shared::ring::RingPosition;
use crate::backend::file::shared::state::{CommitPhase, State};
use crate::backend::file::shared::stripes::Stripes;
use crate::error::{Error, Result};

pub struct Moment {
    source: Source,
    /// It moves whenever a commit comes into sight.
    pub place: RingPosition,
}

enum Source {
    Live(Arc<EngineFiles>, State),
    Detached(Arc<Detached>),
}

/// What is read through it is right for each folder that no commit has changed since its moment.
pub struct Snapshot {
    pub moment: Moment,
    pub overlay: Overlay,
}

impl Moment {
    pub fn live(files: Arc<EngineFiles>, state: State) -> Self {
        Self { place: RingPosition::of(&state), source: Source::Live(files, state) }
    }

    pub fn detached(detached: Arc<Detached>) -> Self {
        let place = RingPosition { generation: detached.generation, ..RingPosition::default() };
        Self { place, source: Source::Detached(detached) }
    }

    pub fn as_live(&self) -> Option<(&Arc<EngineFiles>, &State)> {
        match &self.source {
            Source::Live(files, state) => Some((files, state)),
            Source::Detached(_) => None,
        }
    }

    /// Whether a writer on another mount may be at work. No lock holds it up, and no cache may be written.
    pub fn is_beneath_writer(&self) -> bool {
        matches!(&self.source, Source::Detached(detached) if detached.is_beneath_writer)
    }

    /// The folders that commits have changed since `from`, or `None` if that is not known.
    pub fn changed_since(&self, from: &RingPosition) -> Option<Vec<Folder>> {
        match &self.source {
            _ if *from == self.place => Some(Vec::new()),
            Source::Live(files, _) => files.ring.changed(from, &self.place),
            Source::Detached(_) => None,
        }
    }

    pub fn summary_cache(&self) -> &SummaryCache {
        match &self.source {
            Source::Live(files, _) => &files.summary_cache,
            Source::Detached(detached) => detached.summary_cache(),
        }
    }

    /// The folders in `stripes` that are held up.
    pub fn held(&self, stripes: Stripes) -> Result<Vec<Held>> {
        self.as_live().map_or(Ok(Vec::new()), |(files, _)| Held::among(files, stripes))
    }

    /// For reading folders in `stripes`.
    pub fn snapshot(self, setup: &Setup, stripes: Stripes) -> Result<Snapshot> {
        let overlay = match &self.source {
            Source::Live(files, state) => unapplied(files, state, stripes)?,
            Source::Detached(detached) => {
                let records = detached.records.values().filter(|record| record.stripes & stripes != 0);
                // Only recovery can tell what a power cut has left from what a person has changed since.
                if setup.is_read_only() && !detached.is_beneath_writer && records.clone().next().is_some() {
                    return Err(Error::NeedsRecovery);
                }
                Overlay::of(records, &*setup.schema).distrusting_tails()
            }
        };
        Ok(Snapshot { moment: self, overlay })
    }
}

/// The commits that are being applied, and those that held folders are waiting for.
fn unapplied(files: &EngineFiles, state: &State, stripes: Stripes) -> Result<Overlay> {
    // A commit whose writer has just noted a held folder is found both ways.
    let mut parts = BTreeMap::new();
    for commit in &state.commits {
        // Without a record, it has been applied and checkpointed meanwhile.
        if commit.phase == CommitPhase::Applying
            && commit.stripes & stripes != 0
            && let Some(record) = saved::find(&files.journal, commit.start)?
        {
            parts.extend(record.into_parts().map(|(folder, part)| ((commit.start, folder), part)));
        }
    }
    let held = Held::among(files, stripes)?;
    if !held.is_empty() {
        let records = saved::read_all(&files.journal)?.records;
        for held in &held {
            parts.extend(
                held.parts_of(&records).map(|(position, part)| ((position, held.folder.clone()), part)),
            );
        }
    }
    Ok(Overlay::of(parts.values(), &*files.setup.schema))
}
