//! Headers, in the columns beside each folder.

use std::sync::Arc;

use super::statement::{Statement, sql};
use crate::backend::{Folder, Group, Header, Row, Scan};

pub fn scan(scan: &Scan) -> Statement {
    const PAGE: &str = "SELECT path, summary, rank, groups FROM sheaf.folders
        WHERE collection = $1 AND rank IS NOT NULL AND (rank, path) > ($2, $3) AND (groups @> $4 OR $4 = '{}')
        ORDER BY rank, path LIMIT $5";
    // A page token comes from outside, and no name holds a NUL.
    let after = scan.collection.folder(scan.after.name.split('\0').next().unwrap_or_default());
    let start = sql(PAGE).text(scan.collection.path()).bind(scan.after.rank.clone()).text(after.path());
    start.bind(to_column(&scan.groups)).number(scan.limit as u64)
}

pub fn one(folder: &Folder) -> Statement {
    sql("SELECT path, summary, rank, groups FROM sheaf.folders WHERE path = $1 AND rank IS NOT NULL")
        .text(folder.path())
}

pub fn row(row: &tokio_postgres::Row) -> Arc<Row> {
    let groups = row.get::<_, Vec<&[u8]>>(3).into_iter().filter_map(|group| group.try_into().ok()).map(Group);
    let header =
        Header { summary: row.get(1), rank: row.get(2), groups: groups.collect(), provisional: false };
    Row::new(row.get::<_, &str>(0).rsplit('/').next().unwrap_or_default(), header)
}

/// Also makes the folder, and marks it as changed.
pub fn put(folder: &Folder, header: Option<Header>) -> Statement {
    let groups = header.as_ref().map(|header| to_column(&header.groups));
    let (summary, rank) = header.map(|header| (header.summary, header.rank)).unzip();
    let start = sql("SELECT sheaf.put_folder($1, $2, $3, $4, $5)").text(folder.path());
    start.text(folder.collection().path()).bind(summary).bind(rank).bind(groups)
}

fn to_column(groups: &[Group]) -> Vec<Vec<u8>> {
    groups.iter().map(|group| group.0.into()).collect()
}
