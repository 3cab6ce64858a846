//! The rows of the table, and what they share.

pub mod appends;
mod documents;
pub mod growth;
mod import;
mod perspectives;
pub mod postgres;
mod reads;
mod search;
mod turns;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::corpus::Corpus;
use crate::engine::{Engine, Setup};
use crate::report::Target;
use crate::sheaf::Sheaf;
use crate::sqlite::Sqlite;

pub struct Row {
    pub key: &'static str,
    pub name: &'static str,
    pub target: Target,
    pub run: fn(&Bench) -> Result<Times>,
}

/// Runs a workload that is generic over the engine on both sides.
macro_rules! both {
    ($module:ident::$workload:ident $(, $argument:expr)*) => {
        |bench| bench.compare(
            $module::$workload::<Sheaf>(bench $(, $argument)*)?,
            $module::$workload::<Sqlite>(bench $(, $argument)*)?,
        )
    };
}

const fn row(key: &'static str, name: &'static str, target: f64, run: fn(&Bench) -> Result<Times>) -> Row {
    Row { key, name, target: if target > 0.0 { Target::AtLeast(target) } else { Target::None }, run }
}

const NO_TARGET: f64 = 0.0;

pub const ROWS: &[Row] = &[
    row("1", "durable append, one writer", 1.3, both!(appends::by_threads, 1, 32)),
    row("2", "durable append, 8 threads", 3.5, both!(appends::by_threads, 8, 32)),
    row("3", "durable append, 4 processes", 1.8, both!(appends::by_processes)),
    row("4", "buffered append", 3.0, both!(appends::buffered)),
    row("5", "one turn: 4 messages, a 16 KB trace, 4 KB of working memory", 1.0, both!(turns::turns)),
    row("6", "load 10,000 messages", 4.0, both!(reads::load)),
    row("7", "last 50 of 1,000,000", 1.2, both!(reads::last)),
    row("8", "sidebar page of 50 from 100,000 sessions, watcher on", 5.0, both!(reads::sidebar, true)),
    row("9", "bulk import, per chat of 200 messages", 2.0, both!(import::import)),
    row("1-wide", "row 1 over 2,000 chats", NO_TARGET, both!(appends::by_threads, 1, 2000)),
    row("2-wide", "row 2 over 2,000 chats", NO_TARGET, both!(appends::by_threads, 8, 2000)),
    row("8-unwatched", "row 8, watcher off", NO_TARGET, both!(reads::sidebar, false)),
    row("get", "read one document", NO_TARGET, both!(documents::get)),
    row("save", "update one document", 0.8, both!(documents::save)),
    row("create", "create a session", NO_TARGET, both!(documents::create)),
    row("delete", "delete a session", NO_TARGET, both!(documents::delete)),
    row("capture", "capture a bot's message", NO_TARGET, perspectives::capture),
    row("claim", "claim and complete an intake item", NO_TARGET, perspectives::claim),
    row("text", "full-text top 20 in 1,000,000 messages, beside FTS5", 2.0, search::text),
    row("vectors", "exact top 10 in 100,000 × 384 vectors, beside sqlite-vec", 2.0, search::vectors),
];

pub const USER: &str = "ada";

pub struct Bench {
    pub corpus: Corpus,
    /// Where the corpus came from.
    pub messages: Option<PathBuf>,
    pub dir: PathBuf,
    pub rounds: usize,
    pub shrink: usize,
    pub alone: bool,
}

/// The time of one operation on each side.
pub struct Times {
    pub sheaf: Duration,
    pub peer: Duration,
}

impl Times {
    pub fn speedup(&self) -> f64 {
        self.peer.div_duration_f64(self.sheaf)
    }
}

/// One side, ready to be timed again and again. Each call returns the time of one operation.
pub trait Round: FnMut() -> Result<Duration> {}
impl<F: FnMut() -> Result<Duration>> Round for F {}

impl Bench {
    /// The sides take turns, so that a slow moment of the machine falls on both.
    pub fn compare(&self, mut sheaf: impl Round, mut peer: impl Round) -> Result<Times> {
        let rounds =
            (0..self.rounds).map(|_| Ok((sheaf()?, if self.alone { Duration::ZERO } else { peer()? })));
        let (sheaf, peer) = rounds.collect::<Result<(Vec<_>, Vec<_>)>>()?;
        let median = |mut times: Vec<Duration>| *times.select_nth_unstable(self.rounds / 2).1;
        Ok(Times { sheaf: median(sheaf), peer: median(peer) })
    }

    pub fn size(&self, full: usize) -> usize {
        full.div_ceil(self.shrink)
    }

    pub fn directory(&self) -> Result<Scratch> {
        Ok(Scratch(tempfile::tempdir_in(&self.dir)?.keep()))
    }

    /// A new store with `count` empty chats, dealt out among `users`.
    pub fn store<E: Engine>(&self, setup: Setup, count: usize, users: usize) -> Result<Fixture<E>> {
        let directory = self.directory()?;
        let mut engine = E::open(&directory, setup)?;
        let chats = chat_ids(count);
        let sessions: Vec<_> =
            (0..).zip(&chats).map(|(index, id)| (id.clone(), user(index % users))).collect();
        sessions.chunks(500).try_for_each(|sessions| engine.create(sessions))?;
        engine.checkpoint()?;
        Ok(Fixture { engine, chats, directory })
    }
}

pub struct Fixture<E> {
    pub engine: E,
    pub chats: Vec<String>,
    pub directory: Scratch,
}

/// A directory whose files are emptied when it is dropped, and removed only when the whole run is over. To make a
/// file, ext4 without a journal passes over each inode freed in the last minutes, so removals would slow the next round.
pub struct Scratch(PathBuf);

impl std::ops::Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let files =
            walkdir::WalkDir::new(&self.0).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.for_each(|file| drop(std::fs::File::create(file.path())));
    }
}

/// As long as a UUID, and the same in every process.
pub fn chat_ids(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("01900000-0000-7000-8000-{index:012x}")).collect()
}

pub fn user(index: usize) -> String {
    if index == 0 { USER.into() } else { format!("user-{index}") }
}

/// The time of each of the `operations` that `work` does.
pub fn timed(operations: usize, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
    let began = Instant::now();
    work().map(|()| began.elapsed() / operations as u32)
}
