//! Locked folders, and their commit. An append takes two round trips: one to lock and read, one to write.

use std::collections::BTreeSet;
use std::io::Read;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::connection::{BEGIN_SNAPSHOT, BEGIN_WRITING};
use super::pool::Purpose;
use super::session::{Session, read_folders};
use super::stage::Spooled;
use super::statement::sql;
use super::writer::Writer;
use super::{PostgresBackend, STRIPES, headers, lock_space};
use crate::backend::config::Durability;
use crate::backend::{Change, EntryKind, Folder, Op, Staged, Txn, View, check_entry};
use crate::error::{Error, Result};
use crate::sync;

pub struct Locked<'a> {
    backend: &'a PostgresBackend,
    session: Session,
    now: Timestamp,
}

impl<'a> Locked<'a> {
    pub fn new(backend: &'a PostgresBackend, folders: &[Folder]) -> Result<Self> {
        let pool = backend.pools.current()?;
        let stripes: BTreeSet<_> =
            folders.iter().map(|folder| (xxh3_64(folder.path().as_bytes()) % STRIPES) as i32).collect();
        let (connection, answers) = pool.start(Purpose::Writing, || {
            // To the server, 0 means no limit.
            let timeout_ms = pool.timeout.as_millis().clamp(1, i32::MAX as u128).to_string();
            let lock = sql("SELECT sheaf.lock($1, $2, $3)").bind(lock_space(&pool.settings.schema));
            let lock = lock.bind(Vec::from_iter(stripes.iter().copied())).bind(timeout_ms);
            vec![sql(BEGIN_WRITING), lock, read_folders(folders)]
        })?;
        let now = Timestamp::from_microsecond(answers[1][0].get(0));
        let now = now.map_err(|error| Error::Invalid(format!("the server's clock: {error}")))?;
        let mut session = Session::on(pool, connection, folders, &answers[2]);
        session.roams = false;
        Ok(Self { backend, session, now })
    }

    fn at<T>(&self, _: &str, read: impl FnOnce(&dyn View) -> Result<T>) -> Result<T> {
        read(&self.session)
    }

    /// Moves unfinished streams to a snapshot of their own, while the locks still keep the folders as they were.
    fn release_streams(&mut self) {
        let Some(shared) = self.session.connection.as_mut().filter(|shared| Arc::strong_count(shared) > 1)
        else {
            return;
        };
        let snapshot =
            self.session.pool.start(Purpose::Streaming, || vec![sql(BEGIN_SNAPSHOT), sql("SELECT")]);
        let own = std::mem::replace(&mut *sync::lock(shared), snapshot.map(|(connection, _)| connection));
        *shared = Arc::new(Mutex::new(own));
    }

    /// Says whether the folder exists afterwards.
    fn apply(&self, change: Change) -> Result<bool> {
        let (folder, writer) = (&change.folder, Writer { session: &self.session, folder: &change.folder });
        check_entry(folder.path())?;
        let existed = self.session.known(folder, |known| known.exists)?;
        if change.remove && existed {
            writer.remove_folder()?;
        }
        if (change.remove || !existed) && !change.create {
            return if change.ops.is_empty() { Ok(false) } else { Err(change.absent_folder()) };
        }
        let collection = folder.collection();
        for (entry, op) in change.ops {
            check_entry(&entry)?;
            let replace = |content: &mut dyn Read| match self.backend.schema.kind(&collection, &entry) {
                EntryKind::Log => writer.replace_log(&entry, content),
                _ => writer.replace_bytes(&entry, content),
            };
            match op {
                Op::Put(bytes) => replace(&mut &*bytes),
                Op::Attach(staged) if staged.downcast::<Spooled>().is_none() => Err(Staged::foreign()),
                Op::Attach(staged) => replace(&mut staged.bytes.open()?),
                Op::Append(lines) => writer.append(&entry, &lines),
                Op::Remove => writer.remove(&entry),
            }?;
        }
        Ok(true)
    }
}

impl Txn for Locked<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }

    fn commit(mut self: Box<Self>, changes: Vec<Change>) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        self.release_streams();
        let (schema, session) = (&self.backend.schema, &self.session);
        let folders: Vec<_> = changes.iter().map(|change| change.folder.clone()).collect();
        if self.backend.durability == Durability::Buffered && is_one_line(&changes) {
            session.defer(sql("SET LOCAL synchronous_commit = off"), 0)?;
        }
        // In one order everywhere, since two commits that both add a collection wait for each other.
        let created = changes.iter().filter(|change| change.create).map(|change| change.folder.collection());
        for collection in created.collect::<BTreeSet<_>>() {
            let version = schema.indexer(&collection).map_or(0, |indexer| indexer.version);
            let add = sql("INSERT INTO sheaf.collections VALUES ($1, $2) ON CONFLICT DO NOTHING");
            session.defer(add.text(collection.path()).number(version.into()), 0)?;
        }
        for (folder, change) in folders.iter().zip(changes) {
            if self.apply(change)? {
                let header =
                    schema.indexer(&folder.collection()).and_then(|of| (of.compute)(session, folder));
                session.defer(headers::put(folder, header), 0)?;
            }
        }
        sync::lock(session.shared()?).as_mut().map_err(|error| error.clone())?.commit()?;
        self.backend.poller.feed.publish(folders);
        Ok(())
    }
}

fn is_one_line(changes: &[Change]) -> bool {
    let [Change { remove: false, create: false, ops, .. }] = changes else { return false };
    ops.len() == 1 && ops.values().all(|op| matches!(op, Op::Append(lines) if lines.seqs().count() == 1))
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        self.release_streams();
    }
}

impl View for Locked<'_> {
    forward_view!();
}
