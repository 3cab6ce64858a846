//! The Postgres backend: the same folders and the same bytes, in rows. `docs/postgres.md` describes the tables.
//!
//! Nothing outlives a transaction on the server (no named statement, session lock, setting or `LISTEN`), so a
//! pooler may hand each one to another connection.

mod check;
mod connection;
mod failure;
mod follow;
mod headers;
mod pool;
mod session;
mod stage;
mod statement;
mod streams;
mod tls;
mod txn;
mod upgrade;
mod url;
pub mod vectors;
mod writer;

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use self::follow::Watermark;
use self::pool::Pools;
use self::session::Session;
use self::stage::Stager;
use self::statement::sql;
use self::txn::Locked;
use self::url::Settings;
use super::config::{Access, Config, Durability};
use super::poller::Poller;
use super::{Backend, Changes, CheckMode, Collection, Cursor, Finding, Folder, Schema, Staged, Txn, View};
use crate::error::{Error, Result};

/// Folders share this many advisory locks, so that no commit overflows the server's table of locks.
const STRIPES: u64 = 1024;
/// The lock under which tables are created.
const SCHEMA_STRIPE: i32 = -1;

pub struct PostgresBackend {
    schema: Arc<dyn Schema>,
    access: Access,
    durability: Durability,
    pools: Pools,
    poller: Poller<Watermark>,
    stager: Stager,
}

impl PostgresBackend {
    pub fn open(url: &str, config: &Config, schema: Arc<dyn Schema>) -> Result<Self> {
        let pools = Pools::new(Arc::new(Settings::parse(url)?), config.lock_timeout)?;
        upgrade::STORE.apply(pools.current()?, config.access)?;
        let (poller, stager) = Default::default();
        let backend =
            Self { schema, access: config.access, durability: config.durability, pools, poller, stager };
        backend.upgrade_headers().map(|()| backend)
    }

    fn require_write_access(&self) -> Result<()> {
        if self.access == Access::ReadOnly { Err(Error::ReadOnly) } else { Ok(()) }
    }
}

impl Backend for PostgresBackend {
    fn schema(&self) -> &dyn Schema {
        &*self.schema
    }

    fn view(&self, folders: &[Folder]) -> Result<Box<dyn View + '_>> {
        let pool = self.pools.current()?;
        Ok(Box::new(if folders.is_empty() {
            Session::unconnected(pool)
        } else {
            Session::snapshot(pool, folders)?
        }))
    }

    fn view_all(&self) -> Result<Box<dyn View + '_>> {
        Ok(Box::new(Session::snapshot(self.pools.current()?, &[])?))
    }

    fn lock(&self, folders: &[Folder]) -> Result<Box<dyn Txn + '_>> {
        self.require_write_access()?;
        Ok(Box::new(Locked::new(self, folders)?))
    }

    fn stage(&self, content: &mut dyn Read) -> Result<Staged> {
        self.require_write_access()?;
        self.stager.stage(content)
    }

    fn changes(&self, after: Option<Cursor>, wait: Duration) -> Result<Changes> {
        let pool = self.pools.current()?;
        self.poller.changes(after, wait, |watermark| watermark.advance(pool))
    }

    fn wake(&self) {
        self.poller.feed.wake();
    }

    fn collections(&self) -> Result<Vec<Collection>> {
        let rows = self.pools.current()?.query(|| sql("SELECT path FROM sheaf.collections ORDER BY path"))?;
        Ok(rows.iter().map(|row| Collection::new(row.get(0))).collect())
    }

    fn check(&self, mode: CheckMode) -> Result<Vec<Finding>> {
        if mode == CheckMode::Repair {
            self.require_write_access()?;
        }
        self.verify(mode)
    }
}

/// The first half of every advisory lock's key, which keeps apart the stores in one database.
fn lock_space(schema: &str) -> i32 {
    xxh3_64(schema.as_bytes()) as i32
}

fn key_hash(value: &str) -> i64 {
    xxh3_64(value.as_bytes()) as i64
}
