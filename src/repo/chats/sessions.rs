use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use super::headers::{self, groups};
use super::{files, fork};
use crate::backend::{Collection, Folder, Group, Scan, View, name_for};
use crate::error::{Error, Result};
use crate::model::{Conversation, ConversationKind, Session, SessionHeader, SessionId};
use crate::repo::documents::{self, Dependents, dependents_of, document, port};
use crate::repo::tx::Tx;
use crate::repo::vectors::registry;
use crate::repo::{Document, Documents, Lockable, Locks, Query, Reads, Repo, Writes};

/// Sessions. Creating one creates its conversation; deleting one deletes that, and its descendants.
///
/// ```
/// # use sheafdb::*;
/// # let store = Store::memory();
/// let chat = store.sessions().create(NewSession::for_user("ada").title("Trip to Lyon"))?;
/// store.sessions().update(&chat.id, |session| session.pinned = true)?;
/// let sidebar = store.sessions().headers().user("ada").limit(50).fetch()?;
/// assert_eq!(sidebar[0].title.as_deref(), Some("Trip to Lyon"));
/// # Ok::<(), Error>(())
/// ```
pub type Sessions<'a, S = Repo> = Documents<'a, Session, S>;

port!(sessions, Session, SessionId);

impl Document for Session {
    document!(SessionId, "session", files::COLLECTION, files::SESSION);
    const DEPENDENTS: Option<Dependents> = Some(descendants);

    fn guards(new: Option<&Self>, chats: &Collection) -> Result<Locks> {
        // With the parent locked, it cannot be deleted between the check below and the commit.
        let parent = new.and_then(|new| new.parent.as_ref()).map(|parent| name_for(parent.session.as_str()));
        Ok(parent.transpose()?.map(|name| Locks::of(chats.folder(&name))).unwrap_or_default())
    }

    fn admit(&mut self, old: Option<&Self>, tx: &mut Tx, folder: &Folder) -> Result<()> {
        let parent = self.parent.as_ref().map(|parent| &parent.session);
        if let Some(old) = old {
            if parent.is_some() && parent != old.parent.as_ref().map(|parent| &parent.session) {
                return Err(Error::Invalid(format!("session {:?} cannot be given another parent", self.id)));
            }
            return Ok(());
        }
        if let Some(parent) = parent
            && tx.size(&tx.repo().chat(parent)?, files::SESSION)?.is_none()
        {
            return Err(Error::not_found("parent session", parent));
        }
        if tx.size(folder, files::CONVERSATION)?.is_none() {
            documents::write(tx, folder, None, conversation_of(self))?;
        }
        Ok(())
    }

    fn listed_by_default() -> Vec<Group> {
        static TOP_LEVEL: LazyLock<[Group; 2]> =
            LazyLock::new(|| [documents::listed::<Session>(), groups::top_level()]);
        TOP_LEVEL.to_vec()
    }

    fn exists(view: &dyn View, folder: &Folder) -> Result<bool> {
        Ok(view.size(folder, files::SESSION)?.is_some() || headers::session_header(view, folder).is_some())
    }
}

pub fn conversation_of(session: &Session) -> Conversation {
    Conversation {
        id: session.id.clone(),
        kind: ConversationKind::Session,
        participants: session.user.iter().chain(&session.agent).cloned().collect(),
        created_at: session.created_at,
        ..Conversation::default()
    }
}

