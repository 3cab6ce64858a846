//! Sheaf on Postgres, beside the same work in plain SQL with prepared statements.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use postgres::{Client, NoTls};
use serde_json::value::RawValue;
use sheafdb::{Content, Store};
use uuid::Uuid;

use super::{Bench, USER, chat_ids, timed, user};
use crate::engine::Engine;
use crate::report::{self, Target};
use crate::sheaf::Sheaf;

const CHATS: usize = 32;

const TABLES: &str = "
    CREATE TABLE sessions (
        id text PRIMARY KEY, owner text, title text, pinned boolean DEFAULT false,
        updated_at timestamptz DEFAULT now(), message_count bigint DEFAULT 0, preview text);
    CREATE INDEX ON sessions (owner, pinned DESC, updated_at DESC);
    CREATE TABLE messages (session text, seq bigint, id text, at timestamptz, body text, PRIMARY KEY (session, seq))";

/// One statement, and so one round trip.
const APPEND: &str = "
    WITH session AS (
        UPDATE sessions SET message_count = message_count + 1, updated_at = now(), preview = $4 WHERE id = $1
        RETURNING message_count)
    INSERT INTO messages SELECT $1, message_count, $2, now(), $3 FROM session";

pub fn postgres(bench: &Bench, url: &str) -> Result<()> {
    let schema = format!("bench_{}", Uuid::now_v7().simple());
    let mut plain = Client::connect(url, NoTls)?;
    plain.batch_execute(&format!(
        "CREATE SCHEMA {schema}_plain; SET search_path = {schema}_plain; {TABLES}"
    ))?;
    let store = Store::open(format!("{url}{}schema={schema}", if url.contains('?') { '&' } else { '?' }))?;
    let outcome = compare(bench, Sheaf(store), &mut plain);
    plain.batch_execute(&format!("DROP SCHEMA {schema}, {schema}_plain CASCADE"))?;
    outcome
}

fn compare(bench: &Bench, mut sheaf: Sheaf, plain: &mut Client) -> Result<()> {
    let (chats, long) = (chat_ids(bench.size(10_000).max(1000)), bench.size(10_000).max(50));
    let users: Vec<_> = (0..chats.len()).map(|index| user(index % 10)).collect();
    let sessions: Vec<_> = chats.iter().cloned().zip(users.iter().cloned()).collect();
    sessions.chunks(500).try_for_each(|sessions| sheaf.create(sessions))?;
    let create =
        "INSERT INTO sessions (id, owner, title) SELECT unnest($1::text[]), unnest($2::text[]), 'New chat'";
    plain.execute(create, &[&chats, &users])?;

    let append = plain.prepare(APPEND)?;
    let read = plain
        .prepare("SELECT seq, id, at, body FROM messages WHERE session = $1 ORDER BY seq DESC LIMIT $2")?;
    let sidebar = plain
        .prepare("SELECT * FROM sessions WHERE owner = $1 ORDER BY pinned DESC, updated_at DESC LIMIT 50")?;
    let (sheaf, plain) = (RefCell::new(sheaf), RefCell::new(plain));
    let append_plainly = |chat: &str, index| {
        let body = bench.corpus.body(index);
        let preview: String = Content::of(body).text.chars().take(100).collect();
        Ok(plain
            .borrow_mut()
            .execute(&append, &[&chat, &Uuid::now_v7().to_string(), &body.as_str(), &preview])?
            as usize)
    };
    let read_plainly = |count: usize| {
        let rows = plain.borrow_mut().query(&read, &[&chats[CHATS], &(count as i64)])?;
        Ok(rows.iter().map(|row| RawValue::from_string(row.get(3))).collect::<Result<Vec<_>, _>>()?.len())
    };
    let bodies: Vec<_> = (0..long).map(|index| (&*chats[CHATS], bench.corpus.body(index))).collect();
    sheaf.borrow_mut().append(&bodies)?;
    (0..long).try_for_each(|index| append_plainly(&chats[CHATS], index).map(drop))?;
    plain.borrow_mut().batch_execute("ANALYZE")?;

    // Each operation returns how many items it has written or read.
    type Operation<'a> = &'a dyn Fn(usize) -> Result<usize>;
    let row = |name: &str, times: usize, items: usize, ours: Operation, theirs: Operation| {
        let repeat = |operation: Operation| {
            timed(times, || {
                (0..times).try_for_each(|index| {
                    ensure!(operation(index)? == items);
                    Ok(())
                })
            })
        };
        bench.compare(|| repeat(ours), || repeat(theirs)).map(|times| report::row(name, &times, Target::None))
    };
    report::head("On Postgres", "Sheaf", "Plain SQL");
    row(
        "durable append",
        bench.size(1000),
        1,
        &|index| sheaf.borrow_mut().append(&[(&chats[index % CHATS], bench.corpus.body(index))]).map(|()| 1),
        &|index| append_plainly(&chats[index % CHATS], index),
    )?;
    row("load 10,000 messages", 5, long, &|_| Ok(sheaf.borrow_mut().load(&chats[CHATS])?.items), &|_| {
        read_plainly(long)
    })?;
    row("last 50", 200, 50, &|_| Ok(sheaf.borrow_mut().last(&chats[CHATS], 50)?.items), &|_| {
        read_plainly(50)
    })?;
    row(
        "sidebar page of 50 from 10,000 sessions",
        200,
        50,
        &|_| Ok(sheaf.borrow_mut().sidebar(USER, 50)?.items),
        &|_| Ok(plain.borrow_mut().query(&sidebar, &[&USER])?.len()),
    )
}
