//! Which messages are versions of one another, and which of them is the present one.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::backend::{Folder, Key, Order, View};
use crate::error::Result;
use crate::model::perspective::Conversation;
use crate::model::{Content, Message};
use crate::repo::chats::{files, messages};
use crate::repo::documents;
use crate::repo::logs::{ALL, objects, readable};
use crate::repo::tx::Tx;
use crate::text::{self, Json, Object};

pub const EDITS: &str = "edits.jsonl";
/// The key of an edit's metadata that says which message it replaces.
pub const EDIT_OF: &str = "edit_of";
/// The key that marks an edit whose time is that of its capture, which cannot be compared with the source's.
pub const UNDATED: &str = "undated_edit";

/// A line of `edits.jsonl`. The message that was edited may not have arrived yet.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Edit {
    pub external_id: String,
    pub edited_by: String,
}

/// All of a conversation's edits.
#[derive(Default)]
pub struct Edits {
    /// For each message, those that it replaces or is replaced by.
    neighbours: HashMap<String, Vec<String>>,
    /// The external ids of the edits themselves.
    ids: HashSet<String>,
}

/// The versions of one message that have been captured.
pub struct Versions {
    pub messages: Vec<Message>,
    /// Whether no edit is missing, and no version is hidden.
    is_whole: bool,
}

impl Edits {
    /// Damage is an error, since the line that is lost may be an edit.
    pub fn load(view: &dyn View, folder: &Folder) -> Result<Self> {
        match documents::read::<Conversation>(view, folder)?.is_some_and(|found| found.is_tracked) {
            true => objects(view, folder, EDITS, ALL, Order::Ascending)?.collect(),
            false => among_messages(view, folder).map(Self::from_iter),
        }
    }

    /// The same, for a deletion, which no damage may keep from happening.
    pub fn load_or_search(view: &dyn View, folder: &Folder) -> Result<Self> {
        Self::load(view, folder).or_else(|_| among_messages(view, folder).map(Self::from_iter))
    }

    /// The external ids of a message's original and of all its edits, whichever of them `external_id` is.
    pub fn family(&self, external_id: &str) -> BTreeSet<String> {
        let (mut family, mut left) = (BTreeSet::new(), vec![external_id]);
        while let Some(id) = left.pop() {
            if family.insert(id.to_owned()) {
                left.extend(self.neighbours.get(id).into_iter().flatten().map(String::as_str));
            }
        }
        family
    }

    pub fn versions(&self, view: &dyn View, folder: &Folder, external_id: &str) -> Result<Versions> {
        let mut versions = Versions { messages: Vec::new(), is_whole: true };
        for id in self.family(external_id) {
            let found = messages::find(view, folder, Key::ExternalId, &id)?;
            versions.is_whole &= found.as_ref().map_or(!self.ids.contains(&id), |(_, is_hidden)| !is_hidden);
            versions.messages.extend(found.map(|(message, _)| message));
        }
        Ok(versions)
    }
}

impl FromIterator<Edit> for Edits {
    fn from_iter<I: IntoIterator<Item = Edit>>(all: I) -> Self {
        let mut edits = Self::default();
        for Edit { external_id, edited_by } in all {
            edits.neighbours.entry(external_id.clone()).or_default().push(edited_by.clone());
            edits.ids.insert(edited_by.clone());
            edits.neighbours.entry(edited_by).or_default().push(external_id);
        }
        edits
    }
}

impl Versions {
    /// The one that readers of the source see now.
    pub fn current(&self) -> Option<&Message> {
        self.current_before(u64::MAX)
    }

    /// The one that seemed to be current before the message `seq` was captured.
    pub fn current_before(&self, seq: u64) -> Option<&Message> {
        let known = || self.messages.iter().filter(move |message| message.seq < seq);
        let replaced: BTreeSet<_> = known().filter_map(|message| target_of(&message.metadata)).collect();
        let is_replaced =
            |message: &Message| message.external_id.as_ref().is_some_and(|id| replaced.contains(id));
        let rank = |message: &Message| (!is_replaced(message), message.metadata.contains_key(EDIT_OF));
        let dated = known().filter(|message| is_dated(message));
        let dated = dated.max_by_key(|message| (rank(message), message.at, message.seq));
        // A source that dates real edits leaves out the time when it only adds a preview, which may arrive late.
        let is_preview = |edit: &Message| {
            dated.is_some_and(|dated| dated.metadata.contains_key(EDIT_OF))
                && known().any(|earlier| earlier.seq < edit.seq && says_the_same(&earlier.body, &edit.body))
        };
        let undated = known().filter(|message| !is_dated(message) && !is_preview(message));
        undated.chain(dated).max_by_key(|message| (rank(message), message.seq))
    }

    /// The current one, unless a version is missing, or another edit of the same moment says something else.
    pub fn surely_current(&self) -> Option<&Message> {
        let current = self.current().filter(|_| self.is_whole)?;
        let is_rival = |other: &Message| {
            (other.at, target_of(&other.metadata)) == (current.at, target_of(&current.metadata))
                && is_dated(other)
                && !says_the_same(&other.body, &current.body)
        };
        (!self.messages.iter().any(is_rival)).then_some(current)
    }
}

fn is_dated(message: &Message) -> bool {
    !message.metadata.contains_key(UNDATED)
}

/// Whether a message has been edited, or is an edit. It reads only an index.
pub fn may_have_versions(view: &dyn View, folder: &Folder, message: &Message) -> Result<bool> {
    let external_id = message.external_id.as_deref().unwrap_or_default();
    Ok(message.metadata.contains_key(EDIT_OF)
        || view.find(folder, EDITS, Key::ExternalId, external_id)?.is_some())
}

/// Sources also send an edit when only a link's preview has been added. Bodies without text are compared whole.
pub fn says_the_same(a: &Json, b: &Json) -> bool {
    let text = Content::text_of(a);
    text == Content::text_of(b)
        && (!text.is_empty() || text::without_spaces(a.as_str()) == text::without_spaces(b.as_str()))
}

pub fn list(tx: &mut Tx, folder: &Folder, edit: &Edit) -> Result<()> {
    tx.append_object(folder, EDITS, edit).map(drop)
}

/// The edits among the messages that `edits.jsonl` lacks.
pub fn unlisted(view: &dyn View, folder: &Folder) -> Result<Vec<Edit>> {
    let listed: BTreeSet<Edit> =
        readable(objects(view, folder, EDITS, ALL, Order::Ascending)?).collect::<Result<_>>()?;
    Ok(among_messages(view, folder)?.into_iter().filter(|edit| !listed.contains(edit)).collect())
}

pub fn list_missing(tx: &mut Tx, folder: &Folder) -> Result<()> {
    unlisted(tx, folder)?.iter().try_for_each(|edit| list(tx, folder, edit))
}

fn among_messages(view: &dyn View, folder: &Folder) -> Result<Vec<Edit>> {
    #[derive(Deserialize)]
    struct Envelope {
        external_id: Option<String>,
        #[serde(default)]
        metadata: Object,
    }
    let mut edits = Vec::new();
    for envelope in readable(objects(view, folder, files::MESSAGES, ALL, Order::Ascending)?) {
        let Envelope { external_id, metadata } = envelope?;
        let pair = target_of(&metadata).zip(external_id);
        edits.extend(pair.map(|(external_id, edited_by)| Edit { external_id, edited_by }));
    }
    Ok(edits)
}

/// The external id of the message that this one replaces, if it is an edit.
pub fn target_of(metadata: &Object) -> Option<String> {
    metadata.get(EDIT_OF)?.parse().ok()
}
