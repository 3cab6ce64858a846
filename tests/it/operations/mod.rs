//! Backups, copies, fixtures, migrations, pruning and Postgres.

#[cfg(feature = "backup")]
mod backup;
#[cfg(feature = "postgres")]
mod cluster;
mod copy;
mod fixtures;
mod frozen;
#[cfg(feature = "migrate")]
mod migrations;
#[cfg(feature = "postgres")]
mod postgres;
mod prune;
mod routes;
