//! What one view or transaction reads, with the top level of its folders kept at hand.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use tokio_postgres::Row as SqlRow;

use super::connection::{BEGIN_SNAPSHOT, Connection};
use super::pool::{Pool, Purpose};
use super::statement::{Statement, sql};
use super::streams::{self, Lines, Shared, about};
use super::{headers, key_hash};
use crate::backend::{
    Collection, Entry, Folder, Key, LogReader, LogState, MemoryLog, Order, Row, Scan, Seqs, View,
    check_entry, key_of,
};
use crate::error::{Error, Result};
use crate::sync;

pub struct Session {
    pub pool: Arc<Pool>,
    /// Without one, each query runs by itself.
    pub connection: Option<Shared>,
    pub folders: RefCell<HashMap<Folder, Known>>,
    /// Folders are fetched as they are read, and only the latest is kept.
    pub roams: bool,
}

#[derive(Default)]
pub struct Known {
    pub exists: bool,
    /// All of the top level, and what has been looked up below it; `None` if that is absent.
    pub entries: BTreeMap<String, Option<Arc<Facts>>>,
    /// Nothing else lies below the top level.
    pub is_complete: bool,
}

#[derive(Default)]
pub struct Facts {
    pub size: u64,
    /// `None` for a document or a blob.
    pub log: Option<LogState>,
    /// All of it, if it is small.
    pub content: Option<Vec<u8>>,
    /// The last lines, if this transaction has just written them.
    pub tail: Vec<(u64, Vec<u8>)>,
}

impl Facts {
    /// From the columns after the folder and the name.
    fn of(row: &SqlRow) -> Arc<Self> {
        let number = |column: usize| row.get::<_, i64>(column) as u64;
        let log = row.get::<_, bool>(3).then(|| LogState {
            count: number(4),
            last_seq: number(5),
            ..LogState::default()
        });
        Arc::new(Self { size: number(2), log, content: row.get(6), tail: Vec::new() })
    }
}

pub fn read_folders(folders: &[Folder]) -> Statement {
    let mut paths: Vec<_> = folders.iter().map(|folder| folder.path().to_owned()).collect();
    paths.dedup();
    sql("SELECT * FROM sheaf.read_folders($1)").bind(paths)
}

impl Session {
    /// Sees the moment at which it begins, and waits for nobody.
    pub fn snapshot(pool: &Arc<Pool>, folders: &[Folder]) -> Result<Self> {
        let (connection, answers) =
            pool.start(Purpose::Reading, || vec![sql(BEGIN_SNAPSHOT), read_folders(folders)])?;
        Ok(Self::on(pool, connection, folders, &answers[1]))
    }

    pub fn unconnected(pool: &Arc<Pool>) -> Self {
        Self { pool: pool.clone(), connection: None, folders: RefCell::default(), roams: false }
    }

    /// `rows` are the answer to [`read_folders`].
    pub fn on(pool: &Arc<Pool>, connection: Connection, folders: &[Folder], rows: &[SqlRow]) -> Self {
        let mut session = Self::unconnected(pool);
        (session.connection, session.roams) =
            (Some(Arc::new(Mutex::new(Ok(connection)))), folders.is_empty());
        session.learn(folders, rows);
        session
    }

    fn learn(&self, folders: &[Folder], rows: &[SqlRow]) {
        let mut known = self.folders.borrow_mut();
        if self.roams {
            known.clear();
        }
        known.extend(
            folders.iter().map(|folder| (folder.clone(), Known { is_complete: true, ..Known::default() })),
        );
        for row in rows {
            let folder = known.entry(Folder::at(row.get(0))).or_default();
            (folder.exists, folder.is_complete) = (true, false);
            folder.entries.extend(row.get::<_, Option<String>>(1).map(|name| (name, Some(Facts::of(row)))));
        }
    }

    pub fn query(&self, query: impl Fn() -> Statement) -> Result<Vec<SqlRow>> {
        match &self.connection {
            Some(shared) => streams::query(shared, query()),
            None => self.pool.query(query),
        }
    }

    pub fn shared(&self) -> Result<&Shared> {
        self.connection.as_ref().ok_or_else(|| Error::Invalid("a view reads only its own folders".into()))
    }

    pub fn known<T>(&self, folder: &Folder, read: impl FnOnce(&mut Known) -> T) -> Result<T> {
        if !self.folders.borrow().contains_key(folder) {
            let only = std::slice::from_ref(folder);
            self.learn(only, &streams::query(self.shared()?, read_folders(only))?);
        }
        Ok(read(self.folders.borrow_mut().entry(folder.clone()).or_default()))
    }

    pub fn facts(&self, folder: &Folder, entry: &str) -> Result<Option<Arc<Facts>>> {
        const NESTED: &str = "SELECT folder, name, size, content IS NULL, line_count, last_seq,
            CASE WHEN size <= 65536 THEN content END FROM sheaf.entries WHERE folder = $1 AND is_nested AND name = $2";
        check_entry(entry)?;
        let at_hand = self.known(folder, |known| {
            known.entries.get(entry).cloned().or((known.is_complete || !entry.contains('/')).then_some(None))
        })?;
        at_hand.map_or_else(|| Ok(self.query(|| about(NESTED, folder, entry))?.first().map(Facts::of)), Ok)
    }

