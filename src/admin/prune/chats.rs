use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::{PrunedItem, Pruner};
use crate::backend::{Entry, Folder, Order, View};
use crate::error::{Damage, Result};
use crate::model::{Conversation, SessionHeader, SessionId, TraceHeader};
use crate::repo::catalog::workspace;
use crate::repo::chats::conversations::Conversations;
use crate::repo::chats::{files, headers};
use crate::repo::documents::{self, dependents_of};
use crate::repo::logs::{ALL, objects};
use crate::repo::vectors::{self, registry};
use crate::repo::{Locks, Reads, Writes, last_use};

/// A chat's folder, and a digest of it and of each of its descendants.
type AsChosen = (Folder, HashMap<Folder, blake3::Hash>);

/// Each commit that erases costs a checkpoint, so it takes many chats.
const CHATS_PER_COMMIT: usize = 64;

/// A chat and its sub-sessions, with their headers.
pub type Tree = Vec<Arc<SessionHeader>>;

/// What a folder held when it was decided on.
struct Seen {
    entries: Vec<Entry>,
    header: Option<Vec<u8>>,
    used_at: Option<Timestamp>,
}

impl Seen {
    fn now(view: &dyn View, folder: &Folder) -> Result<Self> {
        let header = (headers::CHATS.compute)(view, folder).map(|header| header.summary);
        Ok(Self { entries: view.entries(folder, "")?, header, used_at: last_use::read(view, folder)? })
    }

    fn digest(&self) -> blake3::Hash {
        blake3::hash(format!("{:?} {:?} {:?}", self.entries, self.header, self.used_at).as_bytes())
    }
}

impl Pruner<'_> {
    /// By the id of the chat at the top.
    pub(super) fn trees(&self) -> Result<BTreeMap<SessionId, Tree>> {
        self.repo.backend().refresh()?;
        let all = Conversations::new(self.repo).headers().fetch()?;
        let parents: HashMap<_, _> = all.iter().map(|header| (&header.id, header.parent.as_ref())).collect();
        let (mut roots, mut trees) = (HashMap::<&SessionId, &SessionId>::new(), BTreeMap::<_, Tree>::new());
        for header in &all {
            let mut path = vec![&header.id];
            // A person's edit can make parents circular.
            while let Some(&above) =
                path.last().filter(|id| !roots.contains_key(**id) && path.len() <= all.len())
                && let Some(parent) = parents[above].filter(|parent| parents.contains_key(parent))
            {
                path.push(parent);
            }
            let top = path[path.len() - 1];
            let root = roots.get(top).copied().unwrap_or(top);
            roots.extend(path.into_iter().map(|id| (id, root)));
            trees.entry(root.clone()).or_default().push(header.clone());
        }
        Ok(trees)
    }

    pub(super) fn chats(&mut self) -> Result<()> {
        let (mut candidates, mut spared_bytes) = (Vec::new(), 0);
        for (root, tree) in self.trees()? {
            let detail = tree.iter().find(|header| header.id == root).and_then(|header| header.title.clone());
            let mut item = PrunedItem { id: root.to_string(), detail, active_at: Timestamp::MIN, bytes: 0 };
            let (mut digests, mut is_spared) = (HashMap::new(), false);
            let chats = tree.iter().map(|header| self.repo.chat(&header.id)).collect::<Result<Vec<_>>>()?;
            let vector_stores = self.repo.read(&[], |view| registry::of_sessions(view, &chats))?;
            let headers = tree.iter().map(Some).chain(std::iter::repeat(None));
            for (folder, header) in chats.into_iter().chain(vector_stores).zip(headers) {
                let read = self.repo.read(std::slice::from_ref(&folder), |view| {
                    let seen = Seen::now(view, &folder)?;
                    Ok((last_activity(view, &folder)?.max(last_untimed_write(view, &folder, &seen)), seen))
                });
                let Some((active_at, seen)) = self.unless_damaged(read)? else {
                    is_spared = true;
                    continue;
                };
                item.bytes += seen.entries.iter().map(|entry| entry.size).sum::<u64>();
                item.active_at = item.active_at.max(active_at);
                if let Some(header) = header {
                    item.active_at = item.active_at.max(header.updated_at);
                    let is_as_listed = seen.header == serde_json::to_vec(header).ok();
                    is_spared |= header.pinned || header.damaged || !is_as_listed;
                    let problems =
                        header.problem.iter().map(|problem| Damage::new(folder.path(), None, problem));
                    self.report.damage.extend(problems);
                }
                digests.insert(folder, seen.digest());
            }
            // Without any recorded time, nothing says that it is old.
            if is_spared || item.active_at == Timestamp::UNIX_EPOCH {
                spared_bytes += item.bytes;
            } else {
                candidates.push((item, (self.repo.chat(&root)?, digests)));
            }
        }
        let doomed = self.split_off(&mut candidates, spared_bytes);
        for some in doomed.chunks(CHATS_PER_COMMIT) {
            let erased = if self.is_confirmed { self.erase(some)? } else { vec![true; some.len()] };
            self.report
                .items
                .extend(some.iter().zip(erased).filter(|(_, erased)| *erased).map(|(one, _)| one.0.clone()));
        }
        Ok(())
    }

    /// A chat that has been written to, pinned or given a sub-session since it was chosen stays.
    fn erase(&self, trees: &[(PrunedItem, AsChosen)]) -> Result<Vec<bool>> {
        let locks = trees.iter().fold(Locks::default(), |locks, (_, (root, digests))| {
            locks.and(Locks::all(digests.keys())).and(dependents_of::<Conversation>(root))
        });
        self.repo.write(Ok(locks), |tx| {
            let erase = |(_, (root, digests)): &(_, AsChosen)| {
                let below = crate::repo::chats::sessions::descendants(tx, root, true)?;
                for folder in below.iter().chain([root]) {
                    if digests.get(folder) != Some(&Seen::now(tx, folder)?.digest()) {
                        return Ok(false);
                    }
                }
                documents::remove_all(tx, below.iter().chain([root])).map(|()| true)
            };
            trees.iter().map(erase).collect()
        })
    }
}

