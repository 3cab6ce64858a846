//! Reads and searches a log in the way that its shape allows.

use std::ops::Range;

use super::open::Log;
use super::scan::Scanner;
use super::{keys, lines};
use crate::backend::file::disk::root::Handle;
use crate::backend::log::seq_of;
use crate::backend::{Key, Line, LogReader, Order, Seqs, key_of};
use crate::error::{Damage, Result};
use crate::text;

/// Of a log that is not plain, a read keeps this much in memory, and only the places of the other lines.
const KEPT_BYTES: usize = 16 << 20;

impl Log {
    pub fn read(self, seqs: Seqs, order: Order) -> Result<Box<dyn LogReader>> {
        if self.summary.is_plain {
            return Ok(Box::new(lines::PlainReader::new(self, seqs, order)?));
        }
        let (mut damage, mut lines) = (Vec::new(), Vec::new());
        let mut wanted_bytes = 0;
        // After a byte-order mark, the scanner's offsets are not the file's.
        let has_offsets = !text::has_byte_order_mark(&self.file.read_range(0, 3)?);
        let mut scanner = Scanner::new(&self.file, self.summary.stamp.len);
        while let Some(piece) = scanner.next()? {
            damage.extend(
                piece
                    .problem
                    .as_ref()
                    .map(|problem| Damage::new(self.file.path(), Some(piece.line), problem)),
            );
            let Some(seq) = piece.seq.filter(|seq| seqs.contains(seq)) else { continue };
            wanted_bytes += piece.bytes.len();
            if has_offsets && wanted_bytes > KEPT_BYTES {
                lines.push((seq, Found::At(piece.offset..piece.end())));
            } else {
                lines.push((seq, Found::Kept(piece.json().into_owned())));
            }
        }
        drop(scanner);
        lines.sort_by_key(|(seq, _)| *seq);
        // Both are taken from the back.
        damage.reverse();
        if order == Order::Ascending {
            lines.reverse();
        }
        Ok(Box::new(Gathered { file: self.file, damage, lines, lent: Vec::new() }))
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
    file: Handle,
    damage: Vec<Damage>,
    lines: Vec<(u64, Found)>,
    lent: Vec<u8>,
}

enum Found {
    Kept(Vec<u8>),
    At(Range<u64>),
}

impl Gathered {
    fn read_again(&self, seq: u64, place: Range<u64>) -> Result<Vec<u8>> {
        let bytes = self.file.read_range(place.start, (place.end - place.start) as usize)?;
        // A person may have saved the file in place since it was scanned.
        let json = str::from_utf8(&bytes).ok().filter(|_| seq_of(&bytes) == Ok(seq));
        let edited = || Damage::new(self.file.path(), None, format!("seq {seq} was edited during this read"));
        Ok(text::one_line(json.ok_or_else(edited)?).as_bytes().into())
    }
}

impl LogReader for Gathered {
    fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        if let Some(damage) = self.damage.pop() {
            return Err(damage.into());
        }
        let Some((seq, found)) = self.lines.pop() else { return Ok(None) };
        self.lent = match found {
            Found::Kept(json) => json,
            Found::At(place) => self.read_again(seq, place)?,
        };
        Ok(Some(Line { seq, json: &self.lent }))
    }
}
