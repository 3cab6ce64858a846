//! What earlier imports have brought into a chat, and how that follows a source which has changed since.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::backend::{Folder, Order, View};
use crate::error::{Error, Result};
use crate::model::{Amendment, Session, SessionId, Tokens};
use crate::repo::chats::amendments::{self, Action, Amendments};
use crate::repo::chats::files;
use crate::repo::chats::line::StoredLine;
use crate::repo::chats::messages::Tip;
use crate::repo::documents;
use crate::repo::logs::{self, ALL, objects, readable};
use crate::repo::slot::Stored;
use crate::repo::tx::Tx;
use crate::text::{Json, Object};

/// The key of the metadata that marks a message which an import has retracted, and may restore.
pub const INACTIVE: &str = "inactive_at_source";
/// The key of a session's metadata that has its [`SourceState`].
pub const SOURCE: &str = "import";

/// The source's latest time, and how many records it has. Of two copies of a chat, the newer has the greater.
pub type Version = (Timestamp, usize);

#[derive(Serialize, Deserialize)]
pub struct SourceState {
    /// It tells whether the title is still the source's, and holds no text that a purge would have to erase.
    title_hash: String,
    version: Version,
}

impl SourceState {
    pub fn new(title: &Option<String>, version: Version) -> Self {
        let hash = blake3::hash(title.as_deref().unwrap_or_default().as_bytes());
        Self { title_hash: hash.to_hex()[..8].into(), version }
    }
}

#[derive(Default)]
pub struct Earlier {
    pub last_seq: u64,
    /// The seq of each external id.
    pub messages: HashMap<String, u64>,
    pub records: HashSet<String>,
    /// The output tokens of each trace.
    pub traces: HashMap<String, u64>,
    pub has_purge: bool,
    /// The messages that an import has retracted.
    inactive: HashSet<u64>,
    session: Option<Stored<Session>>,
}

/// What is needed of a line of any of the logs.
#[derive(Deserialize)]
struct Line {
    seq: u64,
    id: Option<String>,
    external_id: Option<String>,
    #[serde(default)]
    metadata: Object,
    #[serde(default)]
    tokens: Tokens,
    #[serde(default)]
    purged: bool,
}

impl Earlier {
    pub fn read(view: &dyn View, folder: &Folder, id: &SessionId) -> Result<Self> {
        let last_seq = Tip::of(view, folder.clone(), id.clone())?.last_seq;
        let mut earlier = Self { last_seq, session: documents::load(view, folder)?, ..Self::default() };
        let lines = |log| objects::<Line>(view, folder, log, ALL, Order::Ascending);
        for line in lines(files::MESSAGES)? {
            let Line { seq, external_id, metadata, purged, .. } = line?;
            earlier.messages.extend(external_id.map(|id| (id, seq)));
            earlier.inactive.extend(metadata.contains_key(INACTIVE).then_some(seq));
            earlier.has_purge |= purged;
        }
        for entry in objects::<amendments::Entry>(view, folder, files::AMENDMENTS, ALL, Order::Ascending)? {
            let entry = entry?;
            match entry.set.as_ref().and_then(|set| set.metadata.get(INACTIVE)) {
                Some(mark) if mark.is_null() => drop(earlier.inactive.remove(&entry.from)),
                Some(_) => drop(earlier.inactive.insert(entry.from)),
                None => {}
            }
        }
        for line in readable(lines(files::RECORDS)?) {
            earlier.records.extend(line?.external_id);
        }
        for line in lines(files::TRACES)? {
            let Line { id, tokens, .. } = line?;
            earlier.traces.extend(id.map(|id| (id, tokens.output)));
        }
        Ok(earlier)
    }

    /// `None` for a new chat. One whose metadata has been replaced counts as older than any source.
    pub fn version(&self) -> Option<Version> {
        self.session.as_ref().map(|_| self.state().map_or((Timestamp::MIN, 0), |state| state.version))
    }

    /// Retracts the messages that the source no longer shows, and restores those that it shows again. What the user has
    /// retracted or restored in the store stays so.
    pub fn follow_branch(&self, tx: &mut Tx, folder: &Folder, is_shown: &BTreeMap<u64, bool>) -> Result<()> {
        let amendments = Amendments::load_hidden(tx, folder, 1)?;
        for (&seq, &is_shown) in is_shown {
            let (action, mark) = match (is_shown, self.inactive.contains(&seq)) {
                (true, true) => (Action::Restore, Json::default()),
                (false, false) if !amendments.hides(seq) => (Action::Retract, Json::new(&true)?),
                _ => continue,
            };
            let set = Amendment { metadata: [(INACTIVE.into(), mark)].into(), ..Amendment::default() };
            amendments::record(tx, folder, Action::Amend, seq..=seq, Some(set))?;
            amendments::record(tx, folder, action, seq..=seq, None)?;
        }
        Ok(())
    }

    /// Unless the user has given the chat a title of their own. After a purge the source's may be what was purged.
    pub fn follow_title(
        &self,
        tx: &mut Tx,
        folder: &Folder,
        title: Option<String>,
        version: Version,
    ) -> Result<()> {
        let Some(old) = &self.session else { return Ok(()) };
        let mut session = old.value.clone();
        let state = SourceState::new(&title, version);
        let own_hash = SourceState::new(&session.title, version).title_hash;
        if !self.has_purge && self.state().is_some_and(|before| before.title_hash == own_hash) {
            session.title = title;
        }
        session.metadata.insert(SOURCE.into(), Json::new(&state)?);
        documents::write(tx, folder, Some(old), session).map(drop)
    }

    fn state(&self) -> Option<SourceState> {
        self.session.as_ref()?.value.metadata.get(SOURCE)?.parse().ok()
    }
}

/// Gives messages the bodies that the source has now, as when a reply was still being written at the last import. They
/// keep their places. Returns the seqs of those that differ and are partly in `blobs/`, which stay as they are.
pub fn follow_bodies(tx: &mut Tx, folder: &Folder, mut bodies: HashMap<u64, Json>) -> Result<Vec<u64>> {
    let mut too_large = Vec::new();
    for line in objects::<StoredLine>(tx, folder, files::MESSAGES, ALL, Order::Ascending)? {
        let line = line?;
        let (seq, is_inline) = (line.seq, line.blobs().count() == line.attachments.len());
        let Some(body) = bodies.remove(&seq).filter(|_| !line.purged) else { continue };
        match line.into_message(folder, |entry| tx.get(folder, entry)) {
            Ok(stored) if stored.body == body => {}
            Ok(_) if is_inline => drop(bodies.insert(seq, body)),
            Ok(_) | Err(Error::Damaged(_)) => too_large.push(seq),
            Err(error) => return Err(error),
        }
    }
    if !bodies.is_empty() {
        let changes = bodies.into_iter().map(|(seq, body)| (seq, [("body".into(), body)].into()));
        logs::set_fields(tx, folder, files::MESSAGES, changes.collect())?;
    }
    Ok(too_large)
}
