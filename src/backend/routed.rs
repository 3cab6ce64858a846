//! Several backends as one: each collection is kept by exactly one of them.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::poller::Poller;
use super::{
    Backend, Change, Changes, CheckMode, Collection, Cursor, Finding, Folder, Op, Schema, Staged, Txn, View,
};
use crate::error::{Damage, Error, Result};

/// Which backend keeps what, by its index.
pub struct Routes {
    /// Paths below a namespace. The longest that a collection lies in decides; with none it is backend 0.
    pub prefixes: Vec<(String, usize)>,
    /// Takes in streams, before it is known where they go.
    pub stager: usize,
}

impl Routes {
    /// `path` is a collection's, or of something in one.
    pub fn index_of(&self, path: &str) -> usize {
        let matching = self.prefixes.iter().filter(|(prefix, _)| lies_in(path, prefix));
        matching.max_by_key(|(prefix, _)| prefix.len()).map_or(0, |(_, index)| *index)
    }
}

/// Whether `path`, without its namespace, is `prefix` or lies below it.
pub fn lies_in(path: &str, prefix: &str) -> bool {
    let rest = path.split_once('/').and_then(|(_, below)| below.strip_prefix(prefix));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub struct Routed {
    pub(crate) backends: Vec<Arc<dyn Backend>>,
    pub(crate) routes: Routes,
    poller: Poller<Vec<Option<Cursor>>>,
}

impl Routed {
    pub(crate) fn new(backends: Vec<Arc<dyn Backend>>, routes: Routes) -> Self {
        Self { backends, routes, poller: Poller::default() }
    }

    /// The collections that a backend holds folders of, and that the routes lead away from.
    pub(crate) fn hidden(&self) -> Result<Vec<Damage>> {
        let mut hidden = Vec::new();
        for (index, backend) in self.backends.iter().enumerate() {
            for collection in
                backend.collections()?.iter().filter(|one| self.routes.index_of(one.path()) != index)
            {
                if !backend.view(&[])?.folders(collection)?.is_empty() {
                    let problem = "the routes hide what another location holds of it; copy that over, and delete it there";
                    hidden.push(Damage::new(collection.path(), None, problem));
                }
            }
        }
        Ok(hidden)
    }

    fn ask(&self, cursors: &mut Vec<Option<Cursor>>) -> Result<Option<Vec<Folder>>> {
        cursors.resize(self.backends.len(), None);
        let asked =
            self.backends.iter().zip(&*cursors).map(|(backend, at)| backend.changes(*at, Duration::ZERO));
        let answers = asked.collect::<Result<Vec<_>>>()?;
        *cursors = answers.iter().map(|changes| Some(changes.cursor)).collect();
        Ok(answers
            .into_iter()
            .map(|changes| changes.folders)
            .collect::<Option<Vec<_>>>()
            .map(|all| all.concat()))
    }
}

impl Backend for Routed {
    fn schema(&self) -> &dyn Schema {
        self.backends[0].schema()
    }

    fn view(&self, folders: &[Folder]) -> Result<Box<dyn View + '_>> {
        let mut views = Vec::new();
        for (index, backend) in self.backends.iter().enumerate() {
            let own: Vec<_> = folders
                .iter()
                .filter(|folder| self.routes.index_of(folder.path()) == index)
                .cloned()
                .collect();
            if !own.is_empty() {
                views.push((index, backend.view(&own)?));
            }
        }
        Ok(Box::new(Spread { routed: self, views, txn: None }))
    }

    fn read(&self, folders: &[Folder], read: &mut dyn FnMut(&dyn View)) -> Result<()> {
        let mut indexes = folders.iter().map(|folder| self.routes.index_of(folder.path()));
        let Some(index) = indexes.next().filter(|first| indexes.all(|other| other == *first)) else {
            return self.view(folders).map(|view| read(&*view));
        };
        self.backends[index].read(folders, &mut |view| read(&Lent { routed: self, index, view }))
    }

    fn view_all(&self) -> Result<Box<dyn View + '_>> {
        let views = self.backends.iter().enumerate().map(|(index, backend)| Ok((index, backend.view_all()?)));
        Ok(Box::new(Spread { routed: self, views: views.collect::<Result<_>>()?, txn: None }))
    }

    fn lock(&self, folders: &[Folder]) -> Result<Box<dyn Txn + '_>> {
        let index = folders.first().map_or(0, |first| self.routes.index_of(first.path()));
        if let Some(other) = folders.iter().find(|other| self.routes.index_of(other.path()) != index) {
            return Err(Error::Invalid(format!(
                "{} and {} are kept by different backends, so one commit cannot hold both; write them apart",
                folders[0].collection().path(),
                other.collection().path()
            )));
        }
        let txn = Some((index, self.backends[index].lock(folders)?));
        Ok(Box::new(Spread { routed: self, views: Vec::new(), txn }))
    }

    fn stage(&self, content: &mut dyn Read) -> Result<Staged> {
        self.backends[self.routes.stager].stage(content)
    }

    fn changes(&self, after: Option<Cursor>, wait: Duration) -> Result<Changes> {
        self.poller.changes(after, wait, |cursors| self.ask(cursors))
    }

    fn wake(&self) {
        self.poller.feed.wake();
    }

    fn collections(&self) -> Result<Vec<Collection>> {
        let mut all = Vec::new();
        for (index, backend) in self.backends.iter().enumerate() {
            all.extend(
                backend.collections()?.into_iter().filter(|one| self.routes.index_of(one.path()) == index),
            );
        }
        all.sort();
        Ok(all)
    }

    fn refresh(&self) -> Result<()> {
        self.backends.iter().try_for_each(|backend| backend.refresh())
    }

    fn check(&self, mode: CheckMode) -> Result<Vec<Finding>> {
        let found =
            self.backends.iter().map(|backend| backend.check(mode)).collect::<Result<Vec<_>>>()?.concat();
        Ok(found
            .into_iter()
            .chain(self.hidden()?.into_iter().map(|damage| Finding::new(damage, None)))
            .collect())
    }

    fn take_notices(&self) -> Vec<Damage> {
        self.backends.iter().flat_map(|backend| backend.take_notices()).collect()
    }

    fn derived_directory(&self, collection: &Collection) -> Option<PathBuf> {
        self.backends[self.routes.index_of(collection.path())].derived_directory(collection)
    }

    fn checkpoint(&self) -> Result<()> {
        self.backends.iter().try_for_each(|backend| backend.checkpoint())
    }

    fn as_routed(&self) -> Option<&Routed> {
        Some(self)
    }
}

