//! Creates and upgrades tables from the embedded scripts, safely when several processes start together.

use std::sync::Arc;

use tokio_postgres::Row;

use super::connection::{BEGIN_WRITING, Connection};
use super::pool::{Pool, Purpose};
use super::statement::sql;
use super::{SCHEMA_STRIPE, lock_space};
use crate::backend::config::Access;
use crate::error::{Error, Result};
use crate::versions::{self, Version};

/// A set of scripts, with the table that records which have run.
pub struct Scripts {
    pub ledger: &'static str,
    pub read_ledger: &'static str,
    /// Each file's stem and text.
    pub files: &'static [(&'static str, &'static str)],
}

pub const STORE: Scripts = Scripts {
    ledger: "store_versions",
    read_ledger: "SELECT version, name, checksum FROM sheaf.store_versions",
    files: &[
        ("1_tables", include_str!("sql/1_tables.sql")),
        ("2_functions", include_str!("sql/2_functions.sql")),
        ("3_views", include_str!("sql/3_views.sql")),
        ("4_media", include_str!("sql/4_media.sql")),
    ],
};

/// Whether the schema is there, and the ledger in it. The catalog is queried, since a lookup by name could answer
/// from a cache older than the lock.
const PRESENT: &str = "SELECT c.oid IS NOT NULL FROM pg_namespace n
    LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = $2 WHERE n.nspname = $1";

impl Scripts {
    pub fn apply(&self, pool: &Arc<Pool>, access: Access) -> Result<()> {
        let schema = &pool.settings.schema;
        let present = || sql(PRESENT).text(schema).text(self.ledger);
        let (mut connection, answers) = pool.start(Purpose::Reading, || vec![present()])?;
        match (self.due(&mut connection, &answers[0])?.len(), access) {
            (0, _) => return Ok(()),
            (due, Access::Write | Access::ReadOnly) if due == self.files.len() => {
                return Err(Error::not_found("store", format!("{}, schema {schema}", pool.settings.server)));
            }
            (_, Access::ReadOnly) => return Err(outdated()),
            _ => {}
        }
        connection.defer(sql(BEGIN_WRITING), 0)?;
        connection.defer(
            sql("SELECT pg_advisory_xact_lock($1, $2)").bind(lock_space(schema)).bind(SCHEMA_STRIPE),
            0,
        )?;
        let found = connection.query(present())?;
        // `IF NOT EXISTS` would need the right to create, even for a schema that is there.
        if found.is_empty() {
            connection.run_script(&format!("CREATE SCHEMA \"{schema}\""))?;
        }
        let ledger = self.ledger;
        for (Version { number, name, checksum }, script) in self.due(&mut connection, &found)? {
            connection.run_script(&format!(
                "CREATE TABLE IF NOT EXISTS sheaf.{ledger} (version bigint PRIMARY KEY, name text NOT NULL,
                    checksum text NOT NULL, applied_at timestamptz NOT NULL DEFAULT now());
                {script};
                INSERT INTO sheaf.{ledger} VALUES ({number}, '{name}', '{checksum}')"
            ))?;
        }
        connection.commit()
    }

    fn due(&self, connection: &mut Connection, present: &[Row]) -> Result<Vec<(Version, &'static str)>> {
        let has_ledger = present.first().is_some_and(|row| row.get(0));
        let rows = if has_ledger { connection.query(sql(self.read_ledger))? } else { Vec::new() };
        let recorded = |row: &Row| Version {
            number: row.get::<_, i64>(0) as u64,
            name: row.get(1),
            checksum: row.get(2),
        };
        let files = self.files.iter().map(|(stem, script)| Ok((Version::of(stem, script)?, *script)));
        let mut due = Vec::new();
        for (version, step) in
            versions::plan(files.collect::<Result<Vec<_>>>()?, rows.iter().map(|row| (recorded(row), ())))?
        {
            let newer = Error::NewerFormat { found: version.number, supported: self.files.len() as u64 };
            let script = step.file.ok_or(newer)?;
            due.extend(step.record.is_none().then_some((version, script)));
        }
        Ok(due)
    }
}

pub fn outdated() -> Error {
    Error::Invalid(
        "an earlier release set up this database; open it once with write access to upgrade it".into(),
    )
}
