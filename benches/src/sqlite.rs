//! SQLite's side: WAL, prepared statements, only the indexes that the job needs, and each session's header
//! kept current in the transaction that changes it.

use std::fs::File;
use std::hint::black_box;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, Params, Transaction, TransactionBehavior, params};
use serde::Deserialize;
use serde_json::value::RawValue;
use sheafdb::{Content, Json, NewSession, Session};
use uuid::Uuid;

use crate::corpus::Chat;
use crate::engine::{Engine, Kept, Setup, TRACE_BODIES, Tally, Turn};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS sessions (
        key INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, user TEXT, title TEXT, pinned INTEGER DEFAULT 0,
        updated_at INTEGER, message_count INTEGER DEFAULT 0, preview TEXT, document TEXT);
    CREATE INDEX IF NOT EXISTS sidebar ON sessions (user, pinned DESC, updated_at DESC);
    CREATE TABLE IF NOT EXISTS messages (
        session INTEGER, seq INTEGER, id TEXT, at INTEGER, role TEXT, body TEXT, UNIQUE (session, seq));
    CREATE TABLE IF NOT EXISTS traces (
        session INTEGER, seq INTEGER, header TEXT, PRIMARY KEY (session, seq)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS trace_bodies (session INTEGER, seq INTEGER, body TEXT, UNIQUE (session, seq));
    CREATE TABLE IF NOT EXISTS working_memory (session INTEGER PRIMARY KEY, document TEXT);";

/// As much as Sheaf's import puts in one commit.
const IMPORT_COMMIT_BYTES: usize = 2 << 20;

pub struct Sqlite {
    pub connection: Connection,
    directory: PathBuf,
    setup: Setup,
}

impl Sqlite {
    pub fn write<T>(&mut self, body: impl FnOnce(&Transaction) -> Result<T>) -> Result<T> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = body(&transaction)?;
        transaction.commit()?;
        Ok(value)
    }

    /// Each row becomes what Sheaf returns: an envelope around a body that is known to be JSON.
    fn messages(&self, sql: &str, params: impl Params) -> Result<Tally> {
        let (mut statement, mut messages) = (self.connection.prepare_cached(sql)?, Vec::new());
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            let envelope: (i64, String, _, String) =
                (row.get(0)?, row.get(1)?, Timestamp::from_microsecond(row.get(2)?)?, row.get(3)?);
            messages.push((envelope, RawValue::from_string(row.get(4)?)?));
        }
        Ok(black_box(&messages).iter().map(|(_, body)| body.get().len() as u64).collect())
    }
}

impl Engine for Sqlite {
    const NAME: &str = "sqlite";

    fn open(directory: &Path, setup: Setup) -> Result<Self> {
        let connection = Connection::open(directory.join("chats.db"))?;
        connection.busy_timeout(Duration::from_secs(120))?;
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", if setup.buffered { "NORMAL" } else { "FULL" })?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self { connection, directory: directory.into(), setup })
    }

    fn share(&self) -> Result<Self> {
        Self::open(&self.directory, self.setup)
    }

    fn checkpoint(&mut self) -> Result<()> {
        Ok(self.connection.pragma_update(None, "wal_checkpoint", "FULL")?)
    }

    fn create(&mut self, sessions: &[(String, String)]) -> Result<()> {
        self.write(|tx| sessions.iter().try_for_each(|(id, user)| create(tx, id, user, "New chat")))
    }

    fn rename(&mut self, chat: &str, title: &str) -> Result<()> {
        self.write(|tx| {
            let mut session = session(tx, chat)?.expect("it was created");
            session.title = Some(title.into());
            let mut update =
                tx.prepare_cached("UPDATE sessions SET title = ?2, document = ?3 WHERE id = ?1")?;
            update.execute([chat, title, &serde_json::to_string_pretty(&session)?])?;
            Ok(())
        })
    }

    fn title(&mut self, chat: &str) -> Result<Option<String>> {
        Ok(session(&self.connection, chat)?.and_then(|session| session.title))
    }

    fn delete(&mut self, chat: &str) -> Result<()> {
        self.write(|tx| {
            tx.prepare_cached(
                "DELETE FROM messages WHERE session = (SELECT key FROM sessions WHERE id = ?)",
            )?
            .execute([chat])?;
            ensure!(tx.prepare_cached("DELETE FROM sessions WHERE id = ?")?.execute([chat])? == 1);
            Ok(())
        })
    }

    fn sidebar(&mut self, user: &str, limit: usize) -> Result<Tally> {
        let mut statement = self.connection.prepare_cached(
            "SELECT message_count, id, title, preview, pinned, updated_at FROM sessions
             WHERE user = ? ORDER BY pinned DESC, updated_at DESC LIMIT ?",
        )?;
        let rows = statement.query_map(params![user, limit as i64], |row| row.try_into())?;
        let page: Vec<(i64, String, String, Option<String>, bool, i64)> = rows.collect::<Result<_, _>>()?;
        Ok(black_box(&page).iter().map(|header| header.0 as u64).collect())
    }

    fn append(&mut self, messages: &[(&str, &Json)]) -> Result<()> {
        self.write(|tx| messages.iter().try_for_each(|(chat, body)| append(tx, chat, &[body]).map(drop)))
    }

