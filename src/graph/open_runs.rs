//! A conversation's runs that have not ended, or have an effect in doubt. At most one of them has an owner.

use jiff::Timestamp;

use crate::backend::{Folder, Group, Scan, View};
use crate::error::{Error, Result};
use crate::model::perspective::{ConversationId, Lease, Run};
use crate::repo::logs::readable;
use crate::repo::tx::Tx;
use crate::repo::{Document, Locks, Repo, documents};

pub fn in_conversation(conversation: &ConversationId) -> Group {
    Group::new("conversation", conversation.as_str())
}

/// The runs that recovery may have to list.
pub fn open() -> Group {
    Group::new("open", "")
}

#[derive(Clone)]
pub struct OpenRuns {
    pub conversation: Folder,
    scan: Scan,
}

impl OpenRuns {
    /// `repo` is a perspective's.
    pub fn of(repo: &Repo, conversation: &ConversationId) -> Result<Self> {
        let scan = Scan::new(repo.collection(Run::COLLECTION), vec![in_conversation(conversation), open()]);
        Ok(Self {
            conversation: repo.chat(&conversation.as_str().into())?,
            scan: Scan { trusts_files: true, ..scan },
        })
    }

    /// No run can start or be resumed while the conversation is locked.
    pub fn locks(&self) -> Locks {
        let runs = self.clone();
        Locks::of(self.conversation.clone()).and(Locks::when_locked(move |view| runs.folders(view)))
    }

    pub fn folders(&self, view: &dyn View) -> Result<Vec<Folder>> {
        Ok(view.scan(&self.scan)?.iter().map(|row| self.scan.collection.folder(&row.name)).collect())
    }

    pub fn load(&self, view: &dyn View) -> Result<Vec<(Folder, Run)>> {
        let read = |folder| documents::read(view, &folder).map(|run| Some((folder, run?))).transpose();
        readable(self.folders(view)?.into_iter().filter_map(read)).collect()
    }

    /// When the lease of the run that owns the conversation ends, if one does.
    pub fn owned_until(&self, tx: &Tx) -> Result<Option<Timestamp>> {
        Ok(self.load(tx)?.iter().find_map(|(_, run)| run.owner(tx.now())).map(|lease| lease.expires_at))
    }

    /// Fails while a run has an owner. Leases that have run out are ended for good, or a clock that is set back
    /// could bring one to life again.
    pub fn take_over(&self, tx: &mut Tx) -> Result<()> {
        let runs = self.load(tx)?;
        for (_, run) in &runs {
            if let Some(Lease { owner, expires_at, .. }) = run.owner(tx.now()) {
                return Err(Error::Conflict(format!(
                    "run {:?} belongs to {owner:?} until {expires_at}, and a conversation has one run at a time",
                    run.id
                )));
            }
        }
        runs.iter().try_for_each(|(folder, run)| {
            let end_lease = |run: &mut Run, _: &Tx| {
                run.end_lease();
                Ok(())
            };
            documents::update(tx, folder, run.id.as_str(), end_lease).map(drop)
        })
    }
}