    /// An entry that was stored as bytes, or none, read as a log.
    fn parsed(&self, folder: &Folder, entry: &str) -> Result<MemoryLog> {
        let content = self.open(folder, entry)?;
        content
            .map_or_else(|| Ok(MemoryLog::default()), |content| MemoryLog::load(&folder.join(entry), content))
    }

    fn lines(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Option<Lines>> {
        let Some(facts) = self.facts(folder, log)? else { return Ok(None) };
        let Some(state) = facts.log else { return Ok(None) };
        let seqs = (*seqs.start()).max(1)..=state.last_seq.min(*seqs.end());
        Lines::open(self.shared()?, (folder, log), seqs, order, &facts.tail).map(Some)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(shared) = self.connection.as_ref().filter(|shared| Arc::strong_count(shared) > 1) {
            sync::lock(shared).iter_mut().for_each(|connection| connection.repurpose(Purpose::Streaming));
        }
    }
}

impl View for Session {
    fn get(&self, folder: &Folder, entry: &str) -> Result<Option<Vec<u8>>> {
        let (Some(mut content), mut bytes) = (self.open(folder, entry)?, Vec::new()) else { return Ok(None) };
        content.read_to_end(&mut bytes).map_err(|cause| Error::io(folder.join(entry), cause))?;
        Ok(Some(bytes))
    }

    fn size(&self, folder: &Folder, entry: &str) -> Result<Option<u64>> {
        Ok(self.facts(folder, entry)?.map(|facts| facts.size))
    }

    fn open(&self, folder: &Folder, entry: &str) -> Result<Option<Box<dyn Read + Send>>> {
        let Some(facts) = self.facts(folder, entry)? else { return Ok(None) };
        match (&facts.content, facts.log) {
            (Some(content), _) => Ok(Some(Box::new(io::Cursor::new(content.clone())))),
            (_, Some(_)) => {
                Ok(self.lines(folder, entry, 1..=u64::MAX, Order::Ascending)?.map(Lines::into_bytes))
            }
            _ => streams::bytes(self.shared()?, folder, entry, facts.size).map(Some),
        }
    }

    fn entries(&self, folder: &Folder, directory: &str) -> Result<Vec<Entry>> {
        const ALL: &str = "SELECT name, size FROM sheaf.entries WHERE folder = $1 AND $2 = '' ORDER BY name";
        // `0` follows `/`.
        const BELOW: &str = "SELECT name, size FROM sheaf.entries
            WHERE folder = $1 AND is_nested AND name > $2 || '/' AND name < $2 || '0' ORDER BY name";
        if !directory.is_empty() {
            check_entry(directory)?;
        }
        let rows = self.query(|| about(if directory.is_empty() { ALL } else { BELOW }, folder, directory))?;
        Ok(rows.iter().map(|row| Entry { name: row.get(0), size: row.get::<_, i64>(1) as u64 }).collect())
    }

    fn log_state(&self, folder: &Folder, log: &str) -> Result<LogState> {
        let stored = self.facts(folder, log)?.and_then(|facts| facts.log);
        stored.map_or_else(|| Ok(self.parsed(folder, log)?.state()), Ok)
    }

    fn read_log(&self, folder: &Folder, log: &str, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        match self.lines(folder, log, seqs.clone(), order)? {
            Some(lines) => Ok(Box::new(lines)),
            None => Ok(self.parsed(folder, log)?.read(&seqs, order)),
        }
    }

    fn find(&self, folder: &Folder, log: &str, key: Key, value: &str) -> Result<Option<Vec<u8>>> {
        if self.facts(folder, log)?.is_none_or(|facts| facts.log.is_none()) {
            return Ok(self.parsed(folder, log)?.find(key, value));
        }
        // Sorted here: `ORDER BY seq` could tempt the planner to walk the whole log.
        let lookup = match key {
            Key::Id => {
                "SELECT seq, content FROM sheaf.lines WHERE entry = sheaf.entry_id($1, $2) AND id_hash = $3"
            }
            Key::ExternalId => {
                "SELECT seq, content FROM sheaf.lines WHERE entry = sheaf.entry_id($1, $2) AND external_id_hash = $3"
            }
        };
        let rows = self.query(|| about(lookup, folder, log).bind(key_hash(value)))?;
        let found = rows.iter().filter(|row| key_of(row.get(1), key).is_some_and(|found| found == value));
        Ok(found.min_by_key(|row| row.get::<_, i64>(0)).map(|row| row.get(1)))
    }

    fn folders(&self, collection: &Collection) -> Result<Vec<String>> {
        const NAMES: &str = "SELECT substr(path, length($1) + 2) FROM sheaf.folders
            WHERE path > $1 || '/' AND path < $1 || '0' AND collection = $1 ORDER BY path";
        Ok(self.query(|| sql(NAMES).text(collection.path()))?.iter().map(|row| row.get(0)).collect())
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Arc<Row>>> {
        Ok(self.query(|| headers::scan(scan))?.iter().map(headers::row).collect())
    }

    fn header(&self, folder: &Folder) -> Result<Option<Arc<Row>>> {
        Ok(self.query(|| headers::one(folder))?.first().map(headers::row))
    }
}
