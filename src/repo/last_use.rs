//! When a folder was last written to by a port whose own files record no time. Pruning goes by it.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::slot;
use super::tx::Tx;
use crate::backend::{Folder, View};
use crate::error::Result;

pub const LAST_USE: &str = "last-use.json";
/// A burst of writes notes its time once.
const PRECISION: SignedDuration = SignedDuration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub struct LastUse {
    pub at: Timestamp,
}

/// A file that cannot be read is replaced.
pub fn note(tx: &mut Tx, folder: &Folder) -> Result<()> {
    let noted = read(tx, folder).ok().flatten();
    if noted.is_some_and(|at| at.duration_until(tx.now()).abs() < PRECISION) {
        return Ok(());
    }
    slot::store(tx, folder, LAST_USE, None, &LastUse { at: tx.now() })
}

pub fn read(view: &dyn View, folder: &Folder) -> Result<Option<Timestamp>> {
    Ok(slot::load::<LastUse>(view, folder, LAST_USE)?.map(|stored| stored.value.at))
}
