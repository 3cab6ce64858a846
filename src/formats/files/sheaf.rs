//! Sheaf's own export: every file of a chat's folder, byte for byte, as JSON lines.
//!
//! A chat is `{"sheaf": 1, "chat": id}`, then for each file `{"file": name}` and its chunks, and last `{"end": n}` with
//! the number of records in between. A chunk is `{"line": {…}}`, `{"text": "…"}` or `{"base64": "…"}`.

use std::io::{self, BufRead, BufReader, Read, Write};

use data_encoding::BASE64;

use super::{Fields, Format, Import, Node};
use crate::error::{Error, Result};
use crate::model::SessionId;
use crate::text::Json;

pub struct Sheaf;

const VERSION: u64 = 1;
const CHUNK_BYTES: u64 = 1 << 20;

/// Takes the next chunk of a file from `import`, or gives `None` at the file's end.
pub type NextChunk<'a> = &'a mut dyn FnMut(&mut dyn Import) -> Result<Option<Vec<u8>>>;

impl Format for Sheaf {
    fn name(&self) -> &'static str {
        "sheaf"
    }

    fn recognises(&self, record: &Fields) -> bool {
        record.has("sheaf") && record.has("chat")
    }

    fn read(&self, first: &Fields, import: &mut dyn Import) -> Result<()> {
        let outcome = read_files(first, import);
        // What is left of a chat that cannot be read is not taken for chats of other formats.
        while outcome.is_err()
            && let Some(record) = import.next_record()?
        {
            if self.recognises(&Node::of(record.as_str()).fields()) {
                import.put_back(record);
                break;
            }
        }
        import.add_folder(outcome.is_ok().then(|| first.get("chat").text().into())).and(outcome)
    }
}

fn read_files(first: &Fields, import: &mut dyn Import) -> Result<()> {
    if first.get("sheaf").count() != VERSION {
        return Err(Error::Invalid("it was exported by a newer Sheaf; upgrade this one".into()));
    }
    let mut count = 0;
    while let Some(record) = import.next_record()? {
        let fields = Node::of(record.as_str()).fields();
        if fields.has("end") && fields.get("end").count() == count {
            return Ok(());
        }
        let Some(name) = fields.get("file").label() else {
            import.put_back(record);
            break;
        };
        count += 1;
        import.add_file(name, &mut |import| {
            let Some(record) = import.next_record()? else { return Ok(None) };
            let chunk = chunk_in(&Node::of(record.as_str()).fields());
            match chunk {
                Some(_) => count += 1,
                None => import.put_back(record),
            }
            Ok(chunk)
        })?;
    }
    Err(Error::Invalid(format!("some lines of the chat {} are missing", first.get("chat").json())))
}

fn chunk_in(record: &Fields) -> Option<Vec<u8>> {
    match record.iter().next()? {
        ("line", line) => Some(format!("{}\n", line.json()).into()),
        ("text", text) => text.string().map(Into::into),
        ("base64", text) => BASE64.decode(text.string()?.as_bytes()).ok(),
        _ => None,
    }
}

/// Writes one chat.
pub struct Writer<'a> {
    out: &'a mut dyn Write,
    count: u64,
}

impl<'a> Writer<'a> {
    pub fn begin(out: &'a mut dyn Write, id: &SessionId) -> io::Result<Self> {
        writeln!(out, r#"{{"sheaf":{VERSION},"chat":{}}}"#, Json::from(id.as_str()))?;
        Ok(Self { out, count: 0 })
    }

    pub fn file(&mut self, name: &str, content: impl Read) -> io::Result<()> {
        self.record("file", Json::from(name).as_str())?;
        let (mut content, mut chunk) = (BufReader::new(content), Vec::new());
        while content.by_ref().take(CHUNK_BYTES).read_until(b'\n', &mut chunk)? > 0 {
            let text = str::from_utf8(&chunk);
            let line = text.ok().and_then(|text| text.strip_suffix('\n')).filter(|line| is_bare_object(line));
            match (line, text) {
                (Some(line), _) => self.record("line", line)?,
                (None, Ok(text)) => self.record("text", Json::from(text).as_str())?,
                (None, Err(_)) => self.record("base64", Json::from(&*BASE64.encode(&chunk)).as_str())?,
            }
            chunk.clear();
        }
        Ok(())
    }

    pub fn end(self) -> io::Result<()> {
        writeln!(self.out, r#"{{"end":{}}}"#, self.count)
    }

    fn record(&mut self, key: &str, value: &str) -> io::Result<()> {
        self.count += 1;
        writeln!(self.out, r#"{{"{key}":{value}}}"#)
    }
}

/// Whether it comes back from a JSON parser as it is.
fn is_bare_object(line: &str) -> bool {
    line.starts_with('{') && line.parse::<Json>().is_ok_and(|json| json.as_str() == line)
}
