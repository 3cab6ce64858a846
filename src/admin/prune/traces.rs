use std::collections::HashMap;

use super::{PrunedItem, Pruner};
use crate::backend::Order;
use crate::error::Result;
use crate::model::TraceHeader;
use crate::repo::chats::files;
use crate::repo::chats::traces::body_entry;
use crate::repo::logs::{ALL, objects};
use crate::repo::{Locks, Reads, Writes};

const BODIES_PER_COMMIT: usize = 1024;

impl Pruner<'_> {
    pub(super) fn traces(&mut self) -> Result<()> {
        let (mut candidates, mut spared_bytes) = (Vec::new(), 0);
        for tree in self.trees()?.into_values() {
            let is_pinned = tree.iter().any(|header| header.pinned);
            for chat in &tree {
                let folder = self.repo.chat(&chat.id)?;
                let (bodies, headers) = self.repo.read(std::slice::from_ref(&folder), |view| {
                    let headers =
                        objects::<TraceHeader>(view, &folder, files::TRACES, ALL, Order::Ascending)?;
                    Ok((view.entries(&folder, files::TRACE_BODIES)?, headers))
                })?;
                let mut sizes: HashMap<_, _> =
                    bodies.into_iter().map(|body| (body.name, body.size)).collect();
                for header in headers.take(if is_pinned || sizes.is_empty() { 0 } else { usize::MAX }) {
                    let Some(TraceHeader { id, started_at, .. }) = self.unless_damaged(header)? else {
                        continue;
                    };
                    let Some((entry, bytes)) =
                        body_entry(&id).ok().and_then(|entry| sizes.remove_entry(&entry))
                    else {
                        continue;
                    };
                    let item = PrunedItem {
                        id: chat.id.to_string(),
                        detail: Some(id.to_string()),
                        active_at: started_at,
                        bytes,
                    };
                    candidates.push((item, (folder.clone(), entry)));
                }
                spared_bytes += sizes.values().sum::<u64>();
            }
        }
        let (items, bodies): (_, Vec<_>) = self.split_off(&mut candidates, spared_bytes).into_iter().unzip();
        for bodies in bodies.chunks(BODIES_PER_COMMIT).filter(|_| self.is_confirmed) {
            self.repo.write(Ok(Locks::all(bodies.iter().map(|(folder, _)| folder))), |tx| {
                bodies.iter().try_for_each(|(folder, entry)| tx.delete(folder, entry).map(drop))
            })?;
        }
        self.report.items = items;
        Ok(())
    }
}