/// What a header leaves out: a call to a model, an amendment, a summary, or a reply that is still being streamed.
fn last_activity(view: &dyn View, folder: &Folder) -> Result<Timestamp> {
    #[derive(serde::Deserialize)]
    struct Timed {
        #[serde(default)]
        at: Timestamp,
    }
    let traced =
        objects::<TraceHeader>(view, folder, files::TRACES, ALL, Order::Descending)?.next().transpose()?;
    let mut last = traced.map_or(Timestamp::MIN, |header| header.started_at);
    let drafts = files::named_in(view, folder, files::DRAFTS, ".jsonl")?;
    for log in
        drafts.iter().map(|name| format!("{}/{name}.jsonl", files::DRAFTS)).chain([files::AMENDMENTS.into()])
    {
        let newest = objects::<Timed>(view, folder, &log, ALL, Order::Descending)?.next().transpose()?;
        last = newest.map_or(last, |line| line.at.max(last));
    }
    Ok(last)
}

/// Workspaces, todos, working memory and vectors. Where no use has been noted, their files' own times are all there is.
fn last_untimed_write(view: &dyn View, folder: &Folder, seen: &Seen) -> Timestamp {
    let is_untimed = |name: &&str| {
        [files::TODOS, files::WORKING_MEMORY, vectors::files::CHANGES].contains(name)
            || name.split_once('/').is_some_and(|(top, _)| top == workspace::DIRECTORY)
    };
    let untimed = seen.entries.iter().map(|entry| entry.name.as_str()).filter(is_untimed);
    let modified = || untimed.filter_map(|name| view.modified(folder, name)).max();
    seen.used_at.or_else(modified).unwrap_or(Timestamp::MIN)
}
