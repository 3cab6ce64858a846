//! The JSON objects of one file, with what lies between them reported as damage.

use std::io::Read;

use crate::error::Damage;
use crate::limits;
use crate::text::{self, Frame, FrameKind, Frames, Json};

pub struct Records<'a> {
    /// What messages call the file.
    pub name: String,
    frames: Frames<Box<dyn Read + 'a>>,
    /// The line on which the latest record or damage begins.
    pub line: u64,
    pub bytes_read: u64,
    has_ended: bool,
}

impl<'a> Records<'a> {
    pub fn new(name: String, content: impl Read + 'a) -> Self {
        let frames = Frames::new(Box::new(text::decoded(content)) as _, limits::COMMIT_BYTES);
        Self { name, frames, line: 1, bytes_read: 0, has_ended: false }
    }

    /// Whether it has had nothing but white space so far.
    pub fn is_empty(&self) -> bool {
        self.bytes_read == 0 && !self.frames.saw_punctuation()
    }

    /// A failure to read is an error, and ends the file.
    pub fn next(&mut self) -> crate::Result<Option<Result<Json, Damage>>> {
        while !self.has_ended {
            let frame = self.frames.next().inspect_err(|_| self.has_ended = true);
            let frame = frame.map_err(|cause| crate::Error::io(&self.name, cause))?;
            let Some(Frame { line, offset, bytes, kind }) = frame else { break };
            self.bytes_read = offset + bytes.len() as u64;
            let record = match kind {
                FrameKind::Object => {
                    let json = simdutf8::basic::from_utf8(bytes).expect("an object is valid UTF-8");
                    Ok(Json::from_valid(&text::one_line(json)))
                }
                FrameKind::Damage(problem) => Err(Damage::new(&self.name, Some(line), problem)),
                FrameKind::MoreDamage => continue,
            };
            self.line = line;
            return Ok(Some(record));
        }
        let is_cut = !std::mem::replace(&mut self.has_ended, true) && self.frames.in_array();
        Ok(is_cut
            .then(|| Err(Damage::new(&self.name, Some(self.line), "the file ends before its array does"))))
    }
}
