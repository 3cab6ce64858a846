//! Backups, copies, migrations, pruning and Postgres.

#[cfg(feature = "backup")]
mod backup;
#[cfg(all(feature = "postgres", unix))]
mod cluster;
mod copy;
mod frozen;
#[cfg(feature = "migrate")]
mod migrations;
#[cfg(all(feature = "postgres", unix))]
mod postgres;
mod prune;
mod routes;
