//! Reads and searches a log in the way that its shape allows.

use super::open::Log;
use super::scan::Scanner;
use super::{keys, lines};
use crate::backend::{Key, Line, LogReader, Order, Seqs, key_of};
use crate::error::{Damage, Result};

impl Log {
    pub fn read(self, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        if self.summary.is_plain {
            return Ok(Box::new(lines::PlainReader::new(self, seqs, order)?));
        }
        let (mut damage, mut lines) = (Vec::new(), Vec::new());
        let mut scanner = Scanner::new(&self.file, self.summary.stamp.len);
        while let Some(piece) = scanner.next()? {
            damage.extend(
                piece
                    .problem
                    .as_ref()
                    .map(|problem| Damage::new(self.file.path(), Some(piece.line), problem)),
            );
            lines.extend(
                piece.seq.filter(|seq| seqs.contains(seq)).map(|seq| (seq, piece.json().into_owned())),
            );
        }
        lines.sort_by_key(|(seq, _)| *seq);
        // Both are taken from the back.
        damage.reverse();
        if order == Order::Ascending {
            lines.reverse();
        }
        Ok(Box::new(Gathered { damage, lines, lent: Vec::new() }))
    }

    /// `index` is the directory for this log's key indexes, with the generation that they must be of.
    pub fn find(self, key: Key, value: &str, index: Option<(&str, u64)>) -> Result<Option<Vec<u8>>> {
        if let Some((directory, generation)) = index.filter(|_| self.summary.is_plain) {
            return keys::find(&self, key, value, directory, generation);
        }
        let mut scanner = Scanner::new(&self.file, self.summary.stamp.len);
        while let Some(piece) = scanner.next()? {
            if piece.seq.is_some() && key_of(piece.bytes, key).is_some_and(|found| found == value) {
                return Ok(Some(piece.json().into_owned()));
            }
        }
        Ok(None)
    }
}

/// The wanted lines of a log that is not plain, after all of its damage.
struct Gathered {
    damage: Vec<Damage>,
    lines: Vec<(u64, Vec<u8>)>,
    lent: Vec<u8>,
}

impl LogReader for Gathered {
    fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        if let Some(damage) = self.damage.pop() {
            return Err(damage.into());
        }
        let Some((seq, json)) = self.lines.pop() else { return Ok(None) };
        self.lent = json;
        Ok(Some(Line { seq, json: &self.lent }))
    }
}
