//! Splits a stream into JSON objects, however they are laid out: one per line, indented, or in an array.
//! What is not an object comes back as damage, and reading goes on after it.

use std::io::{self, Read};

use serde_json::value::RawValue;

use super::json::syntax_problem;

const CHUNK_BYTES: usize = 64 << 10;
const READ_AHEAD_BYTES: usize = 1 << 20;
/// Each unclosed object is parsed as far as it stays valid. Past this many over the same stretch, the
/// rest of the stretch is tried a line at a time, or a file of `{"a":[` lines would take quadratic time.
const OVERLAPPING_FAILURES: u32 = 8;

/// One piece of the stream.
pub struct Frame<'a> {
    /// The line on which it starts, counted from 1.
    pub line: u64,
    /// The byte at which it starts.
    pub offset: u64,
    /// An object without the space around it, or damage with its line break.
    pub bytes: &'a [u8],
    pub kind: FrameKind,
}

#[derive(Debug, PartialEq)]
pub enum FrameKind {
    /// A valid JSON object, in valid UTF-8.
    Object,
    /// The start of something else, and what is wrong with it.
    Damage(String),
    /// More of the damage that the frame before began.
    MoreDamage,
}

pub struct Frames<R> {
    source: R,
    limit_bytes: usize,
    buffer: Vec<u8>,
    /// How much of `buffer` has been consumed.
    used: usize,
    exhausted: bool,
    offset: u64,
    line: u64,
    line_start: u64,
    last_object_line: u64,
    in_array: bool,
    saw_punctuation: bool,
    /// The damage being passed over goes on in the middle of its line.
    in_damaged_line: bool,
    /// The damage is an indented object, so lines indented deeper than this belong to it.
    damaged_indent: Option<u64>,
    failed_up_to: u64,
    overlapping_failures: u32,
}

impl<R: Read> Frames<R> {
    /// Objects longer than `limit_bytes` are damage.
    pub fn new(source: R, limit_bytes: usize) -> Self {
        Self {
            source,
            limit_bytes,
            buffer: Vec::new(),
            used: 0,
            exhausted: false,
            offset: 0,
            line: 1,
            line_start: 0,
            last_object_line: 0,
            in_array: false,
            saw_punctuation: false,
            in_damaged_line: false,
            damaged_indent: None,
            failed_up_to: 0,
            overlapping_failures: 0,
        }
    }

    /// Whether brackets, commas or byte-order marks stood between the frames so far.
    pub fn saw_punctuation(&self) -> bool {
        self.saw_punctuation
    }

    /// Whether an array was opened and not closed.
    pub fn in_array(&self) -> bool {
        self.in_array
    }

