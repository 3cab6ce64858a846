//! Logs: JSON objects, one per line, ordered by their `seq` field.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::Read;
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, RwLock};

use borsh::{BorshDeserialize, BorshSerialize};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::{Damage, Error, NOT_UTF8, Result};
use crate::text::{self, FrameKind, Frames};
use crate::{limits, sync};

/// The largest integer that every JSON reader holds exactly.
pub const MAX_SEQ: u64 = (1 << 53) - 1;

/// A range of sequence numbers.
pub type Seqs = RangeInclusive<u64>;

/// The direction of a read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Lowest seq first.
    Ascending,
    /// Highest seq first.
    Descending,
}

/// A top-level string field by which a line can be found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    /// The field `id`.
    Id,
    /// The field `external_id`.
    ExternalId,
}

/// What a log holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct LogState {
    /// How many whole lines.
    pub count: u64,
    /// The highest seq, or 0.
    pub last_seq: u64,
    /// How many pieces are not lines, or repeat a seq.
    pub damaged: u64,
    /// Whether it is known to hold every line that was ever appended, byte for byte.
    pub is_pristine: bool,
}

/// A line of a log, without its line break.
pub struct Line<'a> {
    /// Its `seq` field.
    pub seq: u64,
    /// The JSON object.
    pub json: &'a [u8],
}

/// Lends the lines of a log, one at a time.
pub trait LogReader: Send {
    /// The next line. [`Error::Damaged`] reports one bad piece, and reading goes on after it.
    fn next_line(&mut self) -> Result<Option<Line<'_>>>;

    /// Whether every line is known to be byte for byte as it was appended, so that it need not be validated.
    fn is_pristine(&self) -> bool {
        false
    }
}

/// Lines to append, with consecutive seqs.
#[derive(Debug, Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Lines {
    first_seq: u64,
    count: u64,
    bytes: Vec<u8>,
}

impl Lines {
    /// No lines yet; the first will have `first_seq`.
    pub fn starting_at(first_seq: u64) -> Self {
        Self { first_seq, count: 0, bytes: Vec::new() }
    }

    /// Adds the line that `write` produces: one JSON object with the seq given, and no line break.
    pub fn push(&mut self, write: impl FnOnce(u64, &mut Vec<u8>) -> Result<()>) -> Result<u64> {
        let (seq, start) = (self.first_seq + self.count, self.bytes.len());
        write(seq, &mut self.bytes).inspect_err(|_| self.bytes.truncate(start))?;
        self.bytes.push(b'\n');
        self.count += 1;
        Ok(seq)
    }

    /// The seqs of the lines.
    pub fn seqs(&self) -> Range<u64> {
        self.first_seq..self.first_seq.saturating_add(self.count)
    }

    /// The lines as they stand in a file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Each line.
    pub fn iter(&self) -> impl Iterator<Item = Line<'_>> {
        self.seqs().zip(self.bytes.split(|&byte| byte == b'\n')).map(|(seq, json)| Line { seq, json })
    }

    /// The state of a log after these lines are appended to it.
    pub fn added_to(&self, state: LogState) -> LogState {
        LogState { count: state.count + self.count, last_seq: self.seqs().end - 1, ..state }
    }
}

/// The seq of a line, after checking that all of the line is JSON.
pub fn seq_of(json: &[u8]) -> Result<u64, String> {
    #[derive(Deserialize)]
    struct Numbered {
        seq: u64,
    }
    let text = str::from_utf8(json).map_err(|_| NOT_UTF8)?;
    match serde_json::from_str(text) {
        _ if !text.starts_with('{') => Err("not a JSON object".into()),
        Ok(Numbered { seq: seq @ 1..=MAX_SEQ }) => Ok(seq),
        Ok(_) => Err(format!("seq must be from 1 to {MAX_SEQ}")),
        Err(error) if error.is_eof() => Err("the JSON is cut short".into()),
        Err(error) => Err(text::reason(&error)),
    }
}

/// The seq of a line that starts as Sheaf writes them. The rest of the line is not looked at.
pub fn leading_seq(json: &[u8]) -> Option<u64> {
    let digits = json.strip_prefix(b"{\"seq\":")?;
    let end =
        digits.iter().take(17).position(|byte| !byte.is_ascii_digit()).filter(|&end| digits[end] == b',')?;
    let seq = digits[..end].iter().fold(0, |seq, digit| seq * 10 + u64::from(digit - b'0'));
    (1..=MAX_SEQ).contains(&seq).then_some(seq)
}

