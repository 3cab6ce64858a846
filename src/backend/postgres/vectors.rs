//! A table of embeddings, searched exactly by pgvector.

use std::sync::Arc;

use super::connection::BEGIN_WRITING;
use super::pool::{Pools, Purpose};
use super::statement::{Statement, sql};
use super::upgrade::Scripts;
use super::url::Settings;
use crate::backend::config::{Access, Config};
use crate::error::{Error, Result};

const SCRIPTS: Scripts = Scripts {
    ledger: "vector_versions",
    read_ledger: "SELECT version, name, checksum FROM sheaf.vector_versions",
    files: &[("1_chunks", include_str!("sql/vectors/1_chunks.sql"))],
};

pub struct VectorTable {
    pools: Pools,
    access: Access,
}

pub struct VectorRow<'a> {
    pub id: &'a str,
    pub file: &'a str,
    pub chunk: Vec<u8>,
    pub fields: Vec<Vec<u8>>,
    pub direction: Vec<f32>,
}

impl VectorTable {
    pub fn open(url: &str, config: &Config) -> Result<Self> {
        let pools = Pools::new(Arc::new(Settings::parse(url)?), config.lock_timeout)?;
        SCRIPTS.apply(pools.current()?, config.access)?;
        Ok(Self { pools, access: config.access })
    }

    pub fn upsert<'a>(&self, store: &str, rows: impl Iterator<Item = VectorRow<'a>>) -> Result<()> {
        const UPSERT: &str = "INSERT INTO sheaf.vector_chunks VALUES ($1, $2, $3, $4, $5, $6::vector)
            ON CONFLICT (store, id) DO UPDATE SET file = $3, chunk = $4, fields = $5, direction = $6::vector";
        let statements = rows.map(|VectorRow { id, file, chunk, fields, direction }| {
            let (bytes, keyed) =
                (chunk.len(), about(UPSERT, store).bind(Vec::from(id)).bind(Vec::from(file)));
            (keyed.bind(chunk).bind(fields).bind(direction), bytes)
        });
        self.write(statements, sql("SELECT 0::bigint")).map(drop)
    }

    /// Deletes the rows of one file, or of all, and says how many there were.
    pub fn delete(&self, store: &str, file: Option<&str>) -> Result<u64> {
        const DELETE: &str = "WITH gone AS (DELETE FROM sheaf.vector_chunks
            WHERE store = $1 AND (file = $2 OR $2 IS NULL) RETURNING 1) SELECT count(*) FROM gone";
        self.write(std::iter::empty(), about(DELETE, store).bind(file.map(Vec::from)))
    }

    pub fn count(&self, store: &str) -> Result<u64> {
        let count = || about("SELECT count(*) FROM sheaf.vector_chunks WHERE store = $1", store);
        Ok(self.pools.current()?.query(count)?[0].get::<_, i64>(0) as u64)
    }

    /// The cosine and the chunk of the nearest rows that have all of `fields`.
    pub fn nearest(
        &self,
        store: &str,
        to: &[f32],
        fields: &[Vec<u8>],
        limit: usize,
    ) -> Result<Vec<(f32, Vec<u8>)>> {
        const NEAREST: &str = "SELECT (-(direction <#> $2::vector))::real, chunk FROM sheaf.vector_chunks
            WHERE store = $1 AND fields @> $3 ORDER BY 1 DESC, id LIMIT $4";
        let query = || about(NEAREST, store).bind(to.to_vec()).bind(fields.to_vec()).number(limit as u64);
        Ok(self.pools.current()?.query(query)?.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    /// The chunks of the rows that follow `id`.
    pub fn after(&self, store: &str, id: &str, limit: usize) -> Result<Vec<Vec<u8>>> {
        const AFTER: &str =
            "SELECT chunk FROM sheaf.vector_chunks WHERE store = $1 AND id > $2 ORDER BY id LIMIT $3";
        let query = || about(AFTER, store).bind(Vec::from(id)).number(limit as u64);
        Ok(self.pools.current()?.query(query)?.iter().map(|row| row.get(0)).collect())
    }

    /// Commits statements, each with its size, and returns the number that `last` selects.
    fn write(
        &self,
        mut statements: impl Iterator<Item = (Statement, usize)>,
        last: Statement,
    ) -> Result<u64> {
        if self.access == Access::ReadOnly {
            return Err(Error::ReadOnly);
        }
        let (mut connection, _) =
            self.pools.current()?.start(Purpose::Writing, || vec![sql(BEGIN_WRITING)])?;
        statements.try_for_each(|(statement, bytes)| connection.defer(statement, bytes))?;
        let number: i64 = connection.query(last)?[0].get(0);
        connection.commit().map(|()| number as u64)
    }
}

fn about(statement: &'static str, store: &str) -> Statement {
    sql(statement).bind(Vec::from(store))
}