    pub fn next(&mut self) -> io::Result<Option<Frame<'_>>> {
        if self.in_damaged_line && self.peek(0)?.is_some() {
            return self.damage(FrameKind::MoreDamage).map(Some);
        }
        let Some(first) = self.skip_separators()? else { return Ok(None) };
        let indent = self.offset - self.line_start;
        if self.continues_damage(first) {
            return self.damage(FrameKind::MoreDamage).map(Some);
        }
        self.damaged_indent = None;
        let problem = match first {
            b'{' => match self.object_length()? {
                Ok(length) => {
                    self.last_object_line = self.line + newlines(&self.rest()[..length]);
                    return Ok(Some(self.take(length, FrameKind::Object)));
                }
                Err(problem) => problem,
            },
            0 => "NUL bytes".into(),
            _ => "not a JSON object".into(),
        };
        let frame_is_opening = |line: &[u8]| matches!(line.trim_ascii_end().last(), Some(b'{' | b'['));
        let rest = self.rest();
        let line = || &rest[..memchr::memchr(b'\n', rest).unwrap_or(rest.len())];
        self.damaged_indent = (first == b'{' && frame_is_opening(line())).then_some(indent);
        self.damage(FrameKind::Damage(problem)).map(Some)
    }

    fn continues_damage(&self, first: u8) -> bool {
        let indent = self.offset - self.line_start;
        self.damaged_indent.is_some_and(|start| indent > start || (indent == start && first == b'}'))
    }

    /// Moves to the next frame, and returns its first byte.
    fn skip_separators(&mut self) -> io::Result<Option<u8>> {
        while let Some(byte) = self.peek(0)? {
            let length = match byte {
                _ if byte.is_ascii_whitespace() => self.rest().len() - self.rest().trim_ascii_start().len(),
                _ if self.continues_damage(byte) => 0,
                b',' if self.in_array || self.last_object_line == self.line => 1,
                // At the start of a line, it follows an array that was never closed.
                b'[' if (!self.in_array || self.offset == self.line_start) && self.opens_array()? => 1,
                b']' if self.in_array => 1,
                // Files joined with `cat` keep their byte-order marks.
                0xEF if (self.peek(1)?, self.peek(2)?) == (Some(0xBB), Some(0xBF)) => 3,
                _ => 0,
            };
            if length == 0 {
                return Ok(Some(byte));
            }
            self.in_array = byte == b'[' || (self.in_array && byte != b']');
            self.saw_punctuation |= !byte.is_ascii_whitespace();
            self.advance(length);
        }
        Ok(None)
    }

    fn opens_array(&mut self) -> io::Result<bool> {
        for ahead in 1..CHUNK_BYTES {
            match self.peek(ahead)? {
                Some(byte) if byte.is_ascii_whitespace() => {}
                byte => return Ok(matches!(byte, Some(b'{' | b']'))),
            }
        }
        Ok(false)
    }

    /// The length of the object that starts here, or what is wrong with it.
    fn object_length(&mut self) -> io::Result<Result<usize, String>> {
        if self.offset >= self.failed_up_to {
            self.overlapping_failures = 0;
        }
        let limit_mib = self.limit_bytes >> 20;
        let too_long = || format!("longer than the limit of {limit_mib} MiB");
        // Most objects end with their line, and parsing one that the buffer cuts short would be wasted.
        while !self.exhausted
            && self.rest().len() < READ_AHEAD_BYTES.min(self.limit_bytes)
            && memchr::memchr(b'\n', self.rest()).is_none()
        {
            self.fill()?;
        }
        loop {
            let (mut text, mut is_complete) = (self.rest(), self.exhausted);
            if self.overlapping_failures >= OVERLAPPING_FAILURES
                && let Some(end) = memchr::memchr(b'\n', text)
            {
                (text, is_complete) = (&text[..end], true);
            }
            if !is_complete {
                // A number cut short by the buffer would be a syntax error, not an early end.
                let digits = text.iter().rev().take_while(|byte| b"0123456789+-.eE".contains(byte)).count();
                text = &text[..text.len() - digits];
            }
            let error = match serde_json::Deserializer::from_slice(text).into_iter::<&RawValue>().next() {
                Some(Ok(object)) if object.get().len() > self.limit_bytes => return Ok(Err(too_long())),
                Some(Ok(object)) => return Ok(Ok(object.get().len())),
                Some(Err(error)) => error,
                None => unreachable!("the text starts with a brace"),
            };
            if error.is_eof() && !is_complete {
                if self.rest().len() > self.limit_bytes {
                    return Ok(Err(too_long()));
                }
                self.fill()?;
                continue;
            }
            let lines = text.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1));
            let reached = lines.map(<[u8]>::len).sum::<usize>();
            let is_indented = text[1..].trim_ascii_start().len() + 1 < text.len() && error.line() > 1;
            let problem = match error.line() as u64 {
                _ if error.is_eof() => "the JSON is cut short".into(),
                line if is_indented => {
                    format!("{} on line {}", syntax_problem(&error, text), self.line + line - 1)
                }
                1 => format!("{} at column {}", syntax_problem(&error, text), error.column()),
                _ => "the JSON is cut short".into(),
            };
            self.failed_up_to = self.failed_up_to.max(self.offset + reached as u64);
            self.overlapping_failures += 1;
            return Ok(Err(problem));
        }
    }

    /// Takes damage up to the end of its line. A run of NULs ends it too, since a lost write leaves
    /// one right before whatever was appended next.
    fn damage(&mut self, kind: FrameKind) -> io::Result<Frame<'_>> {
        self.peek(CHUNK_BYTES)?;
        let rest = self.rest();
        let end = memchr::memchr2(b'\n', 0, rest).map(|at| {
            let after_nuls = at + rest[at..].iter().take_while(|&&byte| byte == 0).count();
            after_nuls + usize::from(rest.get(after_nuls) == Some(&b'\n'))
        });
        let length = end.unwrap_or(rest.len());
        self.in_damaged_line = rest[length - 1] != b'\n' && rest.get(length) != Some(&b'{');
        Ok(self.take(length, kind))
    }

    fn take(&mut self, length: usize, kind: FrameKind) -> Frame<'_> {
        let (line, offset, start) = (self.line, self.offset, self.used);
        self.advance(length);
        Frame { line, offset, bytes: &self.buffer[start..self.used], kind }
    }

    fn advance(&mut self, length: usize) {
        let passed = &self.buffer[self.used..self.used + length];
        if let Some(last) = memchr::memrchr(b'\n', passed) {
            self.line += newlines(passed);
            self.line_start = self.offset + last as u64 + 1;
        }
        self.used += length;
        self.offset += length as u64;
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.used..]
    }

    fn peek(&mut self, ahead: usize) -> io::Result<Option<u8>> {
        while self.rest().len() <= ahead && !self.exhausted {
            self.fill()?;
        }
        Ok(self.rest().get(ahead).copied())
    }

    /// Doubles what is buffered, so that a long object is parsed a bounded number of times.
    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.used));
        let room = (self.limit_bytes + 1).saturating_sub(self.buffer.len());
        let wanted = self.buffer.len().min(room).max(CHUNK_BYTES);
        self.buffer.reserve_exact(wanted);
        self.exhausted = self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        Ok(())
    }
}

fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each object as `line:text`, and each start of damage as `line!`.
    fn outline(text: impl AsRef<[u8]>) -> Vec<String> {
        let mut frames = Frames::new(text.as_ref(), 1 << 20);
        let mut seen = Vec::new();
        while let Some(Frame { line, bytes, kind, .. }) = frames.next().unwrap() {
            match kind {
                FrameKind::Object => {
                    seen.push(format!("{line}:{}", crate::text::one_line(str::from_utf8(bytes).unwrap())));
                }
                FrameKind::Damage(_) => seen.push(format!("{line}!")),
                FrameKind::MoreDamage => {}
            }
        }
        seen
    }

    #[test]
    fn a_line_cut_anywhere_costs_that_line_alone() {
        let line = r#"{"a":[{"b":"x"},-1.5e3,true],"c":{"d":null}}"#;
        for cut in 1..line.len() {
            let seen = outline(format!("{}\n{{\"n\":1}}\n{{\"n\":2}}\n", &line[..cut]));
            assert_eq!(seen, ["1!", r#"2:{"n":1}"#, r#"3:{"n":2}"#], "cut at {cut}");
        }
    }

    #[test]
    fn a_bad_element_of_an_indented_array_costs_that_element_alone() {
        let text =
            "[\n  {\n    \"a\": oops,\n    \"b\": [\n      {}\n    ]\n  },\n  {\n    \"n\": 1\n  }\n]\n";
        assert_eq!(outline(text), ["2!", r#"8:{"n": 1}"#]);
    }

    #[test]
    fn an_array_after_an_unclosed_one_is_read() {
        assert_eq!(outline("[{\"n\":1},\n[{\"n\":2}]\n"), [r#"1:{"n":1}"#, r#"2:{"n":2}"#]);
    }

    #[test]
    fn an_object_right_after_nuls_is_kept() {
        assert_eq!(outline("{\"a\0\0\0b\"}\n\0\0{\"n\":1}\n"), ["1!", r#"2!"#, r#"2:{"n":1}"#]);
    }

    #[test]
    fn a_token_split_by_the_buffer_is_read_whole() {
        for padding in CHUNK_BYTES - 40..CHUNK_BYTES {
            let object = format!(r#"{{"p":"{}","n":[-1.25e+10,true,"\u00e9é"]}}"#, "x".repeat(padding));
            assert_eq!(outline(&object), [format!("1:{object}")]);
        }
    }

    #[test]
    fn an_object_past_the_limit_is_one_piece_of_damage() {
        assert_eq!(outline(format!("{{\"p\":\"{}\"}}\n{{}}", "x".repeat(3 << 20))), ["1!", "2:{}"]);
    }
}