/// The sub-sessions at any depth, and the vector stores of them all.
pub fn descendants(view: &dyn View, root: &Folder, is_locked: bool) -> Result<Vec<Folder>> {
    let (chats, mut found, mut seen) = (root.collection(), vec![root.clone()], HashSet::from([root.clone()]));
    let mut visited = 0;
    while let Some(parent) = found.get(visited).cloned() {
        let children = Scan {
            trusts_files: visited > 0,
            ..Scan::new(chats.clone(), vec![groups::children_of(parent.name())])
        };
        for child in view.scan(&children)?.iter().map(|row| chats.folder(&row.name)) {
            // A person may have detached the child since its header was computed.
            let stated = if is_locked { documents::read::<Session>(view, &child)? } else { None };
            let is_detached = stated
                .is_some_and(|session| headers::parent_name(&session).as_deref() != Some(parent.name()));
            if !is_detached && seen.insert(child.clone()) {
                found.push(child);
            }
        }
        visited += 1;
    }
    found.extend(registry::of_sessions(view, &found)?);
    Ok(found.split_off(1))
}

impl<'a, S: Reads> Sessions<'a, S> {
    /// Lists what a sidebar shows, from memory: top-level sessions, pinned first, then by latest activity.
    /// A damaged session is listed, and says so.
    pub fn headers(&self) -> Query<'a, Arc<SessionHeader>, S> {
        Query::new(self.scope, self.collection.clone(), Session::listed_by_default(), |_, _, row| {
            headers::decode(row).map(Some)
        })
    }

    /// The header of one session.
    pub fn header(&self, id: impl Into<SessionId>) -> Result<Option<Arc<SessionHeader>>> {
        let folder = self.folder(id.into().as_str())?;
        self.scope.read(std::slice::from_ref(&folder), |view| {
            Ok(headers::session_header(view, &folder).map(Arc::new))
        })
    }
}

impl<'f, S: Writes<'f>> Sessions<'_, S> {
    /// Copies a session with its messages up to and including `at`, or all of them, into a new top-level one.
    pub fn fork(&self, id: impl Into<SessionId>, at: Option<u64>) -> S::Out<Session> {
        self.fork_as(id, at, self.scope.repo().new_id())
    }

    /// As [`fork`](Self::fork), with the new session's id chosen.
    pub fn fork_as(
        &self,
        id: impl Into<SessionId>,
        at: Option<u64>,
        new_id: impl Into<SessionId>,
    ) -> S::Out<Session> {
        let (id, new_id): (SessionId, SessionId) = (id.into(), new_id.into());
        let original = self.folder(id.as_str()).map(Locks::of);
        self.write_to(new_id.clone().as_str(), original, move |tx, _| fork::fork(tx, &id, at, new_id))
    }
}

/// What a listing of sessions holds: the sessions themselves, or their headers.
pub trait SessionItem {}
impl SessionItem for Session {}
impl SessionItem for Arc<SessionHeader> {}

impl<T: SessionItem, S: Reads> Query<'_, T, S> {
    /// Only this user's.
    pub fn user(self, user: &str) -> Self {
        self.within(groups::user(user))
    }

    /// Only this agent's.
    pub fn agent(self, agent: &str) -> Self {
        self.within(groups::agent(agent))
    }

    /// Only those with this tag.
    pub fn tag(self, tag: &str) -> Self {
        self.within(groups::tag(tag))
    }

    /// Only the archived ones, or only the others.
    pub fn archived(self, archived: bool) -> Self {
        self.within(groups::archived(archived))
    }

    /// The children of a session, in place of the top level.
    pub fn children_of(self, parent: impl Into<SessionId>) -> Self {
        // No folder has the name `/`, and no session has a parent whose id is invalid.
        let name = name_for(parent.into().as_str()).unwrap_or_else(|_| "/".into());
        self.any_depth().within(groups::children_of(&name))
    }

    /// Sub-sessions too.
    pub fn any_depth(self) -> Self {
        self.without(groups::top_level())
    }
}

/// A session and all its descendants, for a transaction that deletes it to lock.
#[derive(Debug, Clone)]
pub struct SessionTree(pub SessionId);

impl Lockable for SessionTree {
    fn locks(&self, repo: &Repo) -> Result<Locks> {
        repo.chat(&self.0).map(|root| dependents_of::<Session>(&root).and(Locks::of(root)))
    }
}
