//! Reads a whole log from its start, whatever shape it is in.

use std::borrow::Cow;
use std::io::Read;

use crate::backend::file::disk::lost_found::LostBytes;
use crate::backend::file::disk::root::{Handle, Stream};
use crate::backend::log::seq_of;
use crate::error::Result;
use crate::limits;
use crate::text::{self, Frame, FrameKind, Frames};

/// A line, or some damage.
pub struct Piece<'a> {
    pub line: u64,
    /// Counted in UTF-8, whatever the file's encoding.
    pub offset: u64,
    pub bytes: &'a [u8],
    /// `None` for damage.
    pub seq: Option<u64>,
    /// What to report. A line whose seq is out of order has a problem and still counts; the continuation of
    /// damage has none.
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
        !self.is_object && self.problem.is_none()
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
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a Handle, end: u64) -> Self {
        let source = Box::new(text::decoded(Stream { file, offset: 0, end }));
        Self { file, frames: Frames::new(source, 2 * limits::VALUE_BYTES), highest_seq: 0 }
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
        Ok(Some(Piece { line, offset, bytes, seq, problem, is_object }))
    }
}
