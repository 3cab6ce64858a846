//! Streamed content that is checked against its hash as it is read.

use std::io::{self, Read};

use crate::backend::{Folder, View};
use crate::error::{Damage, Error, Result};

/// Opens an entry whose content should have the blake3 hash `expected`. If not, the read at its end fails.
pub fn open_verified(
    view: &dyn View,
    folder: &Folder,
    entry: &str,
    expected: &str,
) -> Result<Box<dyn Read + Send>> {
    let path = folder.join(entry);
    let content = view.open(folder, entry)?.ok_or_else(|| Damage::new(&path, None, "the file is missing"))?;
    Ok(Box::new(Verified { content, path, expected: expected.into(), hasher: blake3::Hasher::new() }))
}

struct Verified {
    content: Box<dyn Read + Send>,
    path: String,
    expected: String,
    hasher: blake3::Hasher,
}

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.content.read(buffer)?;
        self.hasher.update(&buffer[..read]);
        if read > 0
            || buffer.is_empty()
            || self.hasher.finalize().to_hex().eq_ignore_ascii_case(&self.expected)
        {
            return Ok(read);
        }
        let damage = Damage::new(&self.path, None, "its content no longer has the hash that was recorded");
        Err(io::Error::new(io::ErrorKind::InvalidData, Error::from(damage)))
    }
}
