//! Reads of a store that was written beforehand and opened again.

use anyhow::{Result, ensure};

use super::{Bench, Fixture, Round, timed, user};
use crate::engine::{Engine, Setup, Tally};

pub fn load<E: Engine>(bench: &Bench) -> Result<impl Round> {
    const CHATS: usize = 8;
    let count = bench.size(10_000);
    let mut store = filled::<E>(bench, CHATS, count * CHATS)?;
    let expected = bytes_of(bench, (0..count * CHATS).step_by(CHATS));
    Ok(move || repeat(20, &expected, |_| store.load()))
}

pub fn last<E: Engine>(bench: &Bench) -> Result<impl Round> {
    let count = bench.size(1_000_000);
    let mut store = filled::<E>(bench, 1, count)?;
    let expected = bytes_of(bench, count - 50..count);
    Ok(move || repeat(2000, &expected, |_| store.last(50)))
}

pub fn sidebar<E: Engine>(bench: &Bench, watch: bool) -> Result<impl Round> {
    let users: Vec<_> = (0..bench.size(100)).map(user).collect();
    let store = bench.store::<E>(Setup::default(), users.len() * 1000, users.len())?;
    let mut store = store.reopen(Setup { watch, ..Setup::default() })?;
    let mut page = move |index: usize| store.sidebar(&users[index % users.len()]);
    // The first page of a process is a row of its own.
    page(0)?;
    Ok(move || repeat(5000, &Tally { items: 50, sum: 0 }, &mut page))
}

/// A store with `count` messages, written to each chat in turn.
pub fn filled<E: Engine>(bench: &Bench, chats: usize, count: usize) -> Result<Fixture<E>> {
    let mut store = bench.store::<E>(Setup::default(), chats, 1)?;
    for start in (0..count).step_by(4000) {
        let message = |index: usize| (store.chats[index % chats].as_str(), bench.corpus.body(index));
        store.engine.append(&(start..count.min(start + 4000)).map(message).collect::<Vec<_>>())?;
    }
    store.reopen(Setup::default())
}

impl<E: Engine> Fixture<E> {
    pub fn reopen(self, setup: Setup) -> Result<Self> {
        let Self { engine, chats, directory } = self;
        drop(engine);
        Ok(Self { engine: E::open(&directory, setup)?, chats, directory })
    }

    fn load(&mut self) -> Result<Tally> {
        self.engine.load(&self.chats[0])
    }

    fn last(&mut self, count: usize) -> Result<Tally> {
        self.engine.last(&self.chats[0], count)
    }

    fn sidebar(&mut self, user: &str) -> Result<Tally> {
        self.engine.sidebar(user, 50)
    }
}

fn bytes_of(bench: &Bench, messages: impl Iterator<Item = usize>) -> Tally {
    messages.map(|index| bench.corpus.body(index).as_str().len() as u64).collect()
}

fn repeat(
    times: usize,
    expected: &Tally,
    mut read: impl FnMut(usize) -> Result<Tally>,
) -> Result<std::time::Duration> {
    timed(times, || {
        (0..times).try_for_each(|index| {
            let found = read(index)?;
            ensure!(found == *expected, "read {found:?}, and not {expected:?}");
            Ok(())
        })
    })
}
