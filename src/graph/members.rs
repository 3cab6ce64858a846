//! Who can read a conversation, from statements that may arrive in any order.
//!
//! A list is both who listens and who may hear, so neither the union nor the intersection of two is safe. If it
//! cannot be told which of two is newer, the members are unknown until the next statement.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use crate::backend::Folder;
use crate::error::Result;
use crate::model::perspective::Members;
use crate::repo::slot;
use crate::repo::tx::Tx;

pub const MEMBERS: &str = "members.json";
/// How far a source's clock may be off. A time further ahead is wrong, and must not hold off every later statement.
const MOST_SKEW: SignedDuration = SignedDuration::from_mins(5);

/// What is known of when a statement was made.
#[derive(Clone, Copy)]
pub enum Made {
    /// At this time, by the source's clock.
    At(Timestamp),
    /// Before it was put in the intake queue, at this time.
    BeforeQueuing(Timestamp),
    BeforeNow,
}

/// Even a statement that changes nobody is dated, or an older one that arrived later would overrule it.
pub fn state(tx: &mut Tx, folder: &Folder, external_ids: BTreeSet<String>, made: Made) -> Result<()> {
    let old = slot::load::<Members>(tx, folder, MEMBERS)?;
    let stored = old.as_ref().map(|old| &old.value);
    let (as_of, is_undated) = match made {
        Made::At(at) if at.duration_since(tx.now()) <= MOST_SKEW => (at, false),
        Made::BeforeQueuing(at) => (at, true),
        _ => (stored.map_or(tx.now(), |stored| stored.as_of.max(tx.now())), true),
    };
    let members = match stored {
        Some(stored) if as_of < stored.as_of || (as_of == stored.as_of && !is_undated) => {
            // A time of queuing is by another clock than the source's.
            let margin = if is_undated { MOST_SKEW } else { SignedDuration::ZERO };
            let is_surely_older = stored.as_of.duration_since(as_of) > margin && !stored.is_undated;
            if is_surely_older || external_ids == stored.external_ids {
                return Ok(());
            }
            Members { external_ids: BTreeSet::new(), ..stored.clone() }
        }
        _ => Members { as_of, is_undated, external_ids },
    };
    slot::store(tx, folder, MEMBERS, old.as_ref(), &members)
}
