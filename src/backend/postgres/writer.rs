//! Queues the statements that change one folder. What the session knows of it is kept current, so that its
//! header can mostly be computed before any of them is sent.

use std::io::Read;
use std::sync::Arc;

use super::key_hash;
use super::session::{Facts, Known, Session};
use super::stage::{PIECE_BYTES, next_piece};
use super::statement::{Statement, sql};
use super::streams::about;
use crate::backend::log::parse_ordered_lines;
use crate::backend::{Folder, Key, Line, Lines, LogState, View, key_of};
use crate::error::{Error, Result};
use crate::sync;

/// What a header is likely to read.
const KEPT_LINES: usize = 4;
const KEPT_BYTES: usize = 16 << 10;

pub struct Writer<'a> {
    pub session: &'a Session,
    pub folder: &'a Folder,
}

impl Session {
    pub fn defer(&self, statement: Statement, bytes: usize) -> Result<()> {
        sync::lock(self.shared()?).as_mut().map_err(|error| error.clone())?.defer(statement, bytes)
    }
}

impl Writer<'_> {
    pub fn remove_folder(&self) -> Result<()> {
        self.session.defer(sql("SELECT sheaf.remove_folder($1)").text(self.folder.path()), 0)?;
        self.session.known(self.folder, |known| *known = Known { is_complete: true, ..Known::default() })
    }

    pub fn remove(&self, entry: &str) -> Result<()> {
        self.session.defer(about("SELECT sheaf.remove_entry($1, $2)", self.folder, entry), 0)?;
        self.note(entry, None)
    }

    pub fn replace_bytes(&self, entry: &str, content: &mut dyn Read) -> Result<()> {
        let mut facts = Facts::default();
        loop {
            let piece = next_piece(content).map_err(|cause| Error::io(self.folder.join(entry), cause))?;
            let (start, length) = (facts.size, piece.len());
            facts.size += length as u64;
            facts.content = (start == 0 && length <= KEPT_BYTES).then(|| piece.clone());
            if start == 0 || length > 0 {
                let put = about("SELECT sheaf.put_piece($1, $2, $3, $4)", self.folder, entry);
                self.session.defer(put.number(start).bind(piece), length)?;
            }
            if length < PIECE_BYTES {
                return self.note(entry, Some(facts));
            }
        }
    }

    /// Refuses damage, which rows have no place for.
    pub fn replace_log(&self, entry: &str, content: &mut dyn Read) -> Result<()> {
        self.remove(entry)?;
        let (path, mut log) = (self.folder.join(entry), Appender::new(self, entry, 0, LogState::default()));
        parse_ordered_lines(&path, content, |line| log.push(&line))?;
        log.finish()
    }

    pub fn append(&self, entry: &str, lines: &Lines) -> Result<()> {
        let facts = self.session.facts(self.folder, entry)?;
        if facts.as_ref().is_some_and(|facts| facts.log.is_none()) {
            let bytes = self.session.get(self.folder, entry)?.unwrap_or_default();
            return self.replace_log(entry, &mut bytes.chain(lines.bytes()));
        }
        let facts = facts.unwrap_or_default();
        let mut log = Appender::new(self, entry, facts.size, facts.log.unwrap_or_default());
        if lines.seqs().start <= log.state.last_seq {
            return Err(Error::Conflict(format!("{} has that seq already", self.folder.join(entry))));
        }
        lines.iter().try_for_each(|line| log.push(&line))?;
        log.finish()
    }

    fn note(&self, entry: &str, facts: Option<Facts>) -> Result<()> {
        self.session.known(self.folder, |known| drop(known.entries.insert(entry.into(), facts.map(Arc::new))))
    }
}

struct Appender<'a> {
    writer: &'a Writer<'a>,
    entry: &'a str,
    size: u64,
    state: LogState,
    unsent: Vec<(u64, Vec<u8>)>,
    unsent_bytes: usize,
}

impl<'a> Appender<'a> {
    fn new(writer: &'a Writer, entry: &'a str, size: u64, state: LogState) -> Self {
        Self { writer, entry, size, state, unsent: Vec::new(), unsent_bytes: 0 }
    }

    fn push(&mut self, line: &Line) -> Result<()> {
        if self.unsent_bytes > PIECE_BYTES {
            self.send()?;
        }
        self.size += line.json.len() as u64 + 1;
        self.state = LogState { count: self.state.count + 1, last_seq: line.seq, ..LogState::default() };
        self.unsent_bytes += line.json.len();
        self.unsent.push((line.seq, line.json.into()));
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        let tail = self.unsent[self.unsent.len().saturating_sub(KEPT_LINES)..].to_vec();
        self.send()?;
        self.writer
            .note(self.entry, Some(Facts { size: self.size, log: Some(self.state), content: None, tail }))
    }

    fn send(&mut self) -> Result<()> {
        const APPEND: &str = "SELECT sheaf.append_lines($1, $2, $3, $4, $5, $6, $7, $8, $9)";
        let (seqs, lines): (Vec<_>, Vec<_>) =
            self.unsent.drain(..).map(|(seq, json)| (seq as i64, json)).unzip();
        let hashes =
            |key| Vec::from_iter(lines.iter().map(|json| key_of(json, key).map(|value| key_hash(&value))));
        let totals = about(APPEND, self.writer.folder, self.entry).number(self.size).number(self.state.count);
        let keyed =
            totals.number(self.state.last_seq).bind(seqs).bind(hashes(Key::Id)).bind(hashes(Key::ExternalId));
        self.writer.session.defer(keyed.bind(lines), std::mem::take(&mut self.unsent_bytes))
    }
}