/// The value of a line's key.
pub fn key_of(json: &[u8], key: Key) -> Option<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Keys<'a> {
        #[serde(borrow)]
        id: Option<&'a RawValue>,
        #[serde(borrow)]
        external_id: Option<&'a RawValue>,
    }
    let keys: Keys = serde_json::from_slice(json).ok()?;
    let value = if key == Key::Id { keys.id } else { keys.external_id }?.get();
    serde_json::from_str(value)
        .map(Cow::Borrowed)
        .or_else(|_| serde_json::from_str(value).map(Cow::Owned))
        .ok()
}

/// Passes on each line of the log `path`, with its number in the file. Damage is an error.
pub fn parse_lines(
    path: &str,
    source: impl Read,
    mut each: impl FnMut(Line, u64) -> Result<()>,
) -> Result<()> {
    let mut frames = Frames::new(text::decoded(source), limits::COMMIT_BYTES);
    while let Some(frame) = frames.next().map_err(|cause| Error::io(path, cause))? {
        let seq = match frame.kind {
            FrameKind::Damage(problem) => Err(problem),
            _ => seq_of(frame.bytes),
        };
        let seq = seq.map_err(|problem| Damage::new(path, Some(frame.line), problem))?;
        let json = text::one_line(str::from_utf8(frame.bytes).expect("it has been parsed"));
        each(Line { seq, json: json.as_bytes() }, frame.line)?;
    }
    Ok(())
}

/// A log held in memory. Clones share it, and readers see it as it was when they began.
#[derive(Clone, Default)]
pub struct MemoryLog(Arc<RwLock<Held>>);

#[derive(Default)]
struct Held {
    lines: Vec<(u64, Arc<[u8]>)>,
    /// For each key that has been asked for: how many lines are indexed, and the line of each value.
    keys: HashMap<Key, (usize, HashMap<String, usize>)>,
}

impl MemoryLog {
    /// Reads the log `path` from `source`, refusing damage.
    pub fn load(path: &str, source: impl Read) -> Result<Self> {
        let log = Self::default();
        parse_lines(path, source, |line, _| {
            log.push(line);
            Ok(())
        })?;
        sync::write(&log.0).lines.sort_by_key(|(seq, _)| *seq);
        Ok(log)
    }

    pub fn push(&self, line: Line<'_>) {
        sync::write(&self.0).lines.push((line.seq, line.json.into()));
    }

    pub fn state(&self) -> LogState {
        let lines = &sync::read(&self.0).lines;
        LogState {
            count: lines.len() as u64,
            last_seq: lines.last().map_or(0, |(seq, _)| *seq),
            ..LogState::default()
        }
    }

    pub fn size(&self) -> u64 {
        sync::read(&self.0).lines.iter().map(|(_, json)| json.len() as u64 + 1).sum()
    }

    pub fn bytes(&self) -> Vec<u8> {
        sync::read(&self.0).lines.iter().flat_map(|(_, json)| [json, &b"\n"[..]]).collect::<Vec<_>>().concat()
    }

    pub fn read(&self, seqs: &Seqs, order: Order) -> Box<dyn LogReader> {
        let lines = &sync::read(&self.0).lines;
        let start = lines.partition_point(|(seq, _)| seq < seqs.start());
        let end = lines.partition_point(|(seq, _)| seq <= seqs.end());
        Box::new(MemoryReader { log: self.clone(), left: start..end, order, lent: Arc::default() })
    }

    pub fn find(&self, key: Key, value: &str) -> Option<Vec<u8>> {
        let Held { lines, keys } = &mut *sync::write(&self.0);
        let (indexed, places) = keys.entry(key).or_default();
        for (place, (_, json)) in lines.iter().enumerate().skip(*indexed) {
            if let Some(value) = key_of(json, key) {
                places.entry(value.into_owned()).or_insert(place);
            }
        }
        *indexed = lines.len();
        places.get(value).map(|&place| lines[place].1.to_vec())
    }
}

struct MemoryReader {
    log: MemoryLog,
    left: Range<usize>,
    order: Order,
    lent: Arc<[u8]>,
}

impl LogReader for MemoryReader {
    fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        let place = if self.order == Order::Ascending { self.left.next() } else { self.left.next_back() };
        let Some(place) = place else { return Ok(None) };
        let seq;
        (seq, self.lent) = sync::read(&self.log.0).lines[place].clone();
        Ok(Some(Line { seq, json: &self.lent }))
    }
}

/// As [`parse_lines`], and a line out of order is damage too.
#[cfg(any(feature = "backup", feature = "postgres"))]
pub fn parse_ordered_lines(
    path: &str,
    source: impl Read,
    mut visit: impl FnMut(Line) -> Result<()>,
) -> Result<()> {
    let mut last_seq = 0;
    parse_lines(path, source, |line, number| {
        if std::mem::replace(&mut last_seq, line.seq) >= line.seq {
            return Err(Damage::new(path, Some(number), "its seq is not above the one before").into());
        }
        visit(line)
    })
}