/// A view of the backend with that index, for as long as it is lent.
struct Lent<'a> {
    routed: &'a Routed,
    index: usize,
    view: &'a dyn View,
}

impl Lent<'_> {
    fn at<T>(&self, path: &str, read: impl FnOnce(&dyn View) -> Result<T>) -> Result<T> {
        match self.routed.routes.index_of(path) {
            index if index == self.index => read(self.view),
            other => read(&*self.routed.backends[other].view(&[])?),
        }
    }
}

impl View for Lent<'_> {
    forward_view!();
}

/// Views of some backends, or a transaction in one, each with its index.
struct Spread<'a> {
    routed: &'a Routed,
    views: Vec<(usize, Box<dyn View + 'a>)>,
    txn: Option<(usize, Box<dyn Txn + 'a>)>,
}

impl Spread<'_> {
    fn at<T>(&self, path: &str, read: impl FnOnce(&dyn View) -> Result<T>) -> Result<T> {
        let index = self.routed.routes.index_of(path);
        let views = self.views.iter().map(|(index, view)| (*index, &**view));
        let mut held = views.chain(self.txn.iter().map(|(index, txn)| (*index, &**txn as &dyn View)));
        match held.find(|(held, _)| *held == index) {
            Some((_, view)) => read(view),
            None => read(&*self.routed.backends[index].view(&[])?),
        }
    }
}

impl View for Spread<'_> {
    forward_view!();
}

impl Txn for Spread<'_> {
    fn now(&self) -> Timestamp {
        self.txn.as_ref().map_or_else(Timestamp::now, |(_, txn)| txn.now())
    }

    fn commit(self: Box<Self>, mut changes: Vec<Change>) -> Result<()> {
        let (Self { routed, txn, .. }, mut folders) = (*self, Vec::new());
        let (index, txn) = txn.expect("only `lock` hands out a transaction");
        for change in &mut changes {
            folders.push(change.folder.clone());
            for op in change.ops.values_mut() {
                if let Op::Attach(staged) = op
                    && index != routed.routes.stager
                {
                    *staged = routed.backends[index].stage(&mut staged.bytes.open()?)?;
                }
            }
        }
        txn.commit(changes).map(|()| routed.poller.feed.publish(folders))
    }
}
