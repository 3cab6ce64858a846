//! Logs and blobs, a page at a time. An unfinished stream keeps its snapshot, and so its connection.

use std::collections::VecDeque;
use std::io::Read;
use std::sync::{Arc, Mutex};

use tokio_postgres::Row;

use super::connection::Connection;
use super::stage::{PIECE_BYTES, concatenated};
use super::statement::{Statement, sql};
use crate::backend::{Folder, Line, LogReader, Order, Seqs};
use crate::error::{Damage, Result};
use crate::sync;

/// Pages start small, since most readers want few lines, and grow.
const FIRST_PAGE: u64 = 128;
const FIRST_PAGE_BACKWARDS: u64 = 16;
const LARGEST_PAGE: u64 = 8192;

/// Shared by a view and its streams. An error stands for a connection that could not be had.
pub type Shared = Arc<Mutex<Result<Connection>>>;

pub fn query(shared: &Shared, query: Statement) -> Result<Vec<Row>> {
    sync::lock(shared).as_mut().map_err(|error| error.clone())?.query(query)
}

/// Starts a statement about one entry, which its first two parameters name.
pub fn about(statement: &'static str, folder: &Folder, entry: &str) -> Statement {
    sql(statement).text(folder.path()).text(entry)
}

pub struct Lines {
    /// `None` once everything is fetched.
    source: Option<Shared>,
    folder: Folder,
    log: String,
    /// What has yet to be fetched.
    seqs: Seqs,
    order: Order,
    page_lines: u64,
    fetched: VecDeque<(u64, Vec<u8>)>,
    lent: Vec<u8>,
}

impl Lines {
    /// `known` are the log's last lines, if the caller has them. `seqs` does not reach past the last.
    pub fn open(
        source: &Shared,
        (folder, log): (&Folder, &str),
        seqs: Seqs,
        order: Order,
        known: &[(u64, Vec<u8>)],
    ) -> Result<Self> {
        let wanted = seqs.end().saturating_sub(*seqs.start());
        let is_long_way_back = order == Order::Descending && wanted >= FIRST_PAGE;
        let mut lines = Self {
            source: Some(source.clone()),
            folder: folder.clone(),
            log: log.into(),
            order,
            page_lines: if is_long_way_back { FIRST_PAGE_BACKWARDS } else { FIRST_PAGE },
            fetched: VecDeque::new(),
            lent: Vec::new(),
            seqs: seqs.clone(),
        };
        let known = known.iter().rev().filter(|(seq, _)| order == Order::Descending && seqs.contains(seq));
        lines.fetched.extend(known.cloned());
        if lines.fetched.is_empty() && !seqs.is_empty() {
            lines.fetch()?
        } else {
            lines.move_on(false)
        }
        Ok(lines)
    }

    /// The lines as they stand in a file.
    pub fn into_bytes(mut self) -> Box<dyn Read + Send> {
        concatenated(move || {
            let mut piece = Vec::new();
            while piece.len() < PIECE_BYTES
                && let Some(line) = self.next_line()?
            {
                piece.extend_from_slice(line.json);
                piece.push(b'\n');
            }
            Ok(piece)
        })
    }

    fn fetch(&mut self) -> Result<()> {
        let Some(source) = &self.source else { return Ok(()) };
        let (low, high) = self.seqs.clone().into_inner();
        let (first, last) = if self.order == Order::Ascending { (low, high) } else { (high, low) };
        let page = about("SELECT * FROM sheaf.read_lines($1, $2, $3, $4, $5)", &self.folder, &self.log);
        let rows = query(source, page.number(first).number(last).number(self.page_lines))?;
        self.fetched.extend(rows.iter().map(|row| (row.get::<_, i64>(0) as u64, row.get(1))));
        self.page_lines = LARGEST_PAGE.min(self.page_lines * 8);
        self.move_on(rows.is_empty());
        Ok(())
    }

    fn move_on(&mut self, is_exhausted: bool) {
        if let Some((seq, _)) = self.fetched.back() {
            self.seqs = match self.order {
                Order::Ascending => seq + 1..=*self.seqs.end(),
                Order::Descending => *self.seqs.start()..=seq - 1,
            };
        }
        self.source.take_if(|_| is_exhausted || self.seqs.is_empty());
    }
}

impl LogReader for Lines {
    fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        if self.fetched.is_empty() {
            self.fetch()?;
        }
        let Some((seq, json)) = self.fetched.pop_front() else { return Ok(None) };
        self.lent = json;
        Ok(Some(Line { seq, json: &self.lent }))
    }
}

/// A document or a blob of `size` bytes.
pub fn bytes(source: &Shared, folder: &Folder, entry: &str, size: u64) -> Result<Box<dyn Read + Send>> {
    const FIRST: &str = "SELECT content FROM sheaf.entries
        WHERE folder = $1 AND is_nested = (strpos($2, '/') > 0) AND name = $2 AND $3 = 0";
    const LATER: &str =
        "SELECT content FROM sheaf.pieces WHERE entry = sheaf.entry_id($1, $2) AND start = $3";
    let (mut source, folder, entry, mut start) = (Some(source.clone()), folder.clone(), entry.to_owned(), 0);
    let mut next = move || {
        let Some(shared) = &source else { return Ok(Vec::new()) };
        let rows =
            query(shared, about(if start == 0 { FIRST } else { LATER }, &folder, &entry).number(start))?;
        let piece: Vec<u8> = rows.first().map(|row| row.get(0)).unwrap_or_default();
        if piece.is_empty() && start < size {
            return Err(Damage::new(folder.join(&entry), None, "a piece of it is missing").into());
        }
        start += piece.len() as u64;
        source.take_if(|_| start >= size);
        Ok(piece)
    };
    // Fetched now, so that a small entry holds no connection.
    let mut first = Some(next()?);
    Ok(concatenated(move || first.take().map_or_else(&mut next, Ok)))
}
