use jiff::Timestamp;

use super::{PrunedItem, Pruner};
use crate::error::Result;
use crate::graph::intake::queue::Queue;
use crate::graph::{IntakeState, Perspective, Pruning};
use crate::repo::{Document, Reads, Scope};

impl Pruner<'_> {
    pub(super) fn intake(&mut self) -> Result<()> {
        let (perspectives, mut candidates) = (Perspective::all(self.repo)?, Vec::new());
        for own in &perspectives {
            for name in own.read(&[], |view| view.folders(&own.repo().collection(Queue::COLLECTION)))? {
                let items =
                    self.unless_damaged(own.intake().items(name).fetch().and_then(|page| page.whole()))?;
                let finished = items
                    .into_iter()
                    .flatten()
                    .filter(|item| item.state == IntakeState::Done && !item.event.is_null());
                candidates.extend(finished.map(|item| {
                    let bytes = item.event.as_str().len() as u64;
                    (
                        PrunedItem {
                            id: own.agent().into(),
                            detail: Some(item.key),
                            active_at: item.received_at,
                            bytes,
                        },
                        (),
                    )
                }));
            }
        }
        let mut doomed = self.split_off(&mut candidates, 0);
        // A queue is pruned up to a time, so those from the same moment as one that stays do too.
        let oldest_kept = candidates.last().map_or(Timestamp::MAX, |(item, ())| item.active_at);
        doomed.retain(|(item, ())| item.active_at < oldest_kept);
        let newest_doomed =
            doomed.first().map(|(item, ())| item.active_at + jiff::SignedDuration::from_nanos(1));
        if let Some(before) = newest_doomed.max(self.retention.since).filter(|_| self.is_confirmed) {
            perspectives.iter().try_for_each(|own| own.intake().prune(&Pruning::before(before)).map(drop))?;
        }
        self.report.items = doomed.into_iter().map(|(item, ())| item).collect();
        Ok(())
    }
}
