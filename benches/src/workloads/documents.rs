//! One session's document at a time.

use anyhow::{Result, ensure};

use super::appends::settle;
use super::{Bench, Round, USER, chat_ids, timed};
use crate::engine::{Engine, Setup};

const CHATS: usize = 32;

pub fn get<E: Engine>(bench: &Bench) -> Result<impl Round> {
    let count = bench.size(20_000);
    Ok(move || {
        let mut store = bench.store::<E>(Setup::default(), CHATS, 1)?;
        timed(count, || {
            for chat in store.chats.iter().cycle().take(count) {
                ensure!(store.engine.title(chat)?.as_deref() == Some("New chat"));
            }
            Ok(())
        })
    })
}

pub fn save<E: Engine>(bench: &Bench) -> Result<impl Round> {
    let count = bench.size(4000);
    Ok(move || {
        let mut store = bench.store::<E>(Setup::default(), CHATS, 1)?;
        timed(count, || {
            for index in (0..count).rev() {
                store.engine.rename(&store.chats[index % CHATS], &format!("Title {index}"))?;
            }
            ensure!(store.engine.title(&store.chats[0])?.as_deref() == Some("Title 0"));
            settle(&mut store.engine, CHATS, 0)
        })
    })
}

pub fn create<E: Engine>(bench: &Bench) -> Result<impl Round> {
    let count = bench.size(2000);
    Ok(move || {
        let mut store = bench.store::<E>(Setup::default(), 0, 1)?;
        timed(count, || {
            chat_ids(count).into_iter().try_for_each(|id| store.engine.create(&[(id, USER.into())]))?;
            settle(&mut store.engine, count, 0)
        })
    })
}

pub fn delete<E: Engine>(bench: &Bench) -> Result<impl Round> {
    let count = bench.size(500);
    Ok(move || {
        let mut store = super::reads::filled::<E>(bench, count, count * 20)?;
        timed(count, || {
            store.chats.iter().try_for_each(|chat| store.engine.delete(chat))?;
            store.engine.checkpoint()?;
            ensure!(store.engine.sidebar(USER, 50)?.items == 0);
            Ok(())
        })
    })
}
