//! Finds what other processes have committed.
//!
//! Serials and transaction ids commit out of order, so neither can be followed. A snapshot can: what changed
//! is what the last one did not see, and all of that lies at or above its watermark.

use std::sync::Arc;

use super::pool::Pool;
use super::statement::sql;
use crate::backend::Folder;
use crate::error::Result;

/// With more changes than this, followers rescan.
const MOST: usize = 10_000;
/// Removals are kept for twice as long.
const MEMORY_SECONDS: i64 = 30 * 60;

/// The upper bound leaves out ids that came with a dump of another server.
const CHANGED: &str = "SELECT pg_current_snapshot()::text, extract(epoch FROM now())::bigint, ARRAY(
    SELECT path
    FROM (SELECT path, changed_by FROM sheaf.folders UNION ALL SELECT path, changed_by FROM sheaf.removals) c
    WHERE changed_by >= pg_snapshot_xmin($1::pg_snapshot) AND changed_by < pg_snapshot_xmax(pg_current_snapshot())
        AND NOT pg_visible_in_snapshot(changed_by, $1::pg_snapshot)
    LIMIT $2)";

/// A snapshot as text, and the server's time then.
#[derive(Default)]
pub struct Watermark(Option<(String, i64)>);

impl Watermark {
    pub fn advance(&mut self, pool: &Arc<Pool>) -> Result<Option<Vec<Folder>>> {
        let snapshot = self.0.as_ref().map(|(snapshot, _)| snapshot.clone());
        let row = pool.query(|| sql(CHANGED).bind(snapshot.clone()).number(MOST as u64))?.remove(0);
        let (now, paths): (i64, Vec<&str>) = (row.get(1), row.get(2));
        let before = self.0.replace((row.get(0), now));
        let is_whole = paths.len() < MOST && before.is_none_or(|(_, then)| now - then < MEMORY_SECONDS);
        Ok(is_whole.then(|| paths.into_iter().map(Folder::at).collect()))
    }
}
