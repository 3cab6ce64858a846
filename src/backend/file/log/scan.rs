//! Reads a whole log from its start, whatever shape it is in.

use std::borrow::Cow;
use std::io::Read;

use crate::backend::file::disk::lost_found::LostBytes;
use crate::backend::file::disk::root::Handle;
use crate::backend::file::disk::stream::Stream;
use crate::backend::log::seq_of;
use crate::error::Result;
use crate::limits;
use crate::text::{self, Frame, FrameKind, Frames};

/// Twice the limit leaves room for a person's indentation.
pub const LONGEST_OBJECT_BYTES: usize = 2 * limits::VALUE_BYTES;
const MOST_REPORTS: u64 = 1000;

/// Limits the problems that one pass over a log reports. Callers keep each report, and a file can have millions.
#[derive(Default)]
pub struct Reports(u64);

impl Reports {
    /// What to say of one more problem, if anything.
    pub fn admit(&mut self, problem: String) -> Option<String> {
        self.0 += 1;
        match self.0 {
            ..=MOST_REPORTS => Some(problem),
            count if count == MOST_REPORTS + 1 => {
                Some(format!("{problem}; after {MOST_REPORTS} problems, this file's others are not listed"))
            }
            _ => None,
        }
    }
}

/// A line, or some damage.
pub struct Piece<'a> {
    pub line: u64,
    /// Counted in UTF-8, whatever the file's encoding.
    pub offset: u64,
    pub bytes: &'a [u8],
    /// `None` for damage.
    pub seq: Option<u64>,
    /// A line whose seq is out of order has a problem and still counts; the continuation of damage has none.
    pub has_problem: bool,
    /// What to report of it, unless too much has been [reported](Reports) already.
    pub problem: Option<String>,
    /// Whether `bytes` is a whole JSON object, which comes without its line break.
    pub is_object: bool,
}

impl Piece<'_> {
    pub fn end(&self) -> u64 {
        self.offset + self.bytes.len() as u64
    }

    /// Whether it is more of the damage that the piece before began.
    pub fn is_continuation(&self) -> bool {
        !self.is_object && !self.has_problem
    }

    pub fn set_aside(&self, lost: &mut LostBytes) -> Result<()> {
        lost.write(self.bytes)?;
        lost.write(if self.is_object { b"\n" } else { b"" })
    }

    /// An object on one line; damage as it is.
    pub fn json(&self) -> Cow<'_, [u8]> {
        match str::from_utf8(self.bytes).ok().filter(|_| self.is_object).map(text::one_line) {
            Some(Cow::Owned(joined)) => joined.into_bytes().into(),
            _ => self.bytes.into(),
        }
    }
}

pub struct Scanner<'a> {
    file: &'a Handle,
    frames: Frames<Box<dyn Read + 'a>>,
    highest_seq: u64,
    reports: Reports,
    saw_disorder: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a Handle, end: u64) -> Self {
        let source: Box<dyn Read> = Box::new(text::decoded(Stream { file, offset: 0, end }));
        let frames = Frames::new(source, LONGEST_OBJECT_BYTES);
        Self { file, frames, highest_seq: 0, reports: Reports::default(), saw_disorder: false }
    }

    pub fn saw_punctuation(&self) -> bool {
        self.frames.saw_punctuation()
    }

    pub fn next(&mut self) -> Result<Option<Piece<'_>>> {
        let Some(Frame { line, offset, bytes, kind }) = self.file.at(self.frames.next())? else {
            return Ok(None);
        };
        let is_object = kind == FrameKind::Object;
        let (seq, problem) = match kind {
            FrameKind::Object => match seq_of(bytes) {
                Ok(seq) if seq <= self.highest_seq => {
                    (Some(seq), Some(format!("seq {seq} is repeated or out of order")))
                }
                Ok(seq) => (Some(seq), None),
                Err(problem) => (None, Some(problem)),
            },
            FrameKind::Damage(problem) => (None, Some(problem)),
            FrameKind::MoreDamage => (None, None),
        };
        self.highest_seq = self.highest_seq.max(seq.unwrap_or(0));
        let has_problem = problem.is_some();
        // The first seq out of order is always reported, since that is what makes a repair sort the log.
        let is_first_disorder = has_problem && seq.is_some() && !self.saw_disorder;
        self.saw_disorder |= is_first_disorder;
        let problem =
            if is_first_disorder { problem } else { problem.and_then(|text| self.reports.admit(text)) };
        Ok(Some(Piece { line, offset, bytes, seq, has_problem, problem, is_object }))
    }
}
