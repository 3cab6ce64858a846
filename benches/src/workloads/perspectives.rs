//! A bot's intake: capturing what it sees, and claiming what there is to do.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rusqlite::params;
use sheafdb::graph::{NewEvent, Observation, Perspective, Worker};
use sheafdb::{Json, Store};

use super::{Bench, Round, Times, timed};
use crate::engine::Setup;
use crate::sheaf::Sheaf;
use crate::sqlite::{self, Sqlite};

const CHATS: usize = 32;
const SENDERS: usize = 7;
const AGENT: &str = "scout";

const SCHEMA: &str = "
    CREATE TABLE deliveries (chat TEXT, external_id TEXT, PRIMARY KEY (chat, external_id)) WITHOUT ROWID;
    CREATE TABLE identities (external_id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE participants (
        chat TEXT, identity TEXT, last_at INTEGER, messages INTEGER, PRIMARY KEY (chat, identity)) WITHOUT ROWID;
    CREATE TABLE intake (key INTEGER PRIMARY KEY, chat TEXT, event TEXT, state TEXT, expires INTEGER);
    CREATE INDEX waiting ON intake (key) WHERE state = 'waiting';
    CREATE INDEX claimed ON intake (chat) WHERE state = 'claimed';";

pub fn capture(bench: &Bench) -> Result<Times> {
    let count = bench.size(4000);
    let sheaf = || {
        let store = bench.store::<Sheaf>(Setup::default(), 0, 1)?;
        let own = store.engine.0.perspective(AGENT)?;
        timed(count, || {
            for index in 0..count {
                ensure!(!own.capture(observation(bench, index))?.duplicate);
            }
            Ok(store.engine.0.checkpoint()?)
        })
    };
    let peer = || {
        let mut store = bench.store::<Sqlite>(Setup::default(), CHATS, 1)?;
        store.engine.connection.execute_batch(SCHEMA)?;
        timed(count, || {
            for index in 0..count {
                let (chat, sender) = (&store.chats[index % CHATS], sender(index));
                store.engine.write(|tx| {
                    let mut deliver = tx.prepare_cached("INSERT OR IGNORE INTO deliveries VALUES (?, ?)")?;
                    ensure!(deliver.execute([chat, &index.to_string()])? == 1);
                    tx.prepare_cached("INSERT OR IGNORE INTO identities VALUES (?)")?.execute([&sender])?;
                    tx.prepare_cached(
                        "INSERT INTO participants VALUES (?1, ?2, ?3, 1)
                         ON CONFLICT DO UPDATE SET last_at = ?3, messages = messages + 1",
                    )?
                    .execute(params![
                        chat,
                        sender,
                        Timestamp::now().as_microsecond()
                    ])?;
                    sqlite::append(tx, chat, &[bench.corpus.body(index)])
                })?;
            }
            crate::engine::Engine::checkpoint(&mut store.engine)
        })
    };
    bench.compare(sheaf, peer)
}

pub fn claim(bench: &Bench) -> Result<Times> {
    let (count, mut store) = (bench.size(1000), bench.store::<Sqlite>(Setup::default(), 0, 1)?);
    store.engine.connection.execute_batch(SCHEMA)?;
    let peer = move || {
        store.engine.write(|tx| {
            let mut insert = tx.prepare_cached("INSERT INTO intake VALUES (NULL, ?, ?, 'waiting', NULL)")?;
            for index in 0..count {
                insert.execute([&chat(index), Json::new(&observation(bench, index))?.as_str()])?;
            }
            Ok(())
        })?;
        timed(count, || {
            for _ in 0..count {
                let (key, _event): (i64, String) = store.engine.write(|tx| {
                    let mut claim = tx.prepare_cached(
                        "UPDATE intake SET state = 'claimed', expires = ? WHERE key = (
                             SELECT key FROM intake WHERE state = 'waiting'
                             AND chat NOT IN (SELECT chat FROM intake WHERE state = 'claimed')
                             ORDER BY key LIMIT 1)
                         RETURNING key, event",
                    )?;
                    Ok(claim.query_row([Timestamp::now().as_second() + 60], |row| row.try_into())?)
                })?;
                store.engine.write(|tx| {
                    let mut complete = tx.prepare_cached(
                        "UPDATE intake SET state = 'done' WHERE key = ? AND state = 'claimed' AND expires > ?",
                    )?;
                    ensure!(complete.execute([key, Timestamp::now().as_second()])? == 1);
                    Ok(())
                })?;
            }
            crate::engine::Engine::checkpoint(&mut store.engine)
        })
    };
    bench.compare(claims_after(bench, 0)?, peer)
}

/// Claims and completes items of queues in which `finished` items have been completed before.
pub fn claims_after(bench: &Bench, finished: usize) -> Result<impl Round> {
    let (store, mut enqueued) = (bench.store::<Sheaf>(Setup::default(), 0, 1)?, 0);
    let mut drain = move |count: usize| {
        let store = &store;
        let own = store.engine.0.perspective(AGENT)?;
        enqueue(bench, &store.engine.0, enqueued..enqueued + count)?;
        enqueued += count;
        timed(count.max(1), || {
            (0..count).try_for_each(|_| work_once(&own))?;
            ensure!(own.intake().queues().fetch()?.is_empty(), "items are left");
            Ok(store.engine.0.checkpoint()?)
        })
    };
    drain(finished)?;
    Ok(move || drain(bench.size(1000)))
}

fn enqueue(bench: &Bench, store: &Store, indexes: std::ops::Range<usize>) -> Result<()> {
    for some in indexes.collect::<Vec<_>>().chunks(1000) {
        let batch = store.batch();
        for &index in some {
            batch.perspective(AGENT)?.intake().enqueue(NewEvent::of(&observation(bench, index))?);
        }
        batch.commit()?;
    }
    Ok(store.checkpoint()?)
}

fn work_once(own: &Perspective) -> Result<()> {
    let claim = own.intake().claim(&Worker::named("bench"))?.context("an item is missing")?;
    Ok(own.intake().complete(&claim)?)
}

fn observation(bench: &Bench, index: usize) -> Observation {
    Observation::new(
        "slack",
        &*chat(index),
        &*sender(index),
        index.to_string(),
        bench.corpus.body(index).clone(),
    )
}

fn chat(index: usize) -> String {
    format!("C{}", index % CHATS)
}

fn sender(index: usize) -> String {
    format!("U{}", index % SENDERS)
}