    fn turn(&mut self, chat: &str, Turn { messages, trace, memory }: Turn) -> Result<()> {
        let body = serde_json::to_string_pretty(&trace.body)?;
        let header = serde_json::to_string(&trace.id(Uuid::now_v7().to_string()).header)?;
        self.write(|tx| {
            let session = append(tx, chat, &messages)?;
            let mut next =
                tx.prepare_cached("SELECT coalesce(max(seq), 0) + 1 FROM traces WHERE session = ?")?;
            let seq: i64 = next.query_row([session], |row| row.get(0))?;
            tx.prepare_cached("INSERT INTO traces VALUES (?, ?, ?)")?
                .execute(params![session, seq, header])?;
            tx.prepare_cached("DELETE FROM trace_bodies WHERE session = ? AND seq = ?")?
                .execute([session, seq - TRACE_BODIES as i64])?;
            tx.prepare_cached("INSERT INTO trace_bodies VALUES (?, ?, ?)")?
                .execute(params![session, seq, body])?;
            tx.prepare_cached(
                "INSERT INTO working_memory VALUES (?1, ?2) ON CONFLICT DO UPDATE SET document = ?2",
            )?
            .execute(params![session, serde_json::to_string_pretty(&memory)?])?;
            Ok(())
        })
    }

    fn kept(&mut self, chat: &str) -> Result<Kept> {
        let (headers, bodies, memory_turn): (u32, u32, _) = self.connection.query_row(
            "SELECT (SELECT count(*) FROM traces WHERE session = key),
                    (SELECT count(*) FROM trace_bodies WHERE session = key),
                    (SELECT document ->> 'turn' FROM working_memory WHERE session = key)
             FROM sessions WHERE id = ?",
            [chat],
            |row| row.try_into(),
        )?;
        Ok(Kept { trace_headers: headers as usize, trace_bodies: bodies as usize, memory_turn })
    }

    fn load(&mut self, chat: &str) -> Result<Tally> {
        self.messages(
            "SELECT seq, id, at, role, body FROM messages
             WHERE session = (SELECT key FROM sessions WHERE id = ?) ORDER BY seq",
            [chat],
        )
    }

    fn last(&mut self, chat: &str, count: usize) -> Result<Tally> {
        self.messages(
            "SELECT seq, id, at, role, body FROM messages
             WHERE session = (SELECT key FROM sessions WHERE id = ?) ORDER BY seq DESC LIMIT ?",
            params![chat, count as i64],
        )
    }

    fn import(&mut self, file: &Path, user: &str) -> Result<()> {
        let mut lines = BufReader::new(File::open(file)?).lines().peekable();
        while lines.peek().is_some() {
            self.write(|tx| {
                let mut bytes = 0;
                while let Some(line) = lines.next_if(|_| bytes < IMPORT_COMMIT_BYTES).transpose()? {
                    let (id, Chat { messages }) = (Uuid::now_v7().to_string(), serde_json::from_str(&line)?);
                    create(tx, &id, user, &preview(&messages[0]).unwrap_or_default())?;
                    append(tx, &id, &messages.iter().collect::<Vec<_>>())?;
                    bytes += line.len();
                }
                Ok(())
            })?;
        }
        Ok(())
    }
}

pub fn session(connection: &Connection, chat: &str) -> Result<Option<Session>> {
    let mut statement = connection.prepare_cached("SELECT document FROM sessions WHERE id = ?")?;
    let document: Option<String> = statement.query_row([chat], |row| row.get(0)).optional()?;
    Ok(document.as_deref().map(serde_json::from_str).transpose()?)
}

fn create(tx: &Transaction, id: &str, user: &str, title: &str) -> Result<()> {
    let now = Timestamp::now();
    let session = Session::from(NewSession::for_user(user).id(id).title(title).created_at(now));
    tx.prepare_cached("INSERT INTO sessions (id, user, title, updated_at, document) VALUES (?, ?, ?, ?, ?)")?
        .execute(params![id, user, title, now.as_microsecond(), serde_json::to_string_pretty(&session)?])?;
    Ok(())
}

/// Returns the session's key.
pub fn append(tx: &Transaction, chat: &str, bodies: &[&Json]) -> Result<i64> {
    #[derive(Deserialize)]
    struct Body<'a> {
        role: &'a str,
    }
    let (now, count) = (Timestamp::now().as_microsecond(), bodies.len() as i64);
    let mut select = tx.prepare_cached("SELECT key, message_count FROM sessions WHERE id = ?")?;
    let (session, before): (i64, i64) = select.query_row([chat], |row| row.try_into())?;
    tx.prepare_cached(
        "UPDATE sessions SET message_count = ?, updated_at = ?, preview = coalesce(?, preview) WHERE key = ?",
    )?
    .execute(params![before + count, now, bodies.last().and_then(|body| preview(body)), session])?;
    let mut insert = tx.prepare_cached("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)")?;
    for (seq, body) in (before + 1..).zip(bodies) {
        let role = body.parse::<Body>()?.role;
        insert.execute(params![session, seq, Uuid::now_v7().to_string(), now, role, body.as_str()])?;
    }
    Ok(session)
}

fn preview(body: &Json) -> Option<String> {
    Some(Content::of(body).text.chars().take(100).collect::<String>()).filter(|text| !text.is_empty())
}
