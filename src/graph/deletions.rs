//! Messages that must not come back: those that their source has deleted, and those of an erased conversation.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::edits::Edits;
use crate::backend::{Folder, Key, Order, View};
use crate::error::Result;
use crate::model::Message;
use crate::repo::chats::amendments::{self, Action};
use crate::repo::chats::{files, messages};
use crate::repo::logs::{ALL, objects, readable};
use crate::repo::tx::Tx;

pub const DELETIONS: &str = "deletions.jsonl";
/// The collection in which an erased conversation leaves a folder with nothing but `deletions.jsonl`.
pub const ERASED: &str = "erased";

/// The key of a notice's metadata that says which message was deleted.
pub const DELETION_OF: &str = "deletion_of";

/// A line of `deletions.jsonl`. The message may not have arrived yet.
#[derive(Serialize, Deserialize)]
pub struct Deletion {
    pub external_id: String,
}

pub fn is_listed(view: &dyn View, folder: &Folder, external_id: &str) -> Result<bool> {
    Ok(view.find(folder, DELETIONS, Key::ExternalId, external_id)?.is_some())
}

/// Connectors reorder, so a message or an edit of it may arrive after its deletion.
pub fn hide_if_deleted(tx: &mut Tx, folder: &Folder, message: &Message, edit_of: Option<&str>) -> Result<()> {
    let Some(own) = message.external_id.as_deref() else { return Ok(()) };
    for external_id in std::iter::once(own).chain(edit_of) {
        if is_listed(tx, folder, external_id)? {
            return hide(tx, folder, own.into());
        }
    }
    Ok(())
}

/// Retracts every version of a message, and lists them all as deleted.
pub fn hide(tx: &mut Tx, folder: &Folder, external_id: String) -> Result<()> {
    for external_id in Edits::load_or_search(tx, folder)?.family(&external_id) {
        if let Some((Message { seq, .. }, false)) = messages::find(tx, folder, Key::ExternalId, &external_id)?
        {
            amendments::record(tx, folder, Action::Retract, seq..=seq, None)?;
        }
        list(tx, folder, external_id)?;
    }
    Ok(())
}

/// The deleted messages that are shown all the same, since their retractions have been lost.
pub fn shown_again(view: &dyn View, folder: &Folder) -> Result<Vec<String>> {
    let mut shown = Vec::new();
    for deletion in readable(objects(view, folder, DELETIONS, ALL, Order::Ascending)?) {
        let Deletion { external_id } = deletion?;
        if let Some((_, false)) = messages::find(view, folder, Key::ExternalId, &external_id)? {
            shown.push(external_id);
        }
    }
    Ok(shown)
}

/// Lists in `erased` every message that `conversation` has had or has heard to be deleted.
pub fn list_as_erased(tx: &mut Tx, conversation: &Folder, erased: &Folder) -> Result<()> {
    let mut external_ids = BTreeSet::new();
    for log in [files::MESSAGES, DELETIONS] {
        for line in readable(objects::<Deletion>(tx, conversation, log, ALL, Order::Ascending)?) {
            external_ids.insert(line?.external_id);
        }
    }
    if !external_ids.is_empty() {
        tx.create_folder(erased)?;
    }
    external_ids
        .into_iter()
        .try_for_each(|external_id| tx.append_object(erased, DELETIONS, &Deletion { external_id }).map(drop))
}

pub fn list(tx: &mut Tx, folder: &Folder, external_id: String) -> Result<()> {
    if is_listed(tx, folder, &external_id)? {
        return Ok(());
    }
    tx.append_object(folder, DELETIONS, &Deletion { external_id }).map(drop)
}
