//! Appends of one message each, spread over several chats.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::{Bench, Round, USER, chat_ids, timed};
use crate::engine::{Engine, Setup};
use crate::sheaf::Sheaf;
use crate::sqlite::Sqlite;

const APPENDS: usize = 8000;
const PROCESSES: usize = 4;
const CHATS: usize = 32;

pub fn by_threads<E: Engine>(bench: &Bench, threads: usize, chats: usize) -> Result<impl Round> {
    Ok(in_threads::<E>(bench, Setup::default(), threads, chats))
}

pub fn buffered<E: Engine>(bench: &Bench) -> Result<impl Round> {
    Ok(in_threads::<E>(bench, Setup { buffered: true, ..Setup::default() }, 1, CHATS))
}

fn in_threads<E: Engine>(bench: &Bench, setup: Setup, threads: usize, chats: usize) -> impl Round {
    move || {
        let (mut store, count) = (bench.store::<E>(setup, chats, 1)?, bench.size(APPENDS));
        let handles = (0..threads).map(|_| store.engine.share()).collect::<Result<Vec<_>>>()?;
        let chats = &store.chats;
        timed(count, || {
            let handles = std::thread::scope(|scope| {
                let start = |(index, mut engine)| {
                    scope.spawn(move || {
                        write_share(bench, &mut engine, chats, index, threads).map(|()| engine)
                    })
                };
                let writers: Vec<_> = handles.into_iter().enumerate().map(start).collect();
                writers.into_iter().map(|writer| writer.join().expect("no panic")).collect::<Result<Vec<_>>>()
            });
            handles.and_then(|_still_open| settle(&mut store.engine, chats.len(), count))
        })
    }
}

pub fn by_processes<E: Engine>(bench: &Bench) -> Result<impl Round> {
    Ok(move || {
        let (mut store, count) = (bench.store::<E>(Setup::default(), CHATS, 1)?, bench.size(APPENDS));
        let start = |index| start_writer(bench, E::NAME, &store.directory, index);
        let mut writers = (0..PROCESSES).map(start).collect::<Result<Vec<_>>>()?;
        timed(count, || {
            writers.iter_mut().for_each(|writer| drop(writer.stdin.take()));
            for writer in &mut writers {
                ensure!(writer.wait()?.success(), "a writer failed");
            }
            settle(&mut store.engine, CHATS, count)
        })
    })
}

/// Returns when the writer has opened the store. It begins when its input is closed.
fn start_writer(bench: &Bench, engine: &str, store: &Path, index: usize) -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--writer").arg(engine).arg(store).arg(index.to_string());
    command.arg("--shrink").arg(bench.shrink.to_string());
    command.args(bench.messages.iter().flat_map(|file| [Path::new("--messages"), file]));
    let mut writer = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    BufReader::new(writer.stdout.take().context("no output")?).read_line(&mut String::new())?;
    Ok(writer)
}

pub fn be_writer(bench: &Bench, engine: &str, store: &Path, index: usize) -> Result<()> {
    fn write<E: Engine>(bench: &Bench, store: &Path, index: usize) -> Result<()> {
        let mut engine = E::open(store, Setup::default())?;
        writeln!(io::stdout())?;
        io::stdin().read_line(&mut String::new())?;
        write_share(bench, &mut engine, &chat_ids(CHATS), index, PROCESSES)
    }
    if engine == Sheaf::NAME {
        write::<Sheaf>(bench, store, index)
    } else {
        write::<Sqlite>(bench, store, index)
    }
}

fn write_share(
    bench: &Bench,
    engine: &mut impl Engine,
    chats: &[String],
    writer: usize,
    writers: usize,
) -> Result<()> {
    let mut share = (writer..bench.size(APPENDS)).step_by(writers);
    share.try_for_each(|index| engine.append(&[(&chats[index % chats.len()], bench.corpus.body(index))]))
}

/// Pays for whatever was put off, and checks that every message is counted.
pub fn settle(engine: &mut impl Engine, chats: usize, messages: usize) -> Result<()> {
    engine.checkpoint()?;
    let sidebar = engine.sidebar(USER, chats)?;
    ensure!((sidebar.items, sidebar.sum) == (chats, messages as u64), "the sidebar has {sidebar:?}");
    Ok(())
}
